"""Compute utilisation distributions (UDs) and their areas in the same way as a run."""

import numpy as np
import pandas as pd
from scipy import sparse

from finpath.config import Config
from finpath.evaluation.maps import compute_true_use
from finpath.grid.grid import Grid
from finpath.results.estimate import DailyUse
from finpath.spaceuse.bandwidth import select_bandwidth
from finpath.spaceuse.home_ranges import compute_home_ranges
from finpath.spaceuse.position_summary import PositionSummary
from finpath.spaceuse.smoothing import smooth_map
from finpath.study.animal import Animal


def compute_ud(positions: PositionSummary, grid: Grid, config: Config) -> np.ndarray:
    """Compute the smoothed map that a run writes as ud.tif."""
    return smooth_map(positions.use.compute_pou(grid), grid, select_bandwidth(positions, grid, config).metres)


def compute_true_ud(truth: pd.DataFrame, grid: Grid, config: Config) -> np.ndarray:
    """Compute the UD of the true positions."""
    times = truth["time"].to_numpy()
    step_counts = np.nan_to_num(compute_true_use(grid, truth)).reshape(1, -1) * len(truth)
    use = DailyUse(times[:1].astype("M8[D]"), sparse.csr_array(step_counts))
    return compute_ud(PositionSummary(use, times), grid, config)


def clip_to_detection_period(truth: pd.DataFrame, animal: Animal) -> pd.DataFrame:
    """Select the rows from the first detection to the last, which is the period that the algorithms map."""
    detection_times = animal.detections["time"]
    return truth[truth["time"].between(detection_times.iloc[0], detection_times.iloc[-1])]


def compute_range_km2(use: np.ndarray, grid: Grid, level: int = 95) -> float:
    """Compute the area of the isopleth that contains `level` percent of `use`."""
    return float(compute_home_ranges(use, grid, (level,))["area_km2"].iloc[0])

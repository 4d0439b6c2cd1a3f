"""Proportion of use under AC, DC and ACDC."""

import numpy as np
from scipy import sparse

from finpath.algorithms.containers.cube import StepMapCube
from finpath.files import format_iso_utc
from finpath.model.observation_model import ObservationModel
from finpath.results.estimate import DailyUse, Estimate
from finpath.results.schema import EstimateSummary
from finpath.study.timeline import TrackSegment


def estimate_daily_use(
    observations: ObservationModel, segments: list[TrackSegment], mobility: float | None
) -> Estimate:
    """Sum the step maps of AC, DC or ACDC over each UTC day.

    Args:
        observations: One animal's observation model, which decides the algorithm.
        segments: The steps to map.
        mobility: Maximum distance moved in a step, in metres. May be None for DC.

    Returns:
        Daily use, with no track or paths. It shows where the animal could have been, and is broader than a posterior.
    """
    timeline = observations.timeline
    cube = StepMapCube(observations, segments, mobility)
    daily_sums = cube.sum_by_day()
    cell_counts = [len(day.cells) for day in daily_sums]
    day_starts = np.cumsum([0, *cell_counts], dtype=np.int32 if sum(cell_counts) < 2**31 else np.int64)
    cells = np.concatenate([day.cells for day in daily_sums])
    sums = np.concatenate([day.sums for day in daily_sums])
    use = sparse.csr_array((sums, cells, day_starts), shape=(len(cube.days), observations.grid.water.size))
    outlier_steps = np.concatenate([day.outlier_steps for day in daily_sums])

    def format_time(step: int) -> str:
        return str(format_iso_utc(timeline.clock.to_time(step)))

    summary: EstimateSummary = {
        "depths_fitting_nowhere": [
            {"time": format_time(step), "depth": float(timeline.depth[step])} for step in outlier_steps
        ],
        "containers_widened": [format_time(step) for step in cube.mapper.containers.widened_steps],
    }
    return Estimate(DailyUse(cube.days, use), summary)

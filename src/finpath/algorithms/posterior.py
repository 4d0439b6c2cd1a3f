"""A solver's result for one segment of a record, and the joining of segments into an estimate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from finpath.errors import NoPathError
from finpath.files import format_iso_utc
from finpath.model.observation_model import ObservationModel
from finpath.results.estimate import DailyUse, Estimate, Paths
from finpath.results.schema import EstimateSummary
from finpath.study.timeline import TrackSegment

ProgressCallback = Callable[[float], None]
"""Called with the fraction of the work that is done."""
Use = tuple[int, np.ndarray, np.ndarray]
"""A run of steps within one UTC day: one of its steps, nodes or cells, and their summed probability."""
_MIN_STORED_FRACTION = 1e-7
"""Nodes with less of a day's use are left out, to save disk space."""


@dataclass(frozen=True)
class Posterior:
    """The summaries of one segment. Arrays have an entry for each of `steps`. Rows, columns and radii are in cells."""

    steps: np.ndarray
    use: list[Use]
    row: np.ndarray
    col: np.ndarray
    radius: np.ndarray
    outlier_probability: np.ndarray
    """The probability that the depth reading did not fit the seabed."""
    log_likelihood: float
    path_cells: np.ndarray | None = None
    """Shape (1 + draws, steps), with the most probable path first."""
    path_log_probability: np.ndarray | None = None
    longest_step: float | None = None
    """In metres, if paths were interpolated."""
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """More columns of the track."""
    absent_use: list[Use] | None = None
    """The use during absences, if they are solved."""


def find_day_boundaries(observations: ObservationModel, segment: TrackSegment) -> np.ndarray:
    """Return the sorted steps at which `segment` starts, is first mapped and ends, and each UTC day begins."""
    days = observations.timeline.clock.to_times(np.arange(segment.start, segment.stop)).astype("datetime64[D]")
    return np.union1d(segment, segment.start + 1 + np.flatnonzero(days[1:] != days[:-1]))


def compute_log_prior(observations: ObservationModel, segment: TrackSegment) -> float:
    """Compute the log probability of a path's first cell, which is certain at a release and otherwise uniform."""
    if segment.start == observations.timeline.release_step:
        return 0.0
    return -float(np.log(observations.grid.water.sum()))


def create_no_path_error(observations: ObservationModel, step: int) -> NoPathError:
    """Build the error for a time `step` with zero likelihood, naming the settings that could be the cause."""
    causes = ["the record", "movement.mobility"]
    if observations.get_detecting_deployments(step):
        causes.append("detection.range")
    if observations.depth_windows.weight[step] and not observations.depth_windows.outlier[step]:
        causes.append("depth.outliers (0 allows no reading to miss the seabed)")
    return NoPathError(
        f"No path through water fits {observations.describe_step(step)} and what came before. "
        f"Check {', '.join(causes)}."
    )


def join_segments(
    observations: ObservationModel,
    posteriors: Iterable[Posterior],
    summary: EstimateSummary,
    node_to_cell_matrix: sparse.csr_array | None = None,
) -> Estimate:
    """Concatenate the posteriors of an animal's segments.

    Args:
        observations: The animal's observations.
        posteriors: One for each segment, in order of time.
        summary: The solver's part of summary.json.
        node_to_cell_matrix: As in `DailyUse`.
    """
    parts = list(posteriors)
    grid = observations.grid
    timeline = observations.timeline
    steps = _concatenate([part.steps for part in parts])
    times = timeline.clock.to_times(steps)
    track = pd.DataFrame(
        {
            "time": times,
            "x": grid.west + (_concatenate([part.col for part in parts]) + 0.5) * grid.cell_size,
            "y": grid.north - (_concatenate([part.row for part in parts]) + 0.5) * grid.cell_size,
            "radius95": _concatenate([part.radius for part in parts]) * grid.cell_size,
        }
    )
    paths = None
    if parts[0].path_cells is not None:
        log_probability = np.sum([np.asarray(part.path_log_probability) for part in parts], axis=0)
        paths = Paths(times, _concatenate([np.asarray(part.path_cells) for part in parts]), log_probability)
    depths = timeline.depth[steps]
    is_outlier = (_concatenate([part.outlier_probability for part in parts]) > 0.5) & ~np.isnan(depths)
    summary = summary.copy()
    summary["log_likelihood"] = sum(part.log_likelihood for part in parts)
    summary["depths_fitting_nowhere"] = [
        {"time": str(time), "depth": float(depth)}
        for time, depth in zip(format_iso_utc(times[is_outlier]), depths[is_outlier], strict=True)
    ]
    use = _sum_by_day(observations, [run for part in parts for run in part.use], node_to_cell_matrix)
    if parts[0].absent_use is None:
        return Estimate(use, summary, track, paths)

    track = track.assign(**parts[0].columns)
    monitored_steps = np.arange(timeline.monitored_step_count)
    days = timeline.clock.to_times(monitored_steps).astype("datetime64[D]")
    is_mapped = np.isin(monitored_steps, steps[~track["absent"]])
    use = _add_off_grid(use, days[is_mapped])
    absence_use = _add_off_grid(_sum_by_day(observations, parts[0].absent_use, node_to_cell_matrix), days[~is_mapped])
    summary["share_off_grid"] = round(1 - use.compute_fraction_on_grid(), 6)
    summary["probability_lost"] = round(float(track["lost"].iloc[-1]), 4)
    return Estimate(use, summary, track, paths, absence_use)


def _concatenate(arrays: list[np.ndarray]) -> np.ndarray:
    """Join arrays along their last axis, without copying a single one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)


def _add_off_grid(use: DailyUse, step_days: np.ndarray) -> DailyUse:
    """Count as off the grid the part of each day's steps that `use` does not hold."""
    _, step_counts = np.unique(step_days, return_counts=True)
    return replace(use, off_grid=(step_counts - use.sums.sum(axis=1, dtype=float)).clip(0))


def _sum_by_day(
    observations: ObservationModel, runs: list[Use], node_to_cell_matrix: sparse.csr_array | None
) -> DailyUse:
    run_days = observations.timeline.clock.to_times(np.array([step for step, _, _ in runs], int)).astype(
        "datetime64[D]"
    )
    days = np.unique(run_days)
    size = observations.grid.water.size if node_to_cell_matrix is None else node_to_cell_matrix.shape[0]
    rows = [sparse.csr_array((0, size), dtype=np.float32)]
    for day in days:
        _, indices, sums = zip(*(runs[index] for index in np.flatnonzero(run_days == day)), strict=True)
        columns = np.concatenate(indices)
        row = sparse.csr_array((np.concatenate(sums), (np.zeros_like(columns), columns)), shape=(1, size))
        if node_to_cell_matrix is not None:
            row.data[row.data < _MIN_STORED_FRACTION * row.data.sum()] = 0
        row.eliminate_zeros()
        rows.append(row)
    return DailyUse(days, sparse.vstack(rows, format="csr"), node_to_cell_matrix=node_to_cell_matrix)

"""Run-length encoding of the time that each drawn path spends in each zone or habitat class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from finpath.results.estimate import OFF_GRID
from finpath.spaceuse.areas import Areas
from finpath.spaceuse.receiver_zones import ZoneSchedule

_STEPS_PER_CHUNK = 1_000_000


class ResidenceEvents(NamedTuple):
    """Maximal runs of consecutive steps that one draw spends in one area, sorted by draw and start.

    Attributes:
        draw_index: The draw of each event.
        area_index: The area of each event.
        start: The index of each event's first step.
        stop: The index of the first step after each event.
        area_count: The number of areas, including any without events.
        draw_count: The number of draws, including any without events.
    """

    draw_index: np.ndarray
    area_index: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    area_count: int
    draw_count: int

    def compute_time_fractions(self, step_weights: np.ndarray) -> np.ndarray:
        """Compute each draw's weighted fraction of steps in each area, shape (areas, draws)."""
        cumulative_weights = np.append(0, np.cumsum(step_weights))
        event_weights = cumulative_weights[self.stop] - cumulative_weights[self.start]
        flat_indices = self.area_index * self.draw_count + self.draw_index
        totals = np.bincount(flat_indices, event_weights, self.area_count * self.draw_count)
        return totals.reshape(self.area_count, self.draw_count) / cumulative_weights[-1]

    def compute_step_probabilities(self, step_count: int) -> sparse.csr_array:
        """Compute the fraction of the draws that is in each area at each step, shape (`step_count`, areas)."""
        # With the areas concatenated, the number of draws inside is constant between consecutive starts and stops.
        offsets = self.area_index.astype(np.int64) * step_count
        bounds, bound_indices = np.unique(np.append(offsets + self.start, offsets + self.stop), return_inverse=True)
        draw_counts = np.bincount(bound_indices, np.repeat([1, -1], len(offsets))).cumsum()[:-1]
        lengths = np.diff(bounds) * (draw_counts > 0)
        flat_indices = np.arange(lengths.sum()) + (bounds[:-1] - lengths.cumsum() + lengths).repeat(lengths)
        area_indices, step_indices = np.divmod(flat_indices, step_count)
        probabilities = draw_counts.repeat(lengths) / self.draw_count
        return sparse.csr_array((probabilities, (step_indices, area_indices)), shape=(step_count, self.area_count))

    def restrict_to_schedule(self, schedule: ZoneSchedule, times: np.ndarray) -> ResidenceEvents:
        """Return the parts of the events in which their area existed. `times` has the time of each step."""
        epochs = schedule.find_epochs(times)
        epoch_starts = np.searchsorted(epochs, np.arange(len(schedule.is_active) + 1))
        # Each event is divided into one part for each epoch that it overlaps.
        part_counts = epochs[self.stop - 1] - epochs[self.start] + 1
        events = np.arange(len(part_counts)).repeat(part_counts)
        part_epochs = np.arange(len(events)) + (epochs[self.start] - part_counts.cumsum() + part_counts)[events]
        starts = np.maximum(self.start[events], epoch_starts[part_epochs])
        stops = np.minimum(self.stop[events], epoch_starts[part_epochs + 1])
        keep_mask = schedule.is_active[part_epochs, self.area_index[events]] & (starts < stops)
        events = events[keep_mask]
        starts = starts[keep_mask]
        stops = stops[keep_mask]

        is_first = (np.diff(events, prepend=-1) != 0) | (starts != np.roll(stops, 1))
        events = events[is_first]
        order = np.lexsort((starts[is_first], self.draw_index[events]))
        return self._replace(
            draw_index=self.draw_index[events[order]],
            area_index=self.area_index[events[order]],
            start=starts[is_first][order],
            stop=stops[np.roll(is_first, -1)][order],
        )


def find_residence_events(
    draws: np.ndarray, areas: Areas, rng: np.random.Generator, segment_starts: ArrayLike = ()
) -> ResidenceEvents:
    """Find the residence events of all draws. A step off the grid is in no event.

    A draw specifies cells, not positions within them. So each stay in a partly covered cell is sampled as inside or
    outside, in proportion to the area covered. Counting it as partly inside would hide that uncertainty.

    Args:
        draws: Cell indices, shape (draws, steps).
        areas: The zones or habitat classes.
        rng: The source of those samples.
        segment_starts: The indices of the steps into which no event may continue.
    """
    draw_count, step_count = draws.shape
    is_segment_start = np.isin(np.arange(step_count), np.append(0, segment_starts))
    representative_cells = _find_representative_cells(areas)
    draws_per_chunk = max(_STEPS_PER_CHUNK // step_count, 1)
    chunks = []
    for first_draw in range(0, draw_count, draws_per_chunk):
        cells = representative_cells.take(draws[first_draw : first_draw + draws_per_chunk])
        area_indices, flat_starts, flat_stops = _find_flat_runs(cells, is_segment_start, areas, rng)
        chunk_draws = flat_starts // step_count
        offsets = chunk_draws * step_count
        columns = [first_draw + chunk_draws, area_indices, flat_starts - offsets, flat_stops - offsets]
        chunks.append(np.array(columns, np.int32))
    draw_indices, area_indices, starts, stops = np.hstack(chunks)
    return ResidenceEvents(draw_indices, area_indices, starts, stops, len(areas.names), draw_count)


def _find_representative_cells(areas: Areas) -> np.ndarray:
    """Map each cell to one with identical area membership, so that most movements leave the mapped cell unchanged.

    Cells in no area map to `OFF_GRID`, and so does the extra last entry, which `OFF_GRID` itself indexes.
    """
    cover = areas.cover
    area_counts = np.diff(cover.indptr)
    representatives = np.append(np.where(area_counts, np.arange(len(area_counts)), OFF_GRID), OFF_GRID).astype(np.int32)
    single_area_cells = np.flatnonzero(area_counts == 1)
    interior_cells = single_area_cells[cover.data[cover.indptr[single_area_cells]] >= 1]
    interior_areas = cover.indices[cover.indptr[interior_cells]]
    _, first_indices, inverse_indices = np.unique(interior_areas, return_index=True, return_inverse=True)
    representatives[interior_cells] = interior_cells[first_indices][inverse_indices]
    return representatives


def _find_flat_runs(
    draws: np.ndarray, is_segment_start: np.ndarray, areas: Areas, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each event's area, start and stop, sorted by start. Starts and stops index `draws.ravel()`."""
    # A stay is a run of steps in one cell.
    stay_starts = np.flatnonzero((np.diff(draws, prepend=draws[:, :1]) != 0) | is_segment_start)
    stay_stops = np.append(stay_starts[1:], draws.size)
    stay_cells = draws.ravel()[stay_starts]
    stays_on_grid = np.flatnonzero(stay_cells != OFF_GRID)
    cover = areas.cover[stay_cells[stays_on_grid]].tocoo()

    # A cell's areas are laid end to end on a circle of circumference 1, and each stay gets one uniform point on it,
    # so a stay falls in only one of two adjacent areas.
    points = rng.random(len(stays_on_grid))[cover.row]
    is_inside = ((points - np.cumsum(cover.data) + cover.data) % 1 < cover.data) | (cover.data >= 1)
    area_order = np.argsort(cover.col[is_inside], kind="stable")
    area_indices = cover.col[is_inside][area_order]
    stays = stays_on_grid[cover.row[is_inside][area_order]]

    # Consecutive stays in one area merge into one event.
    is_first = (np.diff(area_indices, prepend=-1) != 0) | (np.diff(stays, prepend=-1) != 1)
    is_first |= is_segment_start[stay_starts[stays] % len(is_segment_start)]
    is_last = np.roll(is_first, -1)
    starts = stay_starts[stays[is_first]]
    stops = stay_stops[stays[is_last]]
    start_order = np.argsort(starts, kind="stable")
    return area_indices[is_first][start_order], starts[start_order], stops[start_order]

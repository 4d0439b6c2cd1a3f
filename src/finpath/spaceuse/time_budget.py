"""An animal's fraction of time in each zone or habitat class."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
from scipy import sparse

from finpath.grid.grid import Grid
from finpath.results.estimate import DailyUse
from finpath.spaceuse.areas import Areas
from finpath.spaceuse.intervals import compute_fraction_interval
from finpath.spaceuse.local_time import Calendar
from finpath.spaceuse.periods import Period
from finpath.spaceuse.position_summary import PositionSummary
from finpath.spaceuse.receiver_zones import ZoneSchedule
from finpath.spaceuse.residence_events import find_residence_events


class TimeBudget:
    """One animal's time in a set of areas, which can be summarized over any part of its record.

    Time off the grid, or lost, is in no area but counts in the denominator. So does time in a zone that does not
    exist then.

    The solvers give the expected steps in each area for each UTC day. Those are distributed over the day's steps as the
    draws are, or uniformly without draws. Any division of the record therefore sums to the total.

    Args:
        summary: The animal's positions.
        areas: The zones or habitat classes.
        grid: The study's grid.
        rng: Decides whether a draw is inside an area that covers only part of its cell.
        segment_starts: The indices into `summary.times` of the steps that follow a gap of unknown positions.

    Attributes:
        area_names: The name of each area.
        residence_events: Each draw's stays in each area, or None if there are no draws.
    """

    def __init__(
        self,
        summary: PositionSummary,
        areas: Areas,
        grid: Grid,
        rng: np.random.Generator,
        segment_starts: ArrayLike = (),
    ) -> None:
        self.area_names = areas.names
        self._steps = summary.steps
        self._schedule = areas.schedule or ZoneSchedule(summary.times[:0], np.ones((1, len(areas.names)), bool))
        self._epochs = self._schedule.find_epochs(self._steps.times)
        row_count = len(summary.times)

        self.residence_events = None
        self._row_probabilities = sparse.csr_array((row_count, len(areas.names)))
        if summary.centres is not None:
            self._row_probabilities = sparse.csr_array(
                _compute_centre_membership(summary.centres, areas, grid), dtype=float
            )
        elif summary.draws is not None:
            self.residence_events = find_residence_events(summary.draws, areas, rng, segment_starts)
            self._row_probabilities = self.residence_events.compute_step_probabilities(row_count)
            if areas.schedule is not None:
                self.residence_events = self.residence_events.restrict_to_schedule(areas.schedule, summary.times)

        # The probability at a step is `_scales` × its row's probability + `_offsets`, both of shape (days, areas).
        if summary.centres is None:
            days = summary.use.days
            day_indices = np.searchsorted(days, self._steps.times.astype("datetime64[D]"))
            self._day_indices = day_indices.clip(max=len(days) - 1)
            self._scales, self._offsets = self._calibrate_to_daily_use(summary.use, areas)
        else:
            self._day_indices = np.zeros(len(self._steps.times), int)
            self._scales = np.ones((1, len(areas.names)))
            self._offsets = np.zeros((1, len(areas.names)))

    def summarize_total(self, *, combined_name: str | None = None) -> pd.DataFrame:
        """Summarize the entire record in the columns zone, share, lower, upper and sd.

        The last three are NaN with fewer than two posterior draws.

        Args:
            combined_name: If given, the name of a single row that sums the areas, which must not overlap.
        """
        return self._summarize_steps(np.ones(len(self._steps.times), bool), combined_name)

    def summarize_periods(self, periods: Iterable[Period]) -> pd.DataFrame:
        """Summarize periods of `PositionSummary.steps` in the columns of `summarize_total`, kind, name and steps."""
        tables = [
            self._summarize_steps(period.step_mask).assign(
                kind=period.kind, name=period.name, steps=self._steps.weights @ period.step_mask
            )
            for period in periods
        ]
        if not tables:
            return self.summarize_total()[:0].assign(kind="", name="", steps=0)
        return pd.concat(tables, ignore_index=True)

    def summarize_days(self, calendar: Calendar) -> pd.DataFrame:
        """Summarize each local day that has any steps in the columns date, zone, share and steps.

        The share is NaN for a zone that existed at none of the day's steps.
        """
        dates, date_indices = np.unique(calendar.to_dates(self._steps.times), return_inverse=True)
        step_counts = np.bincount(date_indices, self._steps.weights)
        fractions = self._sum_steps_by_area(np.arange(len(date_indices)), date_indices) / step_counts[:, None]
        date_epochs = sparse.csr_array(
            (self._steps.weights, (date_indices, self._epochs)), shape=(len(dates), len(self._schedule.is_active))
        )
        return pd.DataFrame(
            {
                "date": dates.astype(str).repeat(len(self.area_names)),
                "zone": np.tile(self.area_names, len(dates)),
                "share": np.where(date_epochs @ self._schedule.is_active, fractions.clip(0, 1), np.nan).ravel(),
                "steps": step_counts.repeat(len(self.area_names)),
            }
        )

    def _calibrate_to_daily_use(self, use: DailyUse, areas: Areas) -> tuple[np.ndarray, np.ndarray]:
        """Return the scales and offsets with which each day's probabilities sum to `use` and stay within [0, 1].

        Where the draws are in an area too often, their probabilities of being inside are scaled down. Otherwise their
        probabilities of being outside are.
        """
        day_rows = sparse.csr_array(
            (self._steps.weights, (self._day_indices, self._steps.row_indices)),
            shape=(len(use.days), self._row_probabilities.shape[0]),
        )
        expected = _divide(use.sum_by_area(areas.cover), use.step_counts[:, None]).clip(0, 1)
        drawn = _divide((day_rows @ self._row_probabilities).toarray(), day_rows.sum(axis=1)[:, None]).clip(0, 1)
        is_too_often = drawn >= expected
        scales = np.where(is_too_often, _divide(expected, drawn), _divide(1 - expected, 1 - drawn))
        return scales, np.where(is_too_often, 0, 1 - scales)

    def _sum_steps_by_area(self, step_indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Sum the probabilities at `step_indices` by their integer `labels`, giving shape (labels, areas)."""
        keys = np.array([labels, self._day_indices[step_indices], self._epochs[step_indices]])
        is_run_start = np.diff(keys, prepend=-1).any(axis=0)
        run_labels, run_days, run_epochs = keys[:, is_run_start]
        run_rows = sparse.csr_array(
            (self._steps.weights[step_indices], (is_run_start.cumsum() - 1, self._steps.row_indices[step_indices])),
            shape=(len(run_labels), self._row_probabilities.shape[0]),
        )
        run_sums = (run_rows @ self._row_probabilities).toarray() * self._scales[run_days]
        run_sums += run_rows.sum(axis=1)[:, None] * self._offsets[run_days]
        sums = np.zeros((labels.max() + 1, len(self.area_names)))
        np.add.at(sums, run_labels, run_sums * self._schedule.is_active[run_epochs])
        return sums

    def _summarize_steps(self, step_mask: np.ndarray, combined_name: str | None = None) -> pd.DataFrame:
        step_indices = np.flatnonzero(step_mask)
        weights = self._steps.weights[step_indices]
        fractions = self._sum_steps_by_area(step_indices, np.zeros_like(step_indices))[0] / weights.sum()
        draw_fractions = np.empty((len(fractions), 0))
        if self.residence_events is not None:
            row_weights = np.bincount(self._steps.row_indices[step_indices], weights, self._row_probabilities.shape[0])
            draw_fractions = self.residence_events.compute_time_fractions(row_weights)
        names = self.area_names
        if combined_name is not None:
            names = (combined_name,)
            fractions = fractions.sum(keepdims=True)
            draw_fractions = draw_fractions.sum(axis=0, keepdims=True)

        fractions = fractions.clip(0, 1)
        if draw_fractions.shape[1] > 1:
            lower, upper = compute_fraction_interval(fractions, draw_fractions)
            sd = draw_fractions.std(axis=1, ddof=1)
        else:
            lower = upper = sd = np.full(len(fractions), np.nan)
        return pd.DataFrame({"zone": names, "share": fractions, "lower": lower, "upper": upper, "sd": sd})


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, with 0 where `denominator` is not positive. The result has the shape of `numerator`."""
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)


def _compute_centre_membership(centres: pd.DataFrame, areas: Areas, grid: Grid) -> np.ndarray:
    """Return whether each centre of activity is in each area, shape (centres, areas)."""
    if areas.geometries is None:
        return areas.cover[centres["cell"].to_numpy()].toarray()
    x, y = np.where(centres["moved"], grid.centres(centres["cell"]), (centres["x"], centres["y"]))
    return np.column_stack([shapely.intersects_xy(geometry, x, y) for geometry in areas.geometries])


def build_habitat_table(fractions: pd.DataFrame, classes: Areas, grid: Grid) -> pd.DataFrame:
    """Convert a `TimeBudget` summary to habitat use, adding availability and the selection ratio, use ÷ available."""
    table = fractions.rename(columns={"zone": "habitat", "share": "use"})
    availability = dict(zip(classes.names, classes.cover.sum(axis=0) / grid.water.sum(), strict=True))
    table["available"] = table["habitat"].map(availability).astype(float)
    table["ratio"] = table["use"] / table["available"]
    table["ratio_lower"] = table["lower"] / table["available"]
    table["ratio_upper"] = table["upper"] / table["available"]
    return table

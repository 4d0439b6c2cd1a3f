"""The subset of animals and dates that the `select` setting defines.

Records outside it are not part of the study, so they count neither as read nor as dropped.
"""

import numpy as np
import pandas as pd

from finpath.config.settings import Config
from finpath.io.reasons import NoteKind
from finpath.io.validation_log import ValidationLog
from finpath.qc.matching import match_names

_MAX_LISTED_NAMES = 10


class Selection:
    """A filter on animal and time.

    Attributes:
        start: Inclusive start time, or None.
        end: Exclusive end time, or None.
        selects_all: Whether `select` excludes nothing.
        record_extents: By animal, the first and last record time of each input, selected or not.
    """

    def __init__(self, config: Config, log: ValidationLog) -> None:
        self._log = log
        self._animals = config.select.animals
        self._animals_in_files: set[str] = set()
        start, end = config.select.get_utc_range(config.timezone)
        self.start = None if start is None else pd.Timestamp(start).to_datetime64()
        self.end = None if end is None else pd.Timestamp(end).to_datetime64()
        self.selects_all = self._animals is None and self.start is None and self.end is None
        self.record_extents: dict[str, list[np.datetime64]] = {}

    def add_record_extents(self, animals: pd.Series, times: pd.Series) -> None:
        """Add each animal's first and last time to `record_extents`."""
        for name, extent in times.groupby(animals.array, observed=True).agg(["min", "max"]).iterrows():
            self.record_extents.setdefault(str(name), []).extend(extent.to_numpy())

    def match_records(self, animals: pd.Series, times: pd.Series | None = None) -> np.ndarray:
        """Return a mask of the selected records. A record without a time is matched by its animal only."""
        is_selected = np.ones(len(animals), bool) if times is None else self.match_times(times)
        if self._animals is not None:
            self._animals_in_files.update(animals.dropna().unique())
            is_selected &= match_names(animals, self._animals) >= 0
        return is_selected

    def match_times(self, times: pd.Series) -> np.ndarray:
        """Return a mask of the `times` that are within the selected dates or missing."""
        is_selected = np.ones(len(times), bool)
        if self.start is not None:
            is_selected &= ~(times.to_numpy() < self.start)
        if self.end is not None:
            is_selected &= ~(times.to_numpy() >= self.end)
        return is_selected

    def filter_animal_periods(self, animal_periods: pd.DataFrame) -> pd.DataFrame:
        """Keep the selected animals, and clear release positions outside the dates, which must not start a track."""
        periods = animal_periods[self.match_records(animal_periods.index.to_series())].copy()
        is_outside = ~self.match_records(periods.index.to_series(), periods["release_time"])
        periods.loc[is_outside, ["lon", "lat", "x", "y"]] = np.nan
        return periods

    def find_released_animals(self, animal_periods: pd.DataFrame) -> set[str]:
        """Return the animals that have a release and may have been at liberty within the selected dates."""
        is_at_liberty = animal_periods["release_time"].notna()
        if self.end is not None:
            is_at_liberty &= ~(animal_periods["release_time"] >= self.end)
        if self.start is not None:
            is_at_liberty &= ~(animal_periods[["end_time", "battery_end"]].min(axis=1) < self.start)
        return set(animal_periods.index[is_at_liberty])

    def log_summary(self, excluded_counts: dict[str, int]) -> None:
        """Log an error for selected animals that are in no file, and a note of the `excluded_counts` by input."""
        if unknown_names := [name for name in self._animals or () if name not in self._animals_in_files]:
            available_names = sorted(self._animals_in_files)
            ellipsis = ", …" if len(available_names) > _MAX_LISTED_NAMES else ""
            self._log.problems.append(
                f"select.animals names {', '.join(unknown_names)}, which the files do not have. They have "
                f"{', '.join(available_names[:_MAX_LISTED_NAMES])}{ellipsis}."
            )
        if counts := [f"{count:,} {kind}" for kind, count in excluded_counts.items() if count]:
            message = f"It excludes {' and '.join(counts)}, which are not counted as read."
            self._log.add_note(NoteKind.SELECT, "study", message)

"""Assignment of records to animals, and each animal's period from release to end."""

from datetime import timedelta

import numpy as np
import pandas as pd

from finpath.files import format_iso_utc
from finpath.grid.spatial_inputs import has_position
from finpath.io.reasons import DropReason, NoteKind
from finpath.io.validation_log import ValidationLog, format_location
from finpath.qc.matching import OPEN_END, is_midnight, match_intervals, match_names

_OPEN_START = np.datetime64("1700-01-01", "ns")
_NOT_A_TIME = np.datetime64("NaT", "ns")
_SECOND = np.timedelta64(1, "s")


def clean_taggings(table: pd.DataFrame, timezone: str | None, log: ValidationLog) -> pd.DataFrame:
    """Validate the animals table, which has a row for each tag on each animal.

    Args:
        table: The records of `inputs.animals`.
        timezone: The time zone in which bare dates were written.
        log: Receives the errors and the dropped rows.

    Returns:
        The usable rows, sorted by tag and release, with new columns `start` and `stop`: the half-open interval in
        which the tag's code identifies the animal.
    """
    table = table.astype({"animal": object, "tag": object})
    table = table.assign(animal=table["animal"].fillna(table["tag"]))
    table = log.drop_rows("animals", table, table["animal"].isna(), DropReason.NO_ANIMAL_OR_TAG)
    table = log.drop_rows("animals", table, table.drop(columns=["file", "line"]).duplicated(), DropReason.DUPLICATE)
    log.add_problems(
        [
            f"{format_location(row)}: animal {row['animal']} ends at {format_iso_utc(row['end_time'])}, before its "
            f"release at {format_iso_utc(row['release_time'])}. Correct end_time or release_time."
            for _, row in table[table["end_time"] < table["release_time"]].iterrows()
        ]
    )
    # end_time is inclusive, so the midnight that ends a bare date must be excluded.
    table["end_time"] = table["end_time"].mask(is_midnight(table["end_time"], timezone), table["end_time"] - _SECOND)
    table = table.assign(
        start=table["release_time"].fillna(_OPEN_START), stop=table["end_time"].fillna(OPEN_END) + _SECOND
    )
    table = table.sort_values(["tag", "start", "animal"], kind="stable", ignore_index=True)
    next_rows = table.shift(-1)
    is_reused = table["tag"].notna() & next_rows["tag"].eq(table["tag"]) & next_rows["animal"].ne(table["animal"])
    # One day of overlap is allowed: a bare end date includes the day on which the tag went on its next animal.
    overlaps = (table["end_time"] > next_rows["start"] + pd.Timedelta(days=1)) | next_rows["start"].eq(table["start"])
    log.add_problems(
        [
            f"{format_location(table.loc[row])} and line {table['line'][row + 1]}: tag {table['tag'][row]} is on "
            f"animals {table['animal'][row]} and {table['animal'][row + 1]} at once. Give each its own release_time "
            "and end_time, or name those columns under `columns`."
            for row in table.index[is_reused & overlaps]
        ]
    )
    return table


def build_animal_periods(taggings: pd.DataFrame, tag_life: timedelta | None) -> pd.DataFrame:
    """Summarise each animal's taggings as one period.

    Args:
        taggings: The result of `clean_taggings`.
        tag_life: The battery life of tags for which the table gives none.

    Returns:
        A table indexed by animal, with the time and position of its first release, and its latest `end_time` and
        `battery_end`. Each of those two is missing unless all of the animal's tags have one.
    """
    ordered = taggings.assign(lacks_position=~has_position(taggings))
    ordered = ordered.sort_values(["release_time", "lacks_position", "lon", "lat", "x", "y"], kind="stable")
    periods = ordered.drop_duplicates("animal").set_index("animal")
    # A row without a tag or a date only adds metadata, and must not make the period open-ended.
    dated = taggings[taggings[["tag", "release_time", "end_time"]].notna().any(axis=1)]
    # The codes of one tag share its battery, though a table may give the battery life for only one.
    battery_ends = dated.groupby(["animal", "release_time"], dropna=False)["battery_end"].transform("max")
    if tag_life:
        battery_ends = battery_ends.fillna(dated["release_time"] + tag_life)
    ends = dated[["end_time"]].assign(battery_end=battery_ends)
    latest_ends = ends.fillna(OPEN_END).groupby(dated["animal"]).max().reindex(periods.index)
    return periods.assign(**latest_ends.where(latest_ends < OPEN_END))


def assign_animals(
    detections: pd.DataFrame, taggings: pd.DataFrame
) -> tuple[pd.Categorical, dict[DropReason, np.ndarray]]:
    """Assign each detection to an animal.

    The detection's `animal` is used, unless the animals table lacks that name and has the tag. If that table has no
    tags, the tag's code is the animal's name. Between two taggings, a detection is attributed to the earlier animal.

    Args:
        detections: Records with animal, tag and time.
        taggings: The result of `clean_taggings`.

    Returns:
        The (detections,) animal names, and by drop reason a mask of the detections whose assignment is not valid.
    """
    tagged = taggings[taggings["tag"].notna()]
    interval_keys, tags = pd.factorize(tagged["tag"])
    keys = match_names(detections["tag"], tags, match_serials=True)
    times = detections["time"].to_numpy()
    starts = tagged["start"].to_numpy()
    is_deployed = match_intervals(keys, times, interval_keys, starts, tagged["stop"].to_numpy()) >= 0
    # Extend the intervals to cover all time, so that dropped detections are attributed too.
    starts = np.where(tagged["tag"].duplicated(), starts, _OPEN_START)
    times = np.where(np.isnat(times), _OPEN_START, times)
    tagging_indices = match_intervals(keys, times, interval_keys, starts, np.full(len(starts), OPEN_END))

    tags_as_names = [] if len(tags) else _list_names(detections["tag"])
    names = sorted({*taggings["animal"], *_list_names(detections["animal"]), *tags_as_names})
    stated_codes = match_names(detections["animal"], names)
    # In both lookups, index −1 selects the appended value.
    is_listed = np.append(pd.Index(names).isin(taggings["animal"]), False)[stated_codes]
    codes_by_tag = np.append(match_names(tagged["animal"], names), np.int32(-1))[tagging_indices]
    uses_tag = (keys >= 0) & ~is_listed
    codes = np.where(uses_tag, codes_by_tag, stated_codes)
    if tags_as_names:
        codes = np.where(codes < 0, match_names(detections["tag"], names), codes)
    drop_masks = {
        DropReason.TAG_NOT_DEPLOYED: uses_tag & ~is_deployed,
        DropReason.UNKNOWN_TAG: ~uses_tag & (codes < 0),
    }
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=str)), drop_masks


def resolve_tag_names(records: pd.DataFrame, taggings: pd.DataFrame) -> pd.DataFrame:
    """Replace each tag code in the `animal` column of `records` with the animal that carried that tag."""
    names = records["animal"].cat.categories
    if not (names.isin(taggings["tag"]) & ~names.isin(taggings["animal"])).any():
        return records
    animals, _ = assign_animals(records.assign(tag=records["animal"]), taggings)
    return records.assign(animal=animals)


def validate_signals(detections: pd.DataFrame, taggings: pd.DataFrame, log: ValidationLog) -> None:
    """Log an error for each bare signal number in the animals table that was detected in several code spaces."""
    is_unassigned = ~detections["animal"].isin(taggings["animal"])
    code_counts = detections["tag"][is_unassigned].value_counts()
    code_counts = code_counts[code_counts > 0].rename(index=str)
    signals = code_counts.index.astype("str").str.extract(r"[-_ ]0*(\d+)$", expand=False)
    errors = []
    for signal, counts in code_counts.groupby(signals):
        rows = taggings[taggings["tag"] == signal]
        if len(counts) > 1 and len(rows):
            codes = " and as ".join(f"{code} ({count:,} detections)" for code, count in counts.items())
            errors.append(
                f"{format_location(rows.iloc[0])}: signal {signal} was detected as {codes}. Specify which is this "
                "animal's: add a Code.space column, or write its full code."
            )
    log.add_problems(errors)


def crop_to_animal_periods(
    kind: str, table: pd.DataFrame, animal_periods: pd.DataFrame, log: ValidationLog
) -> pd.DataFrame:
    """Drop the records of input `kind` that are before their animal's `release_time` or after its `end_time`."""
    for column, is_outside, reason in (
        ("release_time", np.less, DropReason.BEFORE_RELEASE),
        ("end_time", np.greater, DropReason.AFTER_END_TIME),
    ):
        if animal_periods[column].notna().any():
            animal_indices = match_names(table["animal"], animal_periods.index)
            limits = np.append(animal_periods[column].to_numpy(), _NOT_A_TIME)[animal_indices]
            table = log.drop_rows(kind, table, is_outside(table["time"].to_numpy(), limits), reason)
    return table


def flag_expired_batteries(detections: pd.DataFrame, animal_periods: pd.DataFrame, log: ValidationLog) -> None:
    """Log a note for each animal detected after `battery_end`. That is an estimate, so the detections are kept."""
    battery_ends = animal_periods["battery_end"].fillna(OPEN_END)
    if not (battery_ends < OPEN_END).any():
        return
    animal_indices = match_names(detections["animal"], battery_ends.index)
    is_late = detections["time"].to_numpy() > np.append(battery_ends.to_numpy(), OPEN_END)[animal_indices]
    for name, count in detections["animal"][is_late].value_counts(sort=False).items():
        if count:
            log.add_note(
                NoteKind.AFTER_BATTERY_END,
                name,
                f"{count:,} detections come after {format_iso_utc(battery_ends[name])}, when its tag was expected to "
                "stop. They may be false; give an end_time to exclude them.",
            )


def _list_names(column: pd.Series) -> list[str]:
    return [str(name) for name in column.dropna().unique()]

"""Classification of each animal's fate from its records."""

from collections.abc import Mapping
from datetime import timedelta
from typing import TypedDict

import numpy as np
import pandas as pd

from finpath.files import format_iso_utc
from finpath.io.reasons import DropReason
from finpath.qc.at_liberty import MAX_ASCENT_DURATION
from finpath.qc.mortality import MIN_STATIONARY_DAYS, find_continuous_detection_start, find_final_stationary_period
from finpath.spaceuse.gates import Route, get_array_names
from finpath.spaceuse.tables import get_columns
from finpath.study.animal import LAST_RECORD, Animal

# The values of the `fate` column of fates.csv.
FATE_REACHED_LAST_GATE = "reached the last gate"
FATE_LAST_DETECTED_EN_ROUTE = "last heard on the way"
FATE_DETECTED_TO_END = "heard to the end"
FATE_DETECTIONS_CEASED = "fell silent"
FATE_RECOVERED = "recovered"
FATE_DEAD = "died or shed the tag"
FATE_STATIONARY = "stopped moving"
FATE_NEVER_DETECTED = "never heard"
UNRESOLVED_FATES = (FATE_DETECTED_TO_END, FATE_DETECTIONS_CEASED, FATE_LAST_DETECTED_EN_ROUTE)
"""The fates that do not determine whether the animal was lost (dead, caught or untagged)."""

MONITORING_END_DESCRIPTIONS = {
    LAST_RECORD: "its last record",
    "kept": "its recapture",
    "end_time": "its end time",
    "battery": "the end of its battery's life",
    "select.end": "the end of the time selected",
    "receivers recovered": "the recovery of the last receiver",
}
"""A phrase for each value of `Animal.monitoring_ends_by`."""

_MIN_REPORTED_LOSS_PROBABILITY = 0.05
_MAX_FINAL_GAP = np.timedelta64(14, "D")
"""An animal with a longer final gap was not detected to the end, whatever its earlier gaps and `max_gap`."""
_DAY = np.timedelta64(1, "D")
_ZERO_DURATION = np.timedelta64(0, "D")
_NAT = np.datetime64("NaT", "ns")


class FateRow(TypedDict):
    """An animal's row of fates.csv, without probability_lost."""

    animal: str
    fate: str
    last_heard: np.datetime64
    monitored_until: np.datetime64
    reason: str
    last_station: str
    last_gate: str


def get_monitoring_period(animal: Animal) -> tuple[np.datetime64, np.datetime64]:
    """Return the first and last times at which the tag was monitored. Both are NaT if the record has no times."""
    if animal.monitored_from is not None and animal.monitored_until is not None:
        return animal.monitored_from, animal.monitored_until
    times = []
    for records in (animal.detections, animal.depths):
        if len(records):
            times += list(records["time"].to_numpy()[[0, -1]])
    times += [time for time in (animal.monitored_from, animal.monitored_until) if time is not None]
    return (min(times), max(times)) if times else (_NAT, _NAT)


def classify_fate(animal: Animal, deployments: pd.DataFrame, max_gap: timedelta, *, may_be_stationary: bool) -> FateRow:
    """Classify an animal's fate without regard to gates.

    Args:
        animal: The animal's record.
        deployments: The study's deployments.
        max_gap: The longest gap in detections that is not an absence.
        may_be_stationary: Whether the study has a note that its depths or detections end as a stationary tag's do.
    """
    times = animal.detections["time"].to_numpy()
    _, monitored_until = get_monitoring_period(animal)
    excluded = animal.excluded_depths
    post_mortem = excluded[excluded["reason"].isin([DropReason.MORTALITY, DropReason.PREDATION])]
    stations = deployments["station"].to_numpy(object)[animal.detections["deployment"].to_numpy()]
    last_station = stations[-1] if len(times) else ""
    continuous_since = None
    if may_be_stationary and len(times):
        continuous_since = find_continuous_detection_start(times, pd.factorize(stations)[0])
    if len(post_mortem):
        fate = FATE_DEAD
        reason = f"From {_format_date(post_mortem['time'].to_numpy()[0])} its tag was {post_mortem['reason'].iloc[0]}."
    elif may_be_stationary and _ends_with_stationary_depths(animal.depths):
        fate = FATE_STATIONARY
        reason = "Its last depths show only the tide, which may be rest, death or a shed tag."
    elif continuous_since is not None and _was_detected_differently(times, stations, continuous_since):
        fate = FATE_STATIONARY
        reason = (
            f"From about {_format_date(continuous_since)}, unlike before, one station heard it round the clock, which "
            "may be residence, death or a shed tag."
        )
    elif animal.monitoring_ends_by == "kept":
        fate = FATE_RECOVERED
        reason = f"It was caught and kept on {_format_date(monitored_until)}."
    elif not len(times):
        fate = FATE_NEVER_DETECTED
        detail = "Its depths were recorded." if len(animal.depths) else "It may have died, left, or had a failed tag."
        reason = f"No usable detection of it was found. {detail}"
    else:
        last_recovery = deployments["end"].max().to_datetime64()
        fate, reason = _classify_final_gap(animal, last_station, monitored_until, last_recovery, max_gap)
        if continuous_since is not None:
            reason += " It was heard round the clock at one station, as a resident or a shed tag would be."
    return {
        "animal": animal.name,
        "fate": fate,
        "last_heard": times[-1] if len(times) else _NAT,
        "monitored_until": monitored_until,
        "reason": reason,
        "last_station": last_station,
        "last_gate": "",
    }


def _ends_with_stationary_depths(depths: pd.DataFrame) -> bool:
    """Return whether the depths end with a stationary period, or with one and then the ascent of a detached tag."""
    if depths.empty:
        return False
    times = depths["time"].to_numpy()
    for stop in (len(times), max(int(np.searchsorted(times, times[-1] - MAX_ASCENT_DURATION)), 1)):
        period = find_final_stationary_period(times[:stop], depths["depth"].to_numpy(float)[:stop])
        if period is not None and period.days >= MIN_STATIONARY_DAYS:
            return True
    return False


def _was_detected_differently(times: np.ndarray, stations: np.ndarray, continuous_since: np.datetime64) -> bool:
    """Return whether detections precede `continuous_since` by a day, or are at stations that never detect it again.

    Without such a change, a stationary tag and a resident give the same detections.
    """
    is_early = times < continuous_since + _DAY
    return bool(continuous_since - times[0] >= _DAY or set(stations[is_early]) - set(stations[~is_early]))


def _classify_final_gap(
    animal: Animal, last_station: str, monitored_until: np.datetime64, last_recovery: np.datetime64, max_gap: timedelta
) -> tuple[str, str]:
    """Return the fate and its reason. A short final gap is informative only if it exceeds `max_gap` and all others."""
    times = animal.detections["time"].to_numpy()
    if animal.monitoring_ends_by == LAST_RECORD:
        end = last_recovery
        end_description = MONITORING_END_DESCRIPTIONS["receivers recovered"]
        causes = "It may have left, died or lost its tag, or its battery may have run out."
    else:
        end = monitored_until
        end_description = MONITORING_END_DESCRIPTIONS[animal.monitoring_ends_by]
        causes = "It may have left, died or lost its tag."
    final_gap = max(end - times[-1], _ZERO_DURATION)
    relation = f"{final_gap / _DAY:.0f} days before" if final_gap >= 2 * _DAY else "within two days of"
    reason = f"Last heard at station {last_station} on {_format_date(times[-1])}, {relation} {end_description}."
    if final_gap <= min(np.timedelta64(max_gap), _MAX_FINAL_GAP):
        return FATE_DETECTED_TO_END, reason
    longest_gap = np.diff(times).max(initial=_ZERO_DURATION)
    if final_gap <= longest_gap:
        reason += f" It had come back from a silence of {longest_gap / _DAY:.0f} days."
        if final_gap <= _MAX_FINAL_GAP:
            return FATE_DETECTED_TO_END, reason
    return FATE_DETECTIONS_CEASED, f"{reason} {causes}"


def add_route_progress(
    fates: pd.DataFrame, route: Route, passage_times: pd.DataFrame, deployments: pd.DataFrame
) -> pd.DataFrame:
    """Set each animal's last gate, and replace any fate that rests only on its final gap with how far it travelled."""
    last_passages = passage_times.groupby("animal").last()
    array_by_station = dict(zip(deployments["station"], get_array_names(deployments), strict=True))
    rows = fates.to_dict("records")
    for row in rows:
        if row["animal"] not in last_passages.index:
            continue
        gate, arrival = last_passages.loc[row["animal"], ["gate", "arrival"]]
        row["last_gate"] = gate
        if row["fate"] not in (FATE_DETECTED_TO_END, FATE_DETECTIONS_CEASED):
            continue
        progress = f"It reached {gate} on {_format_date(arrival)}"
        remaining_gates = route.gate_names[route.gate_names.index(gate) + 1 :]
        if not remaining_gates:
            row["fate"] = FATE_REACHED_LAST_GATE
            row["reason"] = f"{progress}."
            continue
        missed_gates = f"{remaining_gates[0]} or beyond" if len(remaining_gates) > 1 else remaining_gates[0]
        if array_by_station[row["last_station"]] in route.off_route_arrays:
            detail = f"It was last heard off the way, at {row['last_station']}."
        else:
            detail = "It may have died, stayed or been missed."
        row["fate"] = FATE_LAST_DETECTED_EN_ROUTE
        row["reason"] = f"{progress}, and was not heard at {missed_gates}. {detail}"
    return pd.DataFrame(rows, columns=get_columns("fates"))


def summarize_loss(track: pd.DataFrame) -> pd.DataFrame:
    """Summarize the posterior probability that an animal was lost.

    Args:
        track: The columns time and lost of its track.

    Returns:
        One row: the `probability` at the end of the track, and `since`, the first time at which it was at least 0.5.
    """
    likely_times = track["time"][track["lost"] >= 0.5]
    return pd.DataFrame({"probability": track["lost"].iloc[-1:].to_numpy(), "since": likely_times.min()})


def add_loss_probabilities(fates: pd.DataFrame, losses: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Add the column probability_lost, and mention it in the reason for each unresolved fate.

    Args:
        fates: The rows of fates.csv.
        losses: The result of `summarize_loss` for each animal that has one, by name.
    """
    rows = fates.to_dict("records")
    for row in rows:
        if row["animal"] not in losses:
            continue
        probability, since = losses[row["animal"]][["probability", "since"]].iloc[0]
        row["probability_lost"] = probability
        if row["fate"] in UNRESOLVED_FATES and probability >= _MIN_REPORTED_LOSS_PROBABILITY:
            percentage = "over 99%" if probability > 0.99 else f"{probability:.0%}"
            timing = "" if pd.isna(since) else f", and at over half from {_format_date(since.to_datetime64())}"
            row["reason"] += (
                " The model puts the chance that it was lost (dead, caught or without its tag)"
                f" at {percentage}{timing}."
            )
    return pd.DataFrame(rows, columns=get_columns("fates"))


def _format_date(time: np.datetime64) -> str:
    return str(format_iso_utc(time))[:10]

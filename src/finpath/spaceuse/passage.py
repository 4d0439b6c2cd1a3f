"""Survival, travel time and timing of passage through a sequence of gates, from detections alone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from finpath.behaviour.sun import is_sun_up
from finpath.spaceuse.gates import Route, get_array_names
from finpath.spaceuse.groups import Group
from finpath.spaceuse.survival import estimate_survival
from finpath.spaceuse.tables import get_columns
from finpath.study.study import Site

_MAX_SHARED_ANIMAL_FRACTION = 0.25
"""The arrays of a gate are separate channels if at most this fraction of its animals were detected by several."""
_KMH_PER_MS = 3.6
"""Kilometres per hour in one metre per second."""


def compute_passage_times(route: Route, detections: pd.DataFrame, release_times: pd.Series, site: Site) -> pd.DataFrame:
    """Compute each animal's arrival, departure and travel time at each gate that detected it.

    Travel is timed from the arrival at the previous gate, if that gate detected the animal, or from the release for
    the first gate after it.

    Args:
        route: The gates.
        detections: The results of `summarize_by_deployment` for all animals.
        release_times: Each animal's release time, indexed by name. NaT if it is unknown or only a date.
        site: The grid and the deployments.

    Returns:
        The rows of passage_times.csv. Speeds are in metres per second.
    """
    detections = detections.assign(gate_index=route.gate_indices[detections["deployment"].to_numpy(int)])
    detections = detections.query("gate_index >= 0").sort_values("first")
    table = detections.groupby(["animal", "gate_index"], as_index=False).agg(
        arrival=("first", "min"),
        departure=("last", "max"),
        detections=("detections", "sum"),
        first_deployment=("deployment", "first"),
    )
    gate_indices = table["gate_index"].to_numpy()
    table["km"] = route.deployment_km[table["first_deployment"].to_numpy(int)]
    receivers = site.deployments.iloc[table["first_deployment"]]
    lon, lat = site.grid.to_lon_lat(receivers["x"], receivers["y"])

    previous = table.groupby("animal")[["gate_index", "arrival", "km"]].shift()
    is_from_previous_gate = (previous["gate_index"] == gate_indices - 1).to_numpy()
    entry_gates = table["animal"].map(lambda name: _find_entry_gate(route, name))
    is_from_release = previous["gate_index"].isna() & (entry_gates == gate_indices)
    start_times = previous["arrival"].where(is_from_previous_gate, release_times.reindex(table["animal"]).to_numpy())
    start_times = start_times.where(is_from_previous_gate | is_from_release)
    release_km = table["animal"].map(route.release_km).astype(float)
    start_km = np.where(is_from_previous_gate, previous["km"], release_km)
    distances_km = table["km"] - start_km
    hours = (table["arrival"] - start_times) / pd.Timedelta("1h")
    hours = hours.where(hours > 0)
    table = table.assign(
        gate=np.array(route.gate_names, object)[gate_indices],
        at_night=~is_sun_up(table["arrival"].to_numpy(), lat, lon),
        travel_hours=hours,
        speed=(distances_km.where(distances_km >= 0) / hours / _KMH_PER_MS).replace(np.inf, np.nan),
    )
    return table[get_columns("passage_times")]


def build_passage_table(
    route: Route,
    passage_times: pd.DataFrame,
    animals: Sequence[str],
    groups: Sequence[Group],
    registered_animals: set[str],
) -> pd.DataFrame:
    """Estimate passage at each gate for all animals, then for each group.

    Args:
        route: The gates.
        passage_times: The result of `compute_passage_times`.
        animals: The names of all the animals.
        groups: The groups.
        registered_animals: The animals that would be in the study even if never detected. Only these count from their
            release.

    Returns:
        The rows of passage.csv.
    """
    tables = []
    for group in (Group("", "", list(animals), ""), *groups):
        group_times = passage_times[passage_times["animal"].isin(group.animals)]
        table = _estimate_group_survival(route, group_times, group.animals, registered_animals)
        table = table.join(_summarize_timing(group_times), on="gate")
        table["timed"] = table["timed"].fillna(0).astype(int)
        tables.append(table.assign(group=group.name, grouping=group.grouping))
    return pd.concat(tables, ignore_index=True)[get_columns("passage")]


def build_channel_table(route: Route, detections: pd.DataFrame, deployments: pd.DataFrame) -> pd.DataFrame:
    """Estimate survival from each channel of a gate whose arrays animals use one or another of.

    Args:
        route: The gates.
        detections: The results of `summarize_by_deployment` for all animals.
        deployments: The study's deployments.

    Returns:
        The rows of passage_channels.csv. An animal belongs to the channel that detected it last.
    """
    deployment_indices = detections["deployment"].to_numpy(int)
    detections = detections.assign(
        gate_index=route.gate_indices[deployment_indices],
        channel=get_array_names(deployments).to_numpy(object)[deployment_indices],
    )
    detections = detections[detections["gate_index"] >= 0].sort_values("last", kind="stable")
    histories = pd.crosstab(detections["animal"], detections["gate_index"]) > 0
    histories = histories.reindex(columns=range(len(route.gate_names)), fill_value=False)
    rows = []
    for gate_index, gate in enumerate(route.gate_names[:-1]):
        channels_by_animal = detections[detections["gate_index"] == gate_index].groupby("animal")["channel"]
        channels = channels_by_animal.last()
        if channels.nunique() < 2 or (channels_by_animal.nunique() > 1).mean() > _MAX_SHARED_ANIMAL_FRACTION:
            continue
        for channel, members in channels.groupby(channels):
            later_histories = histories.loc[members.index].to_numpy(bool)[:, gate_index + 1 :]
            estimates = estimate_survival(later_histories, np.ones(len(members), bool)).iloc[0]
            rows.append(
                {
                    "gate": gate,
                    "channel": channel,
                    "heard": len(members),
                    "next_gate": route.gate_names[gate_index + 1],
                    "known": later_histories.any(axis=1).sum(),
                    **estimates[["survival", "survival_lower", "survival_upper"]].to_dict(),
                }
            )
    return pd.DataFrame(rows, columns=get_columns("passage_channels"))


def _find_entry_gate(route: Route, animal: str) -> int:
    """Return the index of the first gate after the animal's release."""
    return int(np.searchsorted(np.maximum.accumulate(route.gate_km), route.release_km.get(animal, 0)))


def _estimate_group_survival(
    route: Route, passage_times: pd.DataFrame, animals: list[str], registered_animals: set[str]
) -> pd.DataFrame:
    """Fit the survival model to `animals`, with a row for each gate after their earliest release."""
    gate_count = len(route.gate_names)
    histories = np.zeros((len(animals), gate_count), bool)
    animal_indices = pd.Index(animals).get_indexer(passage_times["animal"])
    gate_indices = pd.Index(route.gate_names).get_indexer(passage_times["gate"])
    histories[animal_indices, gate_indices] = True
    entry_gates = np.array([_find_entry_gate(route, name) for name in animals])
    first_gate = min(entry_gates.min(), gate_count - 1)
    is_released_before = np.arange(gate_count) >= entry_gates[:, None]
    histories = (histories & is_released_before)[:, first_gate:]

    counts_from_release = np.isin(animals, list(registered_animals))
    is_counted = is_released_before[:, first_gate:] & counts_from_release[:, None]
    is_detected_here_or_later = np.logical_or.accumulate(histories[:, ::-1], axis=1)[:, ::-1]
    detected_counts = histories.sum(axis=0)
    table = estimate_survival(histories, counts_from_release, entry_gates - first_gate).assign(
        gate=route.gate_names[first_gate:],
        km=route.gate_km[first_gate:],
        heard=detected_counts,
        animals=is_counted.sum(axis=0),
        known=(is_detected_here_or_later & is_counted).sum(axis=0),
    )
    table["note"] = [_explain_missing_estimates(index, detected_counts, row) for index, row in table.iterrows()]
    return table


def _summarize_timing(passage_times: pd.DataFrame) -> pd.DataFrame:
    """Return the quantiles of travel time, speed and arrival, indexed by gate."""
    by_gate = passage_times.astype({"at_night": float}).groupby("gate")
    return pd.DataFrame(
        {
            "timed": by_gate["travel_hours"].count(),
            "speed": by_gate["speed"].median(),
            "travel_hours": by_gate["travel_hours"].quantile(0.5),
            "travel_hours_q1": by_gate["travel_hours"].quantile(0.25),
            "travel_hours_q3": by_gate["travel_hours"].quantile(0.75),
            "arrival_10": by_gate["arrival"].quantile(0.1),
            "arrival_50": by_gate["arrival"].quantile(0.5),
            "arrival_90": by_gate["arrival"].quantile(0.9),
            "share_at_night": by_gate["at_night"].mean(),
        }
    )


def _explain_missing_estimates(gate_index: int, detected_counts: np.ndarray, row: pd.Series) -> str:
    """Return the reason that some of a gate's parameters are not identifiable, or an empty string if all are."""
    if not detected_counts[gate_index:].any():
        return "No animal was heard here or beyond, so being missed cannot be told from not arriving."
    if not detected_counts[gate_index]:
        return "It heard none of the animals that passed, so survival to it cannot be told from survival beyond it."
    if not detected_counts[gate_index + 1 :].any():
        return "No later gate heard any animal, so being missed here cannot be told from not arriving."
    if gate_index == 0 and not row["animals"]:
        return "Nothing is measured from release, for want of a table of the animals with their release times."
    if np.isnan(row["efficiency"]):
        return "No animal is known to have come from before it."
    if np.isnan(row["survival"]):
        return "The gate before heard none, so survival is known only from release."
    return ""

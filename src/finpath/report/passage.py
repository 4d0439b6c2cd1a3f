"""The report's text and tables on survival and travel along a sequence of gates."""

from collections.abc import Iterator
from typing import NamedTuple

from finpath.report.formatting import (
    format_count,
    format_date,
    format_date_range,
    format_list,
    format_number,
    format_percent,
    format_percent_interval,
    is_missing,
)
from finpath.report.run_results import Row, RunResults
from finpath.results import schema

_MIN_TIMED_ANIMALS = 3


class PassageTable(NamedTuple):
    """The rows of passage.csv for one group, or for all animals if `title` is empty."""

    title: str
    rows: list[Row]


def tabulate_passage(results: RunResults) -> list[PassageTable]:
    """Return the table for all animals, followed by one for each group."""
    passage = results.read_table(schema.PASSAGE)
    if passage.empty:
        return []
    return [
        PassageTable(f"{grouping.capitalize()}: {group}" if group else "", rows.to_dict("records"))
        for (grouping, group), rows in passage.groupby(["grouping", "group"], sort=False)
    ]


def describe_survival(results: RunResults) -> str:
    """Describe how many animals reached the last gates.

    Args:
        results: The run's results.

    Returns:
        The key finding on survival, or "" if the study has no gates.
    """
    gates = results.select_records(schema.PASSAGE, group="")
    if not gates:
        return ""
    last_index = max((index for index, gate in enumerate(gates) if gate["heard"]), default=0)
    last_gate = gates[last_index]
    later_gate_names = [gate["gate"] for gate in gates[last_index + 1 :]]

    sentences = []
    detected = f"{last_gate['heard']:,}"
    if estimated_gates := [gate for gate in gates if not is_missing(gate["reached"])]:
        furthest = estimated_gates[-1]
        interval = format_percent_interval(furthest["reached_lower"], furthest["reached_upper"])
        sentences.append(
            f"Of {format_count(furthest['animals'], 'animal')} released, an estimated "
            f"{format_percent(furthest['reached'])} (95% interval {interval}) reached {furthest['gate']}, allowing for "
            "those that the gates missed."
        )
        detected = f"{last_gate['known']:,} ({format_percent(last_gate['known'] / last_gate['animals'])})"
    subject = last_gate["gate"] if later_gate_names else f"The last gate, {last_gate['gate']},"
    sentences.append(f"{subject} heard {detected}; how many it missed cannot be estimated.")
    if later_gate_names:
        sentences.append(f"None was heard beyond it, at {format_list(later_gate_names)}.")
    # Survival next to a gate without detections cannot be estimated, and may be the lowest.
    if all(gate["heard"] for gate in gates):
        sentences += _describe_lowest_survival(gates)
    return " ".join([*sentences, *_describe_channels(results)])


def _describe_channels(results: RunResults) -> Iterator[str]:
    channels = results.read_table(schema.PASSAGE_CHANNELS)
    if channels.empty:
        return
    for gate, rows in channels.groupby("gate", sort=False):
        counts = format_list(f"{row.known:,} of {row.heard:,} from {row.channel}" for row in rows.itertuples())
        yield f"The route divides at {gate}: later gates heard {counts}."


def _describe_lowest_survival(gates: list[Row]) -> Iterator[str]:
    estimated_indices = [index for index, gate in enumerate(gates) if not is_missing(gate["survival"])]
    if len(estimated_indices) < 2:
        return
    lowest_index = min(estimated_indices, key=lambda index: gates[index]["survival"])
    gate = gates[lowest_index]
    if gate["survival"] < 0.995:
        origin = gates[lowest_index - 1]["gate"] if lowest_index else "release"
        interval = format_percent_interval(gate["survival_lower"], gate["survival_upper"])
        yield (
            f"The lowest estimate of survival is from {origin} to {gate['gate']}: "
            f"{format_percent(gate['survival'])} ({interval})."
        )


def describe_timing(results: RunResults) -> str:
    """Return the key finding on arrival times and speeds, or "" if no gate detected enough animals."""
    gates = [gate for gate in results.select_records(schema.PASSAGE, group="") if gate["heard"] >= _MIN_TIMED_ANIMALS]
    if not gates:
        return ""
    last_gate = gates[-1]
    is_one_date = format_date(last_gate["arrival_10"]) == format_date(last_gate["arrival_90"])
    dates = format_date_range(last_gate["arrival_10"], last_gate["arrival_90"])
    text = (
        f"The middle 80% of arrivals at {last_gate['gate']} were {'on' if is_one_date else 'from'} {dates}, and "
        f"{format_percent(last_gate['share_at_night'])} came by night."
    )
    speeds = [gate["speed"] for gate in gates if gate["timed"] >= _MIN_TIMED_ANIMALS and not is_missing(gate["speed"])]
    if not speeds:
        return text
    slowest = format_number(min(speeds), 2)
    fastest = format_number(max(speeds), 2)
    if slowest == fastest:
        return f"{text} Typical speed was {slowest} m/s."
    return f"{text} Typical speed was {slowest} m/s in the slowest reach and {fastest} m/s in the fastest."


def describe_methods(results: RunResults) -> Iterator[str]:
    """Yield the sentences of the methods paragraph on the Cormack-Jolly-Seber model, if the study has gates."""
    gates = results.select_records(schema.PASSAGE, group="")
    if not gates:
        return
    released_count = gates[-1]["animals"]
    origin = (
        f"the release of {format_count(released_count, 'animal')}" if released_count else "each one's first detection"
    )
    yield (
        f"Apparent survival between {len(gates)} gates ({', '.join(gate['gate'] for gate in gates)}), and each gate's "
        "detection probability, were estimated by maximum likelihood under the Cormack-Jolly-Seber model (Cormack "
        f"1964; Jolly 1965; Seber 1965), starting from {origin}, with 95% profile-likelihood intervals. At the last "
        "gate the two cannot be separated."
    )
    if gates[0]["animals"] < released_count:
        yield "Animals released beyond the first gate had a separate probability of surviving to the next one."
    if len(tabulate_passage(results)) > 1:
        yield "The model was also fitted to each group separately."
    yield "Travel times ran between first detections at successive gates, and distances were measured through water."

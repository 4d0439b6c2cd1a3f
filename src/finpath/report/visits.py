"""The report's text and tables on visits to zones and moves between zones."""

from typing import Any, NamedTuple

import pandas as pd

from finpath.report.formatting import format_count, format_duration, format_number
from finpath.report.run_results import Row, RunResults
from finpath.results import schema

MIN_LIKELY_MOVES = 0.5
"""The expected number of moves between two zones from which they are reported as likely."""
_MIN_REPORTED_MOVES = 0.05
_MIN_LIKELY_PROBABILITY = 0.5
_MIN_CERTAIN_PROBABILITY = 0.9
_DEFAULT_MATRIX_ZONES = 12
_MAX_MATRIX_ZONES = 40


class VisitTables(NamedTuple):
    """An animal's likely visits."""

    visit_count: int
    by_zone: list[Row]
    """The visits aggregated by zone."""
    rows: list[Row]
    """The visits, aggregated by zone and `aggregation_period` if there is one."""
    aggregation_period: str
    """`day`, `month`, or "" if `rows` has a row for each visit."""


class MoveTables(NamedTuple):
    """The expected moves of all animals together, by origin and then destination zone."""

    matrix: dict[str, dict[str, Row | None]]
    """Rows of `sum_moves`. Empty if it would have too many zones."""
    certain_moves: dict[str, dict[str, float]]
    """The expected numbers of the near-certain moves. Empty if the matrix is narrow enough to suffice."""


def select_likely_visits(results: RunResults, animal: str | None = None) -> pd.DataFrame:
    """Select the visits with a probability of at least one half, of one animal or of all."""
    visits = results.select_rows(schema.VISITS, animal)
    return visits[visits["probability"] >= _MIN_LIKELY_PROBABILITY] if len(visits) else visits


def tabulate_visits(results: RunResults, animal: str, max_rows: int) -> VisitTables | None:
    """Tabulate an animal's likely visits, aggregating them by day and then by month while they exceed `max_rows`."""
    visits = select_likely_visits(results, animal)
    if visits.empty:
        return None
    rows = visits.assign(visits=1)
    aggregation_period = ""
    for frequency, period_name in (("D", "day"), ("M", "month")):
        if len(rows) > max_rows:
            rows = _aggregate_visits(visits, ["zone", visits["arrival"].dt.to_period(frequency).rename("period")])
            aggregation_period = period_name
    by_zone = _aggregate_visits(visits, ["zone"])
    return VisitTables(len(visits), by_zone.to_dict("records"), rows.to_dict("records"), aggregation_period)


def _aggregate_visits(visits: pd.DataFrame, keys: list[Any]) -> pd.DataFrame:
    """Merge the visits of each group into one, from the first arrival to the last departure."""
    aggregations = {column: (column, "first") for column in visits.columns if column.startswith("arrival")}
    aggregations |= {column: (column, "last") for column in visits.columns if column.startswith("departure")}
    aggregations |= {
        "visits": ("arrival", "size"),
        "hours_inside": ("hours_inside", "sum"),
        "probability": ("probability", "max"),
        "absent_share": ("absent_share", "min"),
    }
    return visits.groupby(keys).agg(**aggregations).reset_index().sort_values("arrival", kind="stable")


def describe_visits(results: RunResults) -> str:
    """Return the key finding on visits and moves, or ""."""
    sentences = []
    excluded_animals = results.insufficient_for_residency
    visits = select_likely_visits(results)
    if len(visits):
        visits = visits[~visits["animal"].isin(excluded_animals)]
    if len(visits):
        opening = "Among animals with enough data, " if excluded_animals else ""
        verb = "is" if len(visits) == 1 else "are"
        qualifier = "typically " if len(visits) > 1 else ""
        duration = format_duration(visits["hours_inside"].median() * 3600)
        sentences.append(
            f"{opening}{format_count(len(visits), 'visit')} to a zone {verb} more likely than not, "
            f"{qualifier}with {duration} inside."
        )
    if len(moves := sum_moves(results)):
        commonest = moves.nlargest(1, "moves")
        origin, destination = commonest.index[0]
        expected_count = format_number(commonest["moves"].iloc[0], 2)
        sentences.append(
            f"The commonest move was from “{origin}” to “{destination}” (expected number {expected_count})."
        )
    return " ".join(sentences)


def sum_moves(results: RunResults) -> pd.DataFrame:
    """Sum the expected moves of all animals.

    Returns:
        A table indexed by origin and destination zone, with the columns `moves` and `is_certain` (whether some animal
        made the move with a probability of at least 0.9). Certain moves come first, and then the commonest. Rare moves
        are omitted, and the table is empty if no move is likely.
    """
    moves = results.read_table(schema.MOVES)
    if moves.empty:
        return pd.DataFrame()
    moves = moves.assign(is_certain=moves["probability"] >= _MIN_CERTAIN_PROBABILITY)
    totals = moves.groupby(["from_zone", "to_zone"]).agg(moves=("moves", "sum"), is_certain=("is_certain", "any"))
    if not (totals["moves"] >= MIN_LIKELY_MOVES).any():
        return pd.DataFrame()
    totals = totals[totals["moves"] >= _MIN_REPORTED_MOVES]
    return totals.sort_values(["is_certain", "moves"], ascending=False, kind="stable")


def tabulate_moves(results: RunResults) -> MoveTables | None:
    """Tabulate the moves among the zones that have certain moves, and then the busiest. None if no move is likely."""
    moves = sum_moves(results)
    if moves.empty:
        return None
    certain_moves = moves[moves["is_certain"]].sort_index()
    likely_zone_count = len(_list_zones(moves[moves["moves"] >= MIN_LIKELY_MOVES]))
    zone_count = max(_DEFAULT_MATRIX_ZONES, len(_list_zones(certain_moves)), min(likely_zone_count, _MAX_MATRIX_ZONES))
    gate_indices = {gate: index for index, gate in enumerate(results.read_json(schema.GATES).get("gates", ()))}
    zones = sorted(_list_zones(moves)[:zone_count], key=lambda zone: (gate_indices.get(zone, -1), zone))

    matrix: dict[str, dict[str, Row | None]] = {}
    if len(zones) <= _MAX_MATRIX_ZONES:
        cells = moves.to_dict("index")
        matrix = {origin: {destination: cells.get((origin, destination)) for destination in zones} for origin in zones}
    certain_by_origin = {}
    if len(zones) > _DEFAULT_MATRIX_ZONES:
        for origin, rows in certain_moves.groupby("from_zone"):
            certain_by_origin[str(origin)] = rows["moves"].droplevel("from_zone").to_dict()
    return MoveTables(matrix, certain_by_origin)


def _list_zones(moves: pd.DataFrame) -> list[str]:
    """List the distinct origins and destinations of `moves`, in order of first appearance."""
    return list(dict.fromkeys(zone for zone_pair in moves.index for zone in zone_pair))

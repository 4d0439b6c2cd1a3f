"""One animal's rows of the tables of residency, presence, visits, moves and habitat use.

Time in zones includes the absences that were solved. Time in habitats covers only the mapped steps.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.grid.grid import Grid
from finpath.seeding import generator
from finpath.spaceuse.animal_positions import ANY_ZONE, AnimalPositions, SpaceUseInputs
from finpath.spaceuse.areas import Areas, rasterize_habitat
from finpath.spaceuse.depth_bands import constrain_to_depth_bands
from finpath.spaceuse.local_time import Calendar
from finpath.spaceuse.moves import count_detected_moves, find_colocated_zones
from finpath.spaceuse.periods import Period, iter_calendar_periods, iter_diel_periods
from finpath.spaceuse.position_summary import PositionSummary
from finpath.spaceuse.residency import build_residency_table
from finpath.spaceuse.tables import Tables
from finpath.spaceuse.time_budget import TimeBudget, build_habitat_table
from finpath.spaceuse.visits import Visits
from finpath.study.timeline import build_timeline

# Identifiers of random streams. They are hashed into seeds, so changing a value changes results.
_ZONE_STREAM = "residency"
_ZONE_UNION_STREAM = "residency_any_zone"
_HABITAT_STREAM = "habitat"


class _ZoneBudgets(NamedTuple):
    """Time in zones over the monitored and the mapped steps. They are one object if no absence was solved."""

    monitored: TimeBudget
    mapped: TimeBudget


def compute_residency(inputs: SpaceUseInputs, positions: AnimalPositions) -> pd.DataFrame:
    """Compute only the animal's rows of residency.csv. The table is empty if the study has no zones."""
    if inputs.zone_areas is None:
        return pd.DataFrame()
    budgets = _build_zone_budgets(inputs, positions, inputs.zone_areas, _ZONE_STREAM)
    return _summarize_residency(inputs, positions, budgets, inputs.zone_areas)


def compute_zone_tables(inputs: SpaceUseInputs, positions: AnimalPositions, *, with_visits: bool) -> Tables:
    """Compute the tables of time in zones, and if `with_visits` those of daily presence, visits and moves."""
    zones = inputs.zone_areas
    zone_union = inputs.zone_union_area
    if zones is None or zone_union is None:
        return {}
    budgets = _build_zone_budgets(inputs, positions, zones, _ZONE_STREAM)
    tables = {
        "residency": _summarize_residency(inputs, positions, budgets, zones),
        "residency_by_time": _compute_residency_by_time(inputs, positions, budgets),
    }
    if with_visits:
        tables["presence"] = budgets.monitored.summarize_days(Calendar.for_animal(positions.animal, inputs.config))
        tables |= _compute_visit_tables(inputs, positions, budgets.monitored, zones)
    if zones.schedule is None:
        budgets = _build_zone_budgets(inputs, positions, zone_union, _ZONE_UNION_STREAM)
        tables["residency_any_zone"] = _summarize_residency(inputs, positions, budgets, zone_union)
    else:
        # The union changes over time, but zones around receivers do not overlap, so their times can be summed.
        tables["residency_any_zone"] = _summarize_residency(inputs, positions, budgets, zone_union, ANY_ZONE)
    return tables


def compute_habitat_tables(inputs: SpaceUseInputs, positions: AnimalPositions) -> Tables:
    """Compute the tables of habitat use. There are none if the study has no habitat layer."""
    if inputs.habitat is None:
        return {}
    grid = inputs.site.grid
    config = inputs.config
    summary = positions.mapped
    if summary.draws is not None:
        timeline = build_timeline(positions.animal, config.time_step, monitored=config.errors == "persistent")
        tag_depths = timeline.depth[timeline.clock.to_steps(summary.times)]
        summary = constrain_to_depth_bands(summary, tag_depths, inputs.habitat, grid)
    classes = rasterize_habitat(inputs.habitat, grid)
    budget = _build_budget(inputs, positions, summary, classes, _HABITAT_STREAM)
    return {
        "habitat": build_habitat_table(budget.summarize_total(), classes, grid),
        "habitat_by_time": build_habitat_table(_summarize_periods(inputs, positions, summary, budget), classes, grid),
    }


def _build_budget(
    inputs: SpaceUseInputs, positions: AnimalPositions, summary: PositionSummary, areas: Areas, stream_id: str
) -> TimeBudget:
    rng = generator(inputs.config.seed, positions.animal.name, positions.algorithm, stream_id)
    if summary.includes_absences:
        return TimeBudget(summary, areas, inputs.site.grid, rng)
    segment_starts = np.flatnonzero(np.diff(summary.times) > np.timedelta64(inputs.config.time_step)) + 1
    return TimeBudget(summary, areas, inputs.site.grid, rng, segment_starts)


def _build_zone_budgets(
    inputs: SpaceUseInputs, positions: AnimalPositions, zones: Areas, stream_id: str
) -> _ZoneBudgets:
    monitored = _build_budget(inputs, positions, positions.monitored, zones, stream_id)
    if not positions.monitored.includes_absences:
        return _ZoneBudgets(monitored, monitored)
    return _ZoneBudgets(monitored, _build_budget(inputs, positions, positions.mapped, zones, stream_id))


def _summarize_residency(
    inputs: SpaceUseInputs,
    positions: AnimalPositions,
    budgets: _ZoneBudgets,
    zones: Areas,
    combined_name: str | None = None,
) -> pd.DataFrame:
    fractions = budgets.monitored.summarize_total(combined_name=combined_name)
    fractions["share_while_present"] = budgets.mapped.summarize_total(combined_name=combined_name)["share"]
    return build_residency_table(fractions, positions.estimate, zones, inputs.site, positions.animal, inputs.config)


def _compute_residency_by_time(
    inputs: SpaceUseInputs, positions: AnimalPositions, budgets: _ZoneBudgets
) -> pd.DataFrame:
    """Compute each period's fraction of the monitored time in each zone, and its fraction of the mapped time."""
    monitored_table = _summarize_periods(inputs, positions, positions.monitored, budgets.monitored)
    mapped_table = monitored_table
    if positions.monitored.includes_absences:
        mapped_table = _summarize_periods(inputs, positions, positions.mapped, budgets.mapped)
    keys = ["zone", "kind", "name"]
    mapped_table = mapped_table[[*keys, "share", "mapped_days"]].rename(columns={"share": "share_while_present"})
    monitored_table = monitored_table.rename(columns={"mapped_days": "monitored_days"})
    return monitored_table.merge(mapped_table, how="left", on=keys).fillna({"mapped_days": 0})


def _summarize_periods(
    inputs: SpaceUseInputs, positions: AnimalPositions, summary: PositionSummary, budget: TimeBudget
) -> pd.DataFrame:
    """Summarize `budget`, which was built from `summary`, by month, named period, day and night."""
    calendar = Calendar.for_animal(positions.animal, inputs.config)
    calendar_periods = iter_calendar_periods(summary.steps.times, inputs.config.space_use, calendar)
    table = budget.summarize_periods([*calendar_periods, *_find_diel_periods(positions, summary, inputs.site.grid)])
    return table.assign(mapped_days=table["steps"] * positions.step_days, timezone=calendar.name)


def _find_diel_periods(positions: AnimalPositions, summary: PositionSummary, grid: Grid) -> Iterable[Period]:
    """Return day and night, or nothing without draws or centres of activity, because use is stored by entire days."""
    if positions.estimate is None:
        track = summary.centres
    elif summary.draws is None:
        track = None
    elif summary.includes_absences:
        track = positions.estimate.track
    else:
        # Without the paths, which would be copied.
        track = replace(positions.estimate, paths=None).drop_absences().track
    if track is None:
        return ()
    x, y = track[["x", "y"]].to_numpy(float)[summary.steps.row_indices].T
    return iter_diel_periods(summary.steps.times, x, y, grid)


def _compute_visit_tables(
    inputs: SpaceUseInputs, positions: AnimalPositions, budget: TimeBudget, zones: Areas
) -> Tables:
    """Compute visits from any draws, and moves.

    Moves come from the detections if there are no draws. They also do for zones around receivers, because a draw need
    not be inside such a zone when it is detected, and would contradict the passage through gates.
    """
    deployments = inputs.site.deployments
    if budget.residence_events is None:
        return {"moves": count_detected_moves(zones, positions.animal, deployments)}
    summary = positions.monitored
    visits = Visits(
        budget.residence_events,
        zones.names,
        summary.times,
        np.timedelta64(inputs.config.time_step),
        np.timedelta64(inputs.config.space_use.visit_gap),
        summary.step_counts,
        summary.is_absent,
    )
    if zones.schedule is None:
        moves = visits.count_moves(find_colocated_zones(zones, positions.animal, deployments))
    else:
        moves = count_detected_moves(zones, positions.animal, deployments)
    return {"visits": visits.build_table(), "moves": moves}

"""Measure the coverage of the 95% intervals of space use, and the accuracy of visits, on continuous walks.

python -m benchmarks.residency_coverage [ANIMALS [ERRORS [RECEIVERS [SEED]]]]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from finpath.config import Config
from finpath.grid.grid import Grid
from finpath.grid.isopleths import compute_isopleth_masks
from finpath.grid.layers import Zones
from finpath.locate import locate
from finpath.results.estimate import Estimate
from finpath.seeding import generator
from finpath.simulation.animals import tag
from finpath.simulation.arrays import deploy, regular_array
from finpath.simulation.seabeds import loch
from finpath.simulation.sites import coarsen
from finpath.simulation.walks import walk
from finpath.spaceuse.area_used import estimate_used_areas
from finpath.spaceuse.areas import rasterize_zones
from finpath.spaceuse.groups import compute_record_weights, estimate_mean_fraction, estimate_mean_logarithm
from finpath.spaceuse.local_time import Calendar
from finpath.spaceuse.periods import iter_calendar_periods, iter_diel_periods
from finpath.spaceuse.position_summary import summarize_mapped_steps, summarize_monitoring_period
from finpath.spaceuse.time_budget import TimeBudget
from finpath.spaceuse.visits import Visits
from finpath.study.study import Site

STEP_COUNT = 500
CELL_SIZE_M = 100
START_TIME = "2024-03-31T14:00"
"""A record then spans two months, and both day and night."""
ALGORITHMS = ("acpf", "acdcpf")
TRUE_CONFIG = Config.model_validate(
    {
        "errors": "independent",
        "detection": {"range": 400, "alpha": 3, "beta": 0.015},
        "movement": {"mobility": 400, "states": {"active": {"kernel": "gamma", "shape": 2, "scale": 50}}},
        "depth": {"error": 5},
    }
)
TIME_STEP = np.timedelta64(TRUE_CONFIG.time_step)


class Comparisons(NamedTuple):
    """Estimates with their true values, for all animals and algorithms."""

    total_residency: pd.DataFrame
    period_residency: pd.DataFrame
    areas: pd.DataFrame
    listed_visits: pd.DataFrame
    true_visits: pd.DataFrame


def build_zones_around(x: float, y: float) -> Zones:
    """Build four zones that are not aligned with the cell edges. The last is smaller than a cell."""
    geometries = {
        "half the loch": shapely.Polygon([(x - 9e3, y - 2e4), (x + 9e3, y + 2e4), (x + 3e4, y)]),
        "disc, 600 m": shapely.Point(x, y).buffer(600),
        "disc, 150 m": shapely.Point(x, y).buffer(150),
        "disc, 40 m": shapely.Point(x, y).buffer(40),
    }
    return Zones(tuple(geometries), tuple(geometries.values()))


def find_true_visits(truth: pd.DataFrame, zone: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Return the arrival and departure times of the true visits to `zone`."""
    times_in_zone = truth.loc[shapely.intersects_xy(zone, truth["x"], truth["y"]), "time"]
    starts_visit = times_in_zone.diff() > TRUE_CONFIG.space_use.visit_gap + TRUE_CONFIG.time_step
    by_visit = times_in_zone.groupby(starts_visit.cumsum())
    return by_visit.min().to_numpy("M8[ns]"), by_visit.max().to_numpy("M8[ns]")


def compute_true_area_km2(cells: np.ndarray) -> float:
    """Compute the area of the fewest cells that contain 95% of the positions."""
    step_counts = np.sort(np.bincount(cells))[::-1]
    return (np.sum(step_counts.cumsum() < 0.95 * len(cells) - 1e-6) + 1) * CELL_SIZE_M**2 / 1e6


def compare_estimate(
    estimate: Estimate, truth: pd.DataFrame, zones: Zones, grid: Grid, rng: np.random.Generator
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield one animal's estimates with their true values, each with the name of its field in `Comparisons`."""
    mapped = summarize_mapped_steps(estimate, estimate.drop_absences().paths.times)
    monitored = summarize_monitoring_period(estimate) or mapped
    times = monitored.times
    weights = np.ones(len(times)) if monitored.step_counts is None else monitored.step_counts
    days = weights.sum() * (TIME_STEP / np.timedelta64(1, "D"))
    x, y = truth.set_index("time").loc[times, ["x", "y"]].to_numpy().T
    zone_masks = [shapely.intersects_xy(geometry, x, y) for geometry in zones.geometries]

    budget = TimeBudget(monitored, rasterize_zones(zones, grid), grid, rng)
    true_residency = [np.average(mask, weights=weights) for mask in zone_masks]
    yield "total_residency", budget.summarize_total().assign(true=true_residency, days=days)

    steps = monitored.steps
    track_x, track_y = estimate.track[["x", "y"]].to_numpy()[steps.row_indices].T
    periods = [
        *iter_calendar_periods(steps.times, TRUE_CONFIG.space_use, Calendar()),
        *iter_diel_periods(steps.times, track_x, track_y, grid),
    ]
    true_residency = [mask[steps.row_indices][period.step_mask].mean() for period in periods for mask in zone_masks]
    yield "period_residency", budget.summarize_periods(periods).assign(true=true_residency)

    used_areas = estimate_used_areas(mapped.draws, grid)
    [range_mask] = compute_isopleth_masks(estimate.use.compute_pou(grid), [0.95])
    area_row = {
        "area": used_areas["used95_km2"],
        "lower": used_areas["used95_lower"],
        "upper": used_areas["used95_upper"],
        "days": days,
        "true": compute_true_area_km2(grid.cells_at(x, y)[np.isin(times, mapped.times)]),
        "map": range_mask.sum() * CELL_SIZE_M**2 / 1e6,
    }
    yield "areas", pd.DataFrame([area_row])

    gap = np.timedelta64(TRUE_CONFIG.space_use.visit_gap)
    visits = Visits(
        budget.residence_events, zones.names, times, TIME_STEP, gap, monitored.step_counts, monitored.is_absent
    )
    visit_table = visits.build_table()
    yield from compare_visits(visit_table, truth[truth["time"].between(times[0], times[-1])], zones)


def compare_visits(visits: pd.DataFrame, truth: pd.DataFrame, zones: Zones) -> Iterator[tuple[str, pd.DataFrame]]:
    """Match listed visits with the true visits that they overlap in time, and yield both for each zone."""
    for zone_name, geometry in zip(zones.names, zones.geometries, strict=True):
        listed = visits[visits["zone"] == zone_name]
        true_arrivals, true_departures = find_true_visits(truth, geometry)
        listed_arrivals = listed["arrival"].to_numpy("M8[ns]")[:, None]
        listed_departures = listed["departure"].to_numpy("M8[ns]")[:, None]
        # Shape (listed visits, true visits).
        overlaps = (listed_arrivals <= true_departures) & (true_arrivals <= listed_departures)
        matched_arrivals = [
            true_arrivals[row.argmax()] if row.any() else np.datetime64("NaT", "ns") for row in overlaps
        ]
        yield "listed_visits", listed.assign(real=overlaps.any(axis=1), true=np.array(matched_arrivals, "M8[ns]"))

        is_recalled = overlaps[listed["probability"].to_numpy() >= 0.5].any(axis=0)
        hours = (true_departures - true_arrivals + TIME_STEP) / np.timedelta64(1, "h")
        yield "true_visits", pd.DataFrame({"zone": zone_name, "recalled": is_recalled, "hours": hours})


def simulate_comparisons(animal_count: int, errors: str, receiver_count: int, seed: int) -> Comparisons:
    """Simulate and locate animals until `animal_count` of them have been detected on at least 10 steps."""
    rng = generator(seed, "residency")
    config = TRUE_CONFIG.model_copy(update={"errors": errors})
    seabed = loch(rng)
    site = Site(coarsen(seabed, CELL_SIZE_M), deploy(regular_array(seabed, receiver_count, rng)))
    tables = defaultdict(list)
    while (run_count := len(tables["total_residency"])) < len(ALGORITHMS) * animal_count:
        xy = walk(seabed, TRUE_CONFIG.movement, STEP_COUNT, rng)
        animal, truth = tag(str(run_count), xy, seabed, site.deployments, TRUE_CONFIG.model, rng, start=START_TIME)
        if animal.detections["time"].nunique() < 10:
            continue
        # The zones depend only on the detections. Centring them on the true path would leak information.
        modal_receiver = site.deployments.iloc[animal.detections["deployment"].mode()[0]]
        zones = build_zones_around(*modal_receiver[["x", "y"]].to_numpy(float) + rng.uniform(-300, 300, 2))
        for algorithm in ALGORITHMS:
            estimate = locate(site, animal, algorithm, config)
            for name, table in compare_estimate(estimate, truth, zones, site.grid, rng):
                if len(table):
                    tables[name].append(table.assign(algorithm=algorithm))
    return Comparisons(**{name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()})


def bootstrap_group_coverage(residency: pd.DataFrame, areas: pd.DataFrame, group_size: int) -> dict[str, float]:
    """Measure how often the intervals of resampled groups contain the population mean, or a difference of 0."""
    rng = generator(1, "groups")
    zone_names = residency["zone"].unique()
    # Shape (animals, zones).
    fractions, fraction_sds, true_fractions = (
        residency[column].to_numpy().reshape(-1, len(zone_names)) for column in ("share", "sd", "true")
    )
    used_km2, upper_km2, true_km2, days = (areas[column].to_numpy() for column in ("area", "upper", "true", "days"))
    full_weight_after = TRUE_CONFIG.space_use.full_weight_after
    population_weights = compute_record_weights(days, full_weight_after)

    is_covered = defaultdict(list)
    for _ in range(1000):
        first, second = rng.integers(len(days), size=(2, group_size))
        first_weights = compute_record_weights(days[first], full_weight_after)
        second_weights = compute_record_weights(days[second], full_weight_after)
        first_mean = estimate_mean_fraction(fractions[first], fraction_sds[first], first_weights)
        second_mean = estimate_mean_fraction(fractions[second], fraction_sds[second], second_weights)
        mean_log_area = estimate_mean_logarithm(used_km2[first, None], upper_km2[first, None], first_weights)
        for labels, interval, true_value in (
            (zone_names, first_mean, population_weights @ true_fractions),
            (["differences"] * len(zone_names), first_mean.minus(second_mean), 0),
            (["area used"], mean_log_area, population_weights @ np.log(true_km2)),
        ):
            contains_truth = (interval.lower <= true_value) & (true_value <= interval.upper)
            for label, covered in zip(labels, contains_truth, strict=True):
                is_covered[label].append(covered)
    return {label: np.mean(outcomes) for label, outcomes in is_covered.items()}


def add_coverage_column(table: pd.DataFrame) -> pd.DataFrame:
    """Add `covered`: whether `true` is between `lower` and `upper`."""
    return table.assign(covered=table["true"].between(table["lower"] - 1e-9, table["upper"] + 1e-9))


def print_interval_coverage(comparisons: Comparisons) -> None:
    """Print the coverage of the intervals of residency, area used and group means."""
    total = add_coverage_column(comparisons.total_residency)
    by_period = add_coverage_column(comparisons.period_residency)
    period_labels = by_period["name"].mask(by_period["kind"] == "month", "month")
    residency = pd.concat([total.assign(period="whole"), by_period.assign(period=period_labels)])
    print("Residency coverage")
    print(residency.pivot_table("covered", "zone", ["period", "algorithm"], sort=False).round(3).to_string())
    print(residency.groupby("period")["covered"].mean().round(3).to_string())

    areas = add_coverage_column(comparisons.areas)
    areas = areas.assign(used_over_true=areas["area"] / areas["true"], map_over_true=areas["map"] / areas["true"])
    print("Area")
    print(areas.groupby("algorithm")[["covered", "used_over_true", "map_over_true"]].mean().round(3))

    group_coverage = {
        (algorithm, group_size): bootstrap_group_coverage(
            total[total["algorithm"] == algorithm], areas[areas["algorithm"] == algorithm], group_size
        )
        for algorithm in ALGORITHMS
        for group_size in (3, 6, 15)
    }
    print("Group coverage, by number of animals")
    print(pd.DataFrame(group_coverage).round(3))


def print_visit_accuracy(listed_visits: pd.DataFrame, true_visits: pd.DataFrame) -> None:
    """Print the calibration of the visit probabilities, the recall of true visits, and the arrival time errors."""
    by_probability = listed_visits.groupby(pd.cut(listed_visits["probability"], [0, 0.3, 0.5, 0.7, 0.9, 1]))
    calibration = by_probability.agg(visits=("real", "size"), predicted=("probability", "mean"), real=("real", "mean"))
    print("Listed visits")
    print(calibration.round(3))

    by_duration = true_visits.groupby(pd.cut(true_visits["hours"], [0, 0.25, 1, np.inf]))
    print("True visits listed as likely")
    print(by_duration["recalled"].agg(["size", "mean"]).round(3))

    timed = listed_visits[listed_visits["real"] & (listed_visits["timing"] == "timed") & listed_visits["arrival_seen"]]
    coverage = timed["true"].between(timed["arrival_lower"], timed["arrival_upper"]).mean()
    print(f"Arrivals: {coverage:.1%} covered, median error {(timed['arrival'] - timed['true']).abs().median()}")


def main() -> None:
    """Run the simulation and print every table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("animals", nargs="?", type=int, default=200)
    parser.add_argument("errors", nargs="?", default="persistent")
    parser.add_argument("receivers", nargs="?", type=int, default=20)
    parser.add_argument("seed", nargs="?", type=int, default=3)
    arguments = parser.parse_args()
    comparisons = simulate_comparisons(arguments.animals, arguments.errors, arguments.receivers, arguments.seed)
    print(
        f"{arguments.animals} animals, {STEP_COUNT} steps, cells of {CELL_SIZE_M} m, "
        f"{TRUE_CONFIG.get_path_count(STEP_COUNT)} draws, errors: {arguments.errors}"
    )
    print_interval_coverage(comparisons)
    print_visit_accuracy(comparisons.listed_visits, comparisons.true_visits)


if __name__ == "__main__":
    main()

"""Score residency, radii and paths over a tag's entire monitoring period, on simulated 60-day studies.

python -m benchmarks.lives [--seeds N] [--first SEED] [KIND ...]
"""

import argparse
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
import shapely

from finpath.config import Config
from finpath.evaluation.study_scores import RESIDENCY_TOLERANCE
from finpath.fit.stages import fit_model
from finpath.grid.grid import Grid
from finpath.grid.layers import Zones
from finpath.locate import locate
from finpath.results.estimate import OFF_GRID
from finpath.seeding import generator
from finpath.simulation.lives import LIVES, simulate_lives
from finpath.spaceuse.areas import rasterize_zones
from finpath.spaceuse.position_summary import summarize_mapped_steps, summarize_monitoring_period
from finpath.spaceuse.time_budget import TimeBudget
from finpath.study.study import Site

CONFIGURED_HIDERS = "hiders, told"
"""The "hiders" scenario, with `movement.silence: hiding` in the config."""


def score_scenario(kind: str, seed: int, animal_count: int = 4, days: float = 60) -> list[dict[str, Any]]:
    """Simulate, fit and score one study, and return a row for each animal and zone."""
    start = time.process_time()
    scenario_name = "hiders" if kind == CONFIGURED_HIDERS else kind
    world = simulate_lives(LIVES[scenario_name], generator(seed, scenario_name), animal_count, days)
    settings: dict[str, Any] = dict(world.settings)
    if kind == CONFIGURED_HIDERS:
        settings["movement"] = settings["movement"] | {"silence": "hiding"}
    grid = world.chart
    site = Site(grid, world.deployments)
    config = Config(**settings)
    fit = fit_model(site, [simulated.animal for simulated in world.tagged], config)
    config = config.model_copy(update=dict(fit.model))
    areas = rasterize_zones(Zones(tuple(world.zones), tuple(world.zones.values())), grid)

    rows = []
    for animal, truth in world.tagged:
        estimate = locate(site, animal, "acpf", config)
        track_row = {"kind": kind} | _score_interpolated_track(estimate.track, truth)
        if scenario_name == "smolts":
            _, _, river_mouth_x, _ = world.zones["river"].bounds
            track_row |= _measure_river_progress(estimate.paths.cells[1:], grid, river_mouth_x)

        track_times = estimate.track["time"].to_numpy()
        positions = summarize_monitoring_period(estimate) or summarize_mapped_steps(estimate, track_times)
        true_step = truth["time"][1] - truth["time"][0]
        for residency in TimeBudget(positions, areas, grid, generator(seed)).summarize_total().itertuples():
            steps_in_zone = shapely.intersects_xy(world.zones[residency.zone], truth["x"], truth["y"]).sum()
            true_residency = steps_in_zone * true_step / pd.Timedelta(days=days)
            is_covered = (
                residency.lower - RESIDENCY_TOLERANCE <= true_residency <= residency.upper + RESIDENCY_TOLERANCE
            )
            residency_row = {
                "residency_coverage": is_covered,
                "residency_error": abs(residency.share - true_residency),
                "interval_width": residency.upper - residency.lower,
            }
            rows.append(track_row | residency_row)
            print(
                kind,
                seed,
                f"{true_residency:.2f}: {residency.share:.2f} ({residency.lower:.2f}-{residency.upper:.2f}),",
                f"covers {track_row['coverage']:.2f}",
                estimate.summary["movement"],
                estimate.summary["probability_lost"],
                file=sys.stderr,
            )
    cpu_seconds = time.process_time() - start
    return [row | {"seconds": cpu_seconds} for row in rows]


def _score_interpolated_track(track: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """Score `track`, interpolated linearly to every true time."""
    true_times = truth["time"].to_numpy().astype(float)
    track_times = track["time"].to_numpy().astype(float)
    x, y, radii = (np.interp(true_times, track_times, track[column]) for column in ("x", "y", "radius95"))
    errors = np.hypot(x - truth["x"], y - truth["y"])
    return {"coverage": np.mean(errors <= radii), "metres": errors.mean(), "radius": radii.mean()}


def _measure_river_progress(sampled_paths: np.ndarray, grid: Grid, river_mouth_x: float) -> dict[str, float]:
    """Return the total upstream distance and the net downstream distance, averaged over the sampled paths."""
    x, _ = grid.centres(sampled_paths)
    downstream_km = np.where(sampled_paths == OFF_GRID, np.nan, x.clip(max=river_mouth_x)) / 1000
    steps_km = np.diff(downstream_km)
    return {
        "upstream_km": -np.nansum(steps_km.clip(max=0), axis=1).mean(),
        "gained_km": np.nansum(steps_km, axis=1).mean(),
    }


def main() -> None:
    """Print the mean scores of each scenario."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*LIVES, CONFIGURED_HIDERS])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first", type=int, default=101)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    scores = pd.DataFrame([row for kind in arguments.kinds for seed in seeds for row in score_scenario(kind, seed)])
    by_kind = scores.groupby("kind", sort=False)
    table = by_kind.mean().assign(min_coverage=by_kind["coverage"].min())
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(2).to_string())


if __name__ == "__main__":
    main()

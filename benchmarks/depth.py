"""Measure how depth readings improve tracks: on simulated fish, on the demo, and on the real skate.

python -m benchmarks.depth [--seeds N] [--first SEED] [PART ...]
"""

import argparse
import pickle
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.accuracy import run_case
from benchmarks.measure import DATA_DIRECTORY
from benchmarks.runs import BASELINE_COMMIT, prepare_checkout, run_in_checkout, write_config
from finpath.config import Config, load_config
from finpath.config.algorithm import Algorithm
from finpath.evaluation.tracks import compute_position_errors, track_scores
from finpath.fit.animal import build_animal_ensemble
from finpath.fit.objective import SegmentLikelihood
from finpath.fit.segments import FitSegment
from finpath.fit.stages import fit_model
from finpath.grid.coarsen import coarsen
from finpath.locate import locate
from finpath.model.ensemble import Ensemble
from finpath.model.movement import compute_activity_centre
from finpath.seeding import generator
from finpath.simulation.demo import simulate_demo
from finpath.simulation.inputs import write_inputs
from finpath.simulation.skate import DIVERS, simulate_divers
from finpath.simulation.worlds import World
from finpath.study.animal import Animal
from finpath.study.build import build_study
from finpath.study.study import Site
from finpath.study.timeline import build_timeline

type Row = dict[str, str | float]
"""The name of a case, and its scores."""

# This script runs under `BASELINE_COMMIT`, so it uses only names that that commit has.
_WRITE_TRACKS_SCRIPT = """
import sys, pickle, finpath
study = finpath.load_study(sys.argv[1], paths=0)
with open(sys.argv[2], "wb") as file:
    pickle.dump({name: study.locate(name, "acdcpf").track for name in study.animals}, file)
"""


def fit_config(site: Site, animals: list[Animal], config: Config) -> Config:
    """Return `config` with its model fitted to `animals`."""
    return config.model_copy(update=dict(fit_model(site, animals, config).model))


def score_track(prefix: str, track: pd.DataFrame, truth: pd.DataFrame) -> Row:
    """Return the mean error and the coverage, with `prefix` in their column names."""
    scores = track_scores(track, truth)
    return {f"{prefix}_metres": scores["mean_error"], f"{prefix}_coverage": scores["coverage"]}


def compute_baseline_tracks(world: World) -> dict[str, pd.DataFrame]:
    """Compute each animal's ACDCPF track with `BASELINE_COMMIT`."""
    grid_settings = {"cell_size": world.chart.cell_size, "bounds": [float(edge) for edge in world.chart.bounds]}
    with TemporaryDirectory() as temporary_directory:
        study_directory = Path(temporary_directory)
        inputs = write_inputs(study_directory, world.chart, world.deployments, world.tagged)
        config_path = write_config({**world.settings, "inputs": inputs, "grid": grid_settings}, study_directory)
        tracks_path = study_directory / "tracks"
        run_in_checkout([_WRITE_TRACKS_SCRIPT, config_path, tracks_path], prepare_checkout(BASELINE_COMMIT))
        tracks = pickle.loads(tracks_path.read_bytes())
    return {name: track.assign(time=track["time"].dt.tz_localize(None)) for name, track in tracks.items()}


def score_inaccurate_bathymetry(seed: int) -> list[Row]:
    """Score skate over inaccurate bathymetry, and a pelagic fish, up to their last detections."""
    rows = []
    for name, scenario in DIVERS.items():
        world = simulate_divers(scenario, generator(seed, name))
        site = Site(world.chart, world.deployments)
        baseline_tracks = compute_baseline_tracks(world)
        config = fit_config(site, [simulated.animal for simulated in world.tagged], Config(**world.settings, paths=0))
        for animal, full_truth in world.tagged:
            truth = full_truth[full_truth["time"] <= animal.detections["time"].max()]
            row: Row = {"case": name} | score_track(BASELINE_COMMIT, baseline_tracks[animal.name], truth)
            for algorithm in ("acpf", "acdcpf"):
                row |= score_track(algorithm, locate(site, animal, algorithm, config).drop_absences().track, truth)
            rows.append(row)
    return rows


def score_exact_bathymetry(seed: int) -> list[Row]:
    """Compare with the published model under the true parameters, from which these fish are simulated.

    The last case has the bathymetry error that is hardest to distinguish from none.
    """
    runs = [run_case(name, seed) for name in ("on the seabed", "seabed, slow", "seabed, slow, chart off by 2 m")]
    return [{"case": run["case"], "over_true": run["over_true"], "acdcpf_coverage": run["coverage"]} for run in runs]


def score_without_detections(seed: int) -> list[Row]:
    """Compare DCPF, given a release, a recapture and a `depth` section, with a track that stays at the release."""
    world = simulate_divers(DIVERS["chart off by 2 m"], generator(seed, "depths alone"))
    animals = [
        replace(animal, detections=animal.detections[:0], fixes=truth[["time", "x", "y"]][-1:].assign(error=100.0))
        for animal, truth in world.tagged
    ]
    site = Site(world.chart, world.deployments)
    config = fit_config(site, animals, Config(movement=world.settings["movement"], depth={"error": 5}, paths=0))
    rows = []
    for animal, (_, truth) in zip(animals, world.tagged, strict=True):
        stationary_error_m = np.hypot(truth["x"] - truth["x"][0], truth["y"] - truth["y"][0]).mean()
        scores = score_track("dcpf", locate(site, animal, "dcpf", config).track, truth)
        rows.append({"case": "depths alone", "stationary_metres": stationary_error_m} | scores)
    return rows


def score_demo() -> list[Row]:
    """Score DCPF on the demo's animals that have depth tags."""
    demo = simulate_demo()
    site = Site(coarsen(demo.seabed, demo.config.grid.cell_size), demo.deployments)
    animals = [simulated.animal for simulated in demo.tagged]
    config = fit_config(site, animals, demo.config.model_copy(update={"paths": 0}))
    return [
        {"case": animal.name} | score_track("dcpf", locate(site, animal, "dcpf", config).track, truth)
        for animal, truth in demo.tagged
        if len(animal.depths)
    ]


def restrict_to_days(site: Site, animal: Animal, days: np.ndarray) -> tuple[Site, Animal]:
    """Split the deployments by day, and keep only the deployments and detections on `days`."""
    day_table = pd.DataFrame({"day": days.astype("datetime64[ns]")})
    daily = site.deployments.reset_index().merge(day_table, "cross")
    daily["start"] = daily[["start", "day"]].max(axis=1)
    daily["end"] = np.minimum(daily["end"], daily["day"] + pd.Timedelta("1D"))
    daily = daily[daily["start"] < daily["end"]].reset_index(drop=True)

    daily_keys = daily[["index", "day"]].reset_index(names="daily_deployment")
    detections = animal.detections.assign(day=animal.detections["time"].dt.floor("D"))
    detections = detections.merge(daily_keys, left_on=["deployment", "day"], right_on=["index", "day"])
    detections = detections[["time", "daily_deployment"]].rename(columns={"daily_deployment": "deployment"})
    return replace(site, deployments=daily), replace(animal, detections=detections)


def score_held_out_days() -> list[Row]:
    """Cross-validate on skate 540, holding out its detections on alternate days from both the fit and the track.

    The scores are means per held-out detection: its log probability, and the distance from the track to its receiver.
    """
    config = load_config(DATA_DIRECTORY / "studies/skate/fitted.yaml", overrides={"paths": 0})
    study = build_study(config)
    site = study.site
    animal = study.animals["540"]
    timeline = build_timeline(animal, config.time_step)
    timeline = timeline.slice_steps(timeline.detected_steps[0], timeline.detected_steps[-1] + 1)
    step_days = timeline.clock.to_times(np.arange(len(timeline))).astype("datetime64[D]")
    segment = FitSegment(
        "540", timeline, len(timeline), compute_activity_centre(timeline, site, config.detection.range)
    )

    rows = []
    for fold in (0, 1):
        is_held_out = step_days.astype(int) % 2 == fold
        training_site, training_animal = restrict_to_days(site, animal, np.unique(step_days[~is_held_out]))
        fitted_config = fit_config(training_site, [training_animal], config)
        is_held_out[0] = False
        is_held_out_detection = is_held_out[timeline.detected_steps]
        held_out_steps = timeline.detected_steps[is_held_out_detection]
        held_out_deployments = timeline.detecting_deployments[is_held_out_detection]
        receiver_positions = site.deployments[["x", "y"]].iloc[held_out_deployments]
        receiver_positions = receiver_positions.assign(time=timeline.clock.to_times(held_out_steps))

        row: Row = {"case": f"days {fold + 1}, {fold + 3}, ..."}
        for algorithm in (Algorithm.ACPF, Algorithm.ACDCPF):
            # Transfer the parameters that are not specific to a deployment to the original deployments.
            fitted, _ = build_animal_ensemble(training_site, training_animal, algorithm, fitted_config)
            global_parameters = {name: values for name, values in fitted.parameters.items() if values.ndim == 1}
            ensemble = Ensemble.from_model(fitted.model, site.deployments, len(fitted))
            ensemble = ensemble.replace_parameters(**global_parameters)

            # Both algorithms are scored on one schedule. The members of ACPF give depth no weight.
            if not algorithm.uses_depths:
                ensemble = ensemble.replace_parameters(depth_weight=0)
            likelihood = SegmentLikelihood(site, ensemble.model, config.time_step, [segment])
            sequences = [likelihood.build_sequence(segment, Algorithm.ACDCPF, mask) for mask in (None, is_held_out)]
            full_log_likelihood, training_log_likelihood = (
                likelihood.compute_totals(ensemble, {segment: sequence}).mean() for sequence in sequences
            )
            row[f"{algorithm}_nats"] = (full_log_likelihood - training_log_likelihood) / len(held_out_steps)
            track = locate(training_site, training_animal, algorithm, fitted_config).track
            row[f"{algorithm}_metres"] = compute_position_errors(receiver_positions, track)["error"].mean()
        rows.append(row)
    return rows


def score_ascent() -> list[Row]:
    """Compare skate 1507's depths with the bathymetry under its sampled paths, using the paper's `depth` section."""
    config = load_config(DATA_DIRECTORY / "studies/skate/config.yaml")
    study = build_study(config)
    site = study.site
    animal = study.animals["1507"]
    paths = locate(site, animal, "dcpf", fit_config(site, list(study.animals.values()), config)).paths
    tag_depths = np.interp(paths.times.astype(float), animal.depths["time"].astype(int), animal.depths["depth"])
    # The appended NaN is the depth of the off-grid index, -1.
    seabed_depths = np.nanmedian(np.append(site.grid.seabed, np.nan)[paths.cells[1:]], axis=0)
    return [
        {
            "case": "1507",
            "correlation": np.corrcoef(tag_depths, seabed_depths)[0, 1],
            "tag_climbs": tag_depths.max() - tag_depths[-1],
            "seabed_climbs": seabed_depths[tag_depths.argmax()] - seabed_depths[-1],
        }
    ]


SEEDED_PARTS = {
    "charts": score_inaccurate_bathymetry,
    "perfect_chart": score_exact_bathymetry,
    "depths_alone": score_without_detections,
}
UNSEEDED_PARTS = {"demo": score_demo, "hidden_days": score_held_out_days, "ascent": score_ascent}


def main() -> None:
    """Print the mean scores of each part, with the minimum coverage and the maximum error ratio."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SEEDED_PARTS, *UNSEEDED_PARTS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first", type=int, default=201)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    for part in arguments.parts:
        if part in SEEDED_PARTS:
            rows = [row for seed in seeds for row in SEEDED_PARTS[part](seed)]
        else:
            rows = UNSEEDED_PARTS[part]()
        by_case = pd.DataFrame(rows).groupby("case", sort=False)
        extremes = [
            by_case.min().filter(like="dcpf_coverage").add_prefix("min_"),
            by_case.max().filter(like="over_").add_prefix("max_"),
        ]
        print(f"\n{part}\n{by_case.mean().join(extremes).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()

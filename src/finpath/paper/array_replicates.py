"""Run the replicates of S2 and S3 for one array. Walks are written to files, then read and located as in a run."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.algorithms.containers.coa import compute_centres_of_activity
from finpath.config import Config, parse_config
from finpath.config.model import Depth
from finpath.config.study import Reconcile
from finpath.errors import NoPathError
from finpath.evaluation.maps import compute_total_variation, map_scores
from finpath.evaluation.sensitivity import scale_distance_parameter
from finpath.evaluation.tracks import compute_forward_filled_errors, track_scores
from finpath.files import write_atomically, write_csv
from finpath.io.validation_log import MAX_NEGLIGIBLE_RECORDS
from finpath.locate import locate
from finpath.paper import design
from finpath.paper.scenarios import ILLUSTRATED_REPLICATE, ArrayScenario
from finpath.paper.utilisation import clip_to_detection_period, compute_range_km2, compute_true_ud, compute_ud
from finpath.results.estimate import Estimate
from finpath.simulation.animals import SimulatedAnimal
from finpath.simulation.inputs import write_inputs
from finpath.spaceuse.position_summary import summarize_centres, summarize_mapped_steps
from finpath.study.animal import Animal
from finpath.study.build import build_study
from finpath.study.study import Site, Study

ALGORITHMS = ("acpf", "acdcpf")
RANGE_KEY = "detection.range"
MOBILITY_KEY = "movement.mobility"
SCALE_FACTORS = (0.25, 0.5, 1.5, 2.0, 2.5)
MIN_DETECTED_STEPS = 5
"""The paper skips a walk with fewer."""

type _Row = dict[str, str | float]
"""A table row, whose columns depend on the algorithm and the outcome."""


class Outcome(StrEnum):
    """The result of running an algorithm on one walk."""

    MAPPED = "mapped"
    NO_PATH = "no path"
    REFUSED = "refused"
    """Reconciliation dropped more detections than `reconcile.stop_above` allows."""


class Misspecification(NamedTuple):
    """A deliberately wrong setting of the model."""

    parameter: str
    factor: float
    guards: str
    """`off` for the paper's hard constraints; `on` for finpath's default reconciliation and depth outliers."""


HALF_RANGE_MISSPECIFICATIONS = (Misspecification(RANGE_KEY, 0.5, "off"), Misspecification(RANGE_KEY, 0.5, "on"))
# An overestimated range or mobility excludes no observation, so `guards` has no effect there.
MISSPECIFICATIONS = [
    Misspecification(parameter, factor, guards)
    for parameter in (RANGE_KEY, MOBILITY_KEY)
    for factor in SCALE_FACTORS
    for guards in (("off", "on") if factor < 1 else ("off",))
]


class ArrayResults(NamedTuple):
    """The results of all replicates for one array."""

    scores: pd.DataFrame
    """One row per replicate, algorithm and solver."""
    sensitivity: pd.DataFrame
    """One row per misspecification, replicate and algorithm."""
    figure_arrays: dict[str, np.ndarray]
    """The receiver positions, and the true path and the UDs of the illustrated replicate."""


class _ReplicateResult(NamedTuple):
    """The results for one walk under the true model."""

    replicate: int
    animal_name: str
    score_rows: list[_Row]
    figure_arrays: dict[str, np.ndarray]
    exact_pous: dict[str, np.ndarray]
    """The exact solver's probability of use, by algorithm."""


def run_trials(scenario: ArrayScenario, replicate_count: int, full_replicate_count: int) -> ArrayResults:
    """Simulate walks, and score them under the true model and under misspecified ones.

    Args:
        scenario: The seabed and the array.
        replicate_count: Number of scored walks.
        full_replicate_count: Number of them that are run with both solvers and all `MISSPECIFICATIONS`. The others
            are run with the exact solver and `HALF_RANGE_MISSPECIFICATIONS`.

    Returns:
        The scores, and the arrays for figure 2.
    """
    usable_walks = {}
    score_rows: list[_Row] = []
    for replicate in range(replicate_count + 1):
        simulated = scenario.simulate_animal(f"walk-{replicate}", replicate)
        detected_step_count = _count_detected_steps(simulated.animal)
        if detected_step_count >= MIN_DETECTED_STEPS:
            usable_walks[replicate] = simulated
        elif replicate != ILLUSTRATED_REPLICATE:
            score_rows.append({"replicate": replicate, "algorithm": "none", "heard_steps": detected_step_count})

    figure_arrays = {"receivers": scenario.deployments[["x", "y"]].to_numpy(float)}
    sensitivity_rows: list[_Row] = []
    if usable_walks:
        with TemporaryDirectory() as temporary_directory:
            input_directory = Path(temporary_directory)
            inputs = write_inputs(input_directory, scenario.seabed, scenario.deployments, list(usable_walks.values()))
            settings = design.build_simulation_settings(scenario.site) | {"inputs": inputs, "paths": 0}
            config = parse_config(settings, input_directory)
            study = build_study(config)

            baselines = []
            for replicate, simulated in usable_walks.items():
                solvers = ("exact", "particles") if 1 <= replicate <= full_replicate_count else ("exact",)
                result = _score_replicate(study, replicate, simulated, config, solvers)
                if replicate == ILLUSTRATED_REPLICATE:
                    figure_arrays |= result.figure_arrays
                else:
                    score_rows += result.score_rows
                    baselines.append(result._replace(figure_arrays={}))

            full_baselines = [baseline for baseline in baselines if baseline.replicate <= full_replicate_count]
            for misspecification in MISSPECIFICATIONS:
                selected = baselines if misspecification in HALF_RANGE_MISSPECIFICATIONS else full_baselines
                if selected:
                    sensitivity_rows += _run_misspecified(study, config, misspecification, selected)

    score_rows.sort(key=lambda row: row["replicate"])
    array_column: _Row = {"array": scenario.array.number}
    return ArrayResults(
        scores=pd.DataFrame([array_column | row for row in score_rows]),
        sensitivity=pd.DataFrame([array_column | row for row in sensitivity_rows]),
        figure_arrays=figure_arrays,
    )


def write_trials(results: ArrayResults, output_directory: Path) -> None:
    """Write picture.npz, and scores.csv and sensitivity.csv unless they are empty.

    Args:
        results: Result of `run_trials`.
        output_directory: Directory for the files.
    """
    for name, table in (("scores", results.scores), ("sensitivity", results.sensitivity)):
        if len(table):
            write_csv(table.round(8), output_directory / f"{name}.csv")
    with write_atomically(output_directory / "picture.npz") as temporary_path:
        np.savez(temporary_path, allow_pickle=False, **results.figure_arrays)


def _count_detected_steps(animal: Animal) -> int:
    return int(animal.detections["time"].nunique())


def _get_site(study: Study) -> Site:
    assert study.site is not None
    return study.site


def _try_locate(study: Study, animal_name: str, algorithm: str, config: Config) -> Estimate | None:
    """Return the estimate, or None if no path is consistent with the observations."""
    try:
        return locate(_get_site(study), study.animals[animal_name], algorithm, config)
    except NoPathError:
        return None


def _score_replicate(
    study: Study, replicate: int, simulated: SimulatedAnimal, config: Config, solvers: tuple[str, ...]
) -> _ReplicateResult:
    """Score a uniform map, centres of activity, and each algorithm with each solver, against the true UD."""
    site = _get_site(study)
    grid = site.grid
    animal = study.animals[simulated.animal.name]
    truth = clip_to_detection_period(simulated.truth, animal)
    centres = compute_centres_of_activity(site, animal, config.coa.interval)
    uds = {
        "truth": compute_true_ud(truth, grid, config),
        "even": np.where(grid.water, 1.0, np.nan),
        "coa": compute_ud(summarize_centres(centres, site, animal), grid, config),
    }

    def build_row(algorithm: str, solver: str, ud: np.ndarray | None, **position_scores: float) -> _Row:
        row: _Row = {
            "replicate": replicate,
            "algorithm": algorithm,
            "solver": solver,
            "heard_steps": _count_detected_steps(animal),
            "steps": len(truth),
            "outcome": Outcome.NO_PATH if ud is None else Outcome.MAPPED,
        }
        if ud is not None:
            row |= position_scores | {"area95_km2": compute_range_km2(ud, grid)} | map_scores(ud, uds["truth"])
        return row

    coa_errors = compute_forward_filled_errors(centres, truth)
    rows = [
        build_row("even", "", uds["even"]),
        build_row("coa", "", uds["coa"], mean_error=coa_errors.mean(), median_error=np.median(coa_errors)),
    ]
    exact_pous = {}
    for algorithm in ALGORITHMS:
        for solver in solvers:
            estimate = _try_locate(study, animal.name, algorithm, config.model_copy(update={"solver": solver}))
            if estimate is None or estimate.track is None:
                rows.append(build_row(algorithm, solver, None))
                continue
            ud = compute_ud(summarize_mapped_steps(estimate, estimate.track["time"].to_numpy()), grid, config)
            rows.append(build_row(algorithm, solver, ud, **track_scores(estimate.track, truth)))
            if solver == "exact":
                uds[algorithm] = ud
                exact_pous[algorithm] = estimate.use.compute_pou(grid)

    figure_arrays = uds | {
        "path": truth[["x", "y"]].to_numpy(),
        "centres": centres[["x", "y"]].to_numpy(),
        "counts": np.array([len(animal.detections), len(truth)]),
    }
    return _ReplicateResult(replicate, animal.name, rows, figure_arrays, exact_pous)


def _run_misspecified(
    study: Study, config: Config, misspecification: Misspecification, baselines: list[_ReplicateResult]
) -> Iterator[_Row]:
    """Rerun each baseline under `misspecification`, and yield its outcome and the change in its map."""
    grid = _get_site(study).grid
    scaled_model = scale_distance_parameter(config.model, misspecification.parameter, misspecification.factor)
    rerun_config = config.model_copy(update=dict(scaled_model))
    rerun_study = study
    if misspecification.guards == "on":
        assert rerun_config.depth
        depth = rerun_config.depth.model_copy(update={"outliers": Depth().outliers})
        # The walks are in one study only for speed, so `stop_above` is disabled here and applied per walk below.
        rerun_config = rerun_config.model_copy(update={"reconcile": Reconcile(stop_above=1), "depth": depth})
        rerun_study = build_study(rerun_config)

    for baseline in baselines:
        detection_count = len(study.animals[baseline.animal_name].detections)
        dropped_count = detection_count - len(rerun_study.animals[baseline.animal_name].detections)
        for algorithm, baseline_pou in baseline.exact_pous.items():
            row: _Row = {
                "replicate": baseline.replicate,
                "algorithm": algorithm,
                **misspecification._asdict(),
                "set_aside": dropped_count / detection_count,
            }
            if dropped_count > max(MAX_NEGLIGIBLE_RECORDS, Reconcile().stop_above * detection_count):
                row["outcome"] = Outcome.REFUSED
            elif (estimate := _try_locate(rerun_study, baseline.animal_name, algorithm, rerun_config)) is None:
                row["outcome"] = Outcome.NO_PATH
            else:
                rerun_pou = estimate.use.compute_pou(grid)
                row["outcome"] = Outcome.MAPPED
                row["largest_difference"] = np.nanmax(np.abs(rerun_pou - baseline_pou))
                row["moved"] = compute_total_variation(rerun_pou, baseline_pou)
                row["area95_ratio"] = compute_range_km2(rerun_pou, grid) / compute_range_km2(baseline_pou, grid)
            yield row

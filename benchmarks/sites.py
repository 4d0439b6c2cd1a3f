"""Score the default model against known positions at real sites, and measure what each mechanism contributes.

python -m benchmarks.sites [--ablations] [--max-steps N] [CASE ...]

With --ablations, each variant of the model is refitted and scored, and each site is also scored under the variant
that the other sites select. FINPATH_CASES may name a directory of further cases, as written by the reference data's
truth/more_cases.py and truth/more_sites.py.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.accuracy import REAL_CASE_DIRECTORIES, Case, compute_geometric_mean, load_real_case
from finpath.evaluation.study_scores import score_animal, score_draws, score_study
from finpath.fit.stages import fit_model
from finpath.locate import locate
from finpath.model.parameters import PARAMETERS

VARIANTS: dict[str, dict[str, float]] = {
    "default": {},
    "no range variation": {"range_variation": 1},
    "no autocorrelation": {"detection_autocorrelation": 1e-4},
    "no tempering": {"max_independent_receivers": 1e3},
    "no range errors": {"range_error_sd": 0},
    "no receiver effects": {"receiver_sd": 0, "receiver_failure_probability": 0},
    "no missed pings": {"missed_ping_probability": 1e-4},
    "no occlusion": {"occlusion_effect": 0},
    "no hiding or transit": {"hiding_fraction": 0, "transit_fraction": 0},
    "no home or direction": {"home_attraction": 0, "directional_bias": 0},
    "no step variation": {"step_sd": 0},
}
"""The parameters that each variant fixes, with their values."""
_PATH_COUNT = 32
_AGGREGATIONS = {
    "score": "mean",
    "coverage": "mean",
    "min_coverage": "min",
    "coverage80": "mean",
    "coverage50": "mean",
    "over_coa": compute_geometric_mean,
    "max_over_coa": "max",
    "width": "mean",
}


def truncate_case(case: Case, max_steps: int) -> Case:
    """Keep `max_steps` time steps of each animal's detections, from its first true position on."""
    animals = []
    for animal in case.animals:
        if animal.name in case.true_tracks:
            start = case.true_tracks[animal.name]["time"].min()
            is_kept = animal.detections["time"].between(start, start + max_steps * case.config.time_step)
            detections = animal.detections[is_kept]
            animals.append(replace(animal, detections=detections, monitored_from=None, monitored_until=None))
    return case._replace(animals=animals)


def score_variant(case: Case, variant: str) -> dict[str, float]:
    """Fit and locate under one of `VARIANTS`. `score` is that of `score_draws`, in units of the best COA error."""
    fixed = {
        name: PARAMETERS[name]._replace(prior=PARAMETERS[name].prior._replace(median=value, sd=0), is_individual=False)
        for name, value in VARIANTS[variant].items()
    }
    animal_scores = []
    draw_scores = []
    with patch.dict(PARAMETERS, fixed):
        model = fit_model(case.site, case.animals, case.config).model
        config = case.config.model_copy(update={"paths": _PATH_COUNT, **dict(model)})
        for animal in case.animals:
            if len(animal.detections) > 1 and animal.name in case.true_tracks:
                estimate = locate(case.site, animal, "acpf", config).drop_absences()
                truth = case.true_tracks[animal.name]
                animal_scores.append(
                    score_animal(case.site, animal, estimate.track, truth, config.time_step, {}, pd.DataFrame())
                )
                draw_scores.append(score_draws(estimate, case.site.grid, truth, config.time_step))
    scores = score_study(animal_scores)
    means = pd.concat(draw_scores).mean()
    return {
        "score": means["score"] - 2 * np.log(scores["metres"] / scores["over_coa"]),
        "coverage": scores["coverage"],
        "coverage80": means["coverage80"],
        "coverage50": means["coverage50"],
        "over_coa": scores["over_coa"],
        "width": scores["width"],
    }


def score_case_variants(name: str, variants: list[str], max_steps: int | None) -> pd.DataFrame:
    """Score one real case under each of `variants`, with one row for each."""
    case = load_real_case(name)
    if max_steps:
        case = truncate_case(case, max_steps)
    site, _, _ = name.partition("_")
    rows = [{"case": name, "site": site, "variant": variant, **score_variant(case, variant)} for variant in variants]
    table = pd.DataFrame(rows)
    print(table.round(3).to_string(header=False, index=False), file=sys.stderr, flush=True)
    return table


def summarise_by_site(scores: pd.DataFrame) -> pd.DataFrame:
    """Aggregate the cases of each site, and add a row named "all" that aggregates the sites."""
    scores = scores.assign(min_coverage=scores["coverage"], max_over_coa=scores["over_coa"])
    by_site = scores.groupby("site").agg(_AGGREGATIONS)
    return pd.concat([by_site, by_site.groupby(lambda _: "all").agg(_AGGREGATIONS)])


def select_variant(held_out_site: str, scores: pd.DataFrame) -> str:
    """Select the variant with the lowest score, averaged over the other sites."""
    by_site = scores[scores["site"] != held_out_site].groupby(["variant", "site"])["score"].mean()
    return str(by_site.groupby("variant").mean().idxmin())


def main() -> None:
    """Print the default's scores by site, and with --ablations those of each variant and of sites left out."""
    parser = argparse.ArgumentParser(description=__doc__)
    # Cases with simulated detections are controls, and do not test a site.
    parser.add_argument("cases", nargs="*", default=[name for name in REAL_CASE_DIRECTORIES if "simulated" not in name])
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument("--max-steps", type=int)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    variants = list(VARIANTS) if arguments.ablations else ["default"]
    with ProcessPoolExecutor(arguments.workers) as executor:
        score = partial(score_case_variants, variants=variants, max_steps=arguments.max_steps)
        scores = pd.concat(executor.map(score, arguments.cases), ignore_index=True)
    print(f"Default\n{summarise_by_site(scores[scores['variant'] == 'default']).round(3).to_string()}")
    if arguments.ablations:
        by_variant = {name: summarise_by_site(rows).loc["all"] for name, rows in scores.groupby("variant", sort=False)}
        print(f"\nAblations\n{pd.DataFrame(by_variant).T.round(3).to_string()}")
        selected = {site: select_variant(site, scores) for site in scores["site"].unique()}
        held_out_scores = scores[scores["variant"] == scores["site"].map(selected)]
        print(f"\nEach site left out: {selected}\n{summarise_by_site(held_out_scores).round(3).to_string()}")


if __name__ == "__main__":
    main()

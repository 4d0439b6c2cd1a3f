"""Analysis S2: compare centres of activity, ACPF and ACDCPF with the truth, on twelve arrays."""

import numpy as np
import pandas as pd

from finpath.errors import NotApplicableError
from finpath.evaluation.intervals import Interval, compute_difference_interval, compute_mean_interval, summarise_scores
from finpath.files import read_csv
from finpath.grid.coarsen import coarsen
from finpath.paper import design
from finpath.paper.claims import Claim, check_above, check_below, combine_verdicts, format_interval, format_intervals
from finpath.paper.context import AnalysisContext
from finpath.paper.design import ALGORITHM_LABELS
from finpath.paper.figures.simulations import plot_array_scores, plot_figure_2
from finpath.paper.scenarios import ArrayScenario

SCORE_COLUMNS = (
    *("mean_error", "median_error", "coverage", "mean_radius95", "total_variation", "overlap50", "overlap95"),
    *("range_coverage", "area95_km2", "mb", "me", "rmse", "R", "d"),
)


def read_trial_table(context: AnalysisContext, site: str, table_name: str) -> pd.DataFrame:
    """Concatenate the table "scores" or "sensitivity" over the arrays of `site`, with each array's design."""
    paths = [context.results_directory / f"trials/{site}/{number}/{table_name}.csv" for number in design.ARRAYS]
    tables = [read_csv(path) for path in paths if path.exists()]
    if not any("outcome" in table for table in tables):
        raise NotApplicableError(
            f"--replicates {context.options.replicates}: no walk has enough detections to be scored. "
            "Ask for more replicates."
        )
    designs = pd.DataFrame(design.ARRAYS.values()).rename(columns={"number": "array"})
    return designs.merge(pd.concat(tables, ignore_index=True), on="array")


def analyse_arrays(context: AnalysisContext, site: str) -> list[Claim]:
    """Write the tables and figures of S2 for `site`, and test its claims."""
    scores = read_trial_table(context, site, "scores").fillna({"solver": ""})
    group_columns = ["array", "arrangement", "receivers", "clustering", "algorithm", "solver"]
    summary = summarise_scores(scores, group_columns, SCORE_COLUMNS)
    is_particles = scores["solver"] == "particles"
    # Only some walks are run with the particle solver, so the solvers are compared on those.
    paired_scores = scores[is_particles][["array", "replicate", "algorithm"]].merge(scores)
    context.write_table(f"S2_runs_{site}", scores)
    context.write_table(f"S2_scores_{site}", summary)
    context.write_table(f"S2_overall_{site}", summarise_scores(scores[~is_particles], ["algorithm"], SCORE_COLUMNS))
    context.write_table(f"S2_solvers_{site}", summarise_scores(paired_scores, ["algorithm", "solver"], SCORE_COLUMNS))

    cell_size = design.build_simulation_settings(site)["grid"]["cell_size"]
    grid = coarsen(ArrayScenario(site, 1, context.options.data).seabed, cell_size)
    figure_arrays = {}
    for array in design.ARRAYS.values():
        if array.receivers != 15 and array.clustering != 0.4:
            with np.load(context.results_directory / f"trials/{site}/{array.number}/picture.npz") as archive:
                figure_arrays[array] = dict(archive)
    context.write_figure(f"flapper_2_{site}", plot_figure_2, grid, figure_arrays)
    context.write_figure(f"flapper_2_scores_{site}", plot_array_scores, summary)
    return check_array_claims(scores)


def check_array_claims(scores: pd.DataFrame) -> list[Claim]:
    """Test the claims of S2 on `scores`, which has one row per array, replicate, algorithm and solver."""
    exact_runs = scores[scores["solver"] != "particles"]
    dense_runs = exact_runs[exact_runs["receivers"] == 25]
    sparse_runs = exact_runs[exact_runs["receivers"] == 5]
    regular_runs = dense_runs[dense_runs["arrangement"] == "regular"]
    irregular_runs = dense_runs[dense_runs["arrangement"] != "regular"]

    # Each is a difference in total variation distance from the true UD, unless another score is named.
    dense_vs_sparse = _compare_array_groups(dense_runs, sparse_runs)
    regular_vs_irregular = _compare_array_groups(regular_runs, irregular_runs)
    acdcpf_vs_others = {
        f"less {ALGORITHM_LABELS[name]}": _compare_algorithms(regular_runs, "acdcpf", name) for name in ("coa", "acpf")
    }
    acpf_area_vs_coa = _compare_algorithms(regular_runs, "acpf", "coa", "area95_km2")
    error_vs_coa = {ALGORITHM_LABELS[name]: _compare_algorithms(exact_runs, name, "coa") for name in ("acpf", "acdcpf")}
    coverage_vs_coa = {
        ALGORITHM_LABELS[name]: _compare_algorithms(irregular_runs, name, "coa", "range_coverage")
        for name in ("acpf", "acdcpf")
    }
    acdcpf_vs_acpf = {
        solver: _compare_algorithms(scores[scores["solver"] == solver], "acdcpf", "acpf")
        for solver in ("exact", "particles")
    }
    error_vs_uniform = {
        label: _compare_algorithms(sparse_runs, name, "even") for name, label in ALGORITHM_LABELS.items()
    }
    return [
        _check_all_negative(
            claim="More receivers give better maps, for every algorithm",
            published="by eye",
            description="use misplaced with 25 less with 5:",
            differences=dense_vs_sparse,
        ),
        _check_all_negative(
            claim="Regular arrays give better maps, for every algorithm",
            published="by eye",
            description="use misplaced with 25 regular less with 25 others:",
            differences=regular_vs_irregular,
        ),
        _check_all_negative(
            claim="ACPF and ACDCPF compare favourably with centres of activity",
            published="often",
            description="use misplaced, less COA's:",
            differences=error_vs_coa,
        ),
        _check_all_negative(
            claim="With 25 regular receivers, ACDCPF is best",
            published="by eye",
            description="its use misplaced,",
            differences=acdcpf_vs_others,
        ),
        Claim(
            analysis="S2",
            claim="With 25 regular receivers, ACPF is more diffuse than centres of activity",
            published="by eye",
            ours=f"95% range less COA's: {format_interval(acpf_area_vs_coa, '+.1f')} km²",
            agrees=check_above(acpf_area_vs_coa),
            test="an interval above 0",
        ),
        Claim(
            analysis="S2",
            claim="With 25 random or clustered receivers, ACPF and ACDCPF better capture the extent of movement",
            published="by eye",
            ours=f"true use inside the 95% range, less COA's: {format_intervals(coverage_vs_coa, '+.2f')}",
            agrees=combine_verdicts(map(check_above, coverage_vs_coa.values())),
            test="each interval above 0",
        ),
        _check_all_negative(
            claim="ACDCPF represents the pattern better than ACPF",
            published="generally",
            description="use misplaced, less ACPF's, by solver:",
            differences=acdcpf_vs_acpf,
        ),
        Claim(
            analysis="S2",
            claim="In sparse arrays no method is informative",
            published="neither approach is informative",
            ours=f"use misplaced with 5 receivers, less an even map's: {format_intervals(error_vs_uniform, '+.2f')}",
            agrees=combine_verdicts(check_above(difference, -0.05) for difference in error_vs_uniform.values()),
            test="none beats an even map by 0.05",
        ),
    ]


def _compare_algorithms(runs: pd.DataFrame, first: str, second: str, score: str = "total_variation") -> Interval:
    """Compute the mean of the score of `first` minus that of `second`, paired by walk."""
    by_walk = runs.pivot(index=["array", "replicate"], columns="algorithm", values=score).reindex(
        columns=[first, second]
    )
    return compute_mean_interval(by_walk[first] - by_walk[second])


def _compare_array_groups(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, Interval]:
    """Compute each algorithm's mean total variation in `first` minus that in `second`, which have different walks."""
    return {
        label: compute_difference_interval(
            first.loc[first["algorithm"] == name, "total_variation"],
            second.loc[second["algorithm"] == name, "total_variation"],
        )
        for name, label in ALGORITHM_LABELS.items()
    }


def _check_all_negative(claim: str, published: str, description: str, differences: dict[str, Interval]) -> Claim:
    """Build a claim that agrees if every interval in `differences` is below 0."""
    return Claim(
        analysis="S2",
        claim=claim,
        published=published,
        ours=f"{description} {format_intervals(differences, '+.2f')}",
        agrees=combine_verdicts(map(check_below, differences.values())),
        test="each interval below 0",
    )

"""Analyses D1 to D3: cluster days of diving behaviour."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.behaviour.figures import clusters, components, records
from finpath.behaviour.result import Classification, read_classification
from finpath.evaluation.intervals import compute_mean_interval
from finpath.files import read_csv
from finpath.paper import design
from finpath.paper.claims import Claim, check_close, check_condition, format_interval
from finpath.paper.context import AnalysisContext
from finpath.paper.figures.diving import plot_thinned_records

_PUBLISHED_PEAK_HOURS = (24, 8, 1)
_REAL_ANIMAL_LABELS = {"cod": "cod S11974", "flounder": "flounder 1464", "skate": "skate 540"}


class _RecordSummary(NamedTuple):
    """A row of tables/D3_records.csv."""

    animal: str
    days: int
    k: int
    silhouette_k: int
    """The cluster count with the highest mean silhouette."""
    components_over_1: int
    """Number of principal components with an eigenvalue of at least 1 (the Kaiser criterion)."""
    components_to_75: int
    """Number of principal components that explain 75% of variance."""
    variance_in_first: float


def analyse_simulated_records(context: AnalysisContext, _subject: str) -> list[Claim]:
    """Write the figures and the table of D1, and test its claims."""
    result = _read_case_study(context, "diving")
    context.write_figure("fishdiver_2a", records.plot_depth_by_cluster, result, "simulated")
    context.write_figure("fishdiver_2b", records.plot_spectrogram, result, "simulated")
    context.write_figure("fishdiver_3", components.plot_loadings, result.pca_loadings, result.periods)
    context.write_figure("fishdiver_4", clusters.plot_k_curves, result.k_curves, len(result.clusters))
    context.write_figure("fishdiver_5a", components.plot_scores, result)
    context.write_figure("fishdiver_5b", clusters.plot_feature_means, result)
    replicate_paths = design.list_analyses(context.options)["D1"].replicate_paths
    scores = pd.concat([read_csv(context.results_directory / path) for path in replicate_paths], ignore_index=True)
    context.write_table("D1_runs", scores)

    peak_hours = _find_power_peaks(result)[: len(_PUBLISHED_PEAK_HOURS)]
    has_all_peaks = all(np.any(np.abs(peak_hours / published - 1) < 0.1) for published in _PUBLISHED_PEAK_HOURS)
    peaks_claim = Claim(
        analysis="D1",
        claim="The periods with most power",
        published="24 h, 8 h and 1 h",
        ours=_format_periods(peak_hours),
        agrees=check_condition(has_all_peaks),
        test="the three highest peaks, each within 10%",
        data="the first simulated record",
    )
    return [peaks_claim, *check_simulation_claims(scores)]


def check_simulation_claims(scores: pd.DataFrame) -> list[Claim]:
    """Test the claims of D1 on `scores`, which has one `DivingScores` row per replicate."""
    component_count = compute_mean_interval(scores["components"])
    explained_variance = compute_mean_interval(scores["variance_in_three"])
    accuracy_k5 = compute_mean_interval(scores["accuracy_k5"])
    accuracy_k4 = compute_mean_interval(scores["accuracy_k4"])
    best_k_counts = scores["silhouette_k"].value_counts().sort_index()
    perfect_record_count = (scores["accuracy_k4"] == 1).sum()
    claims = [
        Claim(
            analysis="D1",
            claim="Components with an eigenvalue of at least 1",
            published="10",
            ours=format_interval(component_count, ".1f"),
            agrees=check_close(component_count.mean, 10, 2),
            test="a mean within 2",
        ),
        Claim(
            analysis="D1",
            claim="Variance in three components",
            published="90.85%",
            ours=format_interval(explained_variance, ".1%"),
            agrees=check_close(explained_variance.mean, 0.9085, 0.02),
            test="a mean within 2 points",
        ),
        Claim(
            analysis="D1",
            claim="The silhouette is widest at",
            published="k = 5",
            ours=", ".join(f"k = {k} in {count}" for k, count in best_k_counts.items()) + f" of {len(scores)}",
            agrees=check_condition(best_k_counts.get(5, 0) > len(scores) / 2),
            test="k = 5 in most records",
        ),
        Claim(
            analysis="D1",
            claim="Days classified rightly at k = 5",
            published="97.7%",
            ours=f"{accuracy_k5.mean:.1%}; "
            f"from {scores['accuracy_k5'].min():.1%} to {scores['accuracy_k5'].max():.1%} by record",
            agrees=check_close(accuracy_k5.mean, 0.977, 0.02),
            test="a mean within 2 points",
        ),
        Claim(
            analysis="D1",
            claim="Days classified rightly at k = 4",
            published="100%",
            ours=f"{accuracy_k4.mean:.1%}; every day in {perfect_record_count} of {len(scores)} records",
            agrees=check_close(accuracy_k4.mean, 1, 0.005),
            test="a mean within half a point",
        ),
    ]
    return [claim._replace(data="simulated records") for claim in claims]


def analyse_thinning(context: AnalysisContext, case_study: str) -> list[Claim]:
    """Write the figures and the table of D2 for `case_study`, and test its claims."""
    result = _read_case_study(context, case_study)
    assert result.thinning is not None
    suffix = "skate" if case_study == "skate" else "simulation"
    context.write_figure(f"fishdiver_8_{suffix}", plot_thinned_records, context.get_run(case_study), result)
    context.write_figure(f"fishdiver_9_{suffix}", clusters.plot_thinning_scores, result, result.thinning)
    context.write_table(f"D2_thinning_{suffix}", result.thinning)
    record_label = _REAL_ANIMAL_LABELS.get(case_study, "the first simulated record")
    data_description = f"{record_label}, k = {len(result.clusters)}"
    return [claim._replace(data=data_description) for claim in check_thinning_claims(result.thinning)]


def check_thinning_claims(thinning: pd.DataFrame) -> list[Claim]:
    """Test the claims of D2 on `thinning`, which has one row per sampling interval and cluster."""
    accuracy_by_minutes = thinning.groupby("interval_minutes")["accuracy"].first()
    min_f1_at_15_minutes = thinning[thinning["interval_minutes"] == 15]["f1"].min()
    return [
        Claim(
            analysis="D2",
            claim="Days that keep their cluster at 15 minutes",
            published="83.9%, for a manta ray",
            ours=f"{accuracy_by_minutes[15]:.1%}; the lowest F1 of a cluster is {min_f1_at_15_minutes:.2f}",
            agrees=check_close(accuracy_by_minutes[15], 0.839, 0.05),
            test="within 5 points",
        ),
        Claim(
            analysis="D2",
            claim="Accuracy stays high down to 30 minutes",
            published="at least 64.3%, for a manta ray",
            ours=f"at least {accuracy_by_minutes.min():.1%}",
            agrees=check_condition(accuracy_by_minutes.min() >= 0.643),
            test="never under 64.3%",
        ),
    ]


def analyse_real_records(context: AnalysisContext, _subject: str) -> list[Claim]:
    """Write the figures and the table of D3, and test its claims on each real animal."""
    claims = []
    summaries = []
    for case_study, animal_label in _REAL_ANIMAL_LABELS.items():
        result = _read_case_study(context, case_study)
        animal_name = result.records["animal"].iloc[0]
        context.write_figure(f"fishdiver_6_{case_study}", records.plot_spectrogram, result, animal_name)
        context.write_figure(f"fishdiver_7_{case_study}", clusters.plot_representative_days, result)
        summary = _summarise_record(result, animal_label)
        summaries.append(summary)
        animal_claims = _check_record_claims(result, summary)
        if case_study == "cod":
            animal_claims += _check_cod_claims(result, summary)
        claims += [claim._replace(data=animal_label) for claim in animal_claims]
    context.write_table("D3_records", pd.DataFrame(summaries))
    return claims


def _read_case_study(context: AnalysisContext, case_study: str) -> Classification:
    return read_classification(context.get_run(case_study).results_directory / "behaviour")


def _find_power_peaks(result: Classification) -> np.ndarray:
    """Return the periods, in hours, of the local maxima of mean wavelet power, in descending order of power."""
    power = result.wavelet_statistics.filter(regex=r"^p\d+_power_mean$").mean().to_numpy()
    # The padding excludes the shortest period and admits the longest.
    padded = np.r_[np.inf, power, -np.inf]
    peak_indices = np.flatnonzero((power > padded[:-2]) & (power >= padded[2:]))
    peak_indices = peak_indices[np.argsort(-power[peak_indices], kind="stable")]
    return result.periods["minutes"].to_numpy()[peak_indices] / 60


def _format_periods(periods_hours: np.ndarray) -> str:
    return ", ".join(f"{hours:.3g} h" for hours in periods_hours)


def _summarise_record(result: Classification, animal_label: str) -> _RecordSummary:
    assert result.pca_eigenvalues is not None and result.k_curves is not None
    eigenvalues = result.pca_eigenvalues
    return _RecordSummary(
        animal=animal_label,
        days=int(result.days["cluster"].count()),
        k=len(result.clusters),
        silhouette_k=int(result.k_curves.loc[result.k_curves["silhouette"].idxmax(), "k"]),
        components_over_1=int((eigenvalues["eigenvalue"] >= 1).sum()),
        components_to_75=int(eigenvalues["kept"].sum()),
        variance_in_first=eigenvalues["cumulative_share"].iloc[0],
    )


def _check_record_claims(result: Classification, summary: _RecordSummary) -> list[Claim]:
    peak_hours = _find_power_peaks(result)[:3]
    return [
        Claim(
            analysis="D3",
            claim="A 24 h rhythm is common to all species",
            published="high power at 24 h",
            ours=f"highest peaks at {_format_periods(peak_hours)}",
            agrees=check_condition(any(math.isclose(hours, 24, rel_tol=0.1) for hours in peak_hours)),
            test="one of the three highest peaks within 10%",
        ),
        Claim(
            analysis="D3",
            claim="Components with an eigenvalue of at least 1",
            published="18 to 22, in four other animals",
            ours=f"{summary.components_over_1}, from {summary.days} days",
            agrees=check_condition(18 <= summary.components_over_1 <= 22),
            test="in that range",
        ),
        Claim(
            analysis="D3",
            claim="Components that reach 75% of variance",
            published="4 to 6, in four other animals",
            ours=str(summary.components_to_75),
            agrees=check_condition(4 <= summary.components_to_75 <= 6),
            test="in that range",
        ),
    ]


def _check_cod_claims(result: Classification, summary: _RecordSummary) -> list[Claim]:
    days = result.days.merge(result.depth_statistics, on=["animal", "date"])
    min_depth_range_m = (days["depth_max"] - days["depth_min"]).groupby(days["cluster"]).median().min()
    return [
        Claim(
            analysis="D3",
            claim="The silhouette is widest at",
            published="k = 3, for another cod",
            ours=f"k = {summary.silhouette_k}",
            agrees=check_condition(summary.silhouette_k == 3),
            test="k = 3",
        ),
        Claim(
            analysis="D3",
            claim="Variance in the first component",
            published="55.1%, for another cod",
            ours=f"{summary.variance_in_first:.1%}",
            agrees=check_close(summary.variance_in_first, 0.551, 0.05),
            test="within 5 points",
        ),
        Claim(
            analysis="D3",
            claim="One cluster is sedentary, moving only with the tide",
            published="for another cod",
            ours=f"the quietest cluster's median day spans {min_depth_range_m:.1f} m",
            agrees=check_condition(min_depth_range_m <= 5),
            test="at most 5 m",
        ),
    ]

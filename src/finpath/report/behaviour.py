"""The report's text and tables on the classification of diving behaviour."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from finpath.behaviour.days import MIN_DIVING_DAYS
from finpath.report.formatting import (
    format_config_duration,
    format_count,
    format_number,
    format_percent,
    select_was_or_were,
)
from finpath.report.quality.behaviour import MIN_CLUSTER_STABILITY
from finpath.report.run_results import Row, RunResults
from finpath.results import schema

_MAX_MONTH_ROWS = 24
_CLUSTER_DESCRIPTORS = f"{schema.BEHAVIOUR_DIRECTORY}/cluster_descriptors.csv"


class StatisticRow(NamedTuple):
    """One daily statistic across the clusters."""

    label: str
    cells: list[Row]
    """The formatted `median`, `lower` and `upper` of each cluster."""


class MonthRow(NamedTuple):
    """The classified days of one month."""

    label: str
    day_count: int
    fractions: list[float]
    """The fraction of them in each cluster."""


def describe_clusters(results: RunResults) -> str:
    """Return the key finding on behaviour, or "" without a classification."""
    clusters = results.select_records(schema.BEHAVIOUR_CLUSTERS)
    if not clusters:
        return ""
    unit = _get_unit(results)
    days = format_count(sum(row["days"] for row in clusters), unit)
    largest = max(clusters, key=lambda row: row["days"])
    depth_clause, _, _ = largest["description"].partition(";")
    outlier_note = ""
    if outlier_count := len(results.read_table(schema.BEHAVIOUR_OUTLYING_DAYS)):
        verb = select_was_or_were(outlier_count)
        outlier_note = f" {format_count(outlier_count, f'other {unit}')} {verb} unlike any of them."

    if len(clusters) == 1:
        is_k_automatic = results.fitted_config["behaviour"]["k"] == "auto"
        if is_k_automatic and largest["days"] < MIN_DIVING_DAYS:
            return (
                f"The {days} of depth records, with {depth_clause}, are too few to tell kinds of {unit} apart."
                f"{outlier_note}"
            )
        outcome = f"show no distinct kinds of {unit}" if is_k_automatic else "form one cluster"
        return f"The {days} of depth records {outcome}, with {depth_clause}.{outlier_note}"

    text = (
        f"The {days} of depth records fall into {len(clusters)} kinds of {unit}, or clusters. The commonest, "
        f"{largest['name']}, makes up {format_percent(largest['share'])} of them, with {depth_clause}.{outlier_note}"
    )
    has_unstable_cluster = any(row["stability"] < MIN_CLUSTER_STABILITY for row in clusters)
    if has_unstable_cluster or results.select_records(schema.BEHAVIOUR_NOTES, animal=""):
        text += " See the cautions under “The kinds of day”."
    return text


def _get_unit(results: RunResults) -> str:
    """Return what was classified: "day" or "window"."""
    return "window" if results.read_json(schema.BEHAVIOUR_CLASSIFIER)["measures"].get("window") else "day"


def tabulate_statistics(results: RunResults) -> list[StatisticRow]:
    """Tabulate by cluster each daily statistic, and those descriptors that distinguish the clusters."""
    statistics = results.read_table(schema.BEHAVIOUR_CLUSTER_STATISTICS)
    if len(statistics) == 0:
        return []
    descriptors = results.read_table(_CLUSTER_DESCRIPTORS)
    if len(descriptors):
        statistics = pd.concat([statistics, descriptors[descriptors["distinguishes"]]])
    cluster_numbers = [row["cluster"] for row in results.select_records(schema.BEHAVIOUR_CLUSTERS)]
    table = []
    for (measure, unit), rows in statistics.groupby(["measure", "unit"], sort=False):
        cells = rows.set_index("cluster")[["median", "lower", "upper"]].reindex(cluster_numbers).map(_format_statistic)
        table.append(StatisticRow(f"{measure[0].upper()}{measure[1:]} ({unit})", cells.to_dict("records")))
    return table


def _format_statistic(value: float) -> str:
    # Adding 0.0 turns a negative zero into zero.
    return "–" if pd.isna(value) else format_number(round(value, 2) + 0.0)


def tabulate_months(results: RunResults) -> list[MonthRow]:
    """Tabulate the fraction of days in each cluster by month."""
    months = results.read_table(schema.BEHAVIOUR_MONTHS)
    if len(months) == 0:
        return []
    # A long study is pooled by calendar month, which keeps the table readable and shows the seasons.
    pools_years = months["month"].nunique() > _MAX_MONTH_ROWS
    month_starts = pd.to_datetime("2000" + months["month"].str[4:] if pools_years else months["month"])
    table = []
    for month, day_counts in months.pivot_table("days", month_starts, "cluster", "sum").iterrows():
        label = month.month_name()[:3] + (", all years" if pools_years else f" {month.year}")
        table.append(MonthRow(label, int(day_counts.sum()), (day_counts / day_counts.sum()).tolist()))
    return table


def describe_methods(results: RunResults) -> Iterator[str]:
    """Yield the sentences of the methods paragraph on behaviour, with the values that this run used."""
    classifier = results.read_json(schema.BEHAVIOUR_CLASSIFIER)
    feature_settings = classifier["measures"]
    period_minutes = results.read_table(schema.BEHAVIOUR_PERIODS)["minutes"]
    wavelet = "Morlet" if feature_settings["wavelet"] == "morlet" else feature_settings["wavelet"]
    yield "Daily diving behaviour was classified following Beale et al. (2026)."
    yield from _describe_preprocessing(results)
    if (day_start := feature_settings.get("day_start", "00:00")) != "00:00":
        yield f"Days began at {day_start} local time."
    if window := feature_settings.get("window"):
        parts = "daylight and night" if window == "diel" else f"windows of {format_config_duration(window)}"
        yield f"They were split into {parts}, each of which was treated as a day."
    yield (
        f"Depths at intervals of {format_config_duration(feature_settings['interval'])} were decomposed by a {wavelet} "
        f"wavelet transform (periods from {period_minutes.min():.3g} min to {period_minutes.max() / 60:.3g} h, "
        f"{feature_settings['periods_per_octave']} per octave), and its daily statistics reduced to "
        f"{format_count(len(classifier['components']), 'principal component')}."
    )
    if resolution_m := classifier.get("precision"):
        yield f"Differences within the precision of the coarsest tag ({resolution_m:.2g} m) were ignored."
    if outlier_count := len(results.read_table(schema.BEHAVIOUR_OUTLYING_DAYS)):
        outliers = format_count(outlier_count, "day")
        yield f"Before clustering, {outliers} far from all others {select_was_or_were(outlier_count)} set apart."
    yield from _describe_clustering(results, classifier["features"]["columns"])


def _describe_clustering(results: RunResults, feature_names: list[str]) -> Iterator[str]:
    config = results.fitted_config["behaviour"]
    clusters = results.read_table(schema.BEHAVIOUR_CLUSTERS)
    k = len(clusters)
    days = format_count(int(clusters["days"].sum()), _get_unit(results))
    features = "the components"
    if statistic_count := sum(not name.removeprefix("PC").isdigit() for name in feature_names):
        features += f" and {statistic_count} other daily statistics, all standardised"
    if config["classifier"]:
        yield f"From {features}, {days} were assigned to the {k} clusters of an earlier k-means classifier."
    elif config["k"] != "auto":
        yield f"From {features}, {days} were grouped by k-means, with k = {k} set in advance."
    else:
        [k_scores] = results.select_records(schema.BEHAVIOUR_K_CURVES, k=k)
        outcome = f"That was k = {k}." if k > 1 else "There was none, so all days formed one cluster."
        yield (
            f"From {features}, {days} were grouped by k-means. The k sought was the largest at which every two "
            "clusters were further apart, by a capped silhouette, than both a fixed minimum and a unimodal null "
            "model, or had a large and significant gap in vertical speed or diel shift. "
            f"{outcome}"
        )
        if "chosen" in k_scores:
            yield f"The same k was chosen from {format_percent(k_scores['chosen'])} of random subsets of the days."


def _describe_preprocessing(results: RunResults) -> Iterator[str]:
    config = results.fitted_config["behaviour"]
    records = results.read_table(schema.BEHAVIOUR_RECORDS)
    if not config["crop"] or results.fitted_config["reconcile"].get("keep_whole") is True:
        yield "Depth records were not cropped."
    else:
        cropped_counts = records["cropped_before"].fillna(0) + records["cropped_after"].fillna(0)
        cropping = "none was cropped"
        if cropped_counts.any():
            readings = format_count(int(cropped_counts.sum()), "reading")
            cropping = f"{readings} cropped, from {(cropped_counts > 0).sum()} of {len(records)} records"
        spike_count = int(records["spikes"].sum()) if "spikes" in records else 0
        spikes = f"{spike_count:,} removed" if spike_count else "none was found"
        yield (
            f"Depths were screened for time on deck, afloat or after death ({cropping}) and for impossible spikes "
            f"({spikes})."
        )
    offsets_m = records[["offset_start", "offset_end"]].abs().max(axis=1)
    if corrected_count := int((offsets_m > 0).sum()):
        corrected_records = format_count(corrected_count, "record")
        yield f"Sensor offset, of up to {offsets_m.max():.1f} m, was subtracted from {corrected_records}."
    else:
        yield "No sensor offset was subtracted."
    min_coverage = config["min_coverage"]
    incomplete_count = int((results.read_table(schema.BEHAVIOUR_DAYS)["coverage"] < min_coverage).sum())
    ending = f"; {incomplete_count:,} had fewer." if incomplete_count else "."
    min_percent = format_percent(min_coverage)
    yield f"Only whole local days with at least {min_percent} of their readings were classified{ending}"

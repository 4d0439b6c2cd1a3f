"""List the figures of a classification, with titles and captions for a reader who does not know the method."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from matplotlib.figure import Figure

from finpath.behaviour.figures import clusters, components, profiles, records
from finpath.behaviour.result import Classification, read_classification

type Topic = Literal["behaviours", "animal", "method"]
_DEFAULT_ANIMAL_COUNT = 6
_MULTI_CLUSTER_PLOTS = ("calendar", "typical_days_free", "typical_days_together", "feature_means", "sequences")
"""Plots that compare clusters, and are omitted if there is only one."""


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn on demand, with its title and caption."""

    name: str
    """Safe as a file name, and unique within one list."""
    topic: Topic
    """`behaviours` for results, `animal` for one record, and `method` for diagnostics of the clustering."""
    title: str
    caption: str
    draw: Callable[[], Figure]
    animal: str | None = None


def list_plots(source: Classification | Path, animals: Sequence[str] | None = None) -> list[Plot]:
    """List the figures of a classification. Nothing is drawn until a plot's `draw` is called.

    Args:
        source: A classification, or the behaviour/ directory of a run's results.
        animals: The animals that get individual figures. Default: the six with the most classified days. The other
            figures cover every animal.

    Returns:
        The plots, in reading order.
    """
    result = read_classification(source) if isinstance(source, Path) else source
    day_counts = result.records[result.records.classified > 0].set_index("animal").classified
    selected_animals = day_counts.nlargest(_DEFAULT_ANIMAL_COUNT).index if animals is None else animals
    plots = list(_iter_behaviour_plots(result))
    if len(result.clusters) == 1:
        plots = [plot for plot in plots if plot.name not in _MULTI_CLUSTER_PLOTS]
    for animal_id, animal in enumerate(day_counts.index, 1):
        if animal in selected_animals:
            plots.extend(_iter_animal_plots(result, animal, animal_id))
    plots.extend(_iter_method_plots(result))
    return plots


def _iter_behaviour_plots(result: Classification) -> Iterator[Plot]:
    yield Plot(
        "calendar",
        "behaviours",
        "Behaviour day by day",
        "Each row is an animal, and each day is coloured by the cluster of similar days that it belongs to. "
        "A cross marks any day that is unlike all others.",
        partial(records.plot_calendar, result),
    )
    yield Plot(
        "typical_days",
        "behaviours",
        "Typical days of each cluster",
        "Each row shows the days most typical of one cluster, on one depth scale, with night shaded where it is known.",
        partial(clusters.plot_representative_days, result),
    )
    yield Plot(
        "typical_days_free",
        "behaviours",
        "Typical days, each cluster on its own scale",
        "The same days with a depth scale for each row, to show small movements.",
        partial(clusters.plot_representative_days, result, same_depths=False),
    )
    yield Plot(
        "typical_days_together",
        "behaviours",
        "The clusters compared",
        "The single most typical day of each cluster, drawn on one set of axes.",
        partial(clusters.plot_overlaid_days, result),
    )
    for quantity, histogram, y_label in (
        ("depth", result.time_at_depth, "Depth (m)"),
        ("temperature", result.time_at_temperature, "Temperature (°C)"),
    ):
        if histogram is not None:
            yield Plot(
                f"time_at_{quantity}",
                "behaviours",
                f"Time at {quantity}",
                f"The share of each cluster's time at each {quantity}, by night and by day where the sun is known.",
                partial(profiles.plot_time_histogram, result, histogram, y_label, invert_y=quantity == "depth"),
            )
    if result.outlying_days is not None and len(result.outlying_days):
        yield Plot(
            "outlying_days",
            "behaviours",
            "Days unlike any other",
            "These days were set apart before the rest were clustered. Each may be a finding, or a fault in the tag.",
            partial(clusters.plot_outlier_days, result, result.outlying_days),
        )
    yield Plot(
        "feature_means",
        "behaviours",
        "What sets each cluster apart",
        "A bar to the right marks a measure on which the cluster's days are above the average day; "
        "PC1, PC2 and so on summarise the rhythms of diving.",
        partial(clusters.plot_feature_means, result),
    )
    yield Plot(
        "sequences",
        "behaviours",
        "How behaviours follow one another",
        "Left, the probability of each cluster given the day before's; right, how many days in a row each lasts, "
        "counting runs that a gap or the record's end cut short.",
        partial(clusters.plot_transitions, result),
    )
    if "power_mean" in result.classifier.measures.wavelet_statistics:
        yield Plot(
            "power_by_period",
            "behaviours",
            "Rhythms of each cluster",
            "A peak marks a period at which depth rises and falls, such as 24 hours for a daily migration.",
            partial(components.plot_power_spectra, result),
        )


def _iter_animal_plots(result: Classification, animal: str, animal_id: int) -> Iterator[Plot]:
    for name, title, caption, draw in (
        (
            "depth_by_cluster",
            "depth by cluster",
            "The depth record, and temperature if it was logged, with each day coloured by its cluster (UTC).",
            records.plot_depth_by_cluster,
        ),
        (
            "correction",
            "depth before and after correction",
            "The record as the tag logged it, and after removing spikes, time off a live animal and sensor offset.",
            records.plot_correction,
        ),
        (
            "spectrogram",
            "rhythms through time",
            "Yellow marks the times and periods at which depth rose and fell the most, with the average on the right.",
            records.plot_spectrogram,
        ),
    ):
        yield Plot(
            f"{name}_{animal_id}", "animal", f"{animal}: {title}", caption, partial(draw, result, animal), animal
        )


def _iter_method_plots(result: Classification) -> Iterator[Plot]:
    if result.k_curves is not None:
        yield Plot(
            "k_curves",
            "method",
            "How many clusters",
            "A bend in the left curve, or a peak in the others, suggests a number of clusters; "
            "the dashed line is the number used.",
            partial(clusters.plot_k_curves, result.k_curves, len(result.clusters)),
        )
    if result.thinning is not None:
        yield Plot(
            "thinning",
            "method",
            "Would a slower tag have done?",
            "How well each cluster is found again from fewer readings, where 1 is perfect agreement.",
            partial(clusters.plot_thinning_scores, result, result.thinning),
        )
    if result.classifier.components:
        yield Plot(
            "scores",
            "method",
            "Days by their rhythms",
            "Each point is a day, placed by the main summaries of its rhythms: days close together dived alike.",
            partial(components.plot_scores, result),
        )
    if result.pca_eigenvalues is None or result.pca_loadings is None:
        return
    yield Plot(
        "eigenvalues",
        "method",
        "Summarising the rhythms",
        "How much of the variation in rhythm between days each principal component holds; blue ones were kept.",
        partial(components.plot_eigenvalues, result.pca_eigenvalues),
    )
    yield Plot(
        "loadings",
        "method",
        "What the components mean",
        "A day scores high on a component when it has strong rhythms at the periods where its line is high.",
        partial(components.plot_loadings, result.pca_loadings, result.periods),
    )
    yield Plot(
        "loadings_of_each",
        "method",
        "Each component in detail",
        "The correlation of each component with each measure of rhythm; beyond the dashed lines it is strong.",
        partial(components.plot_loadings_by_component, result.pca_loadings, result.periods),
    )
    if "power_mean" in result.classifier.measures.wavelet_statistics:
        yield Plot(
            "loadings_of_power",
            "method",
            "The components and mean power",
            "The correlation of each component with the average strength of the rhythm at each period.",
            partial(components.plot_loadings, result.pca_loadings, result.periods, "power_mean"),
        )

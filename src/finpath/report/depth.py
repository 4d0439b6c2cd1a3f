"""The report's text on how each animal's depth readings constrained its positions."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from finpath.config.algorithm import Algorithm
from finpath.config.model import Depth
from finpath.report.formatting import (
    MIN_REPORTED_FRACTION,
    format_count,
    format_list,
    format_percent,
    format_range,
    format_total,
)
from finpath.report.run_results import RunResults
from finpath.results import schema
from finpath.results.schema import EstimateSummary


class DepthRole(Enum):
    """How the model related an animal's depths to the seabed."""

    BENTHIC = auto()
    PELAGIC = auto()
    IGNORED = auto()

    def describe(self, pronoun: str = "it") -> str:
        """Return the predicate of a sentence about the depths, in which `pronoun` refers to the animal or animals."""
        match self:
            case DepthRole.BENTHIC:
                return f"tied {pronoun} to the seabed"
            case DepthRole.PELAGIC:
                return f"kept {pronoun} out of shallower water"
            case DepthRole.IGNORED:
                return "were not used"


@dataclass(frozen=True)
class DepthUse:
    """The `depth` block of an animal's summary.json. A value that was not measured is None."""

    animal: str
    role: DepthRole
    is_fitted: bool
    """Whether the default model's fit determined `role`, instead of the config."""
    likelihood_weight: float | None
    """Mean exponent of a reading's likelihood."""
    log_score_difference: float | None
    """Log score of held-out detections with depths, minus that without."""
    radius_reduction: float | None
    """Fraction by which depths reduced the 95% radius. Negative if they increased it."""
    below_seabed_fraction: float | None
    """Fraction of sampled positions at which the tag was deeper than the bathymetry."""


def get_depth_use(results: RunResults, summary: EstimateSummary) -> DepthUse | None:
    """Return how an estimate used depths, or None if `summary` is empty or its algorithm uses none."""
    if not summary or not Algorithm(summary["algorithm"]).uses_depths:
        return None
    animal = summary["animal"]
    statistics = summary.get("depth", {})
    is_fitted = "used" in statistics
    if is_fitted:
        is_used = statistics["used"]
        is_benthic = statistics["members_on_bottom"] >= 0.5
    else:
        depth_config = Depth.model_validate(results.fitted_config["depth"]).resolve_for_animal(animal)
        ensemble_config = results.fitted_config.get("ensemble")
        pelagic_animals = ensemble_config["pelagic"] if ensemble_config else ()
        is_used = not Algorithm(summary["algorithm"]).is_pf or depth_config.weight != 0
        is_benthic = depth_config.above_seabed != "any" and animal not in pelagic_animals
    role = DepthRole.IGNORED
    if is_used:
        role = DepthRole.BENTHIC if is_benthic else DepthRole.PELAGIC
    return DepthUse(
        animal=animal,
        role=role,
        is_fitted=is_fitted,
        likelihood_weight=statistics.get("weight"),
        log_score_difference=statistics.get("gain"),
        radius_reduction=statistics.get("narrowing"),
        below_seabed_fraction=statistics.get("share_below_seabed"),
    )


def format_radius_change(radius_reduction: float | None) -> str:
    """Format the fraction by which depths reduced the 95% radius."""
    if radius_reduction is None:
        return "not measured"
    if abs(radius_reduction) < MIN_REPORTED_FRACTION:
        return "unchanged"
    return f"{format_percent(abs(radius_reduction))} {'narrower' if radius_reduction > 0 else 'wider'}"


def describe_depth_test(results: RunResults) -> str:
    """Describe the cross-validation of depth, or return "". Unlike the fit's scores, it uses only held-out records."""
    comparison = results.read_json(schema.VALIDATION_VERDICT).get("acdcpf_over_acpf")
    if not comparison:
        return ""
    phrases = {"better": "better with depths than", "worse": "worse with depths than"}
    phrase = phrases.get(comparison["outcome"], "about as well with depths as")
    return f"In a test, withheld detections were predicted {phrase} without."


def describe_depth_use(results: RunResults) -> str:
    """Return the key finding on depth, or "". It covers the animals with sufficient data, if there are any."""
    all_uses = [
        use
        for animal in results.index.animals
        if (use := get_depth_use(results, results.read_preferred_summary(animal)))
    ]
    if not all_uses:
        return ""
    uses = [use for use in all_uses if use.animal not in results.insufficient_for_maps] or all_uses
    role_counts = Counter(use.role for use in uses)
    if len(role_counts) > 1:
        clauses = format_list(f"for {count} they {role.describe()}" for role, count in role_counts.most_common())
        sentences = [f"Of {format_count(len(uses), 'animal')} with depths, {clauses}."]
    elif len(uses) == 1:
        sentences = [f"The depths of animal {uses[0].animal} {uses[0].role.describe()}."]
    else:
        sentences = [f"The depths of {format_total(len(uses), 'animal')} {uses[0].role.describe('them')}."]
    radius_reductions = [
        use.radius_reduction for use in uses if use.role is not DepthRole.IGNORED and use.radius_reduction is not None
    ]
    if radius_reductions:
        change = format_range(radius_reductions, format_radius_change)
        sentences.append(f"Against detections alone, the 95% radius of a position was {change}.")
    if fractions := [use.below_seabed_fraction for use in uses if use.below_seabed_fraction is not None]:
        percentages = format_range(fractions, format_percent)
        sentences.append(f"The tag was below the charted seabed at {percentages} of drawn positions.")
    if test_result := describe_depth_test(results):
        sentences.append(test_result)
    return " ".join(sentences)

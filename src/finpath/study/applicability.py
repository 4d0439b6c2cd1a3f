"""Which algorithms apply to each animal. This is decided once, so that no job starts only to be skipped."""

from typing import NamedTuple

from finpath.config.algorithm import Algorithm
from finpath.config.settings import Config
from finpath.errors import NotApplicableError
from finpath.study.animal import Animal
from finpath.study.study import Study
from finpath.study.timeline import build_timeline

NO_DEPTH_MODEL_REASON = (
    "with no detections, nothing shows whether it keeps to the bottom. If the species does, say so with a depth block, "
    "such as `depth: {error: 5}`; if it does not, depths cannot place it"
)


class AlgorithmPlan(NamedTuple):
    """The algorithms to run and to skip.

    Attributes:
        algorithms: By animal, the algorithms that the config requests and that apply.
        skipped: (animal, algorithm, reason) for each requested algorithm that does not apply.
    """

    algorithms: dict[str, list[Algorithm]]
    skipped: list[tuple[str, Algorithm, str]]


def plan_algorithms(study: Study, config: Config) -> AlgorithmPlan:
    """Decide which algorithms to run for each animal.

    Args:
        study: The built study.
        config: Its settings, which request the algorithms.

    Returns:
        The algorithms to run, and the reason for each that is skipped.
    """
    plan = AlgorithmPlan({}, [])
    for name, animal in study.animals.items():
        skip_reasons = _find_skip_reasons(study, animal, config)
        requested = config.select_algorithms(skip_reasons, study.site is not None)
        plan.algorithms[name] = [algorithm for algorithm in requested if algorithm not in skip_reasons]
        plan.skipped.extend(
            (name, algorithm, skip_reasons[algorithm]) for algorithm in requested if algorithm in skip_reasons
        )
    return plan


def _find_skip_reasons(study: Study, animal: Animal, config: Config) -> dict[str, str]:
    """Return the reason for each algorithm that does not apply to `animal`."""
    if animal.detections.empty and animal.depths.empty:
        return dict.fromkeys(Algorithm, "no detections or depths")
    timeline = build_timeline(animal, study.time_step)
    reasons: dict[str, str] = {}
    for algorithm in Algorithm:
        try:
            timeline.find_segments(algorithm, study.max_gap)
        except NotApplicableError as error:
            reasons[algorithm] = str(error)
        if algorithm.uses_depths and (study.site is None or study.site.grid.seabed is None):
            reasons.setdefault(algorithm, "no bathymetry")
    is_pelagic = config.ensemble is not None and animal.name in config.ensemble.pelagic
    lacks_depth_model = config.errors == "persistent" and (config.depth is None or is_pelagic)
    if lacks_depth_model and animal.detections.empty and Algorithm.DCPF not in reasons:
        reasons |= dict.fromkeys((Algorithm.DCPF, Algorithm.ACDCPF), NO_DEPTH_MODEL_REASON)
    return reasons

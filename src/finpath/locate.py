"""Run one position algorithm on one animal."""

from collections.abc import Sequence

from finpath.algorithms.posterior import ProgressCallback
from finpath.algorithms.solve import solve_positions
from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.model.observation_model import UserLikelihood
from finpath.results.estimate import Estimate
from finpath.study.animal import Animal
from finpath.study.study import Site
from finpath.study.timeline import build_timeline
lazy from finpath.fit.animal import fit_and_solve
lazy from finpath.fit.stages import fit_model


def locate(
    site: Site,
    animal: Animal,
    algorithm: str,
    config: Config,
    extra: Sequence[UserLikelihood] = (),
    progress: ProgressCallback | None = None,
) -> Estimate:
    """Estimate where one animal was.

    Args:
        site: The grid and deployments.
        animal: The animal's record.
        algorithm: Any algorithm but `coa`.
        config: It must give every parameter that `algorithm` uses, as a fit's model does. The exception is `ensemble`:
            if errors persist and it is absent, it is fitted here, from this animal alone.
        extra: The user's own likelihoods.
        progress: Called with the fraction of the work that is done.
    """
    if not Algorithm(algorithm).is_pf:
        return solve_positions(site, animal, algorithm, config, extra, progress)
    if config.movement and config.errors == "persistent" and config.ensemble is None:
        # This rejects an animal that the algorithm does not apply to, before any fitting.
        build_timeline(animal, config.time_step).find_segments(algorithm, config.max_gap)
        config = config.model_copy(update=dict(fit_model(site, [animal], config).model))
    return fit_and_solve(site, animal, algorithm, config, extra, progress)

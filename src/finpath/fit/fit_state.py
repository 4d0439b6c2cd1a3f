"""The state that the stages of a fit pass on to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from finpath.algorithms.hmm.simd import LANES
from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.fit.objective import SegmentLikelihood
from finpath.fit.optimizer import maximise_posterior
from finpath.fit.parameter_space import Settings, build_model
from finpath.fit.priors import choose_initial_values
from finpath.fit.segments import FitSample, FitSegment
from finpath.model.ensemble import Ensemble
from finpath.model.parameters import Prior, get_fit_weight
from finpath.study.study import Site

_MIN_MEDIAN_DEPTH_M = 10.0


class Note(NamedTuple):
    """The last four columns of a row of `parameters.csv`."""

    source: Literal["given", "fitted", "fallback"]
    text: str = ""
    lower: float | None = None
    upper: float | None = None


@dataclass(eq=False)
class FitState:
    """A fit in progress. Each stage updates it in place."""

    site: Site
    config: Config
    sample: FitSample
    settings: Settings
    base: Ensemble
    """LANES members, with the parameters that `optimise` does not estimate."""
    segments: list[FitSegment]
    """Those from which detection and movement are estimated."""
    likelihood: SegmentLikelihood | None = None
    priors: dict[str, Prior] = field(default_factory=dict)
    """Of the config keys and parameters that have been estimated."""
    draws: dict[str, np.ndarray] = field(default_factory=dict)
    """For each of those, as in `Optimum`."""
    notes: dict[str, Note] = field(default_factory=dict)
    converged: bool = True
    has_depth_scores: bool = False
    """Whether depth models were scored on enough held-out detections."""

    @property
    def is_default_model(self) -> bool:
        """Whether the default model is being fitted, and not the published one or a frozen fit."""
        return self.base.model.ensemble is not None and self.config.ensemble is None

    @property
    def median_depth_m(self) -> float:
        """The median of the animals' median depths."""
        return max(float(np.median(list(self.sample.median_depths_m.values()) or [0])), _MIN_MEDIAN_DEPTH_M)

    def build_ensemble(self, trial_values: Mapping[str, np.ndarray] | None = None) -> Ensemble:
        """Build the estimate followed by draws, or members with `trial_values` and all else at the estimate."""
        values = {name: self.priors[name].constrain(draws) for name, draws in self.draws.items()}
        base = self.base
        if trial_values is not None:
            values = {name: np.full(LANES, draws[0]) for name, draws in values.items()} | dict(trial_values)
            base = base.repeat_estimate(LANES)
        config_keys = sorted(values.keys() - base.parameters.keys())
        initial_values = choose_initial_values(self.settings, self.median_depth_m)
        points = [tuple(float(values[key][lane]) for key in config_keys) for lane in range(LANES)]
        models = {}
        for point in set(points):
            model = build_model(self.settings, initial_values | dict(zip(config_keys, point, strict=True)))
            models[point] = model.model_copy(update={"ensemble": base.model.ensemble})
        parameters = {name: draws for name, draws in values.items() if name in base.parameters}
        return Ensemble([models[point] for point in points], base.parameters | parameters)

    def optimise(self, priors: dict[str, Prior], segments: Sequence[FitSegment], algorithm: Algorithm) -> bool:
        """Estimate the parameters of `priors`, and return whether that converged. With no data, draw from them."""
        objective = None
        if segments and (likelihood := self.likelihood):
            sequences = likelihood.build_sequences(segments, algorithm)

            def objective(values: dict[str, np.ndarray]) -> np.ndarray:
                return np.vstack(likelihood.compute_terms(self.build_ensemble(values), sequences))

        weight = get_fit_weight() if self.base.model.ensemble else 1
        optimum = maximise_posterior(objective, priors, weight, self.draws)
        self.priors = self.priors | priors
        self.draws = self.draws | optimum.draws
        return optimum.converged or not priors

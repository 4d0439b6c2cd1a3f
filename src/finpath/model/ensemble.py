"""An ensemble of models: draws of the parameters and of the random effects, one for each member."""

from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from finpath.config.ensemble import EnsembleConfig
from finpath.config.model import Model
from finpath.errors import InputError
from finpath.files import format_iso_utc
from finpath.model.parameters import PARAMETERS, PUBLISHED_VALUES
from finpath.seeding import generator

RECEIVER_PARAMETERS = {"receiver_range": 1.0, "receiver_is_working": 1.0}
"""The parameters of each deployment that a fit estimates, with their defaults."""
_RANGE_ERRORS = ("range_error", "range_error_east", "range_error_north")


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The members whose posteriors are averaged. The published model is an ensemble of one."""

    models: list[Model]
    """For each member, the config blocks that its parameters modify."""
    parameters: dict[str, np.ndarray]
    """By name: shape (members,), or (deployments, members) for receivers' parameters and range errors."""

    @classmethod
    def from_model(cls, model: Model, deployments: pd.DataFrame, member_count: int = 1) -> Ensemble:
        """Build members that take the values stored in `model.ensemble` in turn, with no random effects.

        Args:
            model: The config blocks. Without `model.ensemble`, every member is the published model.
            deployments: The site's deployments, with columns `receiver` and `start`.
            member_count: The number of members.

        Raises:
            InputError: If `model.ensemble` names an unknown parameter or holds an impossible value.
        """
        defaults = {name: parameter.prior.median for name, parameter in PARAMETERS.items()}
        if model.ensemble is None:
            defaults |= PUBLISHED_VALUES
        stored = model.ensemble or EnsembleConfig()
        validate_parameters(stored)
        parameters = {
            name: np.resize(stored.parameters.get(name, float(default)), member_count)
            for name, default in defaults.items()
        }
        deployment_names = get_deployment_names(deployments)
        for name, default in RECEIVER_PARAMETERS.items():
            by_deployment = getattr(stored.receivers, name)
            rows = [np.resize(by_deployment.get(key, default), member_count) for key in deployment_names]
            parameters[name] = np.reshape(rows, (-1, member_count))
        parameters |= dict.fromkeys(_RANGE_ERRORS, np.zeros((len(deployments), member_count)))
        parameters["bathymetry_draw"] = np.zeros(member_count, int)
        return cls([model] * member_count, parameters)

    def __len__(self) -> int:
        return len(self.models)

    @property
    def model(self) -> Model:
        """The first member's config blocks."""
        return self.models[0]

    def replace_parameters(self, **values: np.ndarray | float) -> Ensemble:
        """Return a copy with the named parameters set to `values`, which are broadcast over members."""
        changed = {name: np.broadcast_to(value, self.parameters[name].shape) for name, value in values.items()}
        return replace(self, parameters=self.parameters | changed)

    def replace_config(self, **fields: object) -> Ensemble:
        """Return a copy with the named fields of each member's `model.ensemble` changed."""
        assert self.model.ensemble is not None
        ensemble_config = self.model.ensemble.model_copy(update=fields)
        return replace(self, models=[model.model_copy(update={"ensemble": ensemble_config}) for model in self.models])

    def select_members(self, indices: np.ndarray) -> Ensemble:
        """Return the members at `indices`, which may repeat."""
        models = [self.models[index] for index in indices]
        return Ensemble(models, {name: values[..., indices] for name, values in self.parameters.items()})

    def repeat_estimate(self, member_count: int) -> Ensemble:
        """Return `member_count` copies of the first member, which holds the point estimate."""
        return self.select_members(np.zeros(member_count, int))

    def sample_random_effects(self, deployments: pd.DataFrame, seed: int, animal: str) -> Ensemble:
        """Give each member a draw of the random effects that one animal's data cannot identify.

        They are drawn from their priors and never updated, which makes the mixture of members a cut posterior.

        Args:
            deployments: The site's deployments. Each one's draws depend on its name, and not on the others.
            seed: The config's seed.
            animal: The animal's name.
        """
        assert self.model.movement is not None
        values = self.parameters

        def sample_shared(*stream: str) -> np.ndarray:
            return sample_antithetic_normals(len(self), seed, animal, *stream)

        def sample_range_errors(name: str) -> np.ndarray:
            by_deployment = [sample_shared(name, deployment) for deployment in get_deployment_names(deployments)]
            return values["range_error_sd"] * (np.reshape(by_deployment, (-1, len(self))) + sample_shared(name))

        gap_cause = sample_shared("gap cause")
        hiding_fraction = values["hiding_fraction"]
        if self.model.movement.silence == "hiding":
            gap_cause = np.abs(gap_cause)
        elif self.model.movement.silence == "away":
            gap_cause = -np.abs(gap_cause)
            hiding_fraction = np.zeros(len(self))
        log_odds_shift = values["gap_cause_sd"] * gap_cause
        pair_numbers = seed * len(self) + np.arange(len(self)) // 2 + 1
        return self.replace_parameters(
            **{name: sample_range_errors(name) for name in _RANGE_ERRORS},
            step_factor=values["step_factor"] * np.exp(values["step_sd"] * sample_shared("step")),
            hiding_fraction=expit(logit(hiding_fraction) + log_odds_shift),
            transit_fraction=expit(logit(values["transit_fraction"]) - log_odds_shift),
            bathymetry_draw=pair_numbers * np.resize([1, -1], len(self)),
        )

    def compute_curve_coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each member's intercept and slope (per metre) of the detection curve, both of shape (members,)."""
        curves = [model.detection for model in self.models if model.detection]
        alpha = np.array([curve.alpha for curve in curves], float)
        beta = np.array([curve.beta for curve in curves], float)
        return alpha, beta / self.parameters["range_factor"]


def sample_antithetic_normals(count: int, seed: int, *stream: str) -> np.ndarray:
    """Draw standard normals by stratified sampling, in antithetic pairs, scaled to a mean square of 1.

    Args:
        count: The number of draws.
        seed: The config's seed.
        *stream: Fixed identifiers of the random stream.

    Returns:
        Shape (count,). Consecutive pairs have opposite signs.
    """
    rng = generator(seed, *stream)
    pair_count = -(-count // 2)
    magnitudes = ndtri(0.5 + (rng.permutation(pair_count) + 0.5) / (2 * pair_count))
    draws = rng.choice([-1, 1], pair_count) * magnitudes / np.sqrt(np.mean(magnitudes**2))
    return np.outer(draws, [1, -1]).ravel()[:count]


def get_deployment_names(deployments: pd.DataFrame) -> list[str]:
    """Return a name for each row of `deployments` that does not depend on the order of the rows."""
    starts = format_iso_utc(deployments["start"].to_numpy())
    return [f"{receiver} from {start}" for receiver, start in zip(deployments["receiver"], starts, strict=True)]


def validate_parameters(config: EnsembleConfig) -> None:
    """Raise InputError if `config.parameters` has an unknown name, or a value outside the domain of its link."""
    for name, values in config.parameters.items():
        if name not in PARAMETERS:
            matches = get_close_matches(name, PARAMETERS, 1)
            hint = f"Did you mean {matches[0]}?" if matches else f"The parameters are {', '.join(PARAMETERS)}."
            raise InputError(f"ensemble.parameters has no parameter {name}. {hint}")
        link = PARAMETERS[name].prior.link
        if link == "logit" and not 0 <= min(values) <= max(values) <= 1:
            raise InputError(f"ensemble.parameters.{name} must lie between 0 and 1, but is {list(values)}.")
        if link == "log" and min(values) < 0:
            raise InputError(f"ensemble.parameters.{name} must not be negative, but is {list(values)}.")

"""The parameters of the default position model, each declared once.

The table in docs/model.md, the rows of `parameters.csv` and the keys of `fit/frozen.yaml` all come from `PARAMETERS`.
"""

import math
from enum import StrEnum
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

type Link = Literal["log", "logit", "identity"]

_MAX_LINK_VALUE = 12.0


class Prior(NamedTuple):
    """A normal prior on the scale of a link function, truncated to bounds on that scale."""

    median: float
    """On the natural scale."""
    sd: float
    link: Link = "log"
    lower: float = -_MAX_LINK_VALUE
    upper: float = _MAX_LINK_VALUE

    def constrain(self, unconstrained_values: np.ndarray) -> np.ndarray:
        """Map values from the link scale to the natural scale."""
        if self.link == "log":
            return np.exp(unconstrained_values)
        if self.link == "logit":
            return expit(unconstrained_values)
        return unconstrained_values

    def unconstrain(self, values: float | np.ndarray) -> np.ndarray:
        """Map values from the natural scale to the link scale, clipped to the bounds."""
        if self.link == "log":
            with np.errstate(divide="ignore"):
                values = np.log(values)
        elif self.link == "logit":
            values = logit(values)
        return np.clip(values, self.lower, self.upper)


class Source(StrEnum):
    """What a default value rests on."""

    RANGE_TESTS = "Range tests"
    REAL_TRACKS = "Real tracks"
    SIMULATION = "Simulation"
    ASSUMED = "Assumed"
    DERIVED = "Derived"


class Parameter(NamedTuple):
    """One parameter of the default model. It is estimated if its prior has a standard deviation, and fixed if not."""

    symbol: str
    unit: str
    description: str
    prior: Prior
    source: Source
    is_individual: bool = False
    """Whether each animal has its own estimate, whose prior is centred on the study's."""


def _fix_value(value: float, link: Link = "log") -> Prior:
    return Prior(value, 0, link)


DEFAULT_ALPHA = 2.5
"""The intercept of the detection curve where the config gives none. From range tests."""
DEFAULT_HALF_RANGE_FRACTION = 0.38
"""The distance with a detection probability of 0.5, as a fraction of `detection.range`. From range tests."""
DEFAULT_STEP_FRACTION = 0.4
"""The root-mean-square step as a fraction of `mobility`, which makes `mobility` about the 99th percentile."""
DEFAULT_DEPTH_ERROR_FRACTION = 0.1
"""The depth error as a fraction of the median depth, where the config gives none. From the real skate."""
DEPTH_ERROR_FACTORS = (0.5, 1.0, 2.0, 4.0)
DEPTH_WEIGHTS = (0.03, 0.1, 0.3)
"""The grid of benthic depth models: factors on the depth error, and likelihood weights of a reading."""

PARAMETERS = {
    "range_factor": Parameter(
        "ρ", "factor", "Factor on the distances of the detection curve", Prior(1, 0.25), Source.RANGE_TESTS
    ),
    "occlusion_effect": Parameter(
        "γ",
        "log factor",
        "Effect on range of land between animal and receiver",
        Prior(-0.5, 0.5, "identity", upper=0.0),
        Source.REAL_TRACKS,
    ),
    "sentinel_effect": Parameter(
        "κ",
        "factor",
        "Change in the log odds of detection for each unit of change at sentinel tags",
        Prior(1, 0.5, "identity", lower=0.0),
        Source.ASSUMED,
    ),
    "range_variation": Parameter(
        "f", "factor", "Factor by which range rises and falls through time", _fix_value(1.55), Source.RANGE_TESTS
    ),
    "correlation_steps": Parameter(
        "T", "steps", "Correlation time of detection errors", _fix_value(10), Source.REAL_TRACKS
    ),
    "detection_autocorrelation": Parameter(
        "m",
        "fraction",
        "Weight of a receiver's recent detection rate in its next detection probability",
        Prior(0.375, 1.0, "logit", upper=float(logit(0.7))),
        Source.REAL_TRACKS,
    ),
    "history_threshold": Parameter(
        "p₀",
        "probability",
        "Value of the curve at which that weight is halved",
        _fix_value(0.02, "logit"),
        Source.REAL_TRACKS,
    ),
    "missed_ping_probability": Parameter(
        "q",
        "probability",
        "Probability that a step holds no transmission",
        Prior(0.08, 1.0, "logit"),
        Source.REAL_TRACKS,
    ),
    "false_detection_probability": Parameter(
        "ε_F", "probability", "Lower bound on any detection probability", _fix_value(1e-5, "logit"), Source.ASSUMED
    ),
    "max_independent_receivers": Parameter(
        "K",
        "receivers",
        "Number of independent receivers that simultaneous detections count as",
        _fix_value(1.5),
        Source.REAL_TRACKS,
    ),
    "receiver_sd": Parameter(
        "σ_r", "log factor", "Standard deviation of range between deployments", _fix_value(0.2), Source.RANGE_TESTS
    ),
    "receiver_failure_probability": Parameter(
        "φ", "probability", "Prior probability that a deployment failed", _fix_value(0.1, "logit"), Source.ASSUMED
    ),
    "range_error_sd": Parameter(
        "σ_e",
        "log factor",
        "Standard deviation of range errors that are specific to one animal",
        _fix_value(0.25),
        Source.REAL_TRACKS,
    ),
    "step_factor": Parameter(
        "s", "factor", "Factor on the length of active steps", Prior(1.25, 0.5), Source.REAL_TRACKS
    ),
    "resting_step_factor": Parameter(
        "s₀", "factor", "Factor on the length of resting steps", Prior(1, 2.0, lower=-6.0), Source.ASSUMED
    ),
    "step_sd": Parameter(
        "σ_s", "log factor", "Standard deviation of step length between animals", _fix_value(0.4), Source.REAL_TRACKS
    ),
    "transit_step": Parameter("v", "mobility", "Root-mean-square step in transit", _fix_value(2.5), Source.REAL_TRACKS),
    "transit_fraction": Parameter(
        "π_t", "fraction", "Fraction of time in transit, when not hiding", Prior(0.3, 1.0, "logit"), Source.SIMULATION
    ),
    "hiding_fraction": Parameter(
        "π_h", "fraction", "Fraction of time in hiding", Prior(0.05, 1.0, "logit"), Source.SIMULATION
    ),
    "transit_hours": Parameter("τ_t", "hours", "Mean duration of transit", _fix_value(240), Source.SIMULATION),
    "hiding_hours": Parameter("τ_h", "hours", "Mean duration of hiding", _fix_value(12), Source.SIMULATION),
    "hiding_detectability": Parameter(
        "δ", "factor", "Factor on detection probability in hiding", _fix_value(0.005, "logit"), Source.SIMULATION
    ),
    "gap_cause_sd": Parameter(
        "σ_g",
        "log odds",
        "Standard deviation of the balance between hiding and transit",
        _fix_value(2.5),
        Source.SIMULATION,
    ),
    "home_attraction": Parameter(
        "b_home",
        "coefficient",
        "Attraction to the activity centre",
        Prior(0, 1.0, "identity", lower=0.0),
        Source.SIMULATION,
        is_individual=True,
    ),
    "directional_bias": Parameter(
        "b_away",
        "per mobility",
        "Bias away from the first position",
        Prior(0, 0.5, "identity", lower=0.0),
        Source.SIMULATION,
        is_individual=True,
    ),
    "loss_rate_per_year": Parameter(
        "λ", "per year", "Rate of death, capture or tag loss", _fix_value(0.5), Source.ASSUMED
    ),
    "bottom_probability": Parameter(
        "ω",
        "probability",
        "Probability that a reading was made on the seabed",
        _fix_value(0.9, "logit"),
        Source.ASSUMED,
    ),
    "bathymetry_correlation_m": Parameter(
        "ℓ", "m", "Correlation length of bathymetry errors", _fix_value(500), Source.ASSUMED
    ),
    "depth_error_m": Parameter(
        "Δ",
        "m",
        "Added to the error of the `depth` block",
        Prior(0, 0, "identity", -math.inf, math.inf),
        Source.DERIVED,
    ),
    "depth_weight": Parameter("w", "exponent", "Likelihood weight of a depth reading", _fix_value(1), Source.DERIVED),
    "bathymetry_sd_m": Parameter(
        "σ_b", "m", "Standard deviation of bathymetry errors", Prior(0, 0, "identity", 0.0, math.inf), Source.DERIVED
    ),
}
DEPTH_PARAMETERS = ("depth_error_m", "depth_weight", "bottom_probability", "bathymetry_sd_m")
"""The parameters that each animal's depth model sets."""

PUBLISHED_VALUES = {
    "step_factor": 1.0,
    "occlusion_effect": 0.0,
    "sentinel_effect": 0.0,
    "range_variation": 1.0,
    "detection_autocorrelation": 0.0,
    "missed_ping_probability": 0.0,
    "transit_fraction": 0.0,
    "hiding_fraction": 0.0,
    "loss_rate_per_year": 0.0,
}
"""The values that reduce the model to the published one, `errors: independent`."""

MAX_STEP_FACTOR = 2.0
"""The longest move as a multiple of `mobility`.

A random walk has no heading, so it needs longer steps than the animal takes to disperse as fast.
"""


def get_default(name: str) -> float:
    """Return the prior median of the parameter `name`."""
    return PARAMETERS[name].prior.median


def get_fit_weight() -> float:
    """Return the exponent that tempers the likelihood in a fit: one independent step per correlation time."""
    return 1 / get_default("correlation_steps")

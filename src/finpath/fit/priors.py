"""Which parameters a fit estimates for a given config, with their starting values and priors."""

import math

import numpy as np

from finpath.fit.parameter_space import ACTIVE, RESTING, Settings
from finpath.model.parameters import (
    DEFAULT_ALPHA,
    DEFAULT_DEPTH_ERROR_FRACTION,
    DEFAULT_HALF_RANGE_FRACTION,
    DEFAULT_STEP_FRACTION,
    PARAMETERS,
    Prior,
)

_DEPTH_OFFSET_KEYS = ("depth.error.relative", "depth.above_seabed", "depth.below_seabed", "depth.offset")


def choose_initial_values(settings: Settings, median_depth_m: float) -> dict[str, float]:
    """Return a value for each config key that could be free. A kernel's size is its root-mean-square step."""
    values = dict.fromkeys(("depth.error.fixed", "depth.error.survey"), DEFAULT_DEPTH_ERROR_FRACTION * median_depth_m)
    values |= {"depth.weight": 1.0, "depth.outliers": 1e-3} | dict.fromkeys(_DEPTH_OFFSET_KEYS, 0.0)
    if range_m := settings.get("detection.range"):
        alpha = settings["detection.alpha"]
        beta = settings["detection.beta"]
        half_range_m = DEFAULT_HALF_RANGE_FRACTION * range_m
        values["detection.alpha"] = DEFAULT_ALPHA if beta == "fit" else beta * half_range_m
        values["detection.beta"] = (DEFAULT_ALPHA if alpha == "fit" else max(alpha, 1)) / half_range_m
    step_m = DEFAULT_STEP_FRACTION * settings.get("movement.mobility", 0)
    for state in (ACTIVE, RESTING):
        scale = settings.get(f"{state}.scale")
        beta = settings.get(f"{state}.beta")
        values |= {f"{state}.scale": step_m, f"{state}.beta": step_m, f"{state}.floor": 1e-4}
        values[f"{state}.shape"] = float(np.clip(step_m / scale, 0.5, 20)) if isinstance(scale, float) else 1.5
        values[f"{state}.alpha"] = max(beta * step_m, 1) if isinstance(beta, float) else 4.0
    return values


def select_default_priors(settings: Settings) -> dict[str, Prior]:
    """Return the priors of the default model's estimated parameters.

    The shapes of the curve and of the kernels are not among them. Left free, they run to a step function and to
    rare long jumps.
    """
    priors = {name: parameter.prior for name, parameter in PARAMETERS.items() if parameter.prior.sd}
    if f"{RESTING}.kernel" not in settings:
        del priors["resting_step_factor"]
    return priors


def select_published_priors(settings: Settings, initial_values: dict[str, float]) -> dict[str, Prior]:
    """Return the priors of the published curve's and kernels' free keys. Lengths are factors on `initial_values`."""
    factors = {"range_factor": Prior(1, 0.7)} if _is_free(settings, "detection.beta") else {}
    shapes = {"detection.alpha": Prior(initial_values.get("detection.alpha", 0), 3.0, "identity", upper=30.0)}
    for state, name, sd in ((ACTIVE, "step_factor", 0.6), (RESTING, "resting_step_factor", 1.2)):
        if _is_free(settings, f"{state}.scale", f"{state}.beta"):
            factors[name] = Prior(1, sd, lower=-6.0, upper=math.log(1.5 / DEFAULT_STEP_FRACTION))
        alpha = initial_values[f"{state}.alpha"]
        shapes[f"{state}.shape"] = Prior(initial_values[f"{state}.shape"], 0.8, lower=-1.0, upper=4.5)
        shapes[f"{state}.alpha"] = Prior(alpha, max(alpha, 4), "identity", -10.0, 100.0)
        shapes[f"{state}.floor"] = Prior(initial_values[f"{state}.floor"], 2.5, lower=-20.0, upper=-0.1)
    return factors | {key: prior for key, prior in shapes.items() if _is_free(settings, key)}


def select_window_priors(settings: Settings, median_depth_m: float) -> dict[str, Prior]:
    """Return the priors of the published depth window's free keys."""
    error = Prior(DEFAULT_DEPTH_ERROR_FRACTION * median_depth_m, 1.5, lower=math.log(0.1))
    height = Prior(0, median_depth_m / 10, "identity", 0.0, math.inf)
    priors = {
        "depth.error.fixed": error,
        "depth.error.survey": error,
        "depth.error.relative": Prior(0, 0.1, "identity", 0.0, 0.5),
        "depth.above_seabed": height,
        "depth.below_seabed": height,
        "depth.offset": height._replace(lower=-math.inf),
        "depth.outliers": Prior(1e-3, 1.5, lower=math.log(1e-5), upper=math.log(0.3)),
    }
    return {key: prior for key, prior in priors.items() if _is_free(settings, key)}


def _is_free(settings: Settings, *keys: str) -> bool:
    return any(settings.get(key) == "fit" for key in keys)

"""A model's config blocks as a flat table of keys."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from finpath.config.model import Model

type Settings = dict[str, Any]
"""Values by dotted config key, such as `detection.alpha`, with "fit" for those that are free."""

ACTIVE = "movement.states.active"
RESTING = "movement.states.resting"
_QUADRATURE_POINTS = (np.arange(600) + 0.5) / 600


def flatten_model(model: Model) -> Settings:
    """Return the settings of `model`, without its `ensemble` block."""
    return dict(_iterate_leaves(model.model_dump(mode="json", exclude_none=True, exclude={"ensemble"}), ""))


def _iterate_leaves(tree: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _iterate_leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def nest_settings(settings: Settings) -> dict[str, Any]:
    """Convert dotted keys back to nested blocks."""
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        *parents, name = key.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return tree


def list_free_keys(settings: Settings, prefix: str = "") -> list[str]:
    """Return the keys that start with `prefix` and are left to the fit."""
    return [key for key, value in settings.items() if value == "fit" and key.startswith(prefix)]


def build_model(settings: Settings, values: dict[str, float]) -> Model:
    """Fill the free keys of `settings` from `values`, in which a kernel's size is its root-mean-square step."""
    free_keys = list_free_keys(settings)
    filled = settings | {key: values[key] for key in free_keys}
    for state in (ACTIVE, RESTING):
        if f"{state}.scale" in free_keys:
            filled[f"{state}.scale"] /= math.sqrt(filled[f"{state}.shape"] * (filled[f"{state}.shape"] + 1))
        if f"{state}.beta" in free_keys:
            filled[f"{state}.beta"] = _compute_logistic_rms_step(filled[f"{state}.alpha"]) / filled[f"{state}.beta"]
    return Model.model_validate(nest_settings(filled))


def _compute_logistic_rms_step(alpha: float) -> float:
    """Compute the root-mean-square step of a logistic kernel whose beta is 1."""
    radii = _QUADRATURE_POINTS * (max(alpha, 0) + 25)
    return math.sqrt(np.average(radii**2, weights=radii * expit(max(alpha, -30) - radii)))

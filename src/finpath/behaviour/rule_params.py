"""The settings and files that each behaviour rule depends on. Rule files import this, so it avoids NumPy and pandas."""

from pathlib import Path
from typing import Any

from finpath.config.behaviour import Behaviour, FeatureSettings
from finpath.files import compute_input_digests

_KEYS_BY_STEP = {
    "interval": {"interval", "day_start", "timezone", "location", "positions", "crop", "min_coverage", "classifier"},
    "features": set(FeatureSettings.model_fields),
    "clusters": set(Behaviour.model_fields),
}


def get_step_settings(step: str, behaviour: Behaviour) -> dict[str, Any]:
    """Select the settings whose change must rerun a step.

    Args:
        step: `interval`, `features` or `clusters`.
        behaviour: The config's `behaviour` block.

    Returns:
        A JSON-compatible config that has only those settings.
    """
    return {"behaviour": behaviour.model_dump(mode="json", include=_KEYS_BY_STEP[step])}


def compute_file_digests(step: str, behaviour: Behaviour) -> dict[str, str]:
    """Compute a digest of each file that a step's settings name.

    Args:
        step: `interval`, `features` or `clusters`.
        behaviour: The config's `behaviour` block.

    Returns:
        The result of `compute_input_digests`. A missing file is no error here: the job reports it.
    """
    paths = [value for key, value in behaviour if key in _KEYS_BY_STEP[step] and isinstance(value, Path)]
    return compute_input_digests(paths)

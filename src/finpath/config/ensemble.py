"""The fitted values of the default model, as `fit/frozen.yaml` stores them."""

import math
from typing import Annotated, Any

from pydantic import Field, model_validator

from finpath.config.fields import Section

MemberValues = Annotated[tuple[float, ...], Field(min_length=1)]
NonNegativeValues = Annotated[tuple[Annotated[float, Field(ge=0)], ...], Field(min_length=1)]

_RENAMED_TRAITS = {
    "range": "range_factor",
    "memory": "detection_autocorrelation",
    "no_ping": "missed_ping_probability",
    "noise": "sentinel_effect",
    "step": "step_factor",
    "resting_step": "resting_step_factor",
    "shelter": "hiding_fraction",
    "travel": "transit_fraction",
    "home": "home_attraction",
    "direction": "directional_bias",
}
"""The keys of `ensemble.traits`, in files of release 0.1, that have a parameter with the same meaning."""


class DetectabilitySeries(Section):
    """A regular series of changes in the log odds of detection, shared by all receivers."""

    start: int
    """The time of the first value, in seconds from 1970."""
    every: int = Field(gt=0)
    """Seconds between values."""
    noise: tuple[float, ...] = Field(min_length=1)
    """The decrease in the log odds of a detection."""


class ReceiverValues(Section):
    """Each deployment's parameters, by its name. A deployment that is not listed has the value 1."""

    receiver_range: dict[str, NonNegativeValues] = Field(default_factory=dict)
    """The factor on its range."""
    receiver_is_working: dict[str, NonNegativeValues] = Field(default_factory=dict)
    """1 if it worked, and 0 if it failed."""


class EnsembleConfig(Section):
    """Draws from a fit. Members take them in turn, and the first is the point estimate."""

    parameters: dict[str, MemberValues] = Field(default_factory=dict)
    """The parameters of docs/model.md, by name."""
    receivers: ReceiverValues = ReceiverValues()
    """The parameters of each deployment."""
    conditions: DetectabilitySeries | None = None
    """Detectability through time, from sentinel tags."""
    reach: float = Field(1, ge=1, le=8)
    """A factor on `mobility`. It is above 1 only if the detections need longer steps."""
    depth_models: NonNegativeValues | None = None
    """The probability of each candidate depth model, over the study's animals."""
    pelagic: dict[str, float] = Field(default_factory=dict)
    """Animals that were not shown to keep to the seabed, with the depth error in metres for DC and ACDC."""
    obsolete: tuple[str, ...] = ()
    """The keys of a file from release 0.1 that no longer apply, and were ignored."""

    @model_validator(mode="before")
    @classmethod
    def _migrate_traits(cls, stored: Any) -> Any:
        """Convert the block that release 0.1 wrote, which is recognised by its key `traits`."""
        if not isinstance(stored, dict) or not isinstance(stored.get("traits"), dict):
            return stored
        traits = dict(stored["traits"])
        parameters = {name: traits.pop(trait) for trait, name in _RENAMED_TRAITS.items() if trait in traits}
        if "shade" in traits:
            parameters["occlusion_effect"] = [round(math.log(value), 4) for value in traits.pop("shade")]
        receivers = dict(stored.get("receivers", {}))
        receivers["receiver_is_working"] = {
            deployment: [round(value) for value in values]
            for deployment, values in receivers.pop("receiver_hearing", {}).items()
        }
        obsolete = [f"traits.{trait}" for trait in traits] + [key for key in ("chart", "plain") if stored.get(key)]
        unchanged = {key: value for key, value in stored.items() if key not in ("traits", "chart", "plain")}
        return unchanged | {"parameters": parameters, "receivers": receivers, "obsolete": obsolete}

"""The parameters of detection, movement and depth."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, field_validator

from finpath.config.algorithm import Algorithm
from finpath.config.ensemble import EnsembleConfig
from finpath.config.fields import FIT, Fittable, FittableFraction, FittableNonNegative, FittablePositive, Section


class Detection(Section):
    """The `detection` block: detection probability as a function of distance."""

    range: PositiveFloat
    """The maximum detection range, in metres."""
    alpha: Fittable = FIT
    """Within range, the detection probability in one step is logistic(alpha − beta × metres)."""
    beta: FittableNonNegative = FIT
    """The decrease in the log-odds of a detection per metre."""


class LogisticKernel(Section):
    """A movement kernel whose density falls logistically with distance."""

    kernel: Literal["logistic"]
    """Weight per unit area is logistic(alpha − beta × metres)."""
    alpha: Fittable = FIT
    """The log-odds at zero distance."""
    beta: FittableNonNegative = FIT
    """The decrease in log-odds per metre."""
    floor: FittableFraction = 0.0
    """The minimum weight within `mobility`."""


class GammaKernel(Section):
    """A movement kernel with gamma-distributed step lengths."""

    kernel: Literal["gamma"]
    """Step lengths follow a gamma distribution, and directions are uniform."""
    shape: FittablePositive = FIT
    """The shape parameter."""
    scale: FittablePositive = FIT
    """The scale parameter, in metres."""


Kernel = Annotated[LogisticKernel | GammaKernel, Field(discriminator="kernel")]


class States(Section):
    """The movement kernel of each behavioural state."""

    active: Kernel
    """The kernel of every step that is not resting."""
    resting: Kernel | None = None
    """The kernel of steps in which depth changes by at most `resting_below`."""


class Movement(Section):
    """The `movement` block: the transition model."""

    mobility: PositiveFloat
    """The maximum distance that an animal can move in one step, in metres."""
    resting_below: float = Field(0.5, ge=0)
    """A step is resting if depth changes by no more than this many metres."""
    states: States | None = None
    """Movement kernels. Fitted if absent."""
    silence: Literal["either", "hiding", "away"] = "either"
    """The cause of detection gaps of hours: the animal is `hiding` nearby, or is `away`. `either` allows both."""


class DepthError(Section):
    """The terms of the tolerance between a depth reading and the bathymetry."""

    fixed: FittableNonNegative = 0.0
    """Metres of error from the tag and the tide."""
    survey: FittableNonNegative = 0.0
    """Metres of error in the bathymetry."""
    relative: FittableNonNegative = 0.0
    """Error in the bathymetry as a fraction of depth."""


class Depth(Section):
    """The `depth` block: the observation model of depth readings, given the bathymetry."""

    error: DepthError = DepthError(fixed="fit")
    """The error at depth z is fixed + √(survey² + (relative × z)²). One number means `fixed`."""
    above_seabed: FittableNonNegative | Literal["any"] = 0.0
    """Metres that the animal may swim above the seabed, or `any` for a pelagic animal."""
    below_seabed: FittableNonNegative = 0.0
    """Metres by which a reading may be deeper than the bathymetry, beyond its error."""
    outliers: FittableFraction = 0.0001
    """The probability that a reading is an outlier. With 0, a reading that matches no cell leaves no feasible path."""
    seabed: Literal["range", "centre"] = "range"
    """`range` uses the range of depths within each cell; `centre` uses one depth per cell, as the paper does."""
    offset: Fittable = 0.0
    """The constant bias of the bathymetry, in metres: positive if it is too deep, negative if too shallow."""
    weight: FittableFraction = 1.0
    """The likelihood weight (tempering exponent) of each reading. Below 1, it allows for correlated errors."""
    repeats_within: float | None = Field(None, ge=0)
    """If set, a reading within this many metres of the last one used is treated as a repeat, and ignored."""
    pelagic: tuple[str, ...] = ()
    """Animals that do not stay near the seabed: for them `above_seabed` is `any`."""
    pelagic_error: float | None = Field(None, ge=0)
    """If set, it replaces `error` for those animals, in metres."""
    pelagic_weight: float | None = Field(None, ge=0, le=1)
    """If set, it replaces `weight` for those animals."""

    @field_validator("error", mode="before")
    @classmethod
    def _expand_fixed_error(cls, value: Any) -> Any:
        return value if isinstance(value, dict | DepthError) else {"fixed": value}

    def resolve_for_animal(self, name: str) -> Depth:
        """Return the depth model of the animal `name`, with the pelagic overrides if it is listed in `pelagic`."""
        if name not in self.pelagic:
            return self
        error = self.error if self.pelagic_error is None else DepthError(fixed=self.pelagic_error)
        weight = self.weight if self.pelagic_weight is None else self.pelagic_weight
        return self.model_copy(update={"above_seabed": "any", "error": error, "weight": weight})


class Model(Section):
    """The model parameters of the position algorithms, which require that none is still set to `fit`."""

    detection: Detection | None = None
    movement: Movement | None = None
    depth: Depth | None = None
    ensemble: EnsembleConfig | None = None

    def resolve_for_track(self, animal: str, algorithm: str) -> Model:
        """Return the model that one algorithm uses for one animal.

        Args:
            animal: The animal's name.
            algorithm: An `Algorithm` or its name.

        Returns:
            The model, with the depth parameters for that animal and algorithm.
        """
        if self.depth is None:
            return self
        depth = self.depth.resolve_for_animal(animal)
        if not Algorithm(algorithm).is_pf:
            if self.ensemble and animal in self.ensemble.pelagic:
                depth = depth.model_copy(
                    update={"above_seabed": "any", "error": DepthError(fixed=self.ensemble.pelagic[animal])}
                )
            # DC and ACDC map each step from its own reading alone, so correlated errors need no correction.
            depth = depth.model_copy(update={"weight": 1.0, "repeats_within": None})
        return self.model_copy(update={"depth": depth})

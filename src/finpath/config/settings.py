"""The top level of the config."""

from collections.abc import Container
from datetime import timedelta
from typing import Any, Literal

from pydantic import Field, field_validator

from finpath.config.algorithm import ALGORITHMS_BY_PREFERENCE, Algorithm
from finpath.config.behaviour import Behaviour
from finpath.config.ensemble import EnsembleConfig
from finpath.config.fields import Duration, Section, TimeZoneName
from finpath.config.inputs import Inputs
from finpath.config.model import Depth, Detection, Model, Movement
from finpath.config.range_test import RangeTest
from finpath.config.spaceuse import Coa, Figures, SpaceUse
from finpath.config.study import GridSettings, Reconcile, Select

_DEFAULT_SENSITIVITY_FACTOR = 1.25


class Config(Section):
    """All settings of a study."""

    inputs: Inputs = Inputs()
    """Each input is a path, a glob, a list, or a mapping with `path` and options."""
    timezone: TimeZoneName | None = None
    """The time zone of timestamps that have none, unless their format implies one. If not UTC, it also bounds days."""
    select: Select = Select()
    """The animals and dates to use. Rows outside this selection are not reported as dropped."""
    tag_life: Duration | None = None
    """How long a tag transmits after its release, such as `400d`, for tags whose table gives no battery life."""
    grid: GridSettings = GridSettings()
    """The square cells that positions are estimated on."""
    reconcile: Reconcile = Reconcile()
    """Quality control: which detections and depths are dropped."""
    time_step: Duration = timedelta(minutes=2)
    """The model's time step. Timestamps are rounded to the nearest step."""
    max_gap: Duration = timedelta(days=7)
    """A longer time without a detection (for DC and DCPF, without a depth) is an absence, which maps exclude."""
    errors: Literal["persistent", "independent"] = "persistent"
    """`persistent` models autocorrelated and receiver-specific errors. `independent` is the published model."""
    detection: Detection | None = None
    """The detection probability model. Required to map detections."""
    movement: Movement | None = None
    """The movement model. Required to estimate positions."""
    depth: Depth | None = None
    """The observation model of depth readings, given the bathymetry. Fitted if absent."""
    ensemble: EnsembleConfig | None = None
    """The ensemble members' deviations from the blocks above. Omit it to fit it, or copy it from `fit/frozen.yaml`."""
    members: int = Field(16, ge=2, le=256)
    """With `errors: persistent`, the number of ensemble members whose maps are averaged."""
    range_test: RangeTest | None = None
    """Test tags at known positions. If given, the detection curve is fitted from these, not from the animals."""
    refit: bool = True
    """`false` reuses the fit in the results directory, even if the input data have changed."""
    algorithms: tuple[Algorithm, ...] | None = None
    """The algorithms to run. Default: `coa` and, for each animal, the algorithm that uses most of its data."""
    solver: Literal["exact", "particles"] = "exact"
    """How ACPF, DCPF and ACDCPF are solved. Under `errors: independent`, `particles` serves the finest grids."""
    particles: int = Field(1000, ge=10, le=1_000_000)
    """The number of particles."""
    paths: int | None = Field(None, ge=0, le=10_000)
    """Paths to sample from the posterior. 0 writes none. Default: 100, or 40 for a record of over 25,000 steps."""
    save_maps: bool = False
    """Also save the per-step maps of AC, DC and ACDC, as `maps.zarr`."""
    coa: Coa = Coa()
    """Centres of activity."""
    groups: tuple[str, ...] | None = None
    """Columns of the animals' metadata to compare animals by. Default: those of species, sex and group that vary."""
    space_use: SpaceUse = SpaceUse()
    """Smoothing, periods, visits and pairs of animals."""
    figures: Figures = Figures()
    """Figures for print."""
    behaviour: Behaviour | None = Behaviour()
    """Runs when there are depths. `false` turns it off."""
    validation: bool | Literal["auto"] = Field("auto", alias="validate")
    """Cross-validate on held-out detections. `auto` does so with `errors: persistent`, or if anything is fitted."""
    sensitivity: float | None = Field(None, gt=1, le=4)
    """Rerun each track with range and mobility divided and multiplied by this. `true` means 1.25."""
    seed: int = 1
    """The random seed. With an animal's name, it determines all random numbers."""

    @field_validator("behaviour", mode="before")
    @classmethod
    def _expand_behaviour_flag(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        return value

    @field_validator("groups", mode="before")
    @classmethod
    def _coerce_groups_to_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("sensitivity", mode="before")
    @classmethod
    def _expand_sensitivity_flag(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return _DEFAULT_SENSITIVITY_FACTOR if value else None
        return value

    def select_algorithms(self, inapplicable: Container[str], has_site: bool) -> list[Algorithm]:
        """Select the algorithms to run for one animal.

        Args:
            inapplicable: The algorithms that the animal's data do not allow.
            has_site: Whether the study has a grid to estimate positions on.

        Returns:
            The configured `algorithms`. By default, COA and the most preferred applicable algorithm with a movement
            model, or none without a grid.
        """
        if self.algorithms is not None:
            return list(dict.fromkeys(self.algorithms))
        if not has_site:
            return []
        applicable = (name for name in ALGORITHMS_BY_PREFERENCE if name.is_pf and name not in inapplicable)
        return [Algorithm.COA, next(applicable, Algorithm.ACDCPF)]

    def get_path_count(self, step_count: int) -> int:
        """Return the number of posterior paths to sample for a record of `step_count` mapped steps.

        The default is lower for a long record, whose paths take most of the results' disk space.
        """
        if self.paths is not None:
            return self.paths
        return 100 if step_count <= 25_000 else 40

    @property
    def model(self) -> Model:
        """The model parameters. `ensemble` applies only with `errors: persistent`."""
        ensemble = self.ensemble if self.errors == "persistent" else None
        return Model(detection=self.detection, movement=self.movement, depth=self.depth, ensemble=ensemble)

    def to_dict(self) -> dict[str, Any]:
        """Return every setting, defaults included, as JSON-compatible values that `parse_config` reads back."""
        return self.model_dump(mode="json", by_alias=True)

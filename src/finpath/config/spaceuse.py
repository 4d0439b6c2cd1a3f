"""Settings for space-use analyses and figures."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, ValidatorFunctionWrapHandler, field_validator, model_validator

from finpath.config.fields import Duration, Section

GateName = Annotated[str, Field(coerce_numbers_to_str=True)]


class Coa(Section):
    """The `coa` block: centres of activity."""

    interval: Duration = timedelta(hours=2)
    """The time over which detections are averaged into one centre of activity."""


class Period(Section):
    """A named range of dates to map separately."""

    name: str = Field(min_length=1)
    """The period's name. Entries that share a name are mapped together, as for a season in several years."""
    start: date
    """The first day, in `timezone`, or in local solar time if that is UTC or not given."""
    end: date
    """The last day, which is included."""

    @model_validator(mode="after")
    def _validate_date_order(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"the end, {self.end}, is before the start, {self.start}")
        return self


class Figures(Section):
    """The `figures` block: which figures are saved, and in which formats."""

    formats: tuple[Literal["pdf", "svg", "png"], ...] = ("pdf",)
    """The file formats of `figures/`. PNG is at 300 dpi. An empty list saves none, but the report still has them."""
    save: Literal["main", "all"] = "main"
    """`main` is the study's figures and each animal's map. `all` adds months, paths and the rest, and takes longer."""


class SpaceUse(Section):
    """The `space_use` block: smoothing, periods, visits, gates and pairs of animals."""

    bandwidth: Annotated[float, Field(ge=0)] | Literal["rule", "cross-validated"] = "rule"
    """The smoothing bandwidth (standard deviation) of `ud.tif`: metres, `rule` or `cross-validated`."""
    months: bool = True
    """Also give maps and residency for each calendar month."""
    periods: tuple[Period, ...] = ()
    """Other periods to give maps and residency for: a list of entries with `name`, `start` and `end`."""
    visit_gap: Duration = timedelta(minutes=30)
    """An animal that leaves a zone for no longer than this is still on the same visit."""
    gates: tuple[GateName | tuple[GateName, ...], ...] | None = None
    """For passage: arrays or stations, in order. A list within it is one gate. Default: inferred from detections."""
    full_weight_after: Duration = timedelta(days=7)
    """In averages of animals, a record shorter than this and than half the longest is weighted by its length."""
    pair_distance: PositiveFloat = 500.0
    """Two animals within this many metres count as together."""
    pair_times: int | None = Field(None, ge=1)
    """The maximum number of times to compare a pair at. Default: 2 million ÷ pairs, from 200 to 10,000."""

    @field_validator("bandwidth", mode="wrap")
    @classmethod
    def _validate_bandwidth(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Reject booleans, and replace the errors of the union's members with one message."""
        try:
            return validate(None if isinstance(value, bool) else value)
        except ValueError:
            raise ValueError("give metres (0 for no smoothing), rule or cross-validated") from None

"""Settings for a range test."""

from typing import Self

from pydantic import Field, model_validator

from finpath.config.fields import Duration, Section
from finpath.config.inputs import Sources


class RangeTest(Section):
    """The `range_test` block: test tags at known positions, and their detections."""

    tags: Sources = Field(min_length=1)
    """tag, start, end, and lon, lat or x, y: a row for each deployment of a test or sentinel tag at one position."""
    detections: Sources = ()
    """The test tags' detections, in any format that `inputs.detections` accepts. Default: those files."""
    test_interval: Duration | None = None
    """The mean time between the test tags' transmissions, if it differs from that of the animals' tags."""
    animal_interval: Duration | None = None
    """The mean time between the transmissions of the animals' tags. Give both intervals or neither."""

    @model_validator(mode="after")
    def _validate_intervals(self) -> Self:
        if (self.test_interval is None) != (self.animal_interval is None):
            raise ValueError("give both test_interval and animal_interval, or neither if the tags transmit alike")
        return self

"""Settings for classifying days of diving."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from finpath.config.fields import ConfigRelativePath, Duration, Section, TimeZoneName

WaveletStatistic = Literal[
    "amplitude_mean",
    "power_mean",
    "power_variance",
    "amplitude_variance",
    "power_squared_mean",
    "phase_mean",
    "phase_variance",
]
Twilight = Literal["sunrise", "civil", "nautical", "astronomical"]
_DAY = timedelta(days=1)
MAX_SAMPLING_INTERVAL = timedelta(hours=3)
"""A day needs at least eight readings to be classified."""


def _parse_clock_time(value: Any) -> str:
    """Normalise a time of day to HH:MM."""
    # YAML 1.1 reads an unquoted 18:00 as the sexagesimal integer 1080.
    is_sexagesimal = isinstance(value, int) and value >= 60
    text = f"{value // 60}:{value % 60:02}" if is_sexagesimal else str(value).strip()
    match = re.fullmatch(r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(:00)?", text)
    if not match:
        raise ValueError('give hours and minutes in quotes, such as "06:00"')
    return f"{match['hour']:0>2}:{match['minute']}"


def _validate_sampling_interval(interval: timedelta) -> timedelta:
    if interval.microseconds or interval > MAX_SAMPLING_INTERVAL:
        raise ValueError("give an integer number of seconds, up to 3h")
    return interval


ClockTime = Annotated[str, BeforeValidator(_parse_clock_time)]
SamplingInterval = Annotated[Duration, AfterValidator(_validate_sampling_interval)]


class Location(Section):
    """A geographic position."""

    lat: float = Field(ge=-90, le=90)
    """Degrees north."""
    lon: float = Field(ge=-180, le=180)
    """Degrees east."""


class DiveSettings(Section):
    """The definition of a single dive. Dives describe the clusters and do not change them."""

    threshold: float = Field(5, ge=0)
    """A dive is a run of at least two readings deeper than this many metres."""
    bottom: float = Field(0.8, gt=0, lt=1)
    """The bottom phase runs from the first to the last reading beyond this fraction of the dive's maximum depth."""
    min_duration: Duration | None = None
    """Shorter dives are not listed."""
    shape_cutoffs: tuple[float, float] = (0.2, 0.5)
    """The largest fractions of a dive in its bottom phase for the shapes `V` and `U`. Above both it is `square`."""
    wiggle: float = Field(1, gt=0)
    """A wiggle is an ascent and then a descent, each of at least this many metres, in the bottom phase."""

    @field_validator("shape_cutoffs")
    @classmethod
    def _validate_cutoff_order(cls, cutoffs: tuple[float, float]) -> tuple[float, float]:
        if not 0 < cutoffs[0] < cutoffs[1] < 1:
            raise ValueError("give two ascending fractions between 0 and 1, such as [0.2, 0.5]")
        return cutoffs


class WaterColumnSettings(Section):
    """The criteria for the mixed layer and the thermocline in a tag's temperature profiles."""

    bin_width: float = Field(2, gt=0)
    """The height of a profile's depth bins, in metres."""
    reference_depth: float = Field(10, ge=0)
    """The depth in metres whose temperature is that of the mixed layer."""
    threshold: float = Field(0.5, gt=0)
    """The mixed layer ends where the temperature differs from that at `reference_depth` by this many °C."""
    min_gradient: float = Field(0.05, gt=0)
    """The smallest gradient, in °C per metre, that counts as a thermocline."""
    max_gap: float = Field(10, gt=0)
    """Bins that are more than this many metres apart are not interpolated."""

    @model_validator(mode="after")
    def _validate_max_gap(self) -> Self:
        if self.max_gap < self.bin_width:
            raise ValueError("max_gap is smaller than bin_width")
        return self


class MeasurementSettings(Section):
    """The settings that define the daily statistics. A saved classifier stores its own."""

    day_start: ClockTime = "00:00"
    """The local time at which a day begins. "12:00" keeps each night in one day."""
    window: Literal["diel"] | Duration | None = None
    """Classify parts of days: a duration that divides 24 h, such as `6h`, or `diel` for daylight and night."""
    interval: SamplingInterval | None = None
    """The sampling interval that every record is thinned to. Default: the longest among the tags."""
    min_period: Duration | None = None
    """The shortest wavelet period. Default: 5 min or twice the sampling interval, whichever is longer."""
    max_period: Duration = Field(timedelta(hours=24), le=timedelta(days=30))
    """The longest wavelet period. With `window`, the default is its length, or 12 h for `diel`."""
    periods_per_octave: int = Field(12, ge=1, le=48)
    """The number of wavelet periods per octave (doubling of period)."""
    wavelet: str = "morlet"
    """The mother wavelet: `morlet`, or a continuous one from PyWavelets such as `mexh`, `gaus2` or `cmor1.5-1.0`."""
    wavelet_statistics: tuple[WaveletStatistic, ...] = Field(
        ("amplitude_mean", "power_mean", "power_variance"), min_length=1
    )
    """The statistics computed for each day and period. Phase statistics force the slower, exact transform."""
    wavelet_scale: Literal["metres", "record"] = "metres"
    """`record` divides each tag's depths by their SD, as FishDiveR does, which removes differences in amplitude."""
    transform: Literal["fast", "exact"] = "fast"
    """`exact` works at the full sampling rate in double precision."""
    padding: Literal["continue", "mirror", "mean"] = "continue"
    """How a record is extended for the transform. With `mean`, as in FishDiveR, the end days lose power."""
    midnight_jumps: bool = False
    """As FishDiveR does, count a jump across midnight in the new day's speeds even if it is twice any other step."""
    surface_depth: float = Field(7.5, gt=0)
    """Readings shallower than this many metres count as time at the surface."""
    twilight: Twilight = "sunrise"
    """Day begins and ends with the sun at −0.833° (`sunrise`), −6° (`civil`), −12° (`nautical`) or −18°."""

    @field_validator("wavelet")
    @classmethod
    def _validate_wavelet_name(cls, name: str) -> str:
        if not re.fullmatch(r"morlet|morl|mexh|c?gaus?[1-8]|(cmor|shan|fbsp\d+-)[\d.]+-[\d.]+", name):
            raise ValueError("give morlet, morl, mexh, gaus1 to gaus8, cgau1 to cgau8, cmorB-C, shanB-C or fbspM-B-C")
        return name

    @field_validator("window")
    @classmethod
    def _validate_window_length(cls, window: str | timedelta | None) -> str | timedelta | None:
        if window == _DAY:
            return None
        if isinstance(window, timedelta) and (window < timedelta(hours=1) or _DAY % window):
            raise ValueError("give diel, or a duration of at least 1h that divides 24h, such as 6h")
        return window

    @model_validator(mode="before")
    @classmethod
    def _apply_window_defaults(cls, settings: Any) -> Any:
        """Limit `max_period` to the window, since a longer period describes the adjacent windows."""
        if not isinstance(settings, dict) or not settings.get("window"):
            return settings
        return {"max_period": "12h" if settings["window"] == "diel" else settings["window"]} | settings

    @property
    def window_length(self) -> timedelta:
        """The mean length of the classified unit: a day or a window."""
        return _DAY / 2 if self.window == "diel" else self.window or _DAY

    @model_validator(mode="after")
    def _validate_period_order(self) -> Self:
        if self.min_period and self.min_period > self.max_period:
            raise ValueError("min_period is longer than max_period")
        return self


class FeatureSettings(MeasurementSettings):
    """The settings that one animal's daily statistics depend on."""

    timezone: TimeZoneName | None = None
    """The time zone of `day_start`. Default: solar time at the location, or UTC without one."""
    location: Location | None = None
    """The position for sunrise and sunset. Default: from the receivers or releases."""
    positions: ConfigRelativePath | None = None
    """A table of [animal,] date, lat, lon, in place of `location` for the animals in it."""
    sunrise: ClockTime | None = None
    """A fixed start of daylight, such as "06:00", in place of the computed sunrise."""
    sunset: ClockTime | None = None
    """A fixed end of daylight."""
    crop: bool = True
    """Exclude spikes and time on deck, afloat or dead. `false` also sets `padding: mean`, `outlying_days: keep`."""
    zero_offset: Literal["auto", "surface", False] = "auto"
    """Zero-offset correction: `auto` if the record has evidence of it; `surface` assumes weekly surfacing."""
    surface_readings: dict[str, tuple[float, float]] = Field(default={})
    """By animal, the tag's surface readings in metres at the start and the end. Overrides `zero_offset`."""
    min_coverage: float = Field(0.7, gt=0, le=1)
    """A day with a smaller fraction of its expected readings stays unclassified."""
    dives: DiveSettings = DiveSettings()
    """The definition of a single dive."""
    min_migration: float = Field(10, gt=0)
    """The smallest difference in metres between day and night, or across twilight, that counts as a migration."""
    water_column: WaterColumnSettings = WaterColumnSettings()
    """The criteria for the mixed layer and the thermocline."""
    classifier: ConfigRelativePath | None = None
    """A `classifier.json` from an earlier run, to apply in place of finding new clusters."""

    @model_validator(mode="before")
    @classmethod
    def _apply_uncropped_defaults(cls, settings: Any) -> Any:
        """Make `crop: false` also default to FishDiveR's padding and its treatment of outliers."""
        if not isinstance(settings, dict) or settings.get("crop") is not False:
            return settings
        defaults = {"padding": "mean", "outlying_days": "keep"}
        return {name: value for name, value in defaults.items() if name in cls.model_fields} | settings

    @model_validator(mode="after")
    def _validate_daylight_hours(self) -> Self:
        if (self.sunrise is None) != (self.sunset is None) or (self.sunrise and self.sunrise == self.sunset):
            raise ValueError("give both sunrise and sunset, at different times")
        return self


class Behaviour(FeatureSettings):
    """The `behaviour` block: the feature settings, and those of the clustering."""

    k: Annotated[int, Field(ge=1, le=50)] | Literal["auto"] = "auto"
    """The number of clusters. `auto` selects the largest k at which every pair is distinct, which may be 1."""
    outlying_days: Literal["apart", "keep"] = "apart"
    """`apart` excludes outlier days from the clustering and lists them. With `keep`, each may form its own cluster."""
    variance: float = Field(0.75, gt=0, le=1)
    """Keep the fewest principal components that explain this fraction of the variance."""
    components: Annotated[int, Field(ge=1)] | Literal["kaiser"] | None = None
    """In place of `variance`: keep this many components, or (`kaiser`) all with an eigenvalue of at least 1."""
    features: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The features to cluster on: `daily`, `diel`, `wavelets`, `temperature` or another sensor, or single columns.

    Default: the first three, and your `daily_features`.
    """
    daily_features: ConfigRelativePath | None = None
    """A table of [animal,] date and numeric columns of your own, to cluster on with the rest."""
    names: dict[Annotated[int, Field(ge=1)], Annotated[str, Field(min_length=1)]] = Field(default={})
    """Your names for clusters, by number: `{1: resting}`. Clusters are numbered from shallowest to deepest."""
    change_penalty: float = Field(1, gt=0)
    """The penalty for a change point, as a multiple of the BIC's. A higher value finds fewer."""
    thinning: tuple[SamplingInterval, ...] = ()
    """Classify again at each of these sampling intervals, and score the agreement."""

    @field_validator("names")
    @classmethod
    def _validate_unique_names(cls, names: dict[int, str]) -> dict[int, str]:
        if len(set(names.values())) < len(names):
            raise ValueError("give each cluster a different name")
        return names

    @model_validator(mode="after")
    def _validate_window_features(self) -> Self:
        if self.window and any(name == "diel" or name.startswith("diel_") for name in self.features or ()):
            raise ValueError("features has diel statistics, which need whole days. Remove them, or remove window")
        return self

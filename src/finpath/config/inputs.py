"""Settings for the paths of the input files, and the options for reading them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from finpath.config.fields import ConfigRelativePath, Section, TimeZoneName

DateOrder = Literal["dmy", "mdy", "ymd"]


def _coerce_to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


class Calibration(Section):
    """The linear conversion of a depth sensor's raw counts to metres."""

    slope: float
    """Metres per count, from the tag's specification sheet."""
    intercept: float
    """Metres at a count of zero."""


class Source(Section):
    """An input path, and the options for reading its files."""

    path: ConfigRelativePath
    """A file, a directory or a glob, relative to the config file."""
    timezone: TimeZoneName | None = None
    """The time zone of this file's timestamps, if they have none."""
    columns: dict[str, str] | None = None
    """finpath's name for each column, mapped to the file's: `{time: Date_Time}`."""
    keep: dict[str, Annotated[tuple[str, ...], BeforeValidator(_coerce_to_list)]] | None = None
    """The accepted values of a column or a map's attribute: `{qc: [1, 2]}`. `all` keeps every row."""
    animal: str | None = None
    """The animal that every row of the file belongs to."""
    crs: str | None = None
    """The coordinate system of a map, or of a table's positions. Default: the bathymetry's for x and y, else WGS 84."""
    name: str | None = None
    """The attribute that names each polygon or holds each contour's depth, or the variable or band of a raster."""
    layer: str | None = None
    """The layer to read, if a GeoPackage or an archive has several polygon layers."""
    width: Annotated[PositiveFloat | str, Field(union_mode="left_to_right")] | None = None
    """For rivers drawn as lines under `water`: their width in metres, or the attribute that holds it."""
    date_order: DateOrder | None = None
    """The order of day, month and year, for ambiguous dates such as 01/02/2024."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for ambiguous numbers such as 1,234."""
    depth_unit: Literal["m", "cm", "ft", "fathom", "dbar", "bar", "kpa", "psi"] | None = None
    """The unit of the depths or pressures, if the file states none."""
    depth_positive: Literal["down", "up"] | None = None
    """The direction in which a table's depths increase. Default: down; mostly negative depths are then an error."""
    sensors: dict[str, Calibration] | None = None
    """For each depth-sensing tag code, the calibration from raw counts in a detections file to metres."""
    sheet: str | None = None
    """The worksheet to read. Default: every sheet that holds this kind of table."""


def _coerce_to_sources(value: Any) -> list[Any]:
    """Expand the short forms of an input, a path or a list of paths, into a list of mappings."""
    return [item if isinstance(item, dict | Source) else {"path": item} for item in _coerce_to_list(value)]


Sources = Annotated[tuple[Source, ...], BeforeValidator(_coerce_to_sources)]


class Inputs(Section):
    """The `inputs` block: the sources of each kind of data."""

    detections: Sources = ()
    """animal, time, receiver."""
    receivers: Sources = ()
    """receiver, start, end, and lon, lat or x, y. An end date with no time includes that day."""
    depths: Sources = ()
    """[animal,] time, depth. Without the column, the file's stem names the animal."""
    animals: Sources = ()
    """animal, [tag], [release_time], [lon, lat or x, y], [end_time], [tag_life in days]."""
    fixes: Sources = ()
    """animal, time, lon, lat or x, y, [error in metres]: recaptures, pop-ups, sightings and satellite fixes."""
    servicing: Sources = ()
    """receiver, start, end: time out of the water."""
    states: Sources = ()
    """[animal,] time, state (`resting` or `active`): your own movement states, in place of those from depth."""
    bathymetry: Sources = ()
    """A raster, contours or soundings in any coordinate system, as depth or elevation."""
    water: Sources = ()
    """Polygons of water, or lines with a `width`. With no map at all, a world shoreline is used."""
    land: Sources = ()
    """Polygons of land, which are subtracted from the water."""
    zones: Sources = ()
    """Polygons to measure residency in."""
    habitat: Sources = ()
    """A categorical raster or polygon layer."""

"""Types of the JSON that the figure jobs store and the page's JavaScript reads.

Positions are in cells, east and south of the grid's north-west corner. Times are Unix seconds.
"""

from typing import Literal, NotRequired, TypedDict

type Bounds = list[int]
"""Left, top, right and bottom."""
type EncodedLine = list[int]
"""The first point and then the difference to each next point, as x, y pairs in sixteenths of a cell."""
type PlayerKind = Literal["draws", "mean", "days"]
"""What a frame shows: positions of sampled paths, only the mean and its radius, or samples from a daily map."""


class ZoneData(TypedDict):
    """A zone's outline. `at` is the anchor of its label."""

    name: str
    colour: str
    rings: list[EncodedLine]
    at: list[float]


class SiteData(TypedDict):
    """The layers that all maps on the page share."""

    size: tuple[int, ...]
    """Columns and rows of the grid."""
    cell: float
    """Cell size in metres."""
    water: list[EncodedLine]
    zones: list[ZoneData]
    assumed: list[list[int]]
    """Column and row of each cell that is assumed to be water."""
    stations: list[list[str | float]]
    """Name, x and y."""
    spells: list[list[int]]
    """Station index, start and end of each deployment."""
    lon: list[list[float]]
    lat: list[list[float]]
    """`lon` and `lat` are sampled on a regular lattice over the grid, for bilinear interpolation."""


class RasterData(TypedDict):
    """A run-length encoded raster of classes."""

    corner: list[int]
    block: int
    """Side of a pixel in cells."""
    columns: int
    runs: str
    """Base64 of byte pairs in row-major order: a class and its run length."""
    colours: list[str]
    """From class 1 upwards."""
    thickens: bool
    """Whether pixels that are too small to see are dilated."""


class PanelData(TypedDict):
    """One map."""

    title: str
    view: Bounds
    overview: Bounds
    working: str
    """Base64 bit mask over the site's stations: those with a deployed receiver."""
    heard: str
    """As `working`: those with detections."""
    release: list[float] | None
    boxes: list[Bounds]
    """The close-ups."""
    marks: list[list[str | float]]
    """Colour, x and y."""
    lines: list[list[str | float | bool | list[EncodedLine]]]
    """Colour, width, whether it is an arrow, and parts."""
    shading: NotRequired[RasterData]


class PlayerFrame(TypedDict, total=False):
    """The position estimate at one time. `off`, `lost` and `absent` are omitted if 0."""

    time: int
    centre: list[float]
    radius: int
    """The 95% radius in metres."""
    off: float
    """Probability of being off the grid."""
    lost: float
    """Probability of having been lost."""
    absent: float
    """1 during an absence."""
    box: list[int]
    """Left, top and block size of the coordinates in `points`."""
    points: str
    """Base64 of byte pairs: the column and row of each sampled position, in blocks."""
    heard: list[int] | None
    """Station index and age in seconds of the latest detection."""
    depth: float | None


class PlayerData(TypedDict):
    """The data of an animal's time slider."""

    kind: PlayerKind
    map: PanelData
    span: list[int]
    """Start and end of the time axis."""
    unknown: list[list[int]]
    """Start and end of each gap that was not solved."""
    absent: list[list[int]]
    """Start and end of each absence that is long enough to show."""
    frames: list[PlayerFrame]
    spans: int
    """Number of bins on the time axis."""
    detections: list[int]
    """The bins with a detection."""
    depths: list[list[float]]
    """Bin, minimum and maximum, for each bin with a depth reading."""
    clusters: NotRequired[list[int]]
    """Behaviour cluster of each entry of `depths`; 0 if unclassified."""

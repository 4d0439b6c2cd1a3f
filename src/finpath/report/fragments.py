"""The fragments of the page that the figure jobs store in `report_parts/`. Field names are the stored JSON keys."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from finpath.files import write_json
from finpath.report.map_data import PlayerData, SiteData
from finpath.report.run_results import RunResults
from finpath.results import schema

FIGURES_DIRECTORY = schema.FIGURES_DIRECTORY
_FRAGMENTS_DIRECTORY = "report_parts"


@dataclass(frozen=True)
class Picture:
    """A plot or a set of maps, encoded for embedding in the page."""

    name: str
    """Path relative to figures/, without a suffix, at which it is saved if it is saved for print."""
    section: str
    title: str
    caption: str
    size: list[int] | None
    """Width and height on the page in CSS pixels. None for maps."""
    previews: list[str]
    """Data URIs for a plot or JSON for maps, in descending order of size."""
    animal: str | None = None
    names: list[float] | None = None
    """Width, top margin and bottom margin of the strip of row labels, as fractions of the plot's size."""
    narrow: str | None = None
    """Data URI of the plot in its phone layout. A plot without one scrolls under its row labels."""


@dataclass
class ReportFragment:
    """The output of one figure job."""

    pictures: list[Picture] = field(default_factory=list)
    """In descending order of priority: the size limit drops the last ones first."""
    player: PlayerData | None = None
    colours: list[str] = field(default_factory=list)
    """Colours by behaviour cluster number. Index 0 is for unclassified days."""
    site: SiteData | None = None


def write_fragment(fragment: ReportFragment, name: str, results_directory: Path) -> None:
    """Store a fragment for the job that assembles the page.

    Args:
        fragment: The output of a figure job.
        name: `study`, `sensors`, `behaviour` or `animals/<slug>`.
        results_directory: The run's results directory.
    """
    write_json(asdict(fragment), results_directory / _FRAGMENTS_DIRECTORY / f"{name}.json")


def read_fragment(name: str, results: RunResults) -> ReportFragment:
    """Read the fragment stored as `name`. A missing fragment is read as empty."""
    fields = results.read_json(f"{_FRAGMENTS_DIRECTORY}/{name}.json")
    fields["pictures"] = [Picture(**picture) for picture in fields.get("pictures", ())]
    return ReportFragment(**fields)

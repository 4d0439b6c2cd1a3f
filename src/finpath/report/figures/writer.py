"""Rendering of figures for the page and for print, with a record of those that fail."""

import base64
import io
import textwrap
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.dates import AutoDateLocator
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from finpath import style
from finpath.config.spaceuse import Figures
from finpath.files import write_atomically
from finpath.report.figures.basemap import Basemap
from finpath.report.figures.encoding import encode_maps
from finpath.report.figures.maps import draw_map_figure
from finpath.report.figures.panels import Panel
from finpath.report.fragments import FIGURES_DIRECTORY, Picture, ReportFragment


class _PreviewFormat(NamedTuple):
    width_pixels: int
    """For a page-wide figure."""
    webp_quality: int


PRINT_DPI = 300
_LARGE_PREVIEW = _PreviewFormat(1400, 80)
_SMALL_PREVIEW = _PreviewFormat(760, 55)
_DISPLAY_WIDTH_PIXELS = 840
_PHONE_WIDTH_INCHES = 3.8
_PHONE_DPI = 190
_MAP_PREVIEW_BYTES = (60_000, 4_000)
"""The size limit of one panel in the large and the small preview."""
_MAX_VECTOR_POINTS = 20_000
# These two remove timestamps and random identifiers, so that the files are reproducible.
_METADATA_BY_FORMAT = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_REPRODUCIBLE_RC_PARAMS = {"svg.hashsalt": "finpath"}


class FigureFailure(NamedTuple):
    """A figure that could not be drawn."""

    animal: str
    """Empty for a figure of the whole study."""
    step: str
    reason: str


class FigureWriter:
    """Saves one job's figures for print, and collects their previews in a fragment of the page.

    Args:
        output_directory: The directory under which `figures/` is written.
        names: User-supplied names that the figures may show, which determine the fonts.
        config: Which figures to save for print, and in which formats.

    Attributes:
        fragment: The previews added so far.
        failures: The figures that raised an exception.
    """

    def __init__(self, output_directory: Path, names: Iterable[str] = (), config: Figures | None = None) -> None:
        self.fragment = ReportFragment()
        self.failures: list[FigureFailure] = []
        self._output_directory = output_directory
        self._rc_params = style.get_rc_params(names) | _REPRODUCIBLE_RC_PARAMS
        self._config = config or Figures()

    def add_plot(
        self, name: str, section: str, title: str, caption: str, draw: Callable[[], Figure], animal: str | None = None
    ) -> None:
        """Add a plot, which the page shows as an image.

        Args:
            name: Path relative to figures/, without a suffix. It must not contain user-supplied text.
            section: The part of the page that shows it.
            title: Its title.
            caption: Its caption.
            draw: Function that creates the figure.
            animal: The animal that it shows. An animal's plots are saved for print only under `save: all`.
        """
        with self.record_failure(f"figure {Path(name).name}", animal):
            figure = draw()
            # A figure wider than the page is scaled down to it.
            reference_inches = max(figure.get_figwidth(), style.PAGE_WIDTH_INCHES)
            image = _render_image(figure, _LARGE_PREVIEW.width_pixels / reference_inches)
            relative_size = figure.get_size_inches() / reference_inches
            previews = []
            for preview_format in (_LARGE_PREVIEW, _SMALL_PREVIEW):
                size_pixels = (relative_size * preview_format.width_pixels).round().astype(int).tolist()
                image = image.resize(size_pixels, Image.Resampling.HAMMING)
                previews.append(_encode_data_uri(image, preview_format.webp_quality))
            label_strip = _measure_label_strip(figure)
            if animal is None or self._config.save == "all":
                # The layout is already computed, and a layout engine would draw the figure once more.
                figure.set_layout_engine(None)
                self._save_figure(figure, name)
            display_size = (relative_size * _DISPLAY_WIDTH_PIXELS).round().astype(int).tolist()
            phone_preview = None
            if _has_single_column(figure):
                _apply_phone_layout(figure)
                phone_preview = _encode_data_uri(_render_image(figure, _PHONE_DPI), _SMALL_PREVIEW.webp_quality)
            self.fragment.pictures.append(
                Picture(name, section, title, caption, display_size, previews, animal, label_strip, phone_preview)
            )

    def add_maps(
        self,
        name: str,
        section: str,
        title: str,
        caption: str,
        basemap: Basemap,
        build_panels: Callable[[], Sequence[Panel]],
        animal: str | None = None,
        *,
        is_primary: bool = False,
    ) -> None:
        """Add a set of maps, which the page draws from their data.

        Args:
            name: As in `add_plot`.
            section: The part of the page that shows them.
            title: Their title.
            caption: Their caption.
            basemap: The layers that the panels share.
            build_panels: Function that creates the panels.
            animal: The animal that they show, if any.
            is_primary: Whether they are saved for print even without `save: all`.
        """
        with self.record_failure(f"figure {Path(name).name}", animal):
            panels = build_panels()
            if self._config.formats and (is_primary or self._config.save == "all"):
                self._save_figure(draw_map_figure(basemap, panels, f"{animal}: {title}" if animal else title), name)
            previews = [encode_maps(basemap, panels, max_bytes) for max_bytes in _MAP_PREVIEW_BYTES]
            self.fragment.pictures.append(Picture(name, section, title, caption, None, previews, animal))

    @contextmanager
    def record_failure(self, step: str, animal: str | None = None) -> Iterator[None]:
        """Run a block with finpath's rcParams in place of the user's, and record an exception in `failures`.

        `MemoryError` and `OSError` propagate. Other exceptions do not prevent later figures.
        """
        try:
            with matplotlib.style.context(["default", self._rc_params]):
                yield
        except MemoryError, OSError:
            raise
        except Exception as error:
            traceback.print_exception(error)
            reason = f"could not be drawn ({type(error).__name__}: {error})"
            self.failures.append(FigureFailure(animal or "", step, reason))

    def _save_figure(self, figure: Figure, name: str) -> None:
        for ax in figure.axes:
            for line in ax.lines:
                line.set_rasterized(line.get_rasterized() or len(line.get_path()) > _MAX_VECTOR_POINTS)
        for file_format in self._config.formats:
            path = self._output_directory / FIGURES_DIRECTORY / f"{name}.{file_format}"
            with write_atomically(path) as temporary_path:
                figure.savefig(temporary_path, dpi=PRINT_DPI, metadata=_METADATA_BY_FORMAT[file_format])


def _measure_label_strip(figure: Figure) -> list[float] | None:
    """Return `Picture.names`, or None unless the leftmost y-axis labels apply to every panel."""
    left = min(ax.get_position().x0 for ax in figure.axes)
    leftmost_axes = [ax for ax in figure.axes if ax.get_position().x0 < left + 0.01]
    shares_labels = all(
        any(ax is leftmost or ax.get_shared_y_axes().joined(ax, leftmost) for leftmost in leftmost_axes)
        for ax in figure.axes
    )
    if left > 0.3 or not shares_labels:
        return None
    top = max(ax.get_position().y1 for ax in leftmost_axes)
    bottom = min(ax.get_position().y0 for ax in leftmost_axes)
    return [round(float(fraction), 3) for fraction in (left, max(0.99 - top, 0), bottom)]


def _has_single_column(figure: Figure) -> bool:
    right_edges = {round(ax.get_position().x1, 2) for ax in figure.axes if ax.get_label() != "<colorbar>"}
    return len(right_edges) <= 1


def _apply_phone_layout(figure: Figure) -> None:
    """Narrow `figure` in place to a phone's width, keeping the size of its text."""
    for legend in list(figure.legends):
        labels = [text.get_text() for text in legend.get_texts()]
        legend.remove()
        column_count = max(46 // (6 + max(map(len, labels), default=0)), 1)
        handles = [handle for handle in legend.legend_handles if handle]
        figure.legend(handles, labels, loc="outside lower center", ncols=column_count)
        figure.set_figheight(figure.get_figheight() + 0.17 * (len(labels) // column_count))
    for ax in figure.axes:
        ax.xaxis.label.set_text(textwrap.fill(ax.get_xlabel(), 40))
        locator = ax.xaxis.get_major_locator()
        if isinstance(locator, AutoDateLocator):
            style.format_date_axis(ax, max_ticks=6)
        elif isinstance(locator, MaxNLocator):
            locator.set_params(nbins=4)
    figure.set_figwidth(_PHONE_WIDTH_INCHES)
    figure.set_layout_engine("constrained")


def _render_image(figure: Figure, dpi: float) -> Image.Image:
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _encode_data_uri(image: Image.Image, webp_quality: int) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "webp", quality=webp_quality, method=2)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"

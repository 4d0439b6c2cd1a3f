"""The report's plots, maps and time slider."""

import base64
import warnings
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from report.example_run import DIVING_ANIMAL, GAP_ANIMAL, WEST_ZONE
from sites import make_grid

from finpath import style
from finpath.config.spaceuse import Figures
from finpath.report.figures.animal import draw_animal_figures
from finpath.report.figures.basemap import Basemap, GridWindow, read_basemap
from finpath.report.figures.detections import paginate_stations, plot_abacus
from finpath.report.figures.maps import draw_map_figure
from finpath.report.figures.panels import ISOPLETH_PERCENTAGES, Panel, classify_by_isopleth, find_close_ups
from finpath.report.figures.paths import select_most_probable_paths
from finpath.report.figures.player import build_player_data
from finpath.report.figures.writer import FigureWriter
from finpath.report.fragments import read_fragment
from finpath.report.run_results import RunResults
from finpath.results.estimate import OFF_GRID, Paths
from finpath.results.estimate_files import read_estimate
from finpath.spaceuse.home_ranges import compute_home_ranges
from finpath.study.store import read_animal


def plot_labelled_rows(names):
    figure, [ax] = style.create_figure(1.5)
    style.set_row_labels(ax, names)
    return figure


def test_any_name_can_be_drawn_and_stays_distinct(tmp_path):
    names = [DIVING_ANIMAL, GAP_ANIMAL, WEST_ZONE, "魚", "鳥", "a\\$b$", "x" * 90 + "1", "x" * 90 + "2"]
    writer = FigureWriter(tmp_path, names)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # Matplotlib only warns of a missing glyph.
        writer.add_plot("names", "data", "", "", lambda: plot_labelled_rows(names))
    assert writer.failures == [] and len(set(map(style.format_label, names))) == len(names)


def test_every_row_of_a_long_abacus_plot_is_labelled():
    deployments = pd.DataFrame({"station": [f"S{index}" for index in range(130)], "y": -np.arange(130)})
    deployments = deployments.assign(start=pd.Timestamp("2020-01-01"), end=pd.Timestamp("2020-02-01"))
    days = deployments[["station"]].assign(animal="a", date="2020-01-05")
    figures = [plot_abacus(days, deployments, page) for page in paginate_stations(days, deployments, ["S9"])]
    labels = [label.get_text() for figure in figures for label in figure.axes[0].get_yticklabels()]
    assert labels == list(dict.fromkeys(["S9", *deployments["station"]]))
    assert max(figure.get_figheight() for figure in figures) < 9


def test_failed_figure_is_recorded_and_later_figures_are_drawn(tmp_path):
    writer = FigureWriter(tmp_path)
    writer.add_plot("animals/a/bad", "maps", "", "", lambda: 1 / 0, "a")
    writer.add_plot("good", "data", "", "", lambda: plot_labelled_rows(["a"]))
    assert writer.failures == [("a", "figure bad", "could not be drawn (ZeroDivisionError: division by zero)")]
    assert [path.name for path in tmp_path.rglob("*.pdf")] == ["good.pdf"]


def test_failed_study_figure_is_recorded_without_an_animal(tmp_path):
    writer = FigureWriter(tmp_path)
    writer.add_plot("abacus", "data", "", "", lambda: 1 / 0)
    assert [(failure.animal, failure.step) for failure in writer.failures] == [("", "figure abacus")]


def test_figures_ignore_user_rc_params_and_save_all_saves_every_figure(example_results, tmp_path):
    results = RunResults(example_results)
    entry = min(results.index.animals, key=lambda animal: animal.steps)
    with matplotlib.rc_context({"font.size": 20, "figure.facecolor": "black"}):
        writer = draw_animal_figures(results, entry.name, entry.folder, tmp_path, Figures(save="all"))
    assert writer.fragment == read_fragment(f"animals/{entry.folder}", results) and writer.failures == []
    relative_path = f"figures/{writer.fragment.pictures[0].name}.pdf"
    assert (tmp_path / relative_path).read_bytes() == (example_results / relative_path).read_bytes()
    assert {path.stem for path in tmp_path.rglob("*.pdf")} == {"map", "periods"}


def test_printed_map_has_geographic_coordinates_on_its_axes():
    grid = make_grid(np.ones((300, 400)))
    basemap = Basemap(grid, None, pd.DataFrame({"x": [], "y": [], "heard": []}))
    [ax] = draw_map_figure(basemap, [Panel(GridWindow.from_mask(grid.water), basemap.receivers)], "").axes
    west, south, *_ = grid.bounds
    lon, _ = grid.to_lon_lat(ax.get_xticks(), np.full_like(ax.get_xticks(), south))
    _, lat = grid.to_lon_lat(np.full_like(ax.get_yticks(), west), ax.get_yticks())
    lon_labels = [-float(label.get_text().removesuffix("°W")) for label in ax.get_xticklabels()]
    lat_labels = [float(label.get_text().removesuffix("°N")) for label in ax.get_yticklabels()]
    assert len(lon) > 1 and lon_labels == pytest.approx(lon, abs=1e-5)
    assert len(lat) > 1 and lat_labels == pytest.approx(lat, abs=1e-5)


def test_stale_results_are_read_as_empty(example_results):
    assert RunResults(example_results).select_records("validation/receivers.csv")
    results = RunResults(example_results, {"residency.csv"})
    assert results.select_records("residency.csv")
    assert not results.select_records("validation/receivers.csv") and not results.preferred_algorithms


@pytest.fixture
def estimate(example_results):
    return read_estimate(next(example_results.glob("animals/*/acdcpf")), RunResults(example_results).grid)


@pytest.fixture
def build_player(example_results):
    """A function that builds the time slider of DIVING_ANIMAL from an estimate."""
    results = RunResults(example_results)
    basemap = read_basemap(results)
    window = GridWindow.from_mask(basemap.grid.water)
    animal = read_animal(results.study_directory, DIVING_ANIMAL)
    return lambda estimate: build_player_data(basemap, window, estimate, animal, results.site.deployments)


def test_slider_without_sampled_paths_shows_the_mean_and_its_radius(estimate, build_player):
    player = build_player(replace(estimate, paths=None))
    assert player["kind"] == "mean"
    assert [frame["radius"] for frame in player["frames"]] == pytest.approx(list(estimate.track["radius95"]), abs=0.5)


def test_slider_flags_sampled_positions_that_are_off_the_grid(estimate, build_player):
    estimate.paths.cells[1:6] = OFF_GRID
    estimate.paths.cells[:, 1] = OFF_GRID
    first, second, *_ = build_player(replace(estimate, track=estimate.track.assign(off_grid=0.25)))["frames"]
    assert [base64.b64decode(frame["points"])[::2].count(255) for frame in (first, second)] == [5, 20]
    assert first["off"] == 0.25


@pytest.mark.parametrize("seed", range(5))
def test_isopleth_classes_match_home_ranges_and_fit_the_window(seed):
    rng = np.random.default_rng(seed)
    utilisation = np.zeros((200, 300))
    top, left = rng.integers((170, 260))
    utilisation[top : top + 30, left : left + 40] = rng.gamma(0.5, size=(30, 40)).round(1)
    classes = classify_by_isopleth(utilisation)
    window = GridWindow.from_mask(utilisation > 0)
    areas = compute_home_ranges(utilisation, make_grid(np.ones(utilisation.shape), 1000), ISOPLETH_PERCENTAGES)
    assert [(classes >= min_class).sum() for min_class in (5, 4, 3, 2, 1)] == list(areas["area_km2"])
    assert utilisation[window].sum() == pytest.approx(utilisation.sum()) and np.prod(window.shape) < 2 * 30 * 40


def test_duplicate_paths_are_selected_once():
    cells = np.array([[0, 0], [0, 1], [0, 0], [1, 1], [0, 1], [1, 0]])
    paths = Paths(np.arange(2), cells, np.array([-1.0, -3, -1, -2, -3, -9]))
    assert select_most_probable_paths(paths, 3) == [0, 3, 1]


def test_wide_map_has_close_ups_of_its_core():
    utilisation = np.zeros((900, 500))
    utilisation[50:56, 20:26] = 1
    utilisation[800:804, 490:494] = 1
    classes = classify_by_isopleth(utilisation)
    close_ups = find_close_ups(classes, GridWindow.from_mask(utilisation > 0))
    assert [utilisation[window].sum() for window in close_ups] == [36, 16]
    assert all(max(window.shape) < 100 for window in close_ups)
    assert find_close_ups(classes[:100, :100], GridWindow.from_mask(utilisation[:100, :100] > 0)) == []

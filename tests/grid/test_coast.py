"""Rasterization of water polygons preserves their connectivity."""

import numpy as np
import pyogrio
import pytest
import shapely
from scipy import ndimage
from sites import NORTH, WEST

from finpath.errors import InputError
from finpath.grid.coast import trace_coast
from finpath.grid.distance import build_neighbour_mask, compute_distances
from finpath.io.spatial.coordinates import extract_polygons

SIZE = 30
SQUARE = shapely.box(0, 0, SIZE, SIZE)


def measure_distance(water, start, end):
    """Measure the distance in cells between the cells that represent the water at two points."""
    coast = trace_coast(extract_polygons(water), (SIZE, SIZE))

    def find_cell(col, row):
        cell = coast.find_connected_cell(col, row)
        return cell if cell >= 0 else int(row) * SIZE + int(col)

    distances = compute_distances(build_neighbour_mask(coast.open_edge_mask), np.array([find_cell(*start)]))
    return distances.ravel()[find_cell(*end)]


def make_sinuous_line(rng, amplitude):
    """Build a random sinuous line from the northern edge to the southern."""
    y = np.linspace(-1, SIZE + 1, 200)
    x = (
        SIZE / 2
        + rng.uniform(-0.3, 0.3) * (y - SIZE / 2)
        + sum(amplitude * rng.random() * np.sin(y * rng.uniform(0.2, 2.5) + rng.uniform(0, 6)) for _ in range(3))
    )
    return shapely.LineString(np.column_stack([x, y]))


@pytest.mark.parametrize("seed", range(6))
def test_thin_barrier_disconnects_water(seed):
    water = SQUARE - make_sinuous_line(np.random.default_rng(seed), seed % 3).buffer(0.005)
    assert measure_distance(water, (0.5, 15.5), (29.5, 15.5)) == np.inf
    assert measure_distance(water, (0.5, 0.5), (0.5, 29.5)) == 29


@pytest.mark.parametrize("seed", range(6))
def test_narrow_river_stays_connected(seed):
    line = make_sinuous_line(np.random.default_rng(seed), 2)
    ends = [line.interpolate(fraction, normalized=True).coords[0] for fraction in (0.08, 0.92)]
    assert measure_distance(line.buffer(0.01), *ends) < 1.5 * line.length


@pytest.mark.parametrize("seed", range(8))
def test_river_beside_thin_bank_connects_its_lakes_but_not_the_sea(seed):
    line = make_sinuous_line(np.random.default_rng(seed), seed % 2)
    sea = max(extract_polygons(SQUARE - line.buffer(0.1)), key=lambda part: part.centroid.x) & shapely.box(
        0, 5, SIZE, 25
    )
    water = sea | line.buffer(0.03) | shapely.box(0, 0, SIZE, 3) | shapely.box(0, 27, SIZE, SIZE)
    assert measure_distance(water, (15.5, 0.5), (15.5, 29.5)) < 1.5 * line.length
    assert measure_distance(water, (15.5, 0.5), (29.5, 15.5)) == np.inf


def test_distance_around_spit_is_preserved():
    water = SQUARE - shapely.box(15.4, 0, 15.45, 20)
    assert measure_distance(water, (14.5, 0.5), (16.5, 0.5)) == pytest.approx(2 * np.hypot(19.5, 1), abs=2)


def test_cell_is_water_if_and_only_if_it_overlaps_water():
    water = shapely.Point(14.2, 15.7).buffer(11) - shapely.Point(12, 13).buffer(4.5)
    col, row = np.meshgrid(np.arange(SIZE), np.arange(SIZE))
    overlap = shapely.area(shapely.intersection(shapely.box(col, row, col + 1, row + 1), water))
    np.testing.assert_array_equal(trace_coast(extract_polygons(water), (SIZE, SIZE)).water, overlap > 0)


@pytest.mark.parametrize("cell_size", [50, 73])
def test_resampling_preserves_one_pixel_barrier_and_channel(study_files, cell_size):
    depths = np.full((200, 200), 30.0)
    depths[np.arange(200), np.arange(200)] = np.nan
    depths[:40, 100:] = np.nan
    depths[:40, 153] = 5
    depths[:5, 160:] = 5
    depths[2, 153:] = 5
    study_files.write_raster(depths, pixel=5)
    grid = study_files.build_grid(cell_size=cell_size)
    source, lagoon, other_side = grid.cells_at(WEST + np.array([900, 990, 100]), NORTH - np.array([500, 10, 900]))
    distances_m = grid.compute_distances_m(source).ravel()
    assert distances_m[lagoon] < 900 and distances_m[other_side] == np.inf


@pytest.mark.parametrize("seed", range(3))
def test_resampling_does_not_connect_separate_components(study_files, seed):
    water = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(120, 120)), 2.5) > 0
    study_files.write_raster(np.where(water, 10, np.nan), pixel=10)
    grid = study_files.build_grid(cell_size=60)
    labels = ndimage.label(water)[0].reshape(20, 6, 20, 6).swapaxes(1, 2).reshape(400, 36)
    for cell in np.flatnonzero(grid.water)[::7]:
        connected_cells = np.flatnonzero(np.isfinite(grid.compute_distances_m(cell)))
        assert set.intersection(*(set(labels[other]) for other in connected_cells)) - {0}


def test_release_is_snapped_to_its_side_of_a_barrier(study_files):
    study_files.write_raster(np.full((10, 10), 20.0))
    study_files.write_polygons("land", shapely.box(520, 0, 522, 1000))
    study_files.write_table("depths", "animal time depth", [("fish", 1, 20)])
    study_files.write_table("animals", "animal release_time x y", [("fish", 0, 510, 450)])
    study = study_files.build_study()
    grid = study.site.grid
    assert np.isfinite(grid.compute_distances_m(grid.cells_at(*study.animals["fish"].release_xy))[0, 0])
    assert "own side" in study_files.get_notes(study, "release moved")["fish"]


def test_file_with_several_layers_requires_layer_option(open_water):
    for name, east in (("reserves", 1000), ("Farms", 3000)):
        box = shapely.to_wkb([shapely.box(WEST, NORTH - 2000, WEST + east, NORTH)])
        options = {"geometry_type": "Polygon", "crs": "EPSG:32629"}
        pyogrio.raw.write(open_water.directory / "sea.gpkg", box, [], [], layer=name, append=name == "Farms", **options)
    open_water.write_detections((0, "A"))
    open_water.inputs["zones"] = {"path": "sea.gpkg"}
    with pytest.raises(InputError, match=r"layers reserves, Farms\. Set `layer`"):
        open_water.build_study()
    open_water.inputs["zones"]["layer"] = "farms"
    assert open_water.build_study().zones.geometries[0].area == pytest.approx(6e6)

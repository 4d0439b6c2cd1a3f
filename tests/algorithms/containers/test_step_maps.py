"""AC, DC and ACDC, compared with a dense implementation that follows the definitions step by step."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
import xarray as xr
from algorithms.containers.observation_models import make_observations
from pyproj import CRS
from sites import START, STEP, make_animal, make_grid, make_site, parse_ascii_seabed

from finpath.algorithms.containers.cube import build_step_maps, save_maps
from finpath.algorithms.containers.daily_use import estimate_daily_use
from finpath.errors import NoPathError
from finpath.grid.limits import MAX_DISTANCE_INFLATION
from finpath.model.depth import compute_depth_likelihood


def compute_dense_maps(observations, segments, mobility):
    grid = observations.grid
    cells = np.arange(grid.water.size)
    distances_m = np.array([grid.compute_distances_m(cell).ravel() for cell in cells])

    def get_likelihood(step):
        return observations.get_likelihood(observations.pattern_indices[step])

    def find_reachable(anchor_cells, anchor, step):
        return distances_m[anchor_cells[anchor]].min(axis=0) <= abs(step - anchor) * mobility * MAX_DISTANCE_INFLATION

    maps = []
    for segment in segments:
        steps = range(segment.first, segment.stop)
        anchor_cells = {
            step: get_likelihood(step).cells for step in steps if observations.get_detecting_deployments(step)
        }
        for anchor in [*anchor_cells, *reversed(anchor_cells)]:
            for other in anchor_cells:
                is_reachable = find_reachable(anchor_cells, other, anchor)
                anchor_cells[anchor] = anchor_cells[anchor][is_reachable[anchor_cells[anchor]]]
        for step in steps:
            weights = grid.water.ravel() * np.exp(get_likelihood(step).evaluate_cells(cells))
            weights *= np.all([find_reachable(anchor_cells, anchor, step) for anchor in anchor_cells], axis=0)
            knots = observations.bathymetry_knots
            if knots.size:
                weights *= [compute_depth_likelihood(observations.depth_windows, knots, step, cell) for cell in cells]
            maps.append(weights / weights.sum())
    return np.array(maps).reshape(-1, *grid.shape)


def make_random_site_and_animal(seed):
    rng = np.random.default_rng(seed)
    seabed = rng.uniform(10, 90, (12, 14))
    seabed[3:9, 7] = np.nan
    seabed[rng.integers(12, size=5), rng.integers(9, 11, size=5)] = np.nan
    grid = make_grid(seabed)
    relief = np.linspace(-1, 1, 5)[:, None, None] * rng.choice([0, 1, 5, 30], seabed.shape)
    site = make_site(replace(grid, seabed_quantiles=(seabed + relief).astype("f4")), [(5, 4), (6, 5), (5, 12), (0, 0)])
    detections = [(0, 0), (1, 0), (1, 1), (4, 1), (11, 2), (12, 2), (15, 2), (40, 3), (43, 0), (46, 0), (49, 0)]
    depths = rng.choice([15, 22.5, 40, 41, 70, 88, 300, np.nan], 50)
    depths[0] = 40
    return site, make_animal(detections, depths)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("ac", {}),
        ("ac", {"detection_curve": (40, 0.01), "detection_range": 330}),
        ("dc", {}),
        ("acdc", {}),
        ("acdc", {"above_seabed": "any", "outliers": 0.2}),
        ("acdc", {"seabed": "centre", "below_seabed": 5, "max_gap": timedelta(minutes=30)}),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_step_maps_and_pou_match_dense_reference(algorithm, settings, seed):
    observations, segments = make_observations(*make_random_site_and_animal(seed), algorithm, **settings)
    expected = compute_dense_maps(observations, segments, 210)
    mobility = None if algorithm == "dc" else 210
    np.testing.assert_allclose(
        build_step_maps(observations, segments, mobility).fillna(0), expected, rtol=2e-4, atol=1e-8
    )
    pou = estimate_daily_use(observations, segments, mobility).use.compute_pou(observations.grid)
    np.testing.assert_allclose(np.nan_to_num(pou), expected.mean(axis=0), rtol=2e-4, atol=1e-9)


def test_tempered_readings_match_dense_reference():
    observations, segments = make_observations(*make_random_site_and_animal(2), "acdc", outliers=0.01)
    observations.depth_windows.weight[::2] *= 0.3
    pou = estimate_daily_use(observations, segments, 210).use.compute_pou(observations.grid)
    np.testing.assert_allclose(
        np.nan_to_num(pou), compute_dense_maps(observations, segments, 210).mean(axis=0), rtol=2e-4
    )


def test_daily_sums_equal_step_counts_and_exclude_gaps():
    site = make_site(make_grid(parse_ascii_seabed(*["....."] * 5)), [(2, 2)])
    animal = make_animal([(700, 0), (730, 0), (3000, 0), (3004, 0)])
    use = estimate_daily_use(*make_observations(site, animal, "ac", max_gap=timedelta(days=1)), 200).use
    assert use.days.astype(str).tolist() == ["2020-01-01", "2020-01-02", "2020-01-05"]
    np.testing.assert_allclose(use.sums.sum(axis=1), [20, 11, 5], rtol=1e-6)


def test_non_detections_count_only_while_receiver_is_deployed():
    site = make_site(make_grid(parse_ascii_seabed("." * 9)), [(0, 0), (0, 6)])
    site.deployments.loc[1, "end"] = START + 20 * STEP
    maps = build_step_maps(*make_observations(site, make_animal([(0, 0), (40, 0)]), "ac"), 500).to_numpy()[:, 0]
    assert maps[19, 6] < 0.2 * maps[19, 3]
    assert maps[20, 6] == pytest.approx(maps[20, 3])


def test_containers_grow_around_land_and_exclude_disconnected_water():
    site = make_site(make_grid(parse_ascii_seabed("..#..#.", "..#..#.", "..#..##", ".......")), [(0, 1)])
    maps = build_step_maps(
        *make_observations(site, make_animal([(0, 0), (60, 0)]), "ac", detection_range=40), 150
    ).to_numpy()
    assert maps[3, 0, 3] == 0 < maps[6, 0, 3]
    assert not maps[:, :2, 6].any()


def test_detections_after_the_next_also_constrain_the_container():
    site = make_site(make_grid(parse_ascii_seabed("." * 30)), [(0, 10), (0, 18)])
    maps = build_step_maps(
        *make_observations(site, make_animal([(0, 0), (1, 0), (2, 1)]), "ac", detection_range=300), 200
    ).to_numpy()[:, 0]
    assert [np.flatnonzero(step_map).tolist() for step_map in maps] == [[11, 12, 13], [13], [15]]


def test_release_anchors_ac_but_not_dc():
    site = make_site(make_grid(parse_ascii_seabed("." * 20)), [(0, 10)])
    release = tuple(float(coordinate) for coordinate in site.grid.centres(2))
    animal = make_animal([(9, 0)], [50] * 10, release_time=START, release_xy=release)
    ac, dc = (
        build_step_maps(*make_observations(site, animal, algorithm), 200).to_numpy()[:, 0] for algorithm in ("ac", "dc")
    )
    assert [np.flatnonzero(step_map).tolist() for step_map in ac[:2]] == [[2], [0, 1, 2, 3, 4]]
    np.testing.assert_allclose(dc[0], 1 / 20)


def test_containers_grow_at_mobility_below_cell_size():
    site = make_site(make_grid(parse_ascii_seabed("." * 41)), [(0, 20)])
    maps = build_step_maps(
        *make_observations(site, make_animal([(0, 0), (200, 0)]), "ac", detection_range=40), 10
    ).to_numpy()[:, 0]
    assert np.flatnonzero(maps[100]).tolist() == list(range(9, 32))


@pytest.mark.parametrize(("mobility", "step_count", "widened_count"), [(10, 12, 1), (10, 150, 0), (250, 4, 0)])
def test_transit_feasible_for_pf_solvers_has_a_map_at_every_step(mobility, step_count, widened_count):
    site = make_site(make_grid(parse_ascii_seabed("." * 11)), [(0, 0), (0, 10)])
    estimate = estimate_daily_use(
        *make_observations(site, make_animal([(0, 0), (step_count, 1)]), "ac", detection_range=40), mobility
    )
    assert estimate.use.sums.sum() == pytest.approx(step_count + 1)
    assert len(estimate.summary["containers_widened"]) == widened_count


@pytest.mark.parametrize("row", ["...........", ".....#....."])
def test_impossible_transit_error_names_both_detections(row):
    site = make_site(make_grid(parse_ascii_seabed(row)), [(0, 0), (0, 10)])
    animal = make_animal([(0, 0), (100 if "#" in row else 3, 1)])
    with pytest.raises(NoPathError, match=r"receiver R1 at 2020-01-01T.*receiver R0 at 2020-01-01T00:00:00Z.*mobility"):
        estimate_daily_use(*make_observations(site, animal, "ac", detection_range=40), 200)


def test_depth_outlier_is_listed_or_raises():
    site = make_site(make_grid([[50, 50, 50, 50, 50, 50, 90]]), [(0, 0)])
    animal = make_animal([(0, 0), (2, 0)], [50, 90, 50])
    observations, segments = make_observations(site, animal, "acdc")
    outliers = estimate_daily_use(observations, segments, 200).summary["depths_fitting_nowhere"]
    assert outliers == [{"time": "2020-01-01T00:02:00Z", "depth": 90}]
    without_depth = build_step_maps(*make_observations(site, animal, "ac"), 200)
    np.testing.assert_allclose(build_step_maps(observations, segments, 200)[1], without_depth[1], rtol=1e-6)
    with pytest.raises(NoPathError, match=r"depth of 90 m at 2020-01-01T00:02:00Z.*depth.outliers"):
        estimate_daily_use(*make_observations(site, animal, "acdc", outliers=0), 200)


def test_user_likelihood_multiplies_each_map():
    site = make_site(make_grid(parse_ascii_seabed("....")))
    observations, segments = make_observations(
        site, make_animal(depths=[50, 50]), "dc", user_likelihoods=[lambda time, grid: [[0, 1, 1, 2]]]
    )
    np.testing.assert_allclose(
        estimate_daily_use(observations, segments, None).use.compute_pou(site.grid), [[0, 0.25, 0.25, 0.5]]
    )


def test_step_maps_are_lazy_and_round_trip_through_zarr(tmp_path):
    site = make_site(make_grid(np.full((300, 400), 50.0)))
    assert build_step_maps(*make_observations(site, make_animal(depths=[50] * 200_000), "dc"), None).chunks[0][0] < 100

    maps = build_step_maps(*make_observations(*make_random_site_and_animal(0), "acdc"), 210)
    for _ in range(2):
        save_maps(maps, tmp_path / "maps.zarr")
    stored = xr.open_zarr(tmp_path / "maps.zarr", decode_coords="all")["probability"]
    xr.testing.assert_equal(stored, maps)
    assert CRS.from_cf(stored["spatial_ref"].attrs).to_epsg() == 32629
    assert [path.name for path in tmp_path.iterdir()] == ["maps.zarr"]


def test_failed_save_leaves_no_files(tmp_path):
    maps = build_step_maps(*make_observations(*make_random_site_and_animal(0), "acdc", outliers=0), 210)
    with pytest.raises(NoPathError):
        save_maps(maps, tmp_path / "maps.zarr")
    assert not list(tmp_path.iterdir())

import numpy as np
import pytest
from scipy import ndimage
from sites import make_grid, parse_ascii_seabed

from finpath.seeding import generator
from finpath.simulation.seabeds import get_seabed_depths, loch, open_basin, poor_chart, refine, seabed_from


def test_open_basin_spans_default_depth_range_and_is_determined_by_seed():
    depths, same_seed_depths, other_seed_depths = (
        open_basin(generator(seed), cell_size=50).seabed for seed in (1, 1, 2)
    )
    assert (depths.min(), depths.max()) == (26, 200)
    assert np.array_equal(depths, same_seed_depths)
    assert np.abs(depths - other_seed_depths).mean() > 5


@pytest.mark.parametrize("seed", range(3))
def test_loch_is_connected_has_an_island_and_is_open_only_to_the_west(seed):
    seabed = loch(generator(seed), cell_size=50)
    _, component_count = ndimage.label(seabed.water)
    assert component_count == 1
    assert (ndimage.binary_fill_holes(seabed.water) & ~seabed.water).sum() * 50**2 > 200_000
    assert seabed.open_boundary[:, 0].any()
    assert not seabed.open_boundary[:, seabed.shape[1] // 8 :].any()
    assert np.nanmin(seabed.seabed) > 0


def test_poor_chart_blur_does_not_reduce_depths_next_to_land():
    seabed = seabed_from(parse_ascii_seabed("#....", "#..#.", "....."), 20)
    surveyed = poor_chart(seabed, generator(1), blur=60, bias=3)
    np.testing.assert_allclose(surveyed.seabed, seabed.seabed + 3, rtol=1e-6)


def test_poor_chart_applies_requested_blur_and_error():
    seabed = open_basin(generator(1), cell_size=50)
    blurred = poor_chart(seabed, generator(1), blur=200)
    noisy = poor_chart(seabed, generator(1), blur=0, error=4)
    assert np.diff(blurred.seabed, 2).std() < 0.3 * np.diff(seabed.seabed, 2).std()
    assert (noisy.seabed - seabed.seabed).std() == pytest.approx(4, rel=1e-3)


def test_refine_preserves_within_cell_quantiles_and_slope_direction():
    depths = np.tile([20.0, 40.0, 60.0, 80.0], (3, 1))
    refined_depths = refine(make_grid(depths, depth_half_range=10), 4).seabed
    np.testing.assert_allclose(np.sort(refined_depths[4:8, 4:8].ravel()), 30 + 20 * (np.arange(16) + 0.5) / 16)
    assert (np.diff(refined_depths[:, 4:12], axis=1) > 0).all()


def test_seabed_depth_is_nan_on_land_and_off_the_grid():
    seabed = seabed_from([[np.nan, 7.0]], 10, west=0, north=10)
    np.testing.assert_array_equal(get_seabed_depths(seabed, np.array([[5, 5], [15, 5], [25, 5]])), [np.nan, 7, np.nan])

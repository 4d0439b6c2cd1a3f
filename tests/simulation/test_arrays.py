import numpy as np
import pytest
from scipy.spatial import KDTree

from finpath.errors import InputError
from finpath.seeding import generator
from finpath.simulation.arrays import clustered_array, deploy, random_array, regular_array, service
from finpath.simulation.seabeds import get_seabed_depths, loch, seabed_from

OPEN_WATER = seabed_from(np.ones((56, 56)), 75)
LOCH = loch(generator(1), cell_size=100)


@pytest.mark.parametrize("generate_layout", [regular_array, random_array, clustered_array])
@pytest.mark.parametrize("count", [1, 5, 25])
def test_layout_has_requested_count_of_receivers_in_water(generate_layout, count):
    for seed in range(5):
        xy = generate_layout(LOCH, count, generator(seed))
        assert xy.shape == (count, 2)
        assert np.isfinite(get_seabed_depths(LOCH, xy)).all()


def sample_nearest_neighbour_distances(generate_layout):
    layouts = [generate_layout(OPEN_WATER, 25, generator(seed)) for seed in range(40)]
    return np.array([KDTree(xy).query(xy, 2)[0][:, 1] for xy in layouts])


def test_nearest_neighbour_distances_match_each_arrangement():
    np.testing.assert_allclose(sample_nearest_neighbour_distances(regular_array), 4200 / 5)
    # Donnelly's mean nearest-neighbour distance for uniform points in a rectangle.
    expected_uniform = 0.5 * 4200 / 5 + (0.051 + 0.041 / 5) * 4 * 4200 / 25
    assert sample_nearest_neighbour_distances(random_array).mean() == pytest.approx(expected_uniform, rel=0.06)
    assert sample_nearest_neighbour_distances(clustered_array).mean() < 0.8 * expected_uniform


def test_service_splits_only_the_named_receivers_deployment():
    deployments = deploy(np.zeros((2, 2)), "2024-01-01", "2024-03-01")
    serviced = service(deployments, "R01", "2024-02-01", "2024-02-03")
    assert serviced[["receiver", "start", "end"]].astype(str).to_numpy().tolist() == [
        ["R01", "2024-01-01", "2024-02-01"],
        ["R01", "2024-02-03", "2024-03-01"],
        ["R02", "2024-01-01", "2024-03-01"],
    ]
    assert service(deployments, "R02", "2025-01-01", "2025-01-02").equals(deployments)
    with pytest.raises(InputError, match="R01, R02"):
        service(deployments, "R3", "2024-02-01", "2024-02-03")

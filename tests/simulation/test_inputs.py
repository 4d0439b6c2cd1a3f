from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from finpath.config import Model, load_config
from finpath.seeding import generator
from finpath.simulation.animals import tag
from finpath.simulation.arrays import deploy, regular_array, service
from finpath.simulation.inputs import write_simulation
from finpath.simulation.seabeds import loch, open_basin
from finpath.simulation.sites import coarsen
from finpath.simulation.walks import bouts, walk
from finpath.study.build import build_study

KERNEL = {"kernel": "gamma", "shape": 2, "scale": 40}
MODEL = Model(
    detection={"range": 900, "alpha": 3, "beta": 0.005},
    movement={"mobility": 300, "states": {"active": KERNEL, "resting": KERNEL | {"scale": 1}}},
    depth={"error": 2, "outliers": 0},
)


def normalise_tables(animal, deployments):
    """Return the study's tables in a form that does not depend on the order of the deployments."""
    detections = animal.detections.join(deployments["receiver"], on="deployment")[["time", "receiver"]]
    return (
        deployments.sort_values(["receiver", "start"], ignore_index=True),
        detections.sort_values(["time", "receiver"], ignore_index=True),
        animal.depths,
        animal.states,
    )


@pytest.mark.parametrize(("generate_seabed", "has_depths"), [(loch, True), (open_basin, True), (loch, False)])
def test_simulation_round_trips_through_input_files(tmp_path, generate_seabed, has_depths):
    rng = generator(1)
    seabed = generate_seabed(rng, cell_size=50)
    bathymetry = seabed if has_depths else replace(seabed, seabed=None, seabed_quantiles=None)
    receivers = regular_array(seabed, 6, rng)
    deployments = service(deploy(receivers), "R02", "2024-01-01T01:00", "2024-01-01T02:00")
    resting = bouts(200, rng, resting=10, active=10)
    xy = walk(seabed, MODEL.movement, 200, rng, resting=resting, home=receivers[1])
    fish = tag("007", xy, seabed, deployments, MODEL, rng, resting=resting, states="given", released=True)

    config = load_config(write_simulation(tmp_path, bathymetry, deployments, [fish], MODEL, cell_size=200, seed=5))
    study = build_study(config)

    assert (config.model, config.seed) == (MODEL, 5)
    assert study.dropped.empty
    grid = study.site.grid
    expected_grid = coarsen(bathymetry, 200)
    assert grid.bounds == expected_grid.bounds
    # A run's open boundary is a superset: it includes edge cells whose water ends just inside the grid's edge.
    assert grid.open_boundary[expected_grid.open_boundary].all()
    np.testing.assert_array_equal(grid.water, expected_grid.water)
    np.testing.assert_array_equal(grid.open_edge_mask, expected_grid.open_edge_mask)
    np.testing.assert_array_equal(grid.seabed_quantiles, expected_grid.seabed_quantiles)
    assert grid.water.ravel()[grid.cells_at(*xy.T)].all()

    actual_tables = normalise_tables(study.animals["007"], study.site.deployments)
    expected_tables = normalise_tables(fish.animal, deployments)
    for actual, expected in zip(actual_tables, expected_tables, strict=True):
        assert len(expected) > 5
        pd.testing.assert_frame_equal(actual[expected.columns], expected, check_dtype=False, rtol=0, atol=1e-3)
    assert study.animals["007"].release_xy == pytest.approx(xy[0], abs=1e-3)

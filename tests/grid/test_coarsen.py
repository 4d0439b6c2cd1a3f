from dataclasses import replace

import numpy as np
import pytest
from sites import make_grid

from finpath.grid.coarsen import coarsen
from finpath.grid.connectivity import build_open_edge_mask


@pytest.mark.parametrize("factor", [2, 2.5, 3, 4])
@pytest.mark.parametrize("barrier_col", range(5, 9))
def test_closed_edge_still_disconnects_water(factor, barrier_col):
    fine = make_grid(np.full((12, 16), 20.0))
    east = np.ones((12, 15), bool)
    east[:, barrier_col] = False
    coarse = coarsen(replace(fine, open_edge_mask=build_open_edge_mask(fine.water, east)), factor * fine.cell_size)
    assert coarse.water.all()
    is_reachable = np.isfinite(coarse.compute_distances_m([0]))
    assert is_reachable[:, 0].all() and not is_reachable[:, -1].any()
    assert np.allclose(coarse.seabed_quantiles, 20)


def test_closed_lake_keeps_closed_boundary_and_depth_quantiles():
    depths = np.pad(np.tile(np.arange(10.0, 110, 10), (10, 1)), 1, constant_values=np.nan)
    fine = make_grid(depths)
    coarse = coarsen(replace(fine, open_boundary=np.zeros_like(fine.water)), 4 * fine.cell_size)
    assert not coarse.open_boundary.any()
    assert coarse.seabed_quantiles[:, 1, 1] == pytest.approx([35, 45, 55, 65, 75], abs=0.5)

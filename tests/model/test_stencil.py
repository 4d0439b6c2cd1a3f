import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit
from sites import make_grid, parse_ascii_seabed

from finpath.config.model import Movement
from finpath.errors import InputError
from finpath.grid.detours import BLOCKED, LENGTH_UNITS_PER_CELL, STRAIGHT, compute_move_codes, list_move_offsets
from finpath.model.movement_kernels import sample_step_lengths
from finpath.model.stencil import build_stencil

KERNELS = [
    ({"kernel": "gamma", "shape": 1, "scale": 5}, stats.gamma(1, scale=5).pdf),
    ({"kernel": "gamma", "shape": 0.7, "scale": 250}, stats.gamma(0.7, scale=250).pdf),
    ({"kernel": "gamma", "shape": 30, "scale": 2}, stats.gamma(30, scale=2).pdf),
    ({"kernel": "logistic", "alpha": 7.5, "beta": 0.5}, lambda d: d * expit(7.5 - 0.5 * d)),
    ({"kernel": "logistic", "alpha": 7.5, "beta": 0.05, "floor": 1e-4}, lambda d: d * max(expit(7.5 - d / 20), 1e-4)),
]


def make_movement(kernel, mobility=500):
    return Movement(mobility=mobility, states={"active": kernel})


def compute_moment(length_density, power):
    def integrate_moment(power):
        return integrate.quad(lambda d: d**power * length_density(d), 0, 500, points=[15, 60, 150], limit=200)[0]

    return integrate_moment(power) / integrate_moment(0)


@pytest.mark.parametrize(("kernel", "length_density"), KERNELS)
@pytest.mark.parametrize("cell_size", [10, 50, 100, 400, 2000])
def test_mean_squared_step_survives_any_cell_size(kernel, length_density, cell_size):
    stencil = build_stencil(make_movement(kernel), cell_size)
    values = stencil.weights[0] @ (stencil.offsets**2).sum(axis=1) * cell_size**2
    assert 0.99 < values / compute_moment(length_density, 2) < 1.16
    assert stencil.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize(("kernel", "length_density"), KERNELS)
def test_drawn_lengths_follow_the_kernel(kernel, length_density):
    lengths = sample_step_lengths(make_movement(kernel).states.active, 500, np.random.default_rng(1), 200_000)
    assert lengths.max() <= 500
    assert lengths.mean() == pytest.approx(compute_moment(length_density, 1), rel=0.01)


def test_weights_are_the_probabilities_of_landing_in_each_cell():
    rng = np.random.default_rng(2)
    lengths, headings = rng.gamma(2, 80, 2_000_000), rng.uniform(0, 2 * np.pi, 2_000_000)
    landed = np.round(lengths * np.array([np.sin(headings), np.cos(headings)]) / 50).astype(int)
    stencil = build_stencil(make_movement({"kernel": "gamma", "shape": 2, "scale": 80}), 50)
    counts = np.histogram2d(*landed, bins=np.arange(-10.5, 11))[0][tuple(stencil.offsets.T + 10)]
    assert np.abs(counts / counts.sum() - stencil.weights[0]).sum() < 0.015


def test_kernel_without_weight_within_mobility_is_rejected():
    with pytest.raises(InputError, match=r"movement\.states\.active"):
        build_stencil(make_movement({"kernel": "gamma", "shape": 900, "scale": 500}), 100)


def test_moves_round_land_are_longer_and_those_too_long_are_blocked():
    grid, offsets = make_grid(parse_ascii_seabed(".....", "..#..", "..#..", "..#..", "..#..")), list_move_offsets(4)

    def get_move_code(row, col, move):
        return compute_move_codes(grid.open_edge_mask, grid.neighbour_mask, row, col, offsets, 4)[
            offsets.tolist().index(move)
        ]

    assert get_move_code(0, 1, [0, 2]) == STRAIGHT
    assert get_move_code(1, 1, [0, 2]) == round(2 * 2**0.5 * LENGTH_UNITS_PER_CELL)
    assert get_move_code(3, 1, [0, 2]) == get_move_code(1, 1, [0, 1]) == get_move_code(0, 0, [-1, 0]) == BLOCKED


@pytest.mark.parametrize("seed", range(3))
def test_detours_are_the_same_both_ways(seed):
    grid = make_grid(np.where(np.random.default_rng(seed).random((12, 12)) < 0.25, np.nan, 9))
    offsets = list_move_offsets(5)
    codes = {
        tuple(cell): compute_move_codes(grid.open_edge_mask, grid.neighbour_mask, *cell, offsets, 5)
        for cell in np.argwhere(grid.water)
    }
    for (row, col), values in codes.items():
        for move in np.flatnonzero(values != BLOCKED):
            assert codes[row + offsets[move, 0], col + offsets[move, 1]][-1 - move] == values[move]

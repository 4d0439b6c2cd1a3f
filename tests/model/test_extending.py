"""The recipes of docs/extending.md."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from doc_examples import run_examples
from sites import START, STEP, make_animal, make_grid, make_site

from finpath.config import Config
from finpath.fit.stages import fit_model
from finpath.locate import locate
from finpath.model import detection, movement, parameters

SEABED = np.tile(60 + 50 * np.sin(np.arange(30) * 2 * np.pi / 10), (12, 1))
SITE = make_site(make_grid(SEABED), [(row, col) for row in (3, 8) for col in range(0, 30, 3)])
CONFIG = Config(detection={"range": 400}, movement={"mobility": 300}, paths=0)


@pytest.fixture
def recipes():
    yield run_examples("extending.md")
    del parameters.PARAMETERS["deep_water"], movement.MOVEMENT_COVARIATES["deep_water"]
    del parameters.PARAMETERS["deep_water_range"], detection.RANGE_COVARIATES["deep_water_range"]


def simulate_walk(coefficient, steps=1500):
    """Cells and detections of a walk on the grid that is drawn to deep water by `coefficient`."""
    rng, (x, y) = np.random.default_rng(1), SITE.grid.centres(np.arange(SEABED.size))
    moves = np.exp(-((x - x[:, None]) ** 2 + (y - y[:, None]) ** 2) / 130**2 + coefficient * SEABED.ravel() / 50)
    cells = [6 * 30 + 12]
    for _ in range(steps):
        cells.append(rng.choice(len(x), p=moves[cells[-1]] / moves[cells[-1]].sum()))
    distances_m = np.hypot(
        x[cells, None] - SITE.deployments["x"].to_numpy(), y[cells, None] - SITE.deployments["y"].to_numpy()
    )
    return cells, make_animal(
        map(
            tuple,
            np.argwhere(
                (rng.random(distances_m.shape) < 1 / (1 + np.exp(distances_m / 60 - 2.5))) & (distances_m < 400)
            ),
        )
    )


@pytest.mark.parametrize("coefficient", [-0.8, 0.8])
def test_a_new_covariate_is_fitted(recipes, coefficient):
    table = fit_model(SITE, [simulate_walk(coefficient)[1]], CONFIG).parameters.set_index("parameter")
    assert table.loc["ensemble.deep_water", "value"] == pytest.approx(coefficient, abs=0.35)


def test_new_likelihood_sharpens_the_track(recipes):
    cells, animal = simulate_walk(0, 200)
    sensors = pd.DataFrame({"time": START + np.arange(len(cells)) * STEP, "temperature": 13 - SEABED.flat[cells] / 50})
    likelihood, errors = recipes["build_temperature_likelihood"](replace(animal, sensors=sensors), 0.1), []
    for extra in ([], [likelihood]):
        track = locate(SITE, animal, "acpf", CONFIG, extra).track
        errors.append(np.abs(track["x"] - SITE.grid.centres(np.take(cells, (track["time"] - START) // STEP))[0]).mean())
    assert errors[1] < 0.8 * errors[0]

"""Compare the diving simulator with the parameters of Beale et al."""

import numpy as np
import pytest
from behaviour.diving_records import simulate_record


def test_simulated_behaviours_match_published_depths():
    diving = simulate_record(120, 0, switch=0.25)
    depths_by_day = diving.depths.depth.to_numpy()[:-1].reshape(120, 1440)
    behaviour = diving.truth.behaviour
    night_depths = depths_by_day[:, 10:350]
    day_depths = depths_by_day[:, 370:1070]
    assert night_depths[behaviour == "diel migration"].mean() == pytest.approx(12.2, abs=0.2)
    assert night_depths[behaviour == "diel migration"].std() == pytest.approx(4.2, abs=0.1)
    assert 185 < day_depths[behaviour == "diel migration"].mean() < 250
    assert day_depths[behaviour == "reverse migration"].mean() == pytest.approx(30, abs=0.5)
    assert 60 < night_depths[behaviour == "reverse migration"].mean() < 135
    assert np.median(depths_by_day[behaviour == "surface"]) == pytest.approx(1.3, abs=0.1)
    assert (depths_by_day[behaviour == "bounce diving"] > 100).mean() == pytest.approx(50 / 60, abs=0.02)
    assert np.abs(np.diff(depths_by_day.ravel())).max() <= 165.1
    assert 0.12 < behaviour.ne(behaviour.shift())[1:].mean() < 0.38

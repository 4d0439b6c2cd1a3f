import subprocess
import sys

import pandas as pd
import yaml
from fit.simulated_studies import MINIMAL_SETTINGS, get_seabed, get_site, simulate_fish

from finpath.files import read_json
from finpath.simulation.inputs import write_inputs


def run_workflow(directory, settings):
    (directory / "config.yaml").write_text(yaml.safe_dump(settings))
    command = [sys.executable, "-c", "from finpath.cli import app; app()", "run", "config.yaml", "--cores", "1"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_a_run_fits_validates_and_varies_and_its_frozen_fit_gives_the_same_track(tmp_path):
    inputs = write_inputs(tmp_path, get_seabed(), get_site().deployments, [simulate_fish("007", 400)])
    settings = MINIMAL_SETTINGS | {
        "inputs": inputs,
        "grid": {"cell_size": 100},
        "algorithms": ["acdcpf"],
        "behaviour": False,
    }
    results = tmp_path / "results"
    run_workflow(tmp_path, settings | {"sensitivity": True})
    assert "fitted" in set(pd.read_csv(results / "parameters.csv")["source"])
    assert set(read_json(results / "validation/verdict.json")["scores"]) == {"coa", "acpf", "acdcpf"}
    sensitivity = pd.read_csv(results / "sensitivity/maps.csv", dtype={"animal": str})
    assert sensitivity["animal"].tolist() == ["007"] * 4
    assert sensitivity["moved"].between(0.001, 0.9).all()

    track = (results / "animals/007/acdcpf/track.csv").read_bytes()
    run_workflow(tmp_path, settings | yaml.safe_load((results / "fit/frozen.yaml").read_text()))
    assert (results / "animals/007/acdcpf/track.csv").read_bytes() == track
    assert set(pd.read_csv(results / "parameters.csv")["source"]) == {"given"}

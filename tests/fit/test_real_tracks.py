"""Real detections with known positions, through the command that users type."""

import pandas as pd
from pyproj import Transformer
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

import finpath
from finpath.evaluation.study_scores import score_animal, score_study
from finpath.files import read_json
from finpath.study.store import read_animal, read_site
from workflow import tiny_study as tiny

pytestmark = requires_reference_data
CASE = REFERENCE_DATA_DIRECTORY / "truth/scirep_tow_8"


def run_and_score(directory, errors):
    config = finpath.config.load_config(CASE / "config.yaml")
    process = tiny.run_finpath(
        "run", CASE / "config.yaml", "--cores", "1", "--", "--config", f"errors={errors}", cwd=directory
    )
    assert process.returncode == 0, process.stdout
    results, site = finpath.open_results(directory / "results"), read_site(directory / "results/study")
    truth = pd.read_csv(CASE / "truth.csv")
    truth["time"] = pd.to_datetime(truth["time"], format="ISO8601").dt.tz_localize(None)
    truth["x"], truth["y"] = Transformer.from_crs(4326, site.grid.crs, always_xy=True).transform(truth.lon, truth.lat)
    track, animal = results.positions("tow", "acpf").track, read_animal(directory / "results/study", "tow")
    scores = score_study([score_animal(site, animal, track, truth, config.time_step, {}, pd.DataFrame())])
    return (
        scores,
        read_json(directory / "results/validation/verdict.json"),
        (directory / "results/report.html").read_text(),
    )


def test_default_model_covers_a_towed_tag_and_array_halves_agree(tmp_path):
    scores, verdict, page = run_and_score(tmp_path, "persistent")
    assert scores["coverage"] >= 0.9
    assert scores["over_coa"] <= 0.9
    assert 1 < scores["width"] < 3.6
    assert verdict["radii"]["outcome"] == "agreed"
    assert "surer than it should be" not in page


def test_published_model_undercovers_and_the_report_warns(tmp_path):
    scores, verdict, page = run_and_score(tmp_path, "independent")
    assert scores["coverage"] < 0.75
    assert verdict["radii"]["outcome"] == "failed"
    assert "surer than it should be" in page

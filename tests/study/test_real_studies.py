"""Record counts of published studies."""

import pytest
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath.config import load_config
from finpath.io.reasons import NoteKind
from finpath.study.build import build_study

pytestmark = requires_reference_data


@pytest.mark.parametrize("name", ["studies/skate", "studies/cod", "reference/flapper", "reference/patter"])
def test_no_detection_or_depth_is_dropped(name):
    counts = build_study(load_config(REFERENCE_DATA_DIRECTORY / name / "config.yaml")).counts.set_index("input")
    assert counts["dropped"].drop("receivers", errors="ignore").sum() == 0
    assert counts["used"].sum() > 0


def test_walleye_drops_mainly_detections_without_deployment():
    study = build_study(load_config(REFERENCE_DATA_DIRECTORY / "studies/walleye/config.yaml"))
    reasons = study.dropped["reason"][study.dropped["file"].astype(str).str.contains("detections")].astype(str)
    assert reasons.str.contains("no deployment").sum() == 97
    assert len(reasons) <= 100
    assert sum(len(animal.detections) for animal in study.animals.values()) + len(reasons) == 7180
    assert study.dropped["animal"].value_counts()["153"] >= 97
    assert NoteKind.DISCONNECTED_WATER not in set(study.notes["kind"])

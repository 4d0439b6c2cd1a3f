"""Which settings `finpath init --from` carries over from a config that it wrote earlier."""

from pathlib import Path

import pytest

from finpath.commands.config_edits import add_header, read_user_edits
from finpath.commands.config_text import render_config
from finpath.commands.discovery import DiscoveredFiles
from finpath.commands.proposals import Proposal, Proposals

PROPOSALS = Proposals(
    time_step=Proposal(120, "Measured."),
    range=Proposal(900, "Any wording.", is_guess=True),
    mobility=Proposal(240, "A guess in wording only."),
    cell_size=Proposal(500, "Any wording, " * 20),
)


def read_settings_after_edit(directory, body):
    (directory / "config.yaml").write_text(add_header(body, has_user_edits=False) + "seed: 7\n", encoding="utf-8")
    return read_user_edits(directory / "config.yaml").settings


def test_proposed_cell_size_is_not_carried_over(tmp_path):
    discovered = DiscoveredFiles()
    discovered.add_input("detections", Path(tmp_path, "detections.csv"), "")
    body = render_config(discovered, PROPOSALS, {}, tmp_path)
    assert "cell_size: 500" in body
    assert read_settings_after_edit(tmp_path, body) == {"detection": {}, "movement": {}, "seed": 7}


@pytest.mark.parametrize(
    ("comment", "expected_grid"),
    [
        pytest.param("The animals were heard up to 310 km apart, and smaller cells", None, id="earlier release"),
        pytest.param("To resolve the channel.", {"cell_size": 500}, id="user"),
    ],
)
def test_cell_size_is_carried_over_unless_an_earlier_release_proposed_it(comment, expected_grid, tmp_path):
    body = f"inputs: {{detections: detections.csv}}\ngrid:\n  cell_size: 500   # {comment}\n"
    assert read_settings_after_edit(tmp_path, body).get("grid") == expected_grid


def test_read_errors_replace_only_the_reasons_of_guesses():
    proposals = PROPOSALS.attribute_guesses_to_read_errors()
    assert "could not all be read" in proposals.range.reason
    assert (proposals.time_step, proposals.mobility) == (PROPOSALS.time_step, PROPOSALS.mobility)

from pathlib import Path

from finpath.model.parameter_table import format_parameter_table


def test_manual_holds_the_generated_table():
    page = (Path(__file__).parents[2] / "docs/model.md").read_text(encoding="utf-8")
    assert format_parameter_table() + "\n" in page, "run `make config`"

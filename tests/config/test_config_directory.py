from pathlib import Path

import pytest

from finpath.commands.config_directory import render_config_files
from finpath.config import load_config
from finpath.config.reference import list_settings
from finpath.jobs.digests import PACKAGE_DIRECTORY

CONFIG_DIRECTORY = Path(__file__).parents[2] / "config"


@pytest.mark.parametrize("name", ["README.md", "config.yaml"])
def test_generated_file_is_up_to_date(name):
    assert (CONFIG_DIRECTORY / name).read_text(encoding="utf-8") == render_config_files()[name], "run `make config`"


def test_every_setting_has_description():
    assert [setting.key for setting in list_settings() if not setting.description] == []


def test_checkout_config_matches_demo_written_by_init():
    demo_config = load_config(
        PACKAGE_DIRECTORY / "simulation/demo.yaml", base_directory=CONFIG_DIRECTORY / "../results/demo"
    )
    assert load_config(CONFIG_DIRECTORY / "config.yaml").to_dict() == demo_config.to_dict()

"""The documentation's links and examples. Those of docs/python.md need a finished run: see workflow/test_install.py."""

import re

import pytest
import yaml
from doc_examples import PAGES, ROOT, extract_examples, run_examples

from finpath.commands.init import write_demo_study
from finpath.config import Config, load_config
from finpath.planning.layouts import build_candidates
from finpath.planning.options import make_plan


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked_page = page.parent / target if target else page
        assert linked_page.exists(), target
        assert not anchor or anchor in find_anchors(linked_page), f"{target}#{anchor}"


def test_readme_links_to_every_page():
    readme, *other_pages = PAGES
    text = readme.read_text(encoding="utf-8")
    assert [page.name for page in other_pages if f"({page.relative_to(ROOT)})" not in text] == []


def test_config_examples_are_valid(tmp_path):
    blocks = [yaml.safe_load(block) for page in PAGES for block in extract_examples(page, "yaml")]
    assert len(blocks) > 5
    input_kinds = set(type(Config().inputs).model_fields)
    for block in blocks:
        settings = {"inputs": block} if set(block) <= input_kinds else block
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))
        load_config(tmp_path / "config.yaml")


def test_simulation_example_writes_a_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("simulation.md")
    assert load_config(tmp_path / "study/config.yaml").grid.cell_size == 75


def test_planning_example_works_with_the_demo(tmp_path):
    write_demo_study(tmp_path)
    (tmp_path / "plan.yaml").write_text(extract_examples(ROOT / "docs/planning.md", "yaml")[0])
    config = load_config(tmp_path / "plan.yaml")
    plan = make_plan(config, [str(tmp_path / "receivers.csv"), "regular:13"])
    study, _ = build_candidates(config, plan)
    assert len(study.site.deployments) == 26


def test_behaviour_example_finds_four_clusters():
    assert len(run_examples("behaviour.md")["result"].clusters) == 4

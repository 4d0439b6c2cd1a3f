"""The page's Behaviour section and its methods."""

from dataclasses import replace

import numpy as np
import pandas as pd
from report.example_run import DIVING_ANIMAL
from report.html_page import Page

from finpath.behaviour.classify import classify_days
from finpath.behaviour.features import compute_features
from finpath.behaviour.plots import list_plots
from finpath.behaviour.records import read_records
from finpath.behaviour.result import write_classification
from finpath.config.behaviour import Behaviour
from finpath.report.behaviour import describe_clusters
from finpath.report.fragments import read_fragment
from finpath.report.run_results import RunResults


def test_section_shows_physical_units_months_and_population_maps(example_results):
    text = Page(example_results / "report.html").text
    days = pd.read_csv(example_results / "behaviour/depth_statistics.csv")
    assert f"Maximum depth (m) {days.depth_max[:3].median():.3g} (" in text
    assert "Jan 2020 4 75% 25% Feb 2020 2 0% 100%" in text
    pictures = read_fragment("behaviour", RunResults(example_results)).pictures
    population_maps = [picture for picture in pictures if picture.name == "behaviour/maps"]
    assert [(picture.section, picture.animal) for picture in population_maps] == [("behaviour", None)]


def test_methods_state_cropping_offset_coverage_and_k(example_results):
    text = Page(example_results / "report.html").text
    for clause in ("(none was cropped)", "No sensor offset", "at least 70% of their readings", "k = 2 set in advance"):
        assert clause in text


def test_single_cluster_of_few_days_is_insufficient_and_has_no_comparison_plots(results_copy):
    config = Behaviour(timezone="UTC", padding="mean")
    [record] = read_records(results_copy / "study", [DIVING_ANIMAL], config)
    noise = np.random.default_rng(0).random(len(record.depths))
    record = replace(record, depths=record.depths.assign(depth=30 + noise))
    classification = classify_days([compute_features(record, config, 1800)], config)
    write_classification(classification, results_copy / "behaviour")
    assert len(classification.clusters) == 1 and "too few days to tell" in classification.notes["message"][0]
    assert not {"feature_means", "sequences", "calendar"} & {plot.name for plot in list_plots(classification)}
    results = RunResults(results_copy)
    results.fitted_config["behaviour"]["k"] = "auto"
    finding = describe_clusters(results)
    assert finding.startswith("The 6 days") and "are too few to tell" in finding

import fcntl
import shutil

import pytest
from report.example_run import run_analysis, write_inputs

from finpath.config import load_config
from finpath.evaluation.sensitivity import run_sensitivity_analysis, summarise_sensitivity
from finpath.files import write_csv, write_json
from finpath.fit.validation.folds import cross_validate, write_validation
from finpath.report.figures.animal import draw_animal_figures
from finpath.report.figures.behaviour import draw_behaviour_figures
from finpath.report.figures.sensors import draw_sensor_figures
from finpath.report.figures.study import draw_study_figures
from finpath.report.fragments import write_fragment
from finpath.report.page import write_report
from finpath.report.run_results import RunResults
from finpath.sensors.study_outputs import write_sensor_tables
from finpath.spaceuse.areas import rasterize_zones

SENSITIVITY_FACTOR = 1.1


@pytest.fixture(scope="session")
def example_results(tmp_path_factory, worker_id):
    """The read-only results directory of a complete run, which parallel workers share."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory if worker_id == "master" else base_directory.parent) / "example_run"
    directory.mkdir(exist_ok=True)
    with (directory / "lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not (directory / "results/report.html").exists():
            _write_results(load_config(write_inputs(directory)), directory / "results")
    return directory / "results"


@pytest.fixture
def results_copy(example_results, tmp_path):
    """A copy of `example_results` that a test may modify."""
    return shutil.copytree(example_results, tmp_path / "results", ignore=shutil.ignore_patterns("*.pdf"))


def _write_results(config, directory):
    study = run_analysis(config, directory)
    results = RunResults(directory)
    write_validation(cross_validate(study.site, study.animals.values(), config), directory / "validation")

    shortest = min(results.index.animals, key=lambda animal: animal.steps)
    baseline = results.reader.read_estimate(shortest.folder, "ac")
    sensitivity_config = config.model_copy(update={"sensitivity": SENSITIVITY_FACTOR})
    zone_areas = rasterize_zones(study.zones, study.site.grid)[:2]
    maps, residency = run_sensitivity_analysis(
        study.site, study.animals[shortest.name], "ac", sensitivity_config, baseline, *zone_areas
    )
    write_csv(maps, directory / "sensitivity/maps.csv")
    write_csv(residency, directory / "sensitivity/residency.csv")
    write_json(summarise_sensitivity(maps, residency, SENSITIVITY_FACTOR), directory / "sensitivity/verdict.json")

    write_sensor_tables(results.reader, config, directory)

    writers = {
        f"animals/{animal.folder}": draw_animal_figures(results, animal.name, animal.folder, directory)
        for animal in results.index.animals
    }
    writers["study"] = draw_study_figures(results, config.movement.mobility, config.time_step, directory)
    writers["sensors"] = draw_sensor_figures(results, directory)
    writers["behaviour"] = draw_behaviour_figures(results, directory)
    for name, writer in writers.items():
        assert writer.failures == []
        write_fragment(writer.fragment, name, directory)
    write_report(directory, directory / "report.html")

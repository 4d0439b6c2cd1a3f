"""Which jobs rerun when a study grows with each download, under the default model."""

import shutil
from types import SimpleNamespace

import pytest
from workflow.tiny_study import NORTH, WEST, read_modification_times, read_result_files, run_finpath, write_tiny_study

DEFAULT_MODEL = {"errors": "persistent", "algorithms": ["acpf"], "validate": False}
POU = "animals/a/acpf/pou.tif"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("incremental")
    study_directory = directory / "study"
    results_directory = directory / "results"

    def run_targets(*extra_targets):
        config = study_directory / "config.yaml"
        process = run_finpath("run", config, "--cores", 1, "--", POU, *extra_targets, cwd=directory)
        assert process.returncode == 0, process.stdout
        return SimpleNamespace(
            mtimes=read_modification_times(results_directory), files=read_result_files(results_directory)
        )

    def write_second_download(**settings):
        """Extend the deployments, insert a new receiver before the others, and add an animal."""
        write_tiny_study(study_directory, {"a": None}, **DEFAULT_MODEL, **settings)
        receivers_file = study_directory / "receivers.csv"
        header, *rows = receivers_file.read_text().replace("2020-02-01", "2020-08-01").splitlines()
        new_row = f"0,2020-03-01,2020-08-01,{WEST + 750},{NORTH - 650}"
        receivers_file.write_text("\n".join([header, new_row, *rows, ""]))
        with (study_directory / "detections.csv").open("a") as file:
            file.writelines(f"b,2020-04-01 12:{minute:02}:00,0\n" for minute in range(0, 40, 4))

    write_tiny_study(study_directory, {"a": None}, **DEFAULT_MODEL)
    runs = SimpleNamespace(initial=run_targets())
    write_second_download(refit=False, figures={"formats": ["png"]})
    runs.without_refit = run_targets("animals/b/acpf/pou.tif")
    shutil.rmtree(results_directory / "animals")
    runs.recomputed = run_targets()

    with (study_directory / "receivers.csv").open("a") as file:
        file.write(f"C,2019-12-01,2020-02-01,{WEST + 750},{NORTH - 450}\n")
    runs.with_concurrent_deployment = run_targets()
    write_second_download()
    runs.with_refit = run_targets()
    return runs


def test_download_without_refit_does_not_rerun_existing_tracks(runs):
    assert "animals/b/acpf/pou.tif" in runs.without_refit.files
    assert runs.without_refit.files["study/deployments.parquet"] != runs.initial.files["study/deployments.parquet"]
    for name in (POU, "fit/model.json"):
        assert runs.without_refit.mtimes[name] == runs.initial.mtimes[name]


def test_reused_track_equals_a_recomputed_track(runs):
    assert runs.recomputed.mtimes[POU] != runs.without_refit.mtimes[POU]
    assert runs.recomputed.files[POU] == runs.without_refit.files[POU]


def test_new_deployment_during_a_track_reruns_it(runs):
    assert runs.with_concurrent_deployment.files[POU] != runs.recomputed.files[POU]


def test_refit_reruns_existing_tracks(runs):
    assert runs.with_refit.files["fit/model.json"] != runs.initial.files["fit/model.json"]
    assert runs.with_refit.files[POU] != runs.recomputed.files[POU]

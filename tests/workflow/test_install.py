"""finpath installed outside the checkout, at a path with spaces. It uses this interpreter's installed dependencies."""

import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from doc_examples import run_examples
from workflow.tiny_study import ROOT, read_status, run_command

from finpath.errors import InputError

PIP = (sys.executable, "-m", "pip")
WORKING_DIRECTORY_NAME = "empty directory"


def run_checked(*command, cwd):
    """Run a command without the checkout on its path, check that it succeeds, and return its output."""
    process = run_command(list(map(str, command)), cwd, PYTHONPATH="", NUMBA_CACHE_DIR="")
    assert process.returncode == 0, process.stdout
    return process.stdout


def install_and_run_demo(requirement, directory, *options):
    environment = directory / "my env"
    working_directory = directory / WORKING_DIRECTORY_NAME
    working_directory.mkdir()
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    run_checked(*PIP, "--python", python, "install", "--no-deps", requirement, cwd=directory)
    site_packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    imported_file = run_checked(python, "-c", "import finpath; print(finpath.__file__)", cwd=working_directory)
    assert str(site_packages) in imported_file
    run_checked(environment / "bin/finpath", "init", "study", cwd=working_directory)
    run_checked(environment / "bin/finpath", "run", "study/config.yaml", "--cores", 2, *options, cwd=working_directory)
    assert sorted(path.name for path in working_directory.iterdir()) == ["results", "study"]
    return read_status(working_directory / "results")


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    """The working directory in which an installed wheel ran the demo."""
    directory = tmp_path_factory.mktemp("wheel")
    run_checked(*PIP, "wheel", "--no-deps", "--wheel-dir", directory, ROOT, cwd=directory)
    install_and_run_demo(next(directory.glob("finpath-*.whl")), directory)
    return directory / WORKING_DIRECTORY_NAME


def test_installed_wheel_runs_the_demo(demo_directory):
    rows = read_status(demo_directory / "results")
    assert rows["skate-1", "acdcpf"] == rows["skate-4", "acpf"] == rows["skate-4", "coa"] == ("done", "")
    assert (demo_directory / "results/behaviour/days.csv").exists()
    assert (demo_directory / "results/report.html").exists()


def test_python_api_examples_agree_with_the_workflow(demo_directory, monkeypatch):
    monkeypatch.chdir(demo_directory)
    namespace = run_examples("python.md")
    computed = namespace["found"]
    stored = namespace["results"].positions("skate-1")
    np.testing.assert_allclose(computed.pou, stored.pou, rtol=3e-4, atol=1e-7)  # Maps are stored with 12 bits.
    np.testing.assert_allclose(computed.track[["x", "y"]], stored.track[["x", "y"]], atol=0.5)  # Rounded to 1 m.
    assert stored.paths.sel(path=0).x.equals(computed.paths.sel(path=0).x)
    assert float(namespace["first_hour"].sum()) == pytest.approx(1, abs=1e-4)
    with pytest.raises(InputError, match="no acdcpf result for 'skate-4'"):
        namespace["results"].positions("skate-4")
    with pytest.raises(InputError, match="no animal called 'cod'"):
        namespace["study"].locate("cod")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_install_from_git_url_computes_centres_of_activity(tmp_path):
    options = ("--", "--config", "algorithms=[coa]", "behaviour=False")
    rows = install_and_run_demo(f"git+{ROOT.as_uri()}", tmp_path, *options)
    assert rows["skate-1", "coa"] == ("done", "")

"""Each job depends on exactly the settings and source files that it uses."""

import ast
import shutil
import sys
from pathlib import Path

import pytest
from workflow.tiny_study import ROOT, SETTINGS, run_command

from finpath.config import parse_config
from finpath.jobs.digests import PACKAGE_DIRECTORY, _find_imports, find_transitive_dependencies
from finpath.jobs.settings import get_track_settings, needs_fit

MAP_ALGORITHMS = ("dc", "ac", "acdc", "acpf", "dcpf", "acdcpf")
PF_ALGORITHMS = {"acpf", "dcpf", "acdcpf"}
GAMMA_KERNEL = {"kernel": "gamma", "shape": 1, "scale": 9}


def build_config(**overrides):
    return parse_config(SETTINGS | overrides, Path())


@pytest.mark.parametrize(
    ("overrides", "expected_algorithms"),
    [
        ({"behaviour": {"k": 4}, "coa": {"interval": "1h"}, "particles": 50, "validate": True}, set()),
        ({"figures": {"formats": ["png"]}, "groups": ["sex"], "space_use": {"bandwidth": 50}, "refit": False}, set()),
        ({"paths": 0}, PF_ALGORITHMS),
        ({"seed": 2}, PF_ALGORITHMS),
        ({"movement": {"mobility": 250, "states": {"active": GAMMA_KERNEL}}}, PF_ALGORITHMS),
        ({"save_maps": True}, {"dc", "ac", "acdc"}),
        ({"depth": {"error": 9}}, {"dc", "acdc", "dcpf", "acdcpf"}),
        ({"detection": {"range": 250, "alpha": 3, "beta": 0.01}}, {"ac", "acdc", "acpf", "acdcpf"}),
        ({"max_gap": "1d"}, set(MAP_ALGORITHMS)),
    ],
)
def test_setting_affects_only_the_algorithms_that_use_it(overrides, expected_algorithms):
    affected_algorithms = {
        algorithm
        for algorithm in MAP_ALGORITHMS
        if get_track_settings(build_config(**overrides), algorithm) != get_track_settings(build_config(), algorithm)
    }
    assert affected_algorithms == expected_algorithms


@pytest.mark.parametrize(
    ("overrides", "expected_algorithms"),
    [
        ({}, set()),
        ({"depth": None}, {"dc", "acdc", "dcpf", "acdcpf"}),
        ({"movement": {"mobility": 250}}, PF_ALGORITHMS),
        ({"movement": {"mobility": 250, "states": {"active": GAMMA_KERNEL | {"scale": "fit"}}}}, PF_ALGORITHMS),
        ({"detection": {"range": 250}}, {"ac", "acdc", "acpf", "acdcpf"}),
    ],
)
def test_only_algorithms_with_free_parameters_depend_on_the_fit(overrides, expected_algorithms):
    config = build_config(**overrides)
    assert {algorithm for algorithm in (*MAP_ALGORITHMS, "coa") if needs_fit(config, algorithm)} == expected_algorithms


def list_package_dependencies(script_name):
    files = find_transitive_dependencies(ROOT / "scripts" / script_name)
    return {file.relative_to(PACKAGE_DIRECTORY).as_posix() for file in files if file.is_relative_to(PACKAGE_DIRECTORY)}


def test_script_depends_only_on_its_transitive_imports_and_their_data_files():
    track_dependencies = list_package_dependencies("track.py")
    assert {"algorithms/particles/solver.py", "grid/distance.py"} <= track_dependencies
    assert not any(
        name.startswith(("behaviour/", "io/formats/", "spaceuse/", "report/")) for name in track_dependencies
    )
    assert "algorithms/solve.py" not in list_package_dependencies("coa.py")
    assert "simulation/demo.yaml" in list_package_dependencies("demo.py")


def copy_minimal_package(directory):
    """Create a package called finpath in `directory` that has only the real digest code, and return its path."""
    package = directory / "finpath"
    shutil.copytree(PACKAGE_DIRECTORY / "jobs", package / "jobs", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(PACKAGE_DIRECTORY / "files.py", package)
    (package / "__init__.py").touch()
    return package


def run_python(code, directory):
    process = run_command([sys.executable, "-Bc", code], directory)
    assert process.returncode == 0, process.stdout
    return process.stdout.strip()


@pytest.mark.parametrize(
    "statement",
    [
        "lazy import finpath.deferred",
        "lazy from finpath import deferred",
        "lazy from finpath.deferred import (\n    X,\n)",
    ],
)
def test_code_digest_changes_with_a_lazily_imported_module(statement, tmp_path):
    package = copy_minimal_package(tmp_path)
    (package / "pipeline/scripts").mkdir(parents=True)
    (package / "pipeline/scripts/job.py").write_text(f"{statement}\n")

    def compute_digest_after_writing(module_name, source):
        (package / f"{module_name}.py").write_text(source)
        return run_python("from finpath.jobs.digests import *; print(compute_code_digest('job.py'))", tmp_path)

    original_digest = compute_digest_after_writing("deferred", "X = 1\n")
    assert compute_digest_after_writing("unrelated", "X = 2\n") == original_digest
    assert compute_digest_after_writing("deferred", "X = 2\n") != original_digest


def write_kernel(package, name, expression, imports=""):
    source = f"from numba import njit\n{imports}\n@njit(cache=True)\ndef {name}(x):\n    return {expression}\n"
    (package / f"{name}.py").write_text(source)


def call_outer_kernel(directory):
    """Return the kernel's result and its number of cache hits, separated by a space."""
    setup = "from finpath.jobs import use_kernel_cache; use_kernel_cache(); from finpath.outer import outer"
    return run_python(f"{setup}; print(outer(1), len(outer.stats.cache_hits))", directory)


def test_kernel_cache_is_invalidated_when_a_callee_changes(tmp_path, monkeypatch):
    package = copy_minimal_package(tmp_path)
    write_kernel(package, "outer", "inner(x)", "from finpath.inner import inner")
    write_kernel(package, "inner", "x + 1")
    # A file in place of the cache directory makes it unwritable even for root.
    (package / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(package / "__pycache__"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    assert call_outer_kernel(tmp_path) == "2 0"
    assert call_outer_kernel(tmp_path) == "2 1"
    write_kernel(package, "inner", "x + 2")
    assert call_outer_kernel(tmp_path) == "3 0"
    assert len(list(tmp_path.glob(".snakemake/cache/**/outer*.nbc"))) == 1


def test_import_regex_finds_every_import_in_the_ast():
    for file in [*PACKAGE_DIRECTORY.rglob("*.py"), *(ROOT / "scripts").glob("*.py")]:
        source = file.read_text("utf-8")
        imported_names = set()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                imported_names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file}: a relative import would be missed"
                imported_names |= {f"{node.module}.{alias.name}" for alias in node.names}
        assert {name for name in imported_names if name.startswith("finpath")} <= set(_find_imports(source)), file

"""Time `finpath run` in a subprocess, using this checkout or an earlier commit."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from finpath.config import load_config
from finpath.jobs.plan import estimate_results_megabytes, estimate_run_costs
from finpath.paper import design
from finpath.paper.scenarios import ArrayScenario
from finpath.simulation.inputs import write_inputs
from finpath.study.applicability import plan_algorithms
from finpath.study.build import build_study
from finpath.study.store import build_index

ROOT = Path(__file__).parents[1]
BASELINE_COMMIT = "0221412"

# These scripts also run under `BASELINE_COMMIT`, so they use only names that it has.
_CLI_SCRIPT = "from finpath.cli import app; app()"
_LOCATE_SCRIPT = """
import sys, time, finpath
study = finpath.load_study(sys.argv[1])
study.fit
start = time.process_time()
study.locate(study.animals[0], "acpf")
print(time.process_time() - start)
"""
_STUB_LOGGER_PLUGIN = """
from snakemake_interface_logger_plugins.base import LogHandlerBase
class LogHandler(LogHandlerBase): pass
"""


class ResourceUsage(NamedTuple):
    """The resources that a subprocess and its children used."""

    cpu_seconds: float
    wall_seconds: float
    peak_memory_gb: float
    """Of the largest process."""
    output_mb: float = 0


def measure_pipeline(config_path: Path, cores: int = 1, checkout: Path = ROOT) -> ResourceUsage:
    """Measure `finpath run` from the input files to the report. The results are discarded."""
    usage, _ = run_in_checkout([_CLI_SCRIPT, "run", config_path, "--cores", str(cores)], checkout)
    return usage


def measure_locate(config_path: Path, checkout: Path) -> ResourceUsage:
    """Measure the CPU time of ACPF on the first animal, excluding the fit. Memory is that of the entire process."""
    usage, output = run_in_checkout([_LOCATE_SCRIPT, config_path], checkout)
    return usage._replace(cpu_seconds=float(output.split()[-1]))


def run_in_checkout(arguments: list[Any], checkout: Path) -> tuple[ResourceUsage, str]:
    """Run `python -c` with `checkout` on the path, in a temporary directory. Return its usage and its output."""
    with TemporaryDirectory() as working_directory, Path(working_directory, "output.txt").open("w+") as output_file:
        environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-c", *arguments],
            cwd=working_directory,
            env=environment,
            stdout=output_file,
            stderr=output_file,
        )
        _, wait_status, rusage = os.wait4(process.pid, 0)
        output_file.seek(0)
        output = output_file.read()
        if wait_status:
            sys.exit(output)
        usage = ResourceUsage(
            cpu_seconds=rusage.ru_utime + rusage.ru_stime,
            wall_seconds=time.perf_counter() - start,
            peak_memory_gb=rusage.ru_maxrss * 1024 / 1e9,
            output_mb=sum(path.stat().st_size for path in Path(working_directory).rglob("*") if path.is_file()) / 1e6,
        )
    return usage, output


def estimate_usage(config_path: Path) -> tuple[float, float]:
    """Return the CPU seconds and the megabytes of results that `finpath check` predicts."""
    config = load_config(config_path)
    study = build_study(config)
    index = build_index(study)
    algorithms = plan_algorithms(study, config).algorithms
    cpu_seconds = sum(cost.seconds for cost in estimate_run_costs(config, index, algorithms).values())
    return cpu_seconds, estimate_results_megabytes(config, index, algorithms)


@cache
def prepare_checkout(commit: str | None = None) -> Path:
    """Return the path of this checkout, or of `commit` exported from git, with its bytecode and kernels compiled."""
    checkout = ROOT / f".benchmarks_cache/{commit}" if commit else ROOT
    if commit and not checkout.exists():
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(checkout, filter="data")
        # Snakemake loads every installed plugin, and this checkout's plugin cannot import the earlier finpath.
        plugin_directory = checkout / "src/snakemake_logger_plugin_finpath"
        plugin_directory.mkdir(exist_ok=True)
        (plugin_directory / "__init__.py").write_text(_STUB_LOGGER_PLUGIN)
    compileall.compile_dir(checkout / "src", quiet=1)
    with TemporaryDirectory() as study_directory:
        measure_pipeline(_write_warm_up_study(Path(study_directory)), checkout=checkout)
    return checkout


def _write_warm_up_study(output_directory: Path) -> Path:
    """Write one walk of 500 steps among 25 receivers, with movement and depth left to fit. Return the config path."""
    scenario = ArrayScenario(design.BASIN, design.ILLUSTRATED_ARRAY)
    animals = [scenario.simulate_animal("fish-1", 1)]
    settings = design.build_simulation_settings(design.BASIN) | {
        "errors": "persistent",
        "algorithms": ["coa", "acpf", "acdcpf"],
        "movement": {"mobility": 500},
        "inputs": write_inputs(output_directory, scenario.seabed, scenario.deployments, animals),
    }
    del settings["depth"]
    return write_config(settings, output_directory)


def write_config(settings: dict[str, Any], output_directory: Path) -> Path:
    """Write `settings` to config.yaml, and return its path."""
    config_path = output_directory / "config.yaml"
    config_path.write_text(yaml.safe_dump(settings))
    return config_path

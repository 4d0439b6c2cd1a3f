"""A study that is solved almost instantly, and helpers to run it and to inspect its results."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import rasterio
import yaml
from affine import Affine

ROOT = Path(__file__).parents[2]
WEST = 500_000
NORTH = 6_200_000
SETTINGS = {
    "inputs": {name: f"{name}.csv" for name in ("detections", "receivers", "depths")} | {"bathymetry": "seabed.tif"},
    "timezone": "UTC",
    "errors": "independent",
    "detection": {"range": 250, "alpha": 2, "beta": 0.01},
    "movement": {"mobility": 250, "states": {"active": {"kernel": "gamma", "shape": 2, "scale": 50}}},
    "depth": {"error": 6, "outliers": 0},
    "algorithms": ["acdcpf"],
    "paths": 3,
    "behaviour": False,
}
CAPTURE_OUTPUT = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def write_tiny_study(directory, depths_by_animal, **settings):
    """Write the inputs and the config, and return the config's path.

    `depths_by_animal` gives each animal's depth at 12:20: 30 m matches the bathymetry, 500 m matches no cell, and
    None means that the animal has no depth tag. `settings` override `SETTINGS`.
    """
    directory.mkdir(parents=True, exist_ok=True)
    if not (directory / "seabed.tif").exists():
        bathymetry = np.tile(np.linspace(20, 40, 14, dtype=np.float32), (10, 1))
        profile = {"crs": "EPSG:32629", "transform": Affine(100, 0, WEST, 0, -100, NORTH), "height": 10, "width": 14}
        with rasterio.open(directory / "seabed.tif", "w", count=1, dtype="float32", **profile) as raster:
            raster.write(bathymetry, 1)

    receivers = [("receiver", "start", "end", "x", "y")]
    for receiver, x_offset in (("A", 450), ("B", 950)):
        receivers.append((receiver, "2019-12-01", "2020-02-01", WEST + x_offset, NORTH - 450))
    detections = [("animal", "time", "receiver")]
    depths = [("animal", "time", "depth")]
    for animal, depth_m in depths_by_animal.items():
        for minute, receiver in ((0, "A"), (4, "A"), (40, "B"), (44, "B")):
            detections.append((animal, f"2020-01-01 12:{minute:02}:00", receiver))
        if depth_m:
            for minute in range(0, 46, 2):
                depths.append((animal, f"2020-01-01 12:{minute:02}:00", depth_m if minute == 20 else 30 + minute / 100))

    for name, rows in (("receivers", receivers), ("detections", detections), ("depths", depths)):
        with (directory / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    (directory / "config.yaml").write_text(yaml.safe_dump(SETTINGS | settings))
    return directory / "config.yaml"


def build_command(program, *arguments):
    launcher = {"finpath": ["-c", "from finpath.cli import app; app()"], "snakemake": ["-m", "snakemake"]}[program]
    return [sys.executable, *launcher, *map(str, arguments)]


def run_command(command, cwd, **environment):
    """Return the completed process, with its stderr merged into `stdout`."""
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, timeout=1200, **CAPTURE_OUTPUT)


def run_finpath(*arguments, cwd, **environment):
    return run_command(build_command("finpath", *arguments), cwd, **environment)


def run_snakemake(*arguments, cwd, **environment):
    return run_command(build_command("snakemake", *arguments), cwd, **environment)


def read_status(results_directory):
    """Return the (status, reason) of each (animal, algorithm) in status.csv."""
    with (results_directory / "status.csv").open(encoding="utf-8", newline="") as file:
        return {(row["animal"], row["algorithm"]): (row["status"], row["reason"]) for row in csv.DictReader(file)}


def _list_files(directory):
    return {path.relative_to(directory).as_posix(): path for path in directory.rglob("*") if path.is_file()}


def snapshot_all_files(directory):
    """Return the modification time and content of every file, except the cache that Snakemake writes in a dry run."""
    files = {name: path for name, path in _list_files(directory).items() if ".snakemake/iocache/" not in name}
    return {name: (path.stat().st_mtime_ns, path.read_bytes()) for name, path in files.items()}


def read_modification_times(results_directory):
    files = _list_files(results_directory)
    return {name: path.stat().st_mtime_ns for name, path in files.items() if not name.startswith(".")}


def read_result_files(results_directory):
    """Return the content of every file, except logs and hidden files."""
    return {
        name: path.read_bytes()
        for name, path in _list_files(results_directory).items()
        if not name.startswith((".", "logs/")) and not path.name.startswith(".")
    }

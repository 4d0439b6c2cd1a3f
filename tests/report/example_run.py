"""A small study whose names need escaping, and an in-process run of the analysis on it."""

import csv
import json

import numpy as np
import pandas as pd
import rasterio
import shapely
import yaml
from affine import Affine
from sites import NORTH, WEST

from finpath.algorithms.containers.coa import compute_centres_of_activity
from finpath.behaviour.classify import classify_days
from finpath.behaviour.feature_files import write_features
from finpath.behaviour.features import compute_features
from finpath.behaviour.records import read_records
from finpath.behaviour.result import write_classification
from finpath.files import read_csv, write_csv, write_json
from finpath.fit.fit_result import build_unfitted_result, write_fit
from finpath.fit.stages import fit_model
from finpath.jobs.status import StatusRow, build_provenance
from finpath.locate import locate
from finpath.results.estimate_files import write_estimate
from finpath.spaceuse import animal_outputs, detection_outputs, study_outputs
from finpath.study.build import build_study
from finpath.study.index import build_animal_slugs
from finpath.study.store import write_study

DIVING_ANIMAL = "</script><b>{{ 7*7 }}\"'"
GAP_ANIMAL = "../$x^$ 魚"
SPARSE_ANIMAL = "=1+1"
WEST_ZONE = "<i>Réserve $\\nope$"
EAST_ZONE = "East bank"
OFF_GRID_ZONE = "Elsewhere"
WEST_STATION = "_<u>Ж</script>"
PERIOD = "<s>$spawn_$"
CLUSTER = "<em>$a_$"
GROUP = "<u>$wild_"
ALGORITHMS = {DIVING_ANIMAL: ["acdcpf", "coa"], GAP_ANIMAL: ["acpf"], SPARSE_ANIMAL: ["ac"]}
START = pd.Timestamp("2020-01-28")
TIME_STEP = pd.Timedelta("30min")
DAY_COUNT = 6
CONFIG = {
    "inputs": {name: f"{name}.csv" for name in ("detections", "receivers", "depths", "animals")}
    | {"bathymetry": "seabed.tif", "habitat": "habitat.tif", "zones": {"path": "zones.geojson", "name": "name"}},
    "timezone": "Europe/London",  # UTC in winter. With "UTC" itself, days would follow solar time.
    "time_step": "30min",
    "max_gap": "1d",
    "detection": {"range": 250, "alpha": 1.75, "beta": 0.0125},
    "movement": {"mobility": 260, "states": {"active": {"kernel": "gamma", "shape": 2, "scale": 55}}},
    "depth": {"error": 6.5},
    "errors": "independent",
    "paths": 20,
    "space_use": {"periods": [{"name": PERIOD, "start": "2020-01-28", "end": "2020-01-29"}]},
    "behaviour": {"k": 2, "timezone": "UTC", "padding": "mean", "names": {1: CLUSTER}},
}


def write_inputs(directory):
    """Write the study, and return the path of its config.

    DIVING_ANIMAL rests in the west for three days, then dives in the east. GAP_ANIMAL is undetected for four days.
    SPARSE_ANIMAL has two detections.
    """
    _write_spatial_inputs(directory)
    steps = np.arange(48 * DAY_COUNT + 1)
    depths = (np.interp(steps, (130, 148), (29, 51)) + np.where(steps < 148, 0.1, 5) * np.sin(steps)).round(2)
    # An outlier below any seabed. It lies just after the last complete day, so that no cluster forms around it.
    depths[-1] = 68
    detections = [
        *((DIVING_ANIMAL, step, WEST_STATION if step < 140 else "East") for step in steps[::4] if not 130 < step < 150),
        *((GAP_ANIMAL, step, WEST_STATION) for step in (*range(0, 48, 2), *range(240, 288, 2))),
        (GAP_ANIMAL, 21, "East"),
        (SPARSE_ANIMAL, 0, "East"),
        (SPARSE_ANIMAL, 6, "East"),
    ]
    tables = {
        "receivers": [
            ("receiver", "start", "end", "x", "y"),
            (WEST_STATION, "2020-01-01", "2020-03-01", WEST + 550, NORTH - 750),
            ("East", "2020-01-01", "2020-03-01", WEST + 1850, NORTH - 750),
            ("Late", "2020-02-01T06:00Z", "2020-03-01", WEST + 150, NORTH - 1350),
        ],
        "animals": [("animal", "group"), (DIVING_ANIMAL, GROUP), (GAP_ANIMAL, GROUP), (SPARSE_ANIMAL, "007")],
        "detections": [
            ("animal", "time", "receiver"),
            *((animal, START + step * TIME_STEP, receiver) for animal, step, receiver in detections),
        ],
        "depths": [
            ("animal", "time", "depth"),
            *((DIVING_ANIMAL, START + step * TIME_STEP, depths[step]) for step in steps),
        ],
    }
    for name, rows in tables.items():
        with (directory / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    (directory / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    return directory / "config.yaml"


def _write_spatial_inputs(directory):
    bathymetry = np.tile(np.linspace(20, 60, 24, dtype=np.float32), (14, 1))
    bathymetry[:3, 8:14] = np.nan
    profile = {"crs": "EPSG:32629", "transform": Affine(100, 0, WEST, 0, -100, NORTH), "height": 14, "width": 24}
    for name, values in (("seabed", bathymetry), ("habitat", np.float32(bathymetry > 40))):
        with rasterio.open(
            directory / f"{name}.tif", "w", count=1, dtype="float32", nodata=np.nan, **profile
        ) as raster:
            raster.write(values, 1)
    features = []
    for name, west, east in ((WEST_ZONE, 0, 1200), (EAST_ZONE, 1200, 2400), (OFF_GRID_ZONE, 9000, 9500)):
        box = shapely.box(WEST + west, NORTH - 1400, WEST + east, NORTH)
        features.append({"type": "Feature", "properties": {"name": name}, "geometry": box.__geo_interface__})
    crs = {"type": "name", "properties": {"name": "EPSG:32629"}}
    collection = {"type": "FeatureCollection", "crs": crs, "features": features}
    (directory / "zones.geojson").write_text(json.dumps(collection))


def run_analysis(config, directory):
    """Write the results that the workflow makes before the figures, and return the study."""
    study = build_study(config)
    write_study(study, directory / "study")
    write_csv(study.notes, directory / "inputs/notes.csv")
    fit = build_unfitted_result(config.model)
    if config.errors == "persistent":
        fit = fit_model(study.site, study.animals.values(), config)
    write_fit(fit, directory)
    fitted_config = config.model_copy(update=dict(fit.model))
    slugs = build_animal_slugs(study.animals)
    context = animal_outputs.SpaceUseContext(
        study.site, study.zones, study.habitat, fitted_config, directory, directory
    )
    _write_positions(study, fitted_config, context, slugs, directory)
    _write_behaviour(study, fitted_config, context, slugs[DIVING_ANIMAL], directory)
    write_json(build_provenance(config, {str(config.inputs.detections[0].path): ""}), directory / "provenance.json")
    write_status(directory, StatusRow(SPARSE_ANIMAL, "behaviour", "skipped", "no depths"))
    return study


def _write_positions(study, config, context, slugs, directory):
    site = study.site
    partial_tables = []
    for name, animal in study.animals.items():
        slug = slugs[name]
        for algorithm in ALGORITHMS[name]:
            estimate_directory = directory / "animals" / slug / algorithm
            if algorithm == "coa":
                write_csv(
                    compute_centres_of_activity(site, animal, config.coa.interval), estimate_directory / "coa.csv"
                )
            else:
                write_estimate(locate(site, animal, algorithm, config), site.grid, estimate_directory)
            tables = animal_outputs.write_animal_outputs(context, animal, slug, [algorithm], ALGORITHMS[name])
            animal_outputs.write_partial_tables(tables, directory / "parts/space_use" / slug / algorithm)
        partial_tables.append(animal_outputs.read_partial_tables(sorted(directory.glob(f"parts/space_use/{slug}/*"))))
    study_outputs.write_study_tables(context, partial_tables, (), directory)
    detection_outputs.write_detection_tables(context, study.animals.values())
    detection_outputs.write_presence(context, study.animals.values(), partial_tables)
    detection_outputs.write_fates(context, study.animals.values(), partial_tables)
    completed = {(slug, algorithm) for name, slug in slugs.items() for algorithm in ALGORITHMS[name]}
    study_outputs.write_pairs(context, [(study.animals[name], slug) for name, slug in slugs.items()], completed)


def _write_behaviour(study, config, context, slug, directory):
    [record] = read_records(directory / "study", [DIVING_ANIMAL], config.behaviour)
    features = compute_features(record, config.behaviour, TIME_STEP.seconds)
    write_features(features, directory / "behaviour/animals" / slug)
    write_classification(classify_days([features], config.behaviour), directory / "behaviour")
    days = read_csv(directory / "behaviour/days.csv", text_columns=("animal",), time_columns=("start", "end"))
    tables = animal_outputs.write_behaviour_outputs(context, study.animals[DIVING_ANIMAL], slug, ["acdcpf"], days)
    study_outputs.write_study_tables(context, [tables], (), directory)


def write_status(directory, *rows):
    write_csv(pd.DataFrame(rows, columns=StatusRow._fields), directory / "status.csv")

"""Measure the report's size and CPU time as the animals of a finished run are duplicated.

python -m benchmarks.report RESULTS
"""

import argparse
import shutil
from functools import partial
from itertools import combinations, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.measure import measure_cpu_seconds
from finpath.files import read_csv, read_json, write_csv, write_json
from finpath.report.figures.animal import draw_animal_figures
from finpath.report.page import write_report
from finpath.report.run_results import RunResults

_PER_ANIMAL_PATH_TEMPLATES = ("study/animals/{}", "animals/{}", "report_parts/animals/{}.json")


def replicate_animals(source_directory: Path, output_directory: Path, animal_count: int) -> None:
    """Copy a run's results, duplicating its animals under new names until there are `animal_count`."""
    ignored = shutil.ignore_patterns("jobs", "logs", "figures", ".snakemake")
    shutil.copytree(source_directory, output_directory, ignore=ignored)

    index_path = output_directory / "study/index.json"
    index = read_json(index_path)
    copy_indices = range(len(index["animals"]), animal_count)
    originals = {f"copy-{copy_index}": entry for copy_index, entry in zip(copy_indices, cycle(index["animals"]))}
    for name, original in originals.items():
        for template in _PER_ANIMAL_PATH_TEMPLATES:
            (output_directory / template.format(name)).symlink_to(
                output_directory / template.format(original["folder"])
            )
    index["animals"] += [original | {"name": name, "folder": name} for name, original in originals.items()]
    write_json(index, index_path)

    behaviour_path = output_directory / "report_parts/behaviour.json"
    if behaviour_path.exists():
        fragment = read_json(behaviour_path)
        for name, original in originals.items():
            fragment["pictures"] += [
                figure | {"animal": name} for figure in fragment["pictures"] if figure["animal"] == original["name"]
            ]
        write_json(fragment, behaviour_path)

    for table_path in [*output_directory.glob("*.csv"), *output_directory.glob("*/*.csv")]:
        if "animal" not in pd.read_csv(table_path, nrows=0):
            continue
        table = read_csv(table_path, text_columns=("animal",))
        if table_path.name == "pairs.csv" and len(table):
            pairs = pd.DataFrame(combinations(originals, 2), columns=["animal", "other"])
            new_rows = [pairs.join(table.drop(columns=["animal", "other"]).head(1), how="cross")]
        else:
            new_rows = [
                table[table["animal"] == original["name"]].assign(animal=name) for name, original in originals.items()
            ]
        write_csv(pd.concat([table, *new_rows]), table_path)


def main() -> None:
    """Print the time to draw each animal's figures, and the size and time of the page for 25 to 400 animals."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    source_directory = parser.parse_args().results
    results = RunResults(source_directory)
    with TemporaryDirectory() as temporary_directory:
        working_directory = Path(temporary_directory)
        for animal in results.index.animals:
            seconds = measure_cpu_seconds(
                partial(draw_animal_figures, results, animal.name, animal.folder, working_directory)
            )
            print(f"figures of {animal.name}: {seconds:.1f} s")
        for animal_count in (25, 100, 400):
            results_directory = working_directory / str(animal_count)
            report_path = results_directory / "report.html"
            replicate_animals(source_directory, results_directory, animal_count)
            seconds = measure_cpu_seconds(partial(write_report, results_directory, report_path))
            megabytes = report_path.stat().st_size / 1e6
            print(
                f"{animal_count} animals: {megabytes:.1f} MB, page in {1000 * seconds / animal_count:.0f} ms per animal"
            )


if __name__ == "__main__":
    main()

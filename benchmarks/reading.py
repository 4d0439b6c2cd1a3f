"""Measure the time and memory of reading detections, in several file formats.

`python -m benchmarks.reading [ROWS]` reads two sizes. With `--against CHECKOUT` it compares CPU time with that of
another checkout of finpath.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

_ROWS_PER_BLOCK = 250_000
_REPEATS = 5
_VUE_HEADER = (
    "Date and Time (UTC),Receiver,Transmitter,Transmitter Name,Transmitter Serial,Sensor Value,Sensor Unit,"
    "Station Name,Latitude,Longitude"
)


class FileFormat(NamedTuple):
    """A layout of a detections file."""

    header: str
    format_lines: Callable[[pd.Series, pd.Series, pd.Series], pd.Series]
    """Builds the lines from ISO 8601 times, tag IDs and receiver IDs."""


class Measurement(NamedTuple):
    """The cost of reading one file."""

    record_count: int
    cpu_seconds: float
    peak_memory_gb: float


def _format_generic(times: pd.Series, tags: pd.Series, receivers: pd.Series) -> pd.Series:
    return tags + "," + times + "Z," + receivers


def _format_vue(times: pd.Series, tags: pd.Series, receivers: pd.Series) -> pd.Series:
    return times + ",VR2W-" + receivers + ",A69-1601-" + tags + ",,,17,ADC,Reef,+56.4,-5.6"


def _format_vue_with_names(times: pd.Series, tags: pd.Series, receivers: pd.Series) -> pd.Series:
    transmitter_fields = "A69-1601-" + tags + ",Cod " + tags + ",1300" + tags
    return times + ",VR2W-" + receivers + "," + transmitter_fields + ",17,ADC,Reef " + receivers + ",+56.4,-5.6"


def _format_day_first(times: pd.Series, tags: pd.Series, receivers: pd.Series) -> pd.Series:
    day_first_times = times.str[8:10] + "." + times.str[5:7] + "." + times.str[:4] + " " + times.str[11:]
    return tags + ";" + day_first_times + ";" + receivers


def _format_quoted_commas(times: pd.Series, tags: pd.Series, receivers: pd.Series) -> pd.Series:
    return _format_generic(times, tags, receivers) + ',"Reef, north"'


FORMATS = {
    "plain": FileFormat("animal,time,receiver", _format_generic),
    "VUE": FileFormat(_VUE_HEADER, _format_vue),
    "VUE, with names": FileFormat(_VUE_HEADER, _format_vue_with_names),
    "local time, day first": FileFormat("animal;time;receiver", _format_day_first),
    "quoted commas": FileFormat("animal,time,receiver,note", _format_quoted_commas),
}


def _to_strings(values: np.ndarray) -> pd.Series:
    return pd.Series(pa.array(values).cast(pa.string()), dtype="str")


def write_detections(path: Path, file_format: FileFormat, row_count: int) -> None:
    """Write one detection per second from 1 April, so that the first 17 million include no daylight saving change."""
    rng = np.random.default_rng(1)
    with path.open("w") as file:
        file.write(file_format.header + "\n")
        for start in range(0, row_count, _ROWS_PER_BLOCK):
            times = np.datetime64("2020-04-01T00:00:00") + np.arange(start, min(start + _ROWS_PER_BLOCK, row_count))
            tags = _to_strings(rng.integers(1, 301, len(times)))
            receivers = _to_strings(rng.integers(100_000, 100_300, len(times)))
            iso_times = _to_strings(times).str.replace(" ", "T")
            file.write("\n".join(file_format.format_lines(iso_times, tags, receivers).tolist()) + "\n")


def measure_reading(path: Path) -> Measurement:
    """Read the detections in `path` with the checkout that this process selected."""
    # finpath is imported only now, after `_select_checkout`. Earlier commits have the reader in `finpath.io.records`.
    inputs = import_module("finpath.config.inputs")
    reader = import_module("finpath.io.records" if find_spec("finpath.io.records") else "finpath.io.tables.records")
    start = time.process_time()
    records = reader.read_records("detections", [inputs.Source(path=path, date_order="dmy")], "Europe/London")
    if records.problems:
        raise SystemExit("\n".join(records.problems))
    peak_memory_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return Measurement(len(records.table), time.process_time() - start, peak_memory_gb)


def _select_checkout(checkout: Path) -> None:
    source_directory = checkout.resolve() / "src"
    sys.path.insert(0, str(source_directory))
    if not Path(str(import_module("finpath").__file__)).is_relative_to(source_directory):
        raise SystemExit(f"{checkout} is not a checkout of finpath")


def _start_worker(checkout: Path = Path(__file__).parents[1]) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _select_checkout, (checkout,))


def compare_checkouts(other_checkout: Path, row_count: int) -> None:
    """Print both checkouts' minimum CPU times. Their runs are interleaved, so that machine load affects both."""
    print(f"{'style':<24}{'records':>12}{'CPU s':>8}{'other':>8}{'ratio':>8}")
    with TemporaryDirectory() as directory, _start_worker() as worker, _start_worker(other_checkout) as other_worker:
        path = Path(directory) / "detections.csv"
        for name, file_format in FORMATS.items():
            write_detections(path, file_format, row_count)
            measurements = []
            other_measurements = []
            for _ in range(_REPEATS):
                measurements.append(worker.submit(measure_reading, path).result())
                other_measurements.append(other_worker.submit(measure_reading, path).result())
            assert all(measurement.record_count == row_count for measurement in measurements + other_measurements)
            seconds = min(measurement.cpu_seconds for measurement in measurements)
            other_seconds = min(measurement.cpu_seconds for measurement in other_measurements)
            ratio = seconds / other_seconds
            print(f"{name:<24}{row_count:>12,}{seconds:>8.2f}{other_seconds:>8.2f}{ratio:>8.2f}", flush=True)


def _measure_in_new_process(file_format: FileFormat, row_count: int) -> Measurement:
    """Write and read one file. The new process makes the peak memory specific to that file."""
    with TemporaryDirectory() as directory, _start_worker() as worker:
        path = Path(directory) / "detections.csv"
        write_detections(path, file_format, row_count)
        return worker.submit(measure_reading, path).result()


def measure_scaling(row_count: int) -> None:
    """Print the cost of `row_count` records, and the time per record relative to a file a tenth of the size."""
    print(f"{'style':<24}{'records':>12}{'CPU s':>8}{'peak GB':>9}{'time per record, against a tenth as many':>43}")
    for name, file_format in FORMATS.items():
        small = _measure_in_new_process(file_format, row_count // 10)
        large = _measure_in_new_process(file_format, row_count)
        ratio = large.cpu_seconds / large.record_count / (small.cpu_seconds / small.record_count)
        print(
            f"{name:<24}{large.record_count:>12,}{large.cpu_seconds:>8.1f}{large.peak_memory_gb:>9.2f}{ratio:>43.2f}",
            flush=True,
        )


def main() -> None:
    """Measure the scaling, or compare with another checkout."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    arguments = parser.parse_args()
    if arguments.against:
        compare_checkouts(arguments.against, arguments.rows or 200_000)
    else:
        measure_scaling(arguments.rows or 10_000_000)


if __name__ == "__main__":
    main()

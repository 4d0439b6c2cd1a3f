"""Define and validate the options of `finpath plan`.

The workflow imports this module while it builds the job graph, so it must not import numerical libraries.
"""

import json
import math
import re
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, ValidationError

from finpath.config import Config
from finpath.config.fields import Duration, Section
from finpath.errors import InputError
from finpath.study.requirements import has_map

REPLICATES_PER_JOB = 10
MAX_LAYOUTS = 30
MAX_RECEIVERS = 2000
MAX_STEPS = 1_000_000
GENERATED_LAYOUT_PATTERN = re.compile(r"(regular|random|clustered):(\d+)")
_SPATIAL_INPUT_KINDS = ("bathymetry", "water", "land", "zones")
_CONFIG_KEYS = ("grid", "time_step", "max_gap", "detection", "movement", "depth", "solver", "particles", "seed")


class Plan(Section):
    """The layouts to compare, and the animals to simulate."""

    layouts: dict[str, Path | None]
    """The file of each layout, by name. A layout without a file is generated from its name, such as `regular:20`."""
    replicates: int = Field(40, ge=2, le=10_000)
    """Number of simulated animals. Every layout is scored on the same tracks."""
    duration: Duration = timedelta(days=1)
    """Duration of each track."""
    release: tuple[float, float] | None = None
    """Longitude and latitude of a common start, which is known to inference. Default: random and unknown."""
    home_radius: PositiveFloat | None = None
    """Radius in metres around its start that contains about 95% of an animal's positions. Default: no home range."""
    resting: float = Field(0.5, ge=0, le=0.99)
    """Fraction of time at rest, if the config has a resting kernel."""

    def count_steps(self, config: Config) -> int:
        """Return the number of positions in each track."""
        return int(self.duration / config.time_step) + 1

    def list_trial_jobs(self) -> list[str]:
        """List the output path, without its suffix, of the job for each layout and batch of replicates."""
        batch_count = math.ceil(self.replicates / REPLICATES_PER_JOB)
        return [
            f"trials/{layout_index}/{batch}"
            for layout_index in range(len(self.layouts))
            for batch in range(batch_count)
        ]

    def get_batch_replicates(self, batch: int) -> range:
        """Return the replicate numbers, which start at 1, in the zero-based `batch`."""
        start = batch * REPLICATES_PER_JOB
        return range(1, self.replicates + 1)[start : start + REPLICATES_PER_JOB]


def make_plan(config: Config, layouts: list[str], **options: Any) -> Plan:
    """Validate the command's arguments and build a plan.

    Args:
        config: The study's config.
        layouts: File paths, or specifications such as `regular:20`.
        **options: Other fields of `Plan`. Those that are None keep their defaults.

    Returns:
        The plan. A file's layout is named by its stem, or by its path if another file has the same stem.

    Raises:
        InputError: With every problem that can be found without reading the spatial inputs.
    """
    paths = {layout: Path(layout).absolute() for layout in layouts if not GENERATED_LAYOUT_PATTERN.fullmatch(layout)}
    stems = [path.stem for path in paths.values()]
    named_layouts = {}
    for layout in layouts:
        path = paths.get(layout)
        name = path.stem if path and stems.count(path.stem) == 1 else layout
        named_layouts[name] = path

    problems = _find_config_problems(config)
    for layout, path in paths.items():
        if not path.is_file():
            problems.append(
                f"{layout}: no such file. A layout is a table of receivers, or regular:N, random:N or clustered:N."
            )
    if len(named_layouts) < len(layouts):
        problems.append("A layout is given twice. Give each once.")
    if len(named_layouts) > MAX_LAYOUTS:
        problems.append(f"There are {len(named_layouts)} layouts, and the limit is {MAX_LAYOUTS}.")
    for layout in layouts:
        match = GENERATED_LAYOUT_PATTERN.fullmatch(layout)
        if match and not 1 <= int(match[2]) <= MAX_RECEIVERS:
            problems.append(f"{layout}: give from 1 to {MAX_RECEIVERS:,} receivers.")

    try:
        plan = Plan(layouts=named_layouts, **{key: value for key, value in options.items() if value is not None})
    except ValidationError as validation_error:
        for error in validation_error.errors():
            option = str(error["loc"][0]).replace("_", "-")
            reason = error["msg"].removeprefix("Value error, ")
            problems.append(f"--{option} {error['input']}: {reason}.")
        raise InputError(*problems) from None

    step_count = plan.count_steps(config)
    if not 2 <= step_count <= MAX_STEPS:
        problems.append(f"--duration makes {step_count:,} steps of time_step. Give from 2 to {MAX_STEPS:,}.")
    if plan.release:
        lon, lat = plan.release
        if not (abs(lon) <= 360 and abs(lat) <= 90):
            problems.append(f"--release {lon} {lat}: give a longitude and a latitude, in degrees.")
    if problems:
        raise InputError(*problems)
    return plan


def select_planning_settings(config: Config) -> dict[str, Any]:
    """Select the part of a study's config that planning uses.

    Args:
        config: The study's config.

    Returns:
        JSON-compatible settings for `parse_config`.
    """
    settings = config.to_dict()
    inputs = {kind: settings["inputs"][kind] for kind in _SPATIAL_INPUT_KINDS}
    return {key: settings[key] for key in _CONFIG_KEYS} | {"inputs": inputs}


def _find_config_problems(config: Config) -> list[str]:
    """Check that the config defines the water and a fully specified model."""
    problems = []
    if not has_map(config):
        problems.append("No input defines the water. Give inputs.bathymetry or inputs.water.")
    sections = config.model.model_dump(mode="json")
    incomplete_sections = [name for name in ("detection", "movement") if sections[name] is None]
    if config.movement and config.movement.states is None:
        incomplete_sections.append("movement.states")
    incomplete_sections += [name for name, section in sections.items() if '"fit"' in json.dumps(section)]
    if incomplete_sections:
        problems.append(
            "Planning simulates from the model, so it needs a number for every parameter of: "
            f"{', '.join(incomplete_sections)}. "
            "Write them in the config, or paste in fit/frozen.yaml from an earlier run."
        )
    return problems

"""`make config`: generate the checkout's config/ directory from the settings model and the demo's config."""

import re
from pathlib import Path

from finpath.config.reference import render_reference_page
from finpath.jobs.digests import PACKAGE_DIRECTORY
from finpath.jobs.inputs import DEMO_DIRECTORY

_HEADER = """\
# The simulated demo, which `snakemake --cores 2` runs. A rule writes its input files. README.md lists every key.
# For a study of your own, start from `finpath init DIR`. `make config` rewrites this file.

"""


def render_config_files() -> dict[str, str]:
    """Return the text of each file in config/, by file name."""
    demo_config = (PACKAGE_DIRECTORY / "simulation/demo.yaml").read_text(encoding="utf-8")
    inputs_block, _, other_settings = demo_config[demo_config.index("inputs:") :].partition("\n\n")
    # Prefix each file name with the directory that the `demo` rule writes to.
    inputs_block = re.sub(r"(?<=: )(?=[\w-]+\.\w+)", f"../{DEMO_DIRECTORY.as_posix()}/", inputs_block)
    return {"README.md": render_reference_page(), "config.yaml": f"{_HEADER}{inputs_block}\n\n{other_settings}"}


if __name__ == "__main__":
    for file_name, text in render_config_files().items():
        Path("config", file_name).write_text(text, encoding="utf-8")

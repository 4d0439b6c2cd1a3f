"""The table of parameters in docs/model.md. Run this module in a checkout to rewrite it."""

import math
import re
from pathlib import Path

import numpy as np

from finpath.model.parameters import PARAMETERS, Prior, Source

_HEADER = "| Symbol | Name | Meaning | Unit | Value or prior | Source |\n|---|---|---|---|---|---|\n"


def format_parameter_table() -> str:
    """Return `PARAMETERS` as a Markdown table."""
    rows = []
    for name, parameter in PARAMETERS.items():
        value = "From the depth model" if parameter.source is Source.DERIVED else _format_prior(parameter.prior)
        if parameter.is_individual:
            value += "; also by animal"
        cells = [parameter.symbol, f"`{name}`", parameter.description, parameter.unit, value, parameter.source]
        rows.append(f"| {' | '.join(cells)} |\n")
    return _HEADER + "".join(rows)


def _format_prior(prior: Prior) -> str:
    if not prior.sd:
        return f"{prior.median:g}"
    distribution = {"log": "LogNormal", "logit": "LogitNormal", "identity": "Normal"}[prior.link]
    text = f"{distribution}({prior.median:g}, {prior.sd:g})"
    for sign, bound, default in (("≥", prior.lower, Prior(0, 0).lower), ("≤", prior.upper, Prior(0, 0).upper)):
        if bound != default and math.isfinite(bound):
            text += f", {sign} {prior.constrain(np.array(bound)):.2g}"
    return text


if __name__ == "__main__":
    page = Path("docs/model.md")
    pattern = re.escape(_HEADER) + r"(\|.*\n)*"
    page.write_text(re.sub(pattern, lambda _: format_parameter_table(), page.read_text("utf-8")), "utf-8")

"""Dispatch each `paper_analysis` job to its analysis."""

from collections.abc import Callable

from finpath.paper import arrays, diving, illustration, sensitivity, skate
from finpath.paper.claims import Claim
from finpath.paper.context import AnalysisContext
from finpath.paper.design import SITE_DESCRIPTIONS

_ANALYSES: dict[str, Callable[[AnalysisContext, str], list[Claim]]] = {
    "S1": illustration.analyse_illustration,
    "S2": arrays.analyse_arrays,
    "S3": sensitivity.analyse_misspecification,
    "A1": skate.analyse_skate,
    "D1": diving.analyse_simulated_records,
    "D2": diving.analyse_thinning,
    "D3": diving.analyse_real_records,
}


def run_analysis(name: str, context: AnalysisContext) -> list[Claim]:
    """Write the figures and tables of one analysis, and test its claims.

    Args:
        name: A key of `design.list_analyses`: the analysis, optionally followed by "-" and a site or case study.
        context: Locations of the inputs and outputs.

    Returns:
        The claims with their verdicts.
    """
    analysis, _, subject = name.partition("-")
    claims = _ANALYSES[analysis](context, subject)
    return [claim._replace(data=claim.data or SITE_DESCRIPTIONS[subject]) for claim in claims]

"""The conclusions of validation, as `validation/verdict.json` stores them."""

from typing import Literal, TypedDict

import numpy as np
import pandas as pd

from finpath.config.model import Model
from finpath.fit.validation.animals import RadiusVerdict

_MIN_Z_SCORE = 2.0
_MIN_BLOCK_COUNT = 8
_MIN_SCORE_DIFFERENCE = 1e-3
_DEPTH_SENTENCES = {
    "better": "Depth helped: ACDCPF predicted hidden detections better than ACPF.",
    "worse": "Depth misled: ACDCPF predicted hidden detections worse than ACPF. Prefer ACPF, or fit `depth`.",
    "unclear": "Depth made no clear difference to the prediction of hidden detections.",
}
_RADIUS_SENTENCES = {
    "agreed": "Tracks from two halves of the array agreed within their 95% radii. An error that all receivers share "
    "would not show in that.",
    "failed": "The 95% radii failed their test: the maps are surer than they should be.",
    "untested": "Too few detections came from more than one receiver to test the 95% radii.",
}


class Comparison(TypedDict):
    """The difference between two methods' log scores, per held-out detection."""

    gain: float
    standard_error: float
    outcome: Literal["better", "worse", "unclear"]


class Verdict(TypedDict):
    """The content of verdict.json. See docs/fitting.md."""

    radii: RadiusVerdict
    depth_helped: bool | None
    sentence: str
    folds: int
    animals: int
    hidden_detections: int
    scores: dict[str, float]
    acpf_over_coa: Comparison
    acdcpf_over_acpf: Comparison | None


def build_verdict(steps: pd.DataFrame, radii: RadiusVerdict, model: Model) -> Verdict:
    """Compare the methods on the held-out `steps`. If some have depths, all are compared on those alone."""
    has_depth = "acdcpf" in steps and steps["detections"][steps["acdcpf"].notna()].sum() > 0
    algorithms = ["coa", "acpf"]
    depth_comparison = None
    depth_sentence = "There were no depths to test."
    if has_depth:
        assert model.depth is not None
        steps = steps.dropna(subset="acdcpf")
        algorithms.append("acdcpf")
        depth_comparison = _compare_methods(steps, "acdcpf", "acpf")
        depth_sentence = _DEPTH_SENTENCES[depth_comparison["outcome"]]
        if not any(model.depth.resolve_for_animal(name).weight for name in steps["animal"].unique()):
            depth_sentence = "Depth did not help, so the model gives it no weight, and ACDCPF is the same as ACPF."
    detection_count = max(int(steps["detections"].sum()), 1)
    return {
        "radii": radii,
        "depth_helped": {"better": True, "worse": False}.get(depth_comparison["outcome"]) if depth_comparison else None,
        "sentence": f"{_RADIUS_SENTENCES[radii['outcome']]} {depth_sentence}",
        "folds": int(steps["fold"].nunique()),
        "animals": int(steps["animal"].nunique()),
        "hidden_detections": detection_count,
        "scores": {name: round(float(steps[name].sum()) / detection_count, 4) for name in algorithms},
        "acpf_over_coa": _compare_methods(steps, "acpf", "coa"),
        "acdcpf_over_acpf": depth_comparison,
    }


def _compare_methods(steps: pd.DataFrame, method: str, baseline: str) -> Comparison:
    """Take the standard error from the scatter of whole blocks, since the steps of a block are correlated."""
    blocks = (steps[method] - steps[baseline]).groupby([steps[name] for name in ("animal", "segment", "block")]).sum()
    detection_count = max(steps["detections"].sum(), 1)
    difference = blocks.sum() / detection_count
    standard_error = np.sqrt(len(blocks)) * blocks.std(ddof=0) / detection_count
    outcome: Literal["better", "worse", "unclear"] = "unclear"
    if len(blocks) >= _MIN_BLOCK_COUNT and abs(difference) > max(_MIN_Z_SCORE * standard_error, _MIN_SCORE_DIFFERENCE):
        outcome = "better" if difference > 0 else "worse"
    return {"gain": round(float(difference), 4), "standard_error": round(float(standard_error), 4), "outcome": outcome}

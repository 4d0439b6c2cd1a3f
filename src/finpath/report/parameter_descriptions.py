"""Descriptions of the model's parameters, for the table of settings and the methods section."""

from collections.abc import Iterable

from finpath.model.parameters import PARAMETERS
from finpath.report.formatting import format_list

_DESCRIPTIONS = {
    "detection.range": "Metres beyond which a receiver hears nothing",
    "detection.alpha": "How well a tag is heard beside a receiver (log-odds)",
    "detection.beta": "How fast that falls, per metre",
    "movement.mobility": "The most metres moved in one step",
    "movement.resting_below": "Metres of depth change in a step that still count as resting",
    "movement.silence": "What a long silence is put down to: hiding, being away, or either",
    "kernel": "The form of step lengths",
    "shape": "Shape of step lengths",
    "scale": "Scale of step lengths, in metres",
    "alpha": "Weight of the shortest steps (log-odds)",
    "beta": "How fast that falls, per metre",
    "floor": "Least weight of any step within the mobility",
    "depth.error.fixed": "Metres of error from the tag and the tide",
    "depth.error.survey": "Metres of error in the chart",
    "depth.error.relative": "Error in the chart, as a share of depth",
    "depth.above_seabed": "Metres that an animal may swim above the seabed",
    "depth.below_seabed": "Metres that a reading may lie below the charted seabed",
    "depth.outliers": "Share of readings that ignore the seabed",
    "depth.seabed": "Whether each cell has a range of depths, or one",
    "depth.offset": "Metres by which the chart is too deep",
    "depth.weight": "How much fresh evidence each reading is (1 is all)",
    "depth.repeats_within": "Metres within which a reading repeats the last",
    "depth.pelagic": "Animals not tied to the seabed",
    "depth.pelagic_error": "Metres of error for those animals",
    "depth.pelagic_weight": "How much fresh evidence their readings are",
    "ensemble.reach": "The longest move, as a multiple of the mobility",
    "ensemble.obsolete": "Values of a frozen fit that no longer apply",
    "ensemble.pelagic": "Animals that DC and ACDC do not tie to the seabed",
} | {f"ensemble.{name}": parameter.description for name, parameter in PARAMETERS.items()}

_PHRASE_BY_PREFIX = {
    "detection.range": "the detection range",
    "detection": "the detection curve",
    "movement.resting_below": "the depth change that counts as resting",
    "movement.states.resting": "the lengths of resting steps",
    "movement.states": "the lengths of active steps",
    "movement": "the movement model",
    "depth.pelagic": "the treatment of pelagic animals",
    "depth.error": "the error in depth",
    "depth.offset": "the offset of the chart",
    "depth.outliers": "the share of outlying depths",
    "depth.weight": "the weight of each depth reading",
    "depth.repeats_within": "the treatment of repeated depths",
    "depth": "the relation of depth to the seabed",
    **{
        f"ensemble.{name}": phrase
        for phrase, names in {
            "the detection curve": ("range_factor",),
            "the persistence of errors in detection": (
                "range_",
                "correlation",
                "history",
                "detection",
                "missed",
                "false",
                "max",
            ),
            "the differences between receivers": ("receiver",),
            "changes in detectability": ("sentinel",),
            "the shading of sound by land": ("occlusion",),
            "hiding": ("hiding", "gap"),
            "transit": ("transit",),
            "the rate of loss": ("loss",),
            "the lengths of active steps": ("step",),
            "the lengths of resting steps": ("resting_step",),
            "the pull of home": ("home",),
            "the direction of travel": ("direction",),
            "the relation of depth to the seabed": ("depth", "bottom", "bathymetry"),
        }.items()
        for name in names
    },
    "": "the model's other settings",
}
"""A parameter takes the phrase of the first key that is a prefix of its name."""


def describe_parameter(parameter: str) -> str:
    """Return the description of a parameter that is given by its dotted config key, or "" if there is none."""
    if not parameter.startswith("movement.states."):
        return _DESCRIPTIONS.get(parameter, "")
    *_, state, name = parameter.split(".")
    description = _DESCRIPTIONS[name]
    return f"{state.capitalize()}: {description[0].lower()}{description[1:]}"


def format_parameter_list(parameters: Iterable[str]) -> str:
    """List `parameters` by the phrases that a paper would use, without duplicates."""
    phrases = (
        next(phrase for prefix, phrase in _PHRASE_BY_PREFIX.items() if parameter.startswith(prefix))
        for parameter in parameters
    )
    return format_list(dict.fromkeys(phrases))

"""Checks of the config: that it has the inputs and settings that the study needs, and no option that cannot apply."""

from finpath.config.algorithm import Algorithm
from finpath.config.settings import Config

_TABLE_OPTIONS = "columns keep sheet timezone date_order decimal"
_OPTIONS_BY_INPUT = {
    "detections": f"{_TABLE_OPTIONS} animal crs depth_unit depth_positive sensors",
    "receivers": f"{_TABLE_OPTIONS} crs",
    "depths": f"{_TABLE_OPTIONS} animal depth_unit depth_positive sensors",
    "animals": f"{_TABLE_OPTIONS} animal crs",
    "fixes": f"{_TABLE_OPTIONS} animal crs",
    "servicing": _TABLE_OPTIONS,
    "states": f"{_TABLE_OPTIONS} animal",
    "bathymetry": "crs name depth_unit columns decimal layer keep",
    "water": "crs layer keep width",
    "land": "crs layer keep",
    "zones": "crs layer keep name",
    "habitat": "crs layer keep name",
}


def has_map(config: Config) -> bool:
    """Return whether `config` gives `inputs.bathymetry`, `inputs.water` or `inputs.land`."""
    return bool(config.inputs.bathymetry or config.inputs.water or config.inputs.land)


def requires_site(config: Config) -> bool:
    """Return whether the study needs a grid. Depths without bathymetry give only behaviour, which needs none."""
    return bool(config.inputs.detections or config.inputs.bathymetry)


def find_inapplicable_options(config: Config) -> list[str]:
    """Return an error message for each option that its input cannot use, and that would otherwise be ignored."""
    errors = []
    for kind, sources in config.inputs:
        allowed = _OPTIONS_BY_INPUT[kind].split()
        for source in sources:
            for option in sorted(source.model_dump(exclude_none=True).keys() - {"path", *allowed}):
                is_bathymetry_sign = kind == "bathymetry" and option == "depth_positive"
                hint = "Set grid.bathymetry_is instead" if is_bathymetry_sign else "Remove it"
                errors.append(
                    f"inputs.{kind}: `{option}` cannot apply to {source.path.name}. "
                    f"{hint}; this input takes {', '.join(allowed)}."
                )
    for option in ("bathymetry_is", "water_level"):
        if getattr(config.grid, option) is not None and not config.inputs.bathymetry:
            errors.append(f"grid.{option} cannot apply without inputs.bathymetry. Remove it.")
    if config.grid.water_level is not None and config.grid.bathymetry_is == "depth":
        errors.append("grid.water_level is for a raster of heights, but grid.bathymetry_is says depth. Remove one.")
    return errors


def find_missing_settings(config: Config) -> list[str]:
    """Return an error message for each input or setting that the requested algorithms need and `config` lacks."""
    inputs = config.inputs
    if not (inputs.detections or inputs.depths):
        return ["The config names no records. Give inputs.detections, inputs.depths or both."]
    if config.algorithms is not None:
        requested = set(config.algorithms) - {Algorithm.COA}
    elif inputs.detections:
        requested = {Algorithm.ACPF}
    elif inputs.bathymetry:
        requested = {Algorithm.DCPF}
    else:
        requested = set()
    # An algorithm without its records is skipped, and needs no settings.
    runs_acoustic = bool(inputs.detections) and any(algorithm.uses_detections for algorithm in requested)
    runs_dcpf = bool(inputs.bathymetry) and Algorithm.DCPF in requested
    errors = []
    if runs_acoustic and config.detection is None:
        errors.append("detection.range is missing. Give the metres beyond which a receiver detects nothing.")
    if (runs_acoustic or runs_dcpf) and config.movement is None:
        errors.append(
            "movement.mobility is missing. Give the furthest that an animal can move in one time_step, in metres"
            + ("." if runs_acoustic else ", or set algorithms to [dc], which needs none.")
        )
    if requested and not requires_site(config):
        errors.append(
            f"algorithms asks for {', '.join(sorted(requested))}, but depths give positions only with "
            "inputs.bathymetry. Give that, or remove algorithms."
        )
    return errors

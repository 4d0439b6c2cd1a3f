"""A finished fit: the model, the table of its parameters, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import yaml

from finpath.config.ensemble import EnsembleConfig, ReceiverValues
from finpath.config.model import Model
from finpath.files import format_iso_utc, write_atomically, write_csv, write_json
from finpath.fit.parameter_space import ACTIVE, RESTING, Settings, flatten_model, nest_settings
from finpath.model.ensemble import RECEIVER_PARAMETERS, Ensemble, get_deployment_names
from finpath.model.parameters import DEPTH_PARAMETERS, PARAMETERS
from finpath.results import schema
lazy from finpath.fit.fit_state import FitState, Note
lazy from finpath.fit.optimizer import maximise_posterior

_COLUMNS = ["parameter", "value", "lower", "upper", "source", "note"]
_FROZEN_HEADER = (
    "# To freeze this fit, put these blocks in your config in place of its own. The tracks will be the same.\n"
)
_UNINFORMED_SD_RATIO = 0.85
"""An estimate whose draws keep this fraction of the prior's standard deviation is reported as a fallback."""
_PARAMETER_BY_KEY = {
    "detection.beta": "range_factor",
    f"{ACTIVE}.scale": "step_factor",
    f"{ACTIVE}.beta": "step_factor",
    f"{RESTING}.scale": "resting_step_factor",
    f"{RESTING}.beta": "resting_step_factor",
    "depth.error.fixed": "depth_error_m",
    "depth.weight": "depth_weight",
}
"""The config keys that are estimated through a parameter of the ensemble."""

type _Row = tuple[str, Any, float | None, float | None, str, str]


class FitSummary(TypedDict):
    """The content of fit/summary.json."""

    settled: bool
    cell_size: float
    animals: int
    steps: int
    detections: int
    pieces_without_a_path: list[str]


@dataclass(frozen=True, eq=False)
class FitResult:
    """The model that tracks use, with nothing left to fit."""

    model: Model
    parameters: pd.DataFrame
    """The content of parameters.csv. `lower` and `upper` span the members, and are not a 95% interval."""
    summary: FitSummary | None = None


def build_unfitted_result(model: Model) -> FitResult:
    """Describe a run that fits nothing. Keys of `model` that are still free are unused, and are left out."""
    rows: list[_Row] = [
        (key, _format_value(value), None, None, "given", "") for key, value in _get_configured(model).items()
    ]
    if model.ensemble:
        rows += _list_frozen_rows(model.ensemble)
    return FitResult(model, pd.DataFrame(rows, columns=_COLUMNS))


def build_fit_result(state: FitState) -> FitResult:
    """Fill the config's free keys from the first member, and store how each member departs from those."""
    configured = _get_configured(state.config.model)
    ensemble, member_settings = _absorb_estimates(state)
    summary = _summarise_fit(state) if state.config.movement else None
    rows: list[_Row] = []
    for key, value in member_settings[0].items():
        values = [settings[key] for settings in member_settings]
        if key in configured or key in state.notes:
            note = state.notes.get(key, Note("given"))
        elif isinstance(value, float) and np.ptp(values) > 0:
            name = key if key in state.draws else _PARAMETER_BY_KEY.get(key, "depth.offset")
            note = _describe_source(state, name)._replace(lower=min(values), upper=max(values))
        elif state.settings[key] == "fit" and (key not in _PARAMETER_BY_KEY or ensemble.model.ensemble):
            note = Note("fallback", "held at its default")
        elif value not in (0, [], "range"):
            note = Note("fitted" if summary and summary["detections"] else "fallback", "part of the chosen model")
        else:
            continue
        if value != []:
            rows.append(
                (key, _format_value(_round(value)), _round(note.lower), _round(note.upper), note.source, note.text)
            )
    estimates = {key: _round(value) for key, value in member_settings[0].items()}
    model = Model.model_validate(nest_settings(estimates | configured))

    stored = state.config.ensemble
    if state.is_default_model:
        stored = _store_ensemble(ensemble, state.site.deployments)
        for name, draws in stored.parameters.items():
            note = _describe_source(state, name)
            if model.depth or name not in DEPTH_PARAMETERS:
                rows.append(_build_parameter_row(name, draws, note.source, note.text))
        if stored.reach > 1:
            rows.append(
                ("ensemble.reach", stored.reach, None, None, "fitted", "the detections need longer steps than mobility")
            )
        if stored.pelagic:
            rows.append(
                ("ensemble.pelagic", "; ".join(stored.pelagic), None, None, "fitted", "not shown to keep to the seabed")
            )
    elif stored:
        rows += _list_frozen_rows(stored)
    return FitResult(model.model_copy(update={"ensemble": stored}), pd.DataFrame(rows, columns=_COLUMNS), summary)


def write_fit(fit: FitResult, results_directory: Path) -> None:
    """Write `parameters.csv` and the directory `fit/` in `results_directory`."""
    write_csv(fit.parameters, results_directory / schema.PARAMETERS)
    blocks = fit.model.model_dump(mode="json", exclude_none=True)
    write_json(blocks, results_directory / schema.FIT_MODEL)
    if fit.summary:
        write_json(fit.summary, results_directory / schema.FIT_SUMMARY)
        with write_atomically(results_directory / schema.FIT_FROZEN_CONFIG) as path:
            path.write_text(
                _FROZEN_HEADER + yaml.safe_dump(blocks, sort_keys=False, allow_unicode=True), encoding="utf-8"
            )


def _absorb_estimates(state: FitState) -> tuple[Ensemble, list[Settings]]:
    """Move estimated factors into the free config keys that they stand for. Return the rest, and each member's keys."""
    ensemble = state.build_ensemble()
    member_settings = [flatten_model(model) for model in ensemble.models]
    for key, name in _PARAMETER_BY_KEY.items():
        # In the default model, each animal's depth model modifies the block's error and weight.
        if state.settings.get(key) != "fit" or (ensemble.model.ensemble and name in DEPTH_PARAMETERS):
            continue
        values = ensemble.parameters[name]
        for settings, value in zip(member_settings, values.tolist(), strict=True):
            if name == "depth_error_m":
                settings[key] += value
            elif key.endswith("beta"):
                settings[key] /= value
            else:
                settings[key] *= value
        remainder = values - values[0] if name == "depth_error_m" else values / max(values[0], 1e-9)
        ensemble = ensemble.replace_parameters(**{name: remainder})
    if state.config.depth is None and "depth.offset" in state.draws:
        member_settings = [_convert_offset_to_height(settings) for settings in member_settings]
    return ensemble, member_settings


def _convert_offset_to_height(settings: Settings) -> Settings:
    """Express a window that leans towards deeper seabed as the animal's height above it, where that is possible."""
    offset = settings["depth.offset"]
    error = settings["depth.error.fixed"]
    if not 0 < offset < error:
        return settings
    return settings | {"depth.offset": 0.0, "depth.error.fixed": error - offset, "depth.above_seabed": 2 * offset}


def _store_ensemble(ensemble: Ensemble, deployments: pd.DataFrame) -> EnsembleConfig:
    assert ensemble.model.ensemble is not None
    receivers = {
        name: {
            deployment: _compress_draws(draws)
            for deployment, draws in zip(get_deployment_names(deployments), ensemble.parameters[name], strict=True)
            if np.any(draws != default)
        }
        for name, default in RECEIVER_PARAMETERS.items()
    }
    parameters = {name: _compress_draws(ensemble.parameters[name]) for name in PARAMETERS}
    return ensemble.model.ensemble.model_copy(
        update={"parameters": parameters, "receivers": ReceiverValues(**receivers)}
    )


def _list_frozen_rows(stored: EnsembleConfig) -> list[_Row]:
    rows = [
        _build_parameter_row(name, stored.parameters[name], "given", "")
        if name in stored.parameters
        else _build_parameter_row(name, (parameter.prior.median,), "fallback", "held at its default")
        for name, parameter in PARAMETERS.items()
    ]
    if stored.obsolete:
        note = "from an earlier release, and not part of this model; remove `ensemble` from the config to fit afresh"
        rows.append(("ensemble.obsolete", "; ".join(stored.obsolete), None, None, "given", note))
    return rows


def _build_parameter_row(name: str, draws: tuple[float, ...], source: str, note: str) -> _Row:
    lower, upper = (min(draws), max(draws)) if len(draws) > 1 else (None, None)
    return f"ensemble.{name}", draws[0], lower, upper, source, note


def _describe_source(state: FitState, name: str) -> Note:
    if name not in state.draws:
        if (name in DEPTH_PARAMETERS or name.startswith("depth.")) and state.has_depth_scores:
            return Note("fitted", schema.CROSS_VALIDATED_NOTE)
        return Note("fallback", "held at its default")
    prior = state.priors[name]
    draws = state.draws[name]
    prior_draws = maximise_posterior(None, {name: prior}, 1).draws[name]
    if abs(draws[0] - prior_draws[0]) < prior.sd / 2 and draws.std() > _UNINFORMED_SD_RATIO * prior_draws.std():
        return Note("fallback", "too few data to estimate it")
    return Note("fitted")


def _summarise_fit(state: FitState) -> FitSummary:
    infeasible = state.likelihood.infeasible if state.likelihood else set()
    used = [segment for segment in state.segments if segment not in infeasible]
    return {
        "settled": state.converged,
        "cell_size": state.likelihood.space.pyramid.meshes[0].node_size_m
        if state.likelihood
        else state.site.grid.cell_size,
        "animals": len({segment.animal for segment in used}),
        "steps": sum(map(len, used)),
        "detections": sum(len(segment.timeline.detected_steps) for segment in used),
        "pieces_without_a_path": sorted(
            f"{segment.animal} from {format_iso_utc(segment.timeline.clock.origin)}" for segment in infeasible
        ),
    }


def _get_configured(model: Model) -> Settings:
    return {key: value for key, value in flatten_model(model).items() if value not in ("fit", [])}


def _compress_draws(draws: np.ndarray) -> tuple[float, ...]:
    return tuple(_round(float(value)) for value in (draws if np.ptp(draws) else draws[:1]))


def _round(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _format_value(value: Any) -> Any:
    return "; ".join(value) if isinstance(value, list) else value

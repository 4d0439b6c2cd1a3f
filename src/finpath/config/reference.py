"""Generate the config reference from the defaults and docstrings of the pydantic models."""

import json
from collections.abc import Iterator
from enum import EnumType
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from finpath.config.settings import Config

_INTRODUCTION = """\
# Configuration

<!-- Written by `make config` from src/finpath/config. Edit the docstrings there. -->

A study is one YAML file. `config.yaml` in this directory is the simulated demo. Start your own with `finpath init DIR`,
and run it with `finpath run DIR/config.yaml` or `snakemake --cores 2 --configfile DIR/config.yaml`.

- Paths are relative to the config file. Nothing is inherited from the demo.
- An unknown or repeated key is an error. A key with nothing after it keeps its default.
- Durations carry a unit: `90s`, `2min`, `6h`, `7d`. Distances and depths are in metres.
- A parameter set to `fit` is estimated from the data.
- A dot marks nesting: `grid.cell_size` is `grid: {cell_size: ...}`.
"""


class Setting(NamedTuple):
    """One key of the config."""

    section_key: str
    """The dotted key of its block, or empty at the top level."""
    name: str
    field: FieldInfo
    section_type: type[BaseModel]

    @property
    def key(self) -> str:
        """The full dotted key."""
        return f"{self.section_key}.{self.name}" if self.section_key else self.name

    @property
    def description(self) -> str:
        """The field's docstring, on one line."""
        return " ".join((self.field.description or "").split())


@cache
def list_settings() -> list[Setting]:
    """List every key of the config, depth first."""
    return list(_iter_settings(Config, ""))


def render_reference_page() -> str:
    """Return the Markdown of config/README.md. A section type that several keys share is described once."""
    settings_by_type: dict[type[BaseModel], list[Setting]] = {}
    for setting in list_settings():
        settings_by_type.setdefault(setting.section_type, []).append(setting)
    lines = [_INTRODUCTION]
    for section_type, settings in settings_by_type.items():
        section_keys = list(dict.fromkeys(setting.section_key for setting in settings))
        lines += [f"## {_format_heading(section_type, section_keys)}", ""]
        lines += ["| Key | Default | Choices | Description |", "|---|---|---|---|"]
        lines += [_format_row(setting) for setting in settings if setting.section_key == section_keys[0]]
        lines.append("")
    return "\n".join(lines)


def _iter_settings(section_type: type[BaseModel], section_key: str) -> Iterator[Setting]:
    for name, field in section_type.model_fields.items():
        setting = Setting(section_key, field.alias or name, field, section_type)
        yield setting
        for nested_type in _iter_nested_types(field.annotation):
            if isinstance(nested_type, type) and issubclass(nested_type, BaseModel):
                yield from _iter_settings(nested_type, setting.key)


def _iter_nested_types(annotation: Any) -> Iterator[Any]:
    """Yield a type annotation and, recursively, its arguments."""
    yield annotation
    for argument in get_args(annotation):
        yield from _iter_nested_types(argument)


def _list_choices(annotation: Any) -> tuple[str, ...]:
    """Return the values of a Literal or an enum, and nothing for other types."""
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(annotation) if isinstance(annotation, EnumType) else ()


def _format_heading(section_type: type[BaseModel], section_keys: list[str]) -> str:
    if section_type is Config:
        return "Top level"
    if len(section_keys) == 1:
        return f"`{section_keys[0]}`"
    parent_key, _, _ = section_keys[0].rpartition(".")
    heading = f"Each of `{parent_key}`"
    for name, field in section_type.model_fields.items():
        choices = _list_choices(field.annotation)
        if len(choices) == 1:  # the discriminator of a union, such as `kernel: gamma`
            heading += f" with `{name}: {choices[0]}`"
    return heading


def _format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or value == () or isinstance(value, BaseModel):
        return ""
    adapter: TypeAdapter[Any] = TypeAdapter(Annotated[field.annotation, *field.metadata, None])  # type: ignore[arg-type]
    text = json.dumps(adapter.dump_python(value, mode="json")).replace('"', "")
    return f"`{text}`"


def _format_row(setting: Setting) -> str:
    nested_types = _iter_nested_types(setting.field.annotation)
    choices = ", ".join(f"`{choice}`" for nested_type in nested_types for choice in _list_choices(nested_type))
    description = setting.description.replace("|", "&#124;")
    return f"| `{setting.name}` | {_format_default(setting.field)} | {choices} | {description} |"

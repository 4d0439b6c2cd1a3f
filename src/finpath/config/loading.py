"""Read and validate config files, reporting all errors at once."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import yaml
from pydantic import ValidationError

from finpath.config.error_messages import KeyPath, format_validation_errors
from finpath.config.settings import Config
from finpath.errors import InputError

_YAML_TAG_PREFIX = "tag:yaml.org,2002:"
_SCALAR_PATTERNS = {
    "null": r"|~|null",
    "bool": r"true|false|yes|no|on|off",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|[0-9]+e[-+]?[0-9]+)",
    "merge": r"<<",
}
_STRING_SECTIONS = ("inputs", "select")
"""Their scalars name files, columns and animals, so they are always strings: 1.10 is not 1.1."""


class _ConfigLoader(yaml.SafeLoader):
    """A YAML loader for which 1e-4 is a number, while 06:00, 007 and dates are strings that their field parses."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


for _type_name, _pattern in _SCALAR_PATTERNS.items():
    _ConfigLoader.add_implicit_resolver(
        _YAML_TAG_PREFIX + _type_name, re.compile(rf"({_pattern})\Z", re.IGNORECASE), None
    )


class _ParsedFile(NamedTuple):
    """A config file before validation."""

    settings: dict[str, Any]
    line_numbers: dict[KeyPath, int]
    duplicate_key_errors: list[str]


def load_config(*paths: Path, overrides: dict[str, Any] | None = None, base_directory: Path | None = None) -> Config:
    """Read, merge and validate config files.

    Args:
        *paths: One or more YAML files. Later files override earlier ones key by key, but replace `inputs` as a whole.
        overrides: Nested settings from `--config`, which override all files.
        base_directory: The directory that relative paths start from. Default: that of the file that gives `inputs`.

    Returns:
        The validated config.

    Raises:
        InputError: With a message for each invalid or duplicate key, or for a file that cannot be parsed.
    """
    overrides = overrides or {}
    settings: dict[str, Any] = {}
    locations: dict[KeyPath, str] = {}
    problems: list[str] = []
    inputs_file = paths[0]
    for path in paths:
        parsed = _parse_file(path)
        if "inputs" in parsed.settings:
            # All paths share one base directory, so inputs are replaced and never merged.
            settings.pop("inputs", None)
            inputs_file = path
        settings = _merge_settings(settings, parsed.settings)
        locations[()] = str(path)
        locations |= {key_path: f"{path}, line {line_number}" for key_path, line_number in parsed.line_numbers.items()}
        problems += parsed.duplicate_key_errors
    locations |= dict.fromkeys(_iter_leaf_keys(overrides), "--config")
    base_directory = base_directory or inputs_file.absolute().parent
    try:
        config = _validate_settings(_merge_settings(settings, overrides), base_directory, locations)
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(*problems)
    return config


def parse_config(settings: Any, base_directory: Path, origin: str = "config") -> Config:
    """Validate settings that are already in memory.

    Args:
        settings: Nested dicts, as from YAML or `Config.to_dict`.
        base_directory: The directory that relative paths start from.
        origin: The name of the source, which prefixes each error message.

    Returns:
        The validated config.

    Raises:
        InputError: With a message for each invalid key.
    """
    return _validate_settings(settings, base_directory, {(): origin})


def _validate_settings(settings: Any, base_directory: Path, locations: dict[KeyPath, str]) -> Config:
    if isinstance(settings, dict):
        # Snakemake reads this key from the same file, to relocate the results directory.
        settings = {key: value for key, value in settings.items() if key != "pathvars"}
    try:
        return Config.model_validate(settings, context={"base_directory": base_directory})
    except ValidationError as error:
        raise InputError(*format_validation_errors(error, settings, locations)) from None


def _merge_settings(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge nested dicts recursively."""
    merged = base | overrides
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge_settings(base[key], value)
    return merged


def _iter_leaf_keys(settings: dict[str, Any], prefix: KeyPath = ()) -> Iterator[KeyPath]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _iter_leaf_keys(value, (*prefix, name))
        else:
            yield (*prefix, name)


def _parse_file(path: Path) -> _ParsedFile:
    line_numbers: dict[KeyPath, int] = {}
    duplicate_key_errors: list[str] = []
    visited_ids: set[int] = set()

    def visit_node(node: yaml.Node, key_path: KeyPath) -> None:
        """Record line numbers and duplicate keys, drop empty keys, and tag the scalars that must stay strings."""
        if id(node) in visited_ids:  # a YAML alias
            return
        visited_ids.add(id(node))
        if isinstance(node, yaml.MappingNode):
            for key_node, value_node in node.value:
                child_path = (*key_path, str(key_node.value))
                line_number = key_node.start_mark.line + 1
                if child_path in line_numbers:
                    duplicate_key_errors.append(
                        f"{path}, line {line_number}: {'.'.join(map(str, child_path))} is also given on line "
                        f"{line_numbers[child_path]}. Keep one."
                    )
                line_numbers[child_path] = line_number
                if key_node.tag != _YAML_TAG_PREFIX + "merge":
                    key_node.tag = _YAML_TAG_PREFIX + "str"
                visit_node(value_node, child_path)
            # A key with no value, as when its block is commented out, keeps its default. A quoted "" has a style.
            node.value = [(key, value) for key, value in node.value if value.value != "" or value.style]
        elif isinstance(node, yaml.SequenceNode):
            for index, item_node in enumerate(node.value):
                line_numbers[(*key_path, index)] = item_node.start_mark.line + 1
                visit_node(item_node, (*key_path, index))
        elif key_path[0] in _STRING_SECTIONS and node.tag != _YAML_TAG_PREFIX + "null":
            node.tag = _YAML_TAG_PREFIX + "str"

    try:
        loader = _ConfigLoader(path.read_bytes())
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}: this holds no `key: value` settings. `finpath init DIR` writes an example.")
        visit_node(root, ())
        return _ParsedFile(loader.construct_document(root), line_numbers, duplicate_key_errors)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of the study's config file.") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(_format_syntax_error(path, error)) from None
    except yaml.YAMLError, ValueError, RecursionError:
        raise InputError(f"{path}: this is not YAML text. Give the config file, saved as plain UTF-8.") from None


def _format_syntax_error(path: Path, error: yaml.MarkedYAMLError) -> str:
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    context = f" ({error.context} from line {marks[-1].line + 1})" if error.context else ""
    return (
        f"{path}, line {marks[0].line + 1}: {error.problem}{context}. Indent with spaces, close every bracket, and put "
        "single quotes round a value that starts with * or holds a colon, a brace or a backslash."
    )

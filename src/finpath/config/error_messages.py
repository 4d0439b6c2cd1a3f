"""Format pydantic's validation errors as messages that give the line, the key, the value and a hint."""

import reprlib
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from finpath.config.reference import list_settings

type KeyPath = tuple[str | int, ...]
"""The mapping keys and list indices from the root of a config to one value."""

_SHORT_REPR = reprlib.Repr(maxstring=80, maxlevel=2)


def format_validation_errors(error: ValidationError, settings: Any, locations: dict[KeyPath, str]) -> list[str]:
    """Format one message for each invalid key.

    Args:
        error: The error from validating `settings`.
        settings: The config as it was parsed from YAML.
        locations: Where each key was written, such as a file and line. It must include the empty key path.

    Returns:
        The messages.
    """
    errors_by_key: dict[KeyPath, list[ErrorDetails]] = {}
    values_by_key: dict[KeyPath, Any] = {}
    for details in error.errors():
        key_path, value = _locate_error(details, settings)
        errors_by_key.setdefault(key_path, []).append(details)
        values_by_key.setdefault(key_path, value)
    return [
        f"{_find_location(key_path, locations)}: {_format_key_errors(key_path, values_by_key[key_path], errors)}"
        for key_path, errors in errors_by_key.items()
    ]


def _find_location(key_path: KeyPath, locations: dict[KeyPath, str]) -> str:
    """Return the location of the longest prefix of `key_path` that has one."""
    prefixes = (key_path[:length] for length in range(len(key_path), -1, -1))
    return next(locations[prefix] for prefix in prefixes if prefix in locations)


def _format_key_errors(key_path: KeyPath, value: Any, errors: list[ErrorDetails]) -> str:
    """Format the errors of one key. A union type has an error for each of its members."""
    dotted_key = ".".join(part for part in key_path if isinstance(part, str))
    error_type = errors[0]["type"]
    if error_type == "extra_forbidden":
        return f"{dotted_key} is not a setting. {_suggest_key(dotted_key)}"
    if error_type == "missing":
        description = next((setting.description for setting in list_settings() if setting.key == dotted_key), "")
        return f"{dotted_key} is missing. Add it. {description}".strip()
    unique_hints = dict.fromkeys(_format_hint(details) for details in errors)
    hint = ", or ".join(unique_hints).replace("or give ", "or ").removesuffix(".")
    return f"{dotted_key} is {_SHORT_REPR.repr(value)}: {hint}." if dotted_key else f"{hint}."


def _locate_error(details: ErrorDetails, settings: Any) -> tuple[KeyPath, Any]:
    """Return the invalid key and value as the user wrote them, without the parts added for unions and short forms."""
    key_path: list[str | int] = []
    value = settings
    for part in details["loc"]:
        if (isinstance(value, dict) and part in value) or (isinstance(value, list) and part in range(len(value))):
            key_path.append(part)
            value = value[part]  # type: ignore[index]
    if details["type"] == "missing" and isinstance(details["loc"][-1], str):
        key_path.append(details["loc"][-1])
    return tuple(key_path), value


def _format_hint(details: ErrorDetails) -> str:
    context = details.get("ctx", {})
    match details["type"]:
        case "model_type" | "dict_type" | "model_attributes_type":
            return "give a block of `key: value` settings"
        case "tuple_type" | "list_type":
            return "give a list, in square brackets"
        case "path_type":
            return "give the path of a file"
        case "float_parsing" | "float_type":
            return "give a number, without a unit"
        case "int_parsing" | "int_type" | "int_from_float":
            return "give an integer"
        case "bool_parsing" | "bool_type":
            return "give true or false"
        case "union_tag_not_found":
            return f"add {context['discriminator']}, to say which kind it is"
        case "union_tag_invalid":
            return f"set {context['discriminator']} to one of {context['expected_tags']}"
    message = details["msg"].removeprefix("Value error, ")
    return (
        message.replace("Input should be greater", "give a number greater")
        .replace("Input should be less", "give a number less")
        .replace("Input should be", "give")
    )


def _suggest_key(dotted_key: str) -> str:
    """Suggest a similar name in the same section, or the same name in another section."""
    section, _, name = dotted_key.rpartition(".")
    settings = {setting.key: setting for setting in list_settings()}
    if dotted_key in settings:
        return "It belongs to another kind of kernel: remove it, or change `kernel`."
    sibling_names = [setting.name for setting in settings.values() if setting.section_key == section]
    suggestions = get_close_matches(name.lower(), sibling_names, 1)
    if keys_with_name := [key for key, setting in settings.items() if setting.name == name]:
        suggestions.append(min(keys_with_name, key=len))
    if suggestions:
        return f"Did you mean {' or '.join(suggestions)}?"
    return f"Remove it, or use one of: {', '.join(sibling_names)}." if sibling_names else "Remove it."

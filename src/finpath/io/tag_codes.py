"""Normalisation of acoustic tag codes, which manufacturers and networks write in different notations."""

import re

_CODE_SPACE_EQUIVALENTS = {"r256": "a69-1008", "s256": "a69-1105", "r04k": "a69-1206", "r64k": "a69-1303"}
"""Innovasea's code space for each protocol name of Thelma and Lotek."""
_CODE_SPACE_AND_SIGNAL = re.compile(r"(?P<code_space>.+?)(?:[-_ ]69 ?khz)?[-_ ]0*(?P<signal>\d+)")
_UNPREFIXED_69_KHZ_CODE_SPACE = re.compile(r"1[0-6]0\d|900\d")
"""Innovasea's live export writes A69-9001-111 as 9001-111."""

_JSATS_CODE = re.compile(r"g72(?P<tag_id>[0-9a-f]{4})[0-9a-f]{2}")
"""A preamble, the tag's four hexadecimal digits, and a checksum."""


def normalize_tag_code(code: str) -> str:
    """Return a lower-case comparison key that is equal for every notation of one tag code."""
    code = code.casefold()
    if match := _JSATS_CODE.fullmatch(code):
        return match["tag_id"]
    if match := _CODE_SPACE_AND_SIGNAL.fullmatch(code):
        code_space = _CODE_SPACE_EQUIVALENTS.get(match["code_space"], match["code_space"])
        if _UNPREFIXED_69_KHZ_CODE_SPACE.fullmatch(code_space):
            code_space = f"a69-{code_space}"
        return f"{code_space}-{match['signal']}"
    return code

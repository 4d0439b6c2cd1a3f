"""Selection and downsampling of embedded media, which bound the page's size for any number of animals."""

import json
from dataclasses import replace
from typing import NamedTuple

from finpath.report.fragments import Picture
from finpath.report.map_data import PlayerData

MAX_ANIMAL_MEDIA_BYTES = 8_000_000
"""For the pictures and time sliders of all animals together. The study's pictures and the text are additional."""
MAX_STUDY_MEDIA_BYTES = 4_000_000
MAX_VISIT_ROWS = 6_000
"""For all animals together."""

# Pairs of frame stride and positions per frame, from finest to coarsest. Three positions are eight base64 characters.
_THINNING_LEVELS = ((1, 102), (2, 60), (2, 30), (4, 30), (8, 21), (16, 21))
_FULL_FRAME_COUNT = 400
_MAX_PLAYER_FRACTION = 0.4


class EmbeddedPicture(NamedTuple):
    """A picture and the preview selected for it."""

    picture: Picture
    preview: str | None
    """None if no preview fits, in which case the page gives only the title."""


def select_previews(pictures: list[Picture], available_bytes: float) -> list[EmbeddedPicture]:
    """Select previews greedily, in the order of `pictures`, within `available_bytes`.

    The first pass includes the smallest previews, the second upgrades them to the largest, and the third adds the
    phone layouts.
    """
    embedded = []
    for picture in pictures:
        smallest = picture.previews[-1]
        if len(smallest) <= available_bytes:
            available_bytes -= len(smallest)
            embedded.append(EmbeddedPicture(picture, smallest))
        else:
            embedded.append(EmbeddedPicture(picture, None))
    for index, (picture, preview) in enumerate(embedded):
        largest = picture.previews[0]
        if preview and (extra_bytes := len(largest) - len(preview)) <= available_bytes:
            available_bytes -= extra_bytes
            embedded[index] = EmbeddedPicture(picture, largest)
    for index, (picture, preview) in enumerate(embedded):
        phone_bytes = len(picture.narrow or "")
        if preview and phone_bytes <= available_bytes:
            available_bytes -= phone_bytes
        else:
            embedded[index] = EmbeddedPicture(replace(picture, narrow=None), preview)
    return embedded


def select_animal_media(
    pictures: list[Picture], player: PlayerData | None, available_bytes: float
) -> tuple[list[EmbeddedPicture], PlayerData | None]:
    """Thin an animal's time slider and select its previews, within `available_bytes`. Omit a slider that cannot fit."""
    if player:
        for frame_stride, position_count in _THINNING_LEVELS:
            thinned_player = _thin_player(player, frame_stride, position_count)
            player_bytes = len(json.dumps(thinned_player, separators=(",", ":")))
            if player_bytes <= _MAX_PLAYER_FRACTION * available_bytes:
                return select_previews(pictures, available_bytes - player_bytes), thinned_player
    return select_previews(pictures, available_bytes), None


def _thin_player(player: PlayerData, frame_stride: int, position_count: int) -> PlayerData:
    # The stride is scaled so that a short record keeps all its frames.
    stride = max(1, round(frame_stride * len(player["frames"]) / _FULL_FRAME_COUNT))
    character_count = position_count * 8 // 3
    frames = [frame | {"points": frame["points"][:character_count]} for frame in player["frames"][::stride]]
    return player | {"frames": frames}

"""A picture as a record keeps it: its name, and a small copy."""

import base64
import re
from functools import lru_cache
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.images import Image
from rlmc.sources.formats import pictures

_SIDE, _QUALITY = 128, 60
_BASE64 = re.compile(r"/9j/[A-Za-z0-9+/]*={0,2}")  # of a JPEG


def thumbnail(image: Image) -> dict[str, str] | str:
    """Only its name, if it cannot be drawn."""
    try:
        return {"image": str(image), "thumbnail": _drawn(image, pictures.file_of(image).stamp)}
    except Refused:
        return str(image)


@lru_cache(maxsize=256)  # a record that is too large is trimmed several times
def _drawn(image: Image, stamp: tuple[int, int]) -> str:
    small = pictures.drawn(pictures.file_of(image), image.page, _SIDE)
    return base64.b64encode(pictures.as_jpeg(small, _QUALITY)).decode()


def is_thumbnail(value: Any) -> bool:
    """Users' data can have this shape too, so it must be able to hold nothing but a JPEG."""
    has_shape = isinstance(value, dict) and value.keys() == {"image", "thumbnail"}
    return has_shape and bool(_BASE64.fullmatch(str(value["thumbnail"])))

"""Pictures in requests.

In a row's text a picture is a mark: a digest of its content. So packing, deduplication and the
cache treat it as they treat any text. Its pixels are loaded only while its request is being sent.
A mark stands only for a picture that this process was given, so no text can name a file.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.images import Image
from rlmc.ir.quotes import replacing
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import MARK, MARK_SIGN, Picture, Request
from rlmc.models.picture_tokens import tokens_for
from rlmc.notices import notice_once
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats import pictures

SIDE = 1536  # pixels: a whole number of OpenAI's tiles and patches, and under Anthropic's limit
_QUALITY = 90
_LEAST_WEIGHT, _MOST_WEIGHT, _LARGEST_PACK = 700, 1400, 16_000  # so 8 to 4 in a map's pack
BYTES = (
    "A column of bytes is sent as base64 text, which is dear and means little to a model. If it "
    'holds pictures, make them so with derive(image="image(COLUMN)").'
)


@dataclass(frozen=True, slots=True)
class _Marked:
    name: str
    file: File | None = None
    page: int | None = None
    digest: str = ""
    size: pictures.Size = (0, 0)
    problem: str = ""


_marked: dict[str, _Marked] = {}
_names: defaultdict[str, set[str]] = defaultdict(set)


def with_marks(value: Any) -> Any:
    """The value with a mark in place of each picture."""
    return replacing(value, (Image, bytes, bytearray, memoryview), _mark)


def _mark(image: Any) -> Any:
    if not isinstance(image, Image):
        notice_once(BYTES)
        return image
    try:
        file = pictures.file_of(image)
        digest, size = pictures.contents_of(file).digest, pictures.size_of(file, image.page, SIDE)
        found = _Marked(str(image), file, image.page, digest, size)
        content = f"{digest} {image.page or 1} {SIDE}"
    except Unreadable as error:
        found, content = _Marked(str(image), problem=str(error)), str(error)
    mark = MARK_SIGN + hashlib.sha256(content.encode(errors="replace")).hexdigest()[:32]
    _marked[mark] = found
    _names[mark].add(found.name)
    return mark


def marks_in(text: str) -> list[str]:
    return [mark for mark in MARK.findall(text) if mark in _marked] if MARK_SIGN in text else []


def named(text: str) -> str:
    """For people to read: each mark as the name of a file with that content."""
    return MARK.sub(lambda m: f"<{_marked[m[0]].name}>" if m[0] in _marked else m[0], text)


def names_of(value: Any) -> list[Any]:
    """How a table may spell a value that was sent: a mark as any file with that content."""
    return sorted(_names[value]) if isinstance(value, str) and value in _names else [value]


def with_images(value: Any) -> Any:
    """The inverse of `with_marks`, up to files with the same content."""

    def image(text: str) -> Any:
        found = _marked.get(text)
        return pictures.image_of(found.file, found.page) if found and found.file else text

    return replacing(value, str, image)


def pictures_in(texts: Iterable[str], endpoint: Endpoint) -> tuple[Picture, ...]:
    """Each picture in these texts, without its pixels. Refuses a model that takes none."""
    marks = [mark for text in texts for mark in marks_in(text)]
    if marks and (endpoint.embedded or not endpoint.takes_pictures):
        raise Refused(
            f"{endpoint.name} takes no pictures. Name a model that does, or give scans a text "
            "with --ocr (ocr=True in rlmc.load) and use P.pages()."
        )
    return tuple(Picture(mark, *tokens_for(endpoint.name, *_marked[mark].size)) for mark in marks)


def weight_of(text: str, endpoint: Endpoint, is_exact: bool) -> int:
    """What the pictures in a row add to its size when rows are packed, in tokens.

    Their real counts differ a hundredfold between models. This puts a few in a request for all,
    unless the context is too small for that.
    """
    if MARK_SIGN not in text:  # this runs for every row
        return 0
    share = min(1, _LARGEST_PACK / (0.8 * endpoint.context))
    counts = [picture.tokens for picture in pictures_in([text], endpoint)]
    if is_exact:
        return sum(counts)
    return sum(max(_LEAST_WEIGHT, min(n, _MOST_WEIGHT), int(n * share)) for n in counts)


def loaded(request: Request) -> tuple[Request, dict[str, str]]:
    """The request with its pictures' bytes, and by mark, why any could not be had. It is slow."""
    data, problems = {}, {}
    for mark in dict.fromkeys(picture.mark for picture in request.pictures):
        try:
            data[mark] = _jpeg(_marked[mark])
        except Unreadable as error:
            problems[mark] = str(error)
    whole = tuple(replace(each, jpeg=data.get(each.mark, b"")) for each in request.pictures)
    return replace(request, pictures=whole), problems


@lru_cache(maxsize=64)  # a join or a ranking sends a picture many times
def _jpeg(found: _Marked) -> bytes:
    if not found.file:
        raise Unreadable(found.problem)
    picture = pictures.drawn(found.file, found.page, SIDE)
    if pictures.contents_of(found.file).digest != found.digest:
        raise Unreadable(f"{found.name} changed while it was being read. Run again.")
    return pictures.as_jpeg(picture, _QUALITY)

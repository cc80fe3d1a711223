"""Read the words in a picture or a scanned page, with RapidOCR."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, groupby
from typing import Any

from rlmc.errors import Refused
from rlmc.notices import notice
from rlmc.sources.extras import need
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats.pictures import contents_of, drawn
from rlmc.sources.ocr_cache import current_ocr_cache

FLAG = "--ocr (ocr=True in rlmc.load)"
_SIDE = 2000  # pixels, which is the most that the engine reads
_ENLARGED_SIDE = 736
_lock = threading.Lock()
_pages_begun = count(1)


def picture_pages(file: File) -> Iterator[str]:
    """The text of a picture, or of each page of a TIFF."""
    if not file.options.ocr:
        raise no_text(file)
    pages = range(1, len(contents_of(file).sizes) + 1)
    return iter(read(file, pages).values())


def no_text(file: File) -> Unreadable:
    return Unreadable(
        f"{file.name} is a picture, a binary file with no text. Use P.images() to show it to a "
        f"model, or {FLAG} to read its words."
    )


def read(file: File, pages: Sequence[int]) -> dict[int, str]:
    """The text of these pages. A notice says which they were."""
    texts = current_ocr_cache().get(contents_of(file).digest)
    for page in pages:
        if page not in texts:
            texts[page] = _recognise(file, page)
            keep(file, {page: texts[page]})
    has_pages = contents_of(file).has_pages
    if found := [page for page in pages if texts[page]]:
        notice(f"OCR read {_named(file, found, has_pages)}. It can misread.")
    if blank := [page for page in pages if not texts[page]]:
        notice(f"OCR found no text in {_named(file, blank, has_pages)}.")
    return {page: texts[page] for page in pages}


def kept(file: File) -> dict[int, str]:
    """What this machine has read of the file, by page."""
    with contextlib.suppress(Refused):
        return current_ocr_cache().get(contents_of(file).digest)
    return {}


def keep(file: File, texts: Mapping[int, str]) -> None:
    if texts:
        current_ocr_cache().put(contents_of(file).digest, texts)


def _recognise(file: File, page: int) -> str:
    need("rapidocr", "ocr", f"OCR of {file.name}")
    picture = drawn(file, page, _SIDE)
    if all(least == most for least, most in picture.getextrema()):
        return ""
    with _lock, _progress(f"OCR: {file.name}, page {page:,} ({next(_pages_begun):,} so far)"):
        try:
            found = _engine()(_padded(picture))
        except Exception as error:  # such as for a picture that is a pixel high
            cause = str(error)[:200] or type(error).__name__
            raise Unreadable(f"OCR failed on page {page:,} of {file.name}: {cause}") from error
    return _in_lines(found.boxes, found.txts) if getattr(found, "txts", None) else ""


def _padded(picture: Any) -> Any:
    """The engine enlarges the shorter side, which would make a strip enormous and slow."""
    from PIL import ImageOps

    least = max(picture.size) * _ENLARGED_SIDE // _SIDE
    right, below = (max(0, least - side) for side in picture.size)
    return ImageOps.expand(picture, (0, 0, right, below), picture.getpixel((0, 0)))


@functools.cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(params={"Global.log_level": "critical"})


def _in_lines(boxes: Any, texts: Sequence[str]) -> str:
    """Pieces at one height form a line, so that an amount stays beside its label."""
    pieces = [
        (box[:, 1].mean(), abs(box[3, 1] - box[0, 1]), box[:, 0].min(), text)
        for box, text in zip(boxes, texts, strict=True)
    ]
    lines: list[list[tuple[float, str]]] = []
    level = -float("inf")
    for middle, height, left, text in sorted(pieces):
        if middle - level > height / 2:
            lines.append([])
            level = middle
        lines[-1].append((left, text))
    return "\n".join(" ".join(text for _, text in sorted(line)) for line in lines).strip()


@contextlib.contextmanager
def _progress(status: str) -> Iterator[None]:
    """A passing line on a terminal, since a page takes seconds and a run's bar comes later."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text("".join(filter(str.isprintable, status)))):
        yield


def _named(file: File, pages: Sequence[int], has_pages: bool) -> str:
    if not has_pages:
        return file.name
    runs = [[n for _, n in run] for _, run in groupby(enumerate(pages), lambda at: at[1] - at[0])]
    spans = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"{'pages' if pages[1:] else 'page'} {spans} of {file.name}"

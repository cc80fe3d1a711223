"""Open what an `Image` refers to: measure it, and draw it upright at a given size."""

import io
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from rlmc.ir.images import Image, image_at, place_of
from rlmc.sources.extras import need
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats.archives import parsing
from rlmc.sources.options import ReadOptions
from rlmc.sources.registry import PICTURE_SIGNATURE
from rlmc.sources.tempfiles import TempFile

MAX_PIXELS = 80_000_000
_DECODERS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")  # some others run programs
_ORIENTATION, _SIDEWAYS = 0x0112, (5, 6, 7, 8)
_pdfium_lock = threading.Lock()  # PDFium is not safe on two threads, even for two documents

Size = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Contents:
    digest: str
    sizes: tuple[Size, ...]
    """Of each page, upright. A PDF's are far larger than any at which it is drawn."""
    has_pages: bool


def file_of(image: Image) -> File:
    source, name = place_of(image)[0], image.file or str(image)
    if re.match(r"\w+://|data:", name) and not os.path.exists(source):
        raise Unreadable(f"{name:.100} is an address, and rlmc fetches nothing. Download it first.")
    if isinstance(source, bytes):
        source = TempFile.of_bytes(io.BytesIO(source), name)
    elif isinstance(source, str) and not os.path.isfile(source):  # a pipe would never end
        raise Unreadable(f"There is no file {name:.200} (as {source:.300}).")
    return File(Path(source) if isinstance(source, str) else source, name, ReadOptions())


def image_of(file: File, page: int | None) -> Image:
    return image_at(file.source, file.name, page)


def contents_of(file: File) -> Contents:
    """From the file's headers alone. Raises Unreadable."""
    return _contents(file.path, file.name, file.stamp)


@lru_cache(maxsize=100_000)
def _contents(path: Path, name: str, stamp: tuple[int, int]) -> Contents:
    file = File(path, name, ReadOptions())
    if is_pdf(file):
        with _pdf(file) as document:
            points = map(document.get_page_size, range(len(document)))
            sizes = [(round(width * 1000), round(height * 1000)) for width, height in points]
        has_pages = True
    else:
        with _opened(file) as picture:
            # Other formats' frames are an animation or a preview, so the first stands for them.
            count = picture.n_frames if picture.format == "TIFF" else 1
            sizes, has_pages = [_upright_size(picture, at) for at in range(count)], count > 1
    return Contents(file.digest(), tuple(sizes), has_pages)


def size_of(file: File, page: int | None, side: int) -> Size:
    """As `drawn` will give it. Raises Unreadable."""
    sizes = contents_of(file).sizes
    if page is None and len(sizes) > 1:
        raise Unreadable(f"{file.name} has {len(sizes):,} pages. Name one: image(path, page).")
    if (page or 1) > len(sizes):
        raise Unreadable(f"{file.name} has no page {page or 1:,}.")
    width, height = sizes[(page or 1) - 1]
    if width * height > MAX_PIXELS and not is_pdf(file):
        raise _too_large(file)
    scale = min(1, side / max(1, width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def drawn(file: File, page: int | None, side: int) -> Any:
    """A Pillow image in RGB, upright, on white, and at most `side` pixels either way."""
    size, pillow = size_of(file, page, side), _pillow(file)
    from PIL import ImageOps

    if is_pdf(file):
        with _pdf(file) as document:
            document.init_forms()  # or a filled form would be drawn blank
            with closing(document[(page or 1) - 1]) as sheet:
                scale = max(size) / max(sheet.get_size())
                with closing(sheet.render(scale=scale)) as bitmap:
                    return bitmap.to_pil().convert("RGB").resize(size)
    with _opened(file) as picture:
        picture.seek((page or 1) - 1)
        picture.draft("RGB", (max(size), max(size)))  # a JPEG can be decoded at a fraction
        upright = ImageOps.exif_transpose(picture)
        if upright.mode in ("I", "F") or upright.mode.startswith("I;"):  # or it would clip to white
            upright = _in_eight_bits(upright)
        is_clear = upright.has_transparency_data
        small = upright.convert("RGBA" if is_clear else "RGB").resize(size, reducing_gap=2)
        ground = pillow.new("RGB", size, "white")  # a new image has no metadata, such as a place
        ground.paste(small, mask=small if is_clear else None)
        return ground


def as_jpeg(picture: Any, quality: int) -> bytes:
    picture.save(stream := io.BytesIO(), "JPEG", quality=quality, subsampling=0)
    return stream.getvalue()


def is_pdf(file: File) -> bool:
    return b"%PDF-" in (head := file.head())[:1024] and not re.match(PICTURE_SIGNATURE, head)


def _in_eight_bits(picture: Any) -> Any:
    wide = picture.convert("F")
    most = max(wide.getextrema()[1], 1)
    return wide.point(lambda value: value * (255 / most)).convert("L")


def _upright_size(picture: Any, frame: int) -> Size:
    picture.seek(frame)
    width, height = picture.size
    # Pillow has turned a TIFF's size already, and would decode a PNG in search of late tags.
    has_tags = picture.format != "TIFF" and "exif" in picture.info
    is_sideways = has_tags and picture.getexif().get(_ORIENTATION) in _SIDEWAYS
    return (height, width) if is_sideways else (width, height)


def _pillow(file: File) -> Any:
    pillow = need("PIL.Image", "images", f"Reading {file.name}")
    # What it warns of is past MAX_PIXELS, and so is refused by name.
    warnings.filterwarnings("ignore", category=pillow.DecompressionBombWarning)
    return pillow


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    pillow = _pillow(file)
    with parsing(file, "a picture") as stream:
        try:
            with pillow.open(stream, formats=_DECODERS) as picture:
                yield picture
        except pillow.DecompressionBombError:
            raise _too_large(file) from None
        except pillow.UnidentifiedImageError:
            raise Unreadable(
                f"{file.name} is damaged, or is not a picture in {', '.join(_DECODERS)} or PDF."
            ) from None


@contextmanager
def _pdf(file: File) -> Iterator[Any]:
    pdfium = need("pypdfium2", "images", f"Drawing the pages of {file.name}")
    with _pdfium_lock, parsing(file, "a PDF") as stream:
        try:
            with closing(pdfium.PdfDocument(stream)) as document:
                yield document
        except pdfium.PdfiumError as error:
            if "password" in str(error):
                raise Unreadable(f"{file.name} has a password. Save a copy without one.") from None
            raise


def _too_large(file: File) -> Unreadable:
    return Unreadable(f"{file.name} has more than {MAX_PIXELS:,} pixels, which is the limit.")

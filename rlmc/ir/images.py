"""The `Image` type: where a picture is, and never its pixels."""

import os
from typing import Any


class Image:
    """A column's type: a picture's file, or one page of a PDF or TIFF. It may be given as bytes.

    Nothing is opened until an instruction names the column. As text, in JSON and in a written
    file, it is its path.

    >>> str(rlmc.Image("scans/lease.pdf", page=2))
    'scans/lease.pdf#page=2'
    """

    __slots__ = ("_source", "file", "page")

    def __init__(self, file: str | os.PathLike[str] | bytes, page: int | None = None) -> None:
        if page is not None and (type(page) is not int or page < 1):
            raise ValueError(f"a page is a whole number from 1, not {page!r:.40}")
        self.page = page
        self.file = None if isinstance(file, bytes) else os.fspath(file)
        self._source: Any = file if self.file is None else os.path.abspath(self.file)

    def __str__(self) -> str:
        name = f"<{len(self._source):,} bytes>" if self.file is None else self.file
        return f"{name}#page={self.page}" if self.page else name

    def __repr__(self) -> str:
        return f"Image({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Image) and place_of(self) == place_of(other)

    def __hash__(self) -> int:
        return hash(place_of(self))


def place_of(image: Image) -> tuple[Any, int | None]:
    """An absolute path, bytes or a temporary file, and the page."""
    return image._source, image.page


def image_at(source: Any, name: str, page: int | None) -> Image:
    """For a file that is known by another name than its path, as standard input is."""
    image = Image(name, page)
    image._source = source
    return image


def to_image(value: Any, page: int | None = None) -> Image | None:
    """`image(...)` in an expression. A blank cell has no picture."""
    if isinstance(value, Image):
        return value if page is None else image_at(value._source, value.file or "", page)
    if isinstance(value, bytearray | memoryview):
        value = bytes(value)
    return None if isinstance(value, str) and not value.strip() else Image(value, page)

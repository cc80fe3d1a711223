"""The view `P.images()`: a row for each picture, and for each page of a PDF or TIFF."""

from collections.abc import Iterator

from rlmc.errors import Refused
from rlmc.ir.images import Image
from rlmc.ir.rows import Row
from rlmc.notices import notice
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats import format_of, is_picture
from rlmc.sources.formats.pictures import contents_of, image_of
from rlmc.sources.registry import FORMATS
from rlmc.sources.skipping import skipped
from rlmc.sources.source import NO_IMAGES, Table


def images(files: list[File]) -> Table:
    shown: list[tuple[File, list[int | None]]] = []
    others = []
    for file in files:
        if is_picture(file) or format_of(file) is FORMATS["pdf"]:
            shown.append((file, _pages(file)))
        else:
            others.append(file.name)
    if not shown:
        raise Refused(NO_IMAGES)
    skipped("the input", "file", others, ", as images() reads only pictures and PDFs")

    def read() -> Iterator[Row]:
        for file, pages in shown:
            for page in pages:
                yield {"image": image_of(file, page), "file": file.name, "page": page}

    schema = {"image": Image, "file": str, "page": int}
    return Table(schema, read, sum(len(pages) for _, pages in shown))


def _pages(file: File) -> list[int | None]:
    """A damaged file keeps one row, which fails by name when a model is asked about it."""
    try:
        contents = contents_of(file)
    except Unreadable as error:
        notice(str(error))
        return [None]
    return list(range(1, len(contents.sizes) + 1)) if contents.has_pages else [None]

"""Tell which format a file has, and read it with that format's functions."""

import re
from collections.abc import Iterator
from itertools import islice
from pkgutil import resolve_name

from rlmc.errors import Refused, unknown
from rlmc.notices import notice
from rlmc.sources.document import LINE_END, Document, blocks_of, in_sequence
from rlmc.sources.encoding import is_binary, valid
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats import mail, ocr
from rlmc.sources.formats.grid import EMPTY
from rlmc.sources.records import batched
from rlmc.sources.registry import FORMATS, PICTURE, Format
from rlmc.sources.skipping import skipped
from rlmc.sources.source import Table
from rlmc.sources.tempfiles import TempFile

BINARY = "binary"
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)


def format_of(file: File) -> Format:
    file.format = file.format or file.options.format or identify(file)
    return FORMATS.get(file.format, FORMATS["text"])


def is_picture(file: File) -> bool:
    return format_of(file) is FORMATS[PICTURE]


def having_text(files: list[File]) -> list[File]:
    """Without the pictures that a folder gave, unless OCR reads them. A notice names those."""
    left_out = {file: file.name for file in files if file.found and lacks_text(file)}
    skipped(
        "the input", "picture", [*left_out.values()], f", which only P.images() or {ocr.FLAG} reads"
    )
    return [file for file in files if file not in left_out]


def lacks_text(file: File) -> bool:
    return is_picture(file) and not file.options.ocr


def check_format(name: str | None) -> None:
    if name is not None and name not in tuple(FORMATS):
        raise Refused(unknown("format", str(name), FORMATS))


def identify(file: File) -> str:
    """The name of the file's format, or BINARY if rlmc has no reader for it."""
    try:
        head = file.head()
    except Unreadable:
        if not file.found:
            raise
        head = b""  # reading it will fail again, and it is skipped then
    by_suffix = next((n for n, f in FORMATS.items() if file.suffix in f.suffixes.split()), "text")
    for name in by_suffix, *FORMATS:  # a document may have a workbook inside it
        if (signature := FORMATS[name].signature) and re.match(signature, head):
            return name
    if by_suffix == "xlsx" and not is_binary(head):  # many systems export text under this name
        return "html" if b"<table" in head.lower() else "csv"
    if FORMATS[by_suffix].signature:
        return by_suffix if head or by_suffix == PICTURE else "text"
    if is_binary(head) and not file.options.encoding:
        return BINARY
    if not file.suffix and mail.SEPARATOR.match(head):  # as mail programs name their folders
        return "mbox"
    return "html" if not file.suffix and _HTML.match(head) else by_suffix


def read_documents(file: File) -> Iterator[Document]:
    """One for each message of a mailbox, and else one for the file."""
    format = format_of(file)
    if format.text is None:
        yield Document(file.name, file.blocks())
    elif format.parts == "messages":
        yield from in_sequence(_texts(file), file.name)
    elif format.parts == "rows":  # read as they are wanted, since they may outgrow the disk
        yield Document(file.name, _texts(file))
    else:
        copy, pages = file.memo(_converted)
        yield Document(file.name, copy.items(), pages=pages)


def read_table(file: File, as_text: frozenset[str] = frozenset()) -> Table:
    if not (function := format_of(file).table):
        raise Refused(f"{file.name} is a document, which has no rows. Use P.chunks() or P.lines().")
    try:
        table: Table = resolve_name(f"{__name__}.{function}")(file, as_text)
    except Unreadable as error:
        _skip(file, error)
        return EMPTY
    return table


def is_skipped(file: File) -> bool:
    """Whether a file that was found in a folder has to be left out. A notice says why."""
    return file.found and file.memo(_fails)


def _fails(file: File) -> bool:
    try:
        for document in islice(read_documents(file), 1):
            next(iter(document.blocks), "")  # by which time the whole file has been checked
    except Unreadable as error:
        _skip(file, error)
        return True
    return False


def _skip(file: File, error: Unreadable) -> None:
    if not file.found:
        raise error
    notice(f"Skipped a file. {error}")


def _texts(file: File) -> Iterator[str]:
    texts: Iterator[str] = resolve_name(f"{__name__}.{format_of(file).text}")(file)
    return texts


def _converted(file: File) -> tuple[TempFile, list[int]]:
    """The text and where its pages start. It is kept on disk, as every view reads it twice."""
    starts: list[int] = []

    def paged(pages: Iterator[str]) -> Iterator[str]:
        offset = 0
        for page in pages:
            starts.append(offset)
            text = page and LINE_END.sub("\n", valid(page)) + "\n\n"
            offset += len(text)
            yield from blocks_of(text)

    blocks = paged(_texts(file)) if format_of(file).parts == "pages" else _texts(file)
    return TempFile.of_batches(batched(blocks, 16)), starts

"""The formats that rlmc reads. A new one needs a module, and an entry here and in FORMAT_NAMES."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from rlmc.errors import Refused, unknown
from rlmc.notices import notice
from rlmc.sources.document import LINE_END, Document, blocks_of, in_sequence
from rlmc.sources.encoding import is_binary, valid
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats import (
    delimited,
    jsonfile,
    mail,
    markup,
    ocr,
    parquet,
    pdf,
    pictures,
    slides,
    word,
    workbook,
)
from rlmc.sources.formats.grid import EMPTY
from rlmc.sources.records import batched
from rlmc.sources.skipping import skipped
from rlmc.sources.source import Table
from rlmc.sources.tempfiles import TempFile

BINARY, PICTURE = "binary", "image"
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|\Z))')
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)


@dataclass(frozen=True)
class Format:
    suffixes: str
    table: Callable[[File, frozenset[str]], Table] | None = None
    """Reads the rows. It is given the names of the columns that must not become numbers."""
    text: Callable[[File], Iterator[str]] | None = None
    """Converts the file to text. None if it is text already."""
    signature: bytes | None = None
    """A pattern for how a binary format starts. It counts for more than the suffix."""
    is_table: bool = False
    """Whether `rows()` is the natural view."""
    parts: Literal["blocks", "pages", "messages", "rows"] = "blocks"
    """What each of the strings is that `text` gives."""


def _text_table(file: File, as_text: frozenset[str]) -> Table:
    read = jsonfile.table if _JSON.match(next(file.blocks())) else delimited.table
    return read(file, as_text)


FORMATS = {
    "text": Format("", _text_table),
    "csv": Format(".csv .tsv .tab .psv", delimited.table, is_table=True),
    "json": Format(".json", jsonfile.table, is_table=True),
    "jsonl": Format(".jsonl .ndjson", jsonfile.table, is_table=True),
    "parquet": Format(
        ".parquet .pq", parquet.table, parquet.text, rb"PAR1\x15", is_table=True, parts="rows"
    ),
    "xlsx": Format(
        ".xlsx .xlsm .xlsb .xls .ods",
        workbook.table,
        workbook.text,
        rb"(?s)PK\x03\x04.*xl/(workbook|worksheets|_rels|theme|styles)",
        is_table=True,
    ),
    "markdown": Format(".md .markdown", markup.table),
    "html": Format(".html .htm .xhtml", markup.table, markup.html_text),
    "pdf": Format(".pdf", None, pdf.pages, rb"%PDF-\d", parts="pages"),
    "docx": Format(".docx .docm", None, word.text, rb"(?s)PK\x03\x04.*word/(document|_rels)"),
    "pptx": Format(
        ".pptx .pptm", None, slides.pages, rb"(?s)PK\x03\x04.*ppt/presentation", parts="pages"
    ),
    PICTURE: Format(pictures.SUFFIXES, None, ocr.picture_pages, pictures.SIGNATURE, parts="pages"),
    "eml": Format(".eml", mail.table, mail.messages, parts="messages"),
    "mbox": Format(".mbox .mbx", mail.table, mail.messages, parts="messages"),
}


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
        yield from in_sequence(format.text(file), file.name)
    elif format.parts == "rows":  # read as they are wanted, since they may outgrow the disk
        yield Document(file.name, format.text(file))
    else:
        copy, pages = file.memo(_converted)
        yield Document(file.name, copy.items(), pages=pages)


def read_table(file: File, as_text: frozenset[str] = frozenset()) -> Table:
    if not (table := format_of(file).table):
        raise Refused(f"{file.name} is a document, which has no rows. Use P.chunks() or P.lines().")
    try:
        return table(file, as_text)
    except Unreadable as error:
        _skip(file, error)
        return EMPTY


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


def _converted(file: File) -> tuple[TempFile, list[int]]:
    """The text and where its pages start. It is kept on disk, as every view reads it twice."""
    format, starts = format_of(file), list[int]()
    assert format.text

    def paged(pages: Iterator[str]) -> Iterator[str]:
        offset = 0
        for page in pages:
            starts.append(offset)
            text = page and LINE_END.sub("\n", valid(page)) + "\n\n"
            offset += len(text)
            yield from blocks_of(text)

    blocks = paged(format.text(file)) if format.parts == "pages" else format.text(file)
    return TempFile.of_batches(batched(blocks, 16)), starts

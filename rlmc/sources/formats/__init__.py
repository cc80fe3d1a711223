"""The formats that rlmc reads. To add one, write its module and give it an entry in FORMATS."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from rlmc.errors import Refused, unknown
from rlmc.sources.encoding import is_binary
from rlmc.sources.file import File
from rlmc.sources.formats import delimited, jsonfile, markup, parquet, pdf, workbook
from rlmc.sources.records import batched
from rlmc.sources.source import Table
from rlmc.sources.tempfiles import TempFile

BINARY = "binary"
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


def _text_table(file: File, as_text: frozenset[str]) -> Table:
    read = jsonfile.table if _JSON.match(next(file.blocks())) else delimited.table
    return read(file, as_text)


FORMATS = {
    "text": Format("", _text_table),
    "csv": Format(".csv .tsv .tab .psv", delimited.table, is_table=True),
    "json": Format(".json", jsonfile.table, is_table=True),
    "jsonl": Format(".jsonl .ndjson", jsonfile.table, is_table=True),
    "parquet": Format(".parquet .pq", parquet.table, parquet.text, rb"PAR1\x15", is_table=True),
    "xlsx": Format(
        ".xlsx .xlsm .xlsb .xls .ods",
        workbook.table,
        workbook.text,
        rb"(?s)PK\x03\x04.*xl/(workbook|worksheets|_rels|theme|styles)",
        is_table=True,
    ),
    "markdown": Format(".md .markdown", markup.table),
    "html": Format(".html .htm .xhtml", markup.table, markup.html_text),
    "pdf": Format(".pdf", None, pdf.text, rb"%PDF-\d"),
}


def format_of(file: File) -> Format:
    file.format = file.format or file.options.format or identify(file)
    return FORMATS.get(file.format, FORMATS["text"])


def check_format(name: str | None) -> None:
    if name is not None and name not in tuple(FORMATS):
        raise Refused(unknown("format", str(name), FORMATS))


def identify(file: File) -> str:
    """The name of the file's format, or BINARY if rlmc has no reader for it."""
    head, by_suffix = file.head(), "text"
    for name, format in FORMATS.items():
        if format.signature and re.match(format.signature, head):
            return name
        if file.suffix in format.suffixes.split():
            by_suffix = name
    if by_suffix == "xlsx" and not is_binary(head):  # many systems export text under this name
        return "html" if b"<table" in head.lower() else "csv"
    if FORMATS[by_suffix].signature:
        return by_suffix if head else "text"
    if is_binary(head) and not file.options.encoding:
        return BINARY
    return "html" if not file.suffix and _HTML.match(head) else by_suffix


def read_text(file: File) -> Iterator[str]:
    if format_of(file).text is None:
        return file.blocks()
    if file.format == "parquet":  # which streams, and may be far larger than the disk as text
        return parquet.text(file)
    return chain.from_iterable(file.memo(_converted).batches())


def read_table(file: File, as_text: frozenset[str] = frozenset()) -> Table:
    if table := format_of(file).table:
        return table(file, as_text)
    raise Refused(f"{file.name} is a document, which has no rows. Use P.chunks() or P.lines().")


def _converted(file: File) -> TempFile:
    """Converting is slow, and every view reads twice, so the text is kept on disk."""
    return TempFile.of_batches(batched((format_of(file).text or File.blocks)(file), 16))

"""One reader per format. Any file can be read as text, and most as rows."""

import re
from collections.abc import Iterator

from rlmc.errors import Refused
from rlmc.sources.file import File
from rlmc.sources.formats import delimited, jsonfile, markup, parquet, pdf, workbook
from rlmc.sources.source import Table

_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|\Z))')


def read_text(file: File) -> Iterator[str]:
    match file.format:
        case "html":
            return markup.html_text(file)
        case "pdf":
            return pdf.text(file)
        case "parquet":
            return parquet.text(file)
        case "xlsx":
            return workbook.text(file)
    return file.blocks()


def read_table(file: File, as_text: frozenset[str] = frozenset()) -> Table:
    """`as_text` names the columns of untyped formats that must not become numbers."""
    match file.format:
        case "json" | "jsonl":
            return jsonfile.table(file)
        case "parquet":
            return parquet.table(file)
        case "xlsx":
            return workbook.table(file, as_text)
        case "html" | "markdown":
            return markup.table(file, as_text)
        case "pdf":
            raise Refused(f"{file.name} is a PDF, which has no rows. Use P.chunks() or P.lines().")
        case "text" if _JSON.match(next(file.blocks())):
            return jsonfile.table(file)
    return delimited.table(file, as_text)

"""One reader per format. Any file can be read as text, and most as rows."""

import re
from collections.abc import Iterator
from itertools import chain

from rlmc.errors import Refused
from rlmc.sources.file import File
from rlmc.sources.formats import delimited, jsonfile, markup, parquet, pdf, workbook
from rlmc.sources.records import batched
from rlmc.sources.source import Table
from rlmc.sources.spool import Spool

_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|\Z))')


_CONVERTERS = {"html": markup.html_text, "pdf": pdf.text, "xlsx": workbook.text}


def read_text(file: File) -> Iterator[str]:
    if file.format in _CONVERTERS:
        return chain.from_iterable(file.memo(_converted).batches())
    return parquet.text(file) if file.format == "parquet" else file.blocks()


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


def _converted(file: File) -> Spool:
    """Converting is slow, and every view reads twice, so the text is kept on disk."""
    return Spool.of_batches(batched(_CONVERTERS[file.format](file), 16))

"""One reader per format. Any file can be read as text, and most as rows."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from weakref import WeakKeyDictionary

from rlmc.errors import Refused
from rlmc.sources.file import File
from rlmc.sources.formats import delimited, jsonfile, markup, parquet, pdf, workbook
from rlmc.sources.records import batched
from rlmc.sources.source import Table
from rlmc.sources.spool import Spool

_TEXTS: WeakKeyDictionary[File, tuple[object, Spool]] = WeakKeyDictionary()
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|\Z))')


def read_text(file: File) -> Iterator[str]:
    match file.format:
        case "html":
            return _converted(file, markup.html_text)
        case "pdf":
            return _converted(file, pdf.text)
        case "xlsx":
            return _converted(file, workbook.text)
        case "parquet":
            return parquet.text(file)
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


def _converted(file: File, convert: Callable[[File], Iterator[str]]) -> Iterator[str]:
    """Converting is slow, and every view reads twice, so the text is kept on disk."""
    stamp, kept = file.stamp, _TEXTS.get(file)
    if kept is None or kept[0] != stamp:
        kept = _TEXTS[file] = stamp, Spool.of_batches(batched(convert(file), 16))
    return chain.from_iterable(kept[1].batches())

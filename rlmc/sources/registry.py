"""The formats that rlmc reads. A new one needs a module in `formats/`, and an entry here.

An entry names its functions as "module:function", so that `--help` lists the formats without
importing a reader.
"""

from typing import Literal, NamedTuple

PICTURE = "image"
PICTURE_SIGNATURE = (
    rb"(?s)\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{7}.*\0|RIFF....WEBP|BM....\0{4}|II\*\0|MM\0\*"
    rb"|....ftyp(avif|hei[cx])"
)
_ZIP = rb"(?s)PK\x03\x04.*"


class Format(NamedTuple):
    suffixes: str
    table: str | None = None
    """Gives a `Table`, from a `File` and the names of the columns that must not become numbers."""
    text: str | None = None
    """Converts a `File` to an iterator of strings. None if it is text already."""
    signature: bytes | None = None
    """A pattern for how a binary format starts. It counts for more than the suffix."""
    is_table: bool = False
    """Whether `rows()` is the natural view."""
    parts: Literal["blocks", "pages", "messages", "rows"] = "blocks"
    """What each of the strings is that `text` gives."""


FORMATS = {
    "text": Format("", "plain:table"),
    "csv": Format(".csv .tsv .tab .psv", "delimited:table", is_table=True),
    "json": Format(".json", "jsonfile:table", is_table=True),
    "jsonl": Format(".jsonl .ndjson", "jsonfile:table", is_table=True),
    "parquet": Format(
        ".parquet .pq", "parquet:table", "parquet:text", rb"PAR1\x15", is_table=True, parts="rows"
    ),
    "xlsx": Format(
        ".xlsx .xlsm .xlsb .xls .ods",
        "workbook:table",
        "workbook:text",
        _ZIP + rb"xl/(workbook|worksheets|_rels|theme|styles)",
        is_table=True,
    ),
    "markdown": Format(".md .markdown", "markup:table"),
    "html": Format(".html .htm .xhtml", "markup:table", "markup:html_text"),
    "pdf": Format(".pdf", None, "pdf:pages", rb"%PDF-\d", parts="pages"),
    "docx": Format(".docx .docm", None, "word:text", _ZIP + rb"word/(document|_rels)"),
    "pptx": Format(".pptx .pptm", None, "slides:pages", _ZIP + rb"ppt/presentation", parts="pages"),
    PICTURE: Format(
        ".png .jpg .jpeg .gif .webp .bmp .tif .tiff .avif .heic .heif",
        text="ocr:picture_pages",
        signature=PICTURE_SIGNATURE,
        parts="pages",
    ),
    "eml": Format(".eml", "mail:table", "mail:messages", parts="messages"),
    "mbox": Format(".mbox .mbx", "mail:table", "mail:messages", parts="messages"),
}

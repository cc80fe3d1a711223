"""Web pages as text, and the tables in web pages and Markdown as rows."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rlmc.errors import Refused
from rlmc.phrases import counted
from rlmc.sources.document import blocks_of
from rlmc.sources.encoding import valid
from rlmc.sources.file import File
from rlmc.sources.formats.archives import check_unpacked_size
from rlmc.sources.formats.grid import Grid
from rlmc.sources.formats.header import Record, used_width
from rlmc.sources.options import option
from rlmc.sources.source import Table

_UNSEEN = ["script", "style", "template", "svg"]
_INLINE = ["a", "b", "strong", "i", "em", "img", "video"]
_BLOCKS = ["title", "header", "footer", "nav", "main", "aside", "address", "summary", "option"]
_PARTINGS = ["br", "p", "div", "li", "del", "s", "strike"]
_HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_RAISED_NUMBER = re.compile(r"[-+\u2212]?[0-9]")
_PIPE = re.compile(r"(?<!\\)\|")
_WIDEST_SPAN = 1000  # as in the HTML standard


def html_text(file: File) -> Iterator[str]:
    check_unpacked_size(file)
    return blocks_of(visible_text("".join(file.blocks()), file))


def visible_text(html: str, file: File) -> str:
    """What a reader sees, with headings, lists and tables marked as in Markdown."""
    from markdownify import MarkdownConverter

    page = _parse(html, file)
    for tag in page.find_all(_BLOCKS):
        tag.name = "p"  # or else the converter runs their words together
    for tag in page.find_all("table"):
        if tag.find(["table", "h1", "h2", "h3"]):  # it lays out the page, as in an email
            for part in [tag, *tag.find_all(["tr", "td", "th"])]:
                part.name = "div"
    converter = MarkdownConverter(
        heading_style="ATX",
        strip=_INLINE,
        escape_asterisks=False,
        escape_underscores=False,
        bullets="-",
        table_infer_header=True,
        wrap=True,
        wrap_width=None,
    )
    try:
        text = converter.convert_soup(page)
    except (RecursionError, ValueError):  # unclosed tags nest too deep, or an attribute is odd
        text = page.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", valid(text)).strip() + "\n"


def table(file: File, as_text: frozenset[str]) -> Table:
    check_unpacked_size(file)
    source = "".join(file.blocks())
    if file.format == "markdown":
        source = _rendered(source, file)
    tables = [tag for tag in _parse(source, file).find_all("table") if not tag.find("table")]
    chosen = _choose(file, tables)
    records, options = list(_records(chosen)), file.options
    if options.header is None and file.format == "markdown" and records and records[0][0] == 1:
        options = replace(options, header=1)
    grid = Grid(file.name, options, records.__iter__)
    if chosen.find_parent("table"):
        grid.notices.append(
            f"{file.name}: the table is inside another, which is taken as layout and left out."
        )
    return grid.table(as_text)


def _rendered(source: str, file: File) -> str:
    """Markdown drops the cells that a row has beyond its header's, so such a row is refused."""
    from markdown_it import MarkdownIt

    parser, lines = MarkdownIt("js-default"), source.split("\n")
    tokens, number, width = parser.parse(source), 0, 0
    for token in tokens:
        if token.type == "table_open":
            number, width = number + 1, 0
        width += token.type == "th_open"
        if token.type == "tr_open" and token.map and width:
            cells = _PIPE.split(lines[token.map[0]].lstrip("> \t").removeprefix("|"))
            if used_width(cells) > width and str(number) == _wanted(file):
                raise Refused(
                    f"{file.name}, line {token.map[0] + 1} has more cells than the header's "
                    f"{width}. Write a | inside a cell as \\|."
                )
    return str(parser.renderer.render(tokens, parser.options, {}))


def _parse(source: str, file: File) -> Any:
    from bs4 import BeautifulSoup, ParserRejectedMarkup, UnusualUsageWarning

    try:
        with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
            page = BeautifulSoup(source, "lxml")
    except ParserRejectedMarkup:
        raise Refused(
            f"Cannot read {file.name} as HTML. To read its source, pass {option('format', 'text')}."
        ) from None
    for tag in page.find_all(_UNSEEN):
        tag.extract()
    for tag in page.find_all("sup"):
        if _RAISED_NUMBER.match(tag.get_text()):
            tag.insert_before("^")  # or else a power or a footnote joins the number before it
    return page


def _wanted(file: File) -> str:
    """The number of the table to read."""
    return str(file.options.sheet or 1).lstrip("0")


def _choose(file: File, tables: list[Any]) -> Any:
    wanted = _wanted(file)
    numbered = {str(number): table for number, table in enumerate(tables, 1)}
    if not tables:
        raise Refused(f"{file.name} holds no table. Use P.chunks(), P.lines() or P.documents().")
    unclear = len(tables) > 1 and file.options.sheet is None
    if unclear or wanted not in numbered:
        raise Refused(
            f"{file.name} holds {counted(len(tables), 'table')}. "
            f"Choose one by number, as in {option('sheet', 1)}."
        )
    return numbered[wanted]


def _records(table: Any) -> Iterator[Record]:
    """A cell that spans rows is repeated in each. One that spans columns fills the first."""
    above: dict[int, tuple[str, float]] = {}
    group = None
    for number, row in enumerate(table.find_all("tr"), 1):
        if (around := row.find_parent(["thead", "tbody", "tfoot", "table"])) is not group:
            group, above = around, {}  # a span ends with its group of rows
        cells = {place: text for place, (text, last) in above.items() if last >= number}
        place = 0
        for tag in row.find_all(["td", "th"]):
            for inner in tag.find_all():
                if inner.has_attr("hidden") or _HIDDEN.search(inner.get("style", "")):
                    inner.extract()  # such as a key to sort by
                elif inner.name in _PARTINGS:
                    inner.insert_before(" ")
                    inner.insert_after(" ")
            while place in cells:
                place += 1
            cells[place] = valid(" ".join(tag.get_text().split()))
            above[place] = cells[place], number + (_span(tag, "rowspan") or math.inf) - 1
            place += _span(tag, "colspan") or 1
        if any(cells.values()):
            yield number, [cells.get(place, "") for place in range(max(cells) + 1)]


def _span(tag: Any, name: str) -> int:
    digits = re.match(r"\s*([0-9]{1,5})", tag.get(name, ""))
    return min(int(digits[1]), _WIDEST_SPAN) if digits else 1

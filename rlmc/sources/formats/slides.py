"""PowerPoint presentations, through python-pptx."""

from collections.abc import Iterable, Iterator
from typing import Any

from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.sources import limits
from rlmc.sources.extras import need
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats.archives import open_zip, parsing

_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


def pages(file: File) -> Iterator[str]:
    """Each slide's title, then its shapes, diagrams and speaker's notes."""
    pptx = need("pptx", "office", f"Reading {file.name}", Unreadable)
    blank, number = [], 0
    with parsing(file, "a presentation") as stream:
        open_zip(file, stream, limits.MAX_XML)
        for number, slide in enumerate(pptx.Presentation(stream).slides, 1):
            text = "\n\n".join(filter(None, map(str.strip, _slide(pptx, slide))))
            blank += [] if text else [number]
            yield text.replace("\v", "\n")  # which is how it gives a line break
    if blank:
        notice(
            f"{file.name}: {counted(len(blank), 'slide')} of {number}, from slide {blank[0]}, "
            "gave no text. Pictures are not read."
        )


def _slide(pptx: Any, slide: Any) -> Iterator[str]:
    title = slide.shapes.title
    if title is not None and title.has_text_frame and title.text.strip():
        yield f"# {' '.join(title.text.split())}"
    yield from _shapes(shape for shape in slide.shapes if shape != title)
    for link in slide.part.rels.values():
        if link.reltype.endswith("/diagramData") and not link.is_external:  # SmartArt
            lines = pptx.oxml.parse_xml(link.target_part.blob).iter(f"{_DRAWING}p")
            words = ("".join(run.text or "" for run in line.iter(f"{_DRAWING}t")) for line in lines)
            yield "\n".join(filter(None, words))
    notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
    if notes is not None and notes.text.strip():
        yield f"Notes: {notes.text}"


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes)
        elif shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield _table([cell.text for cell in row.cells] for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart)


def _chart(chart: Any) -> Iterator[str]:
    if chart.has_title:
        yield chart.chart_title.text_frame.text
    try:
        for plot in chart.plots:
            series = ([each.name, *each.values] for each in plot.series)
            yield _table([["", *plot.categories], *series])
    except (NotImplementedError, ValueError):  # the library reads only the common kinds
        yield "[chart]"


def _table(rows: Iterable[list[Any]]) -> str:
    def shown(cell: Any) -> str:
        text = f"{cell:.15g}" if isinstance(cell, float) else "" if cell is None else str(cell)
        return " ".join(text.split())

    return "\n".join(f"| {' | '.join(map(shown, row))} |" for row in rows)

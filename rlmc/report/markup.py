"""Templates in which every value stays text."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
from markupsafe import Markup

from rlmc.ir.images import Image
from rlmc.ir.quotes import readable
from rlmc.ir.values import as_text
from rlmc.phrases import counted, dollars, headline
from rlmc.recording.thumbnails import is_thumbnail, thumbnail
from rlmc.report import wording

# These would be invisible, reorder the text around them, or not survive UTF-8.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CELL = 400
_PICTURE = Markup('<img src="data:image/jpeg;base64,{thumbnail}" alt="{image}" title="{image}">')


@dataclass(frozen=True)
class HtmlTable:
    names: list[str]
    rows: list[list[str | None]]
    numeric: list[bool]


def render(template: str, /, **values: Any) -> str:
    html = _environment().get_template(template).render(values)
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], html)


def is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, Mapping) for row in value[:100])


def table(rows: Sequence[Mapping[str, Any]]) -> HtmlTable:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[_cell(row.get(name)) for name in names] for row in rows]
    kinds = [{type(row.get(name)) for row in rows} - {type(None)} for name in names]
    return HtmlTable(names, cells, [bool(found) and found <= {int, float} for found in kinds])


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e5 else str(round(value, 2))
    return str(value) if isinstance(value, int | None) else as_text(readable(value))


def _cell(value: Any) -> str | None:
    if value is None:
        return None
    if is_thumbnail(value := thumbnail(value) if isinstance(value, Image) else value):
        return _PICTURE.format(**value)
    return text if len(text := shown(value)) <= _CELL else text[:_CELL] + "…"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rlmc.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words = (wording.cost, wording.duration, headline, wording.moment, wording.state)
    environment.filters |= {f.__name__: f for f in (counted, dollars, shown, table, *words)}
    environment.filters["number"] = "{:,}".format
    environment.tests["table"] = is_table
    return environment

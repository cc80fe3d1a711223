"""Templates: the braces in an instruction, and the pattern that `parse` matches."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property
from typing import Any

import pydantic
import regex

from rlmc.errors import Refused, unknown
from rlmc.ir.functions import PATTERN_SECONDS
from rlmc.ir.rows import Row
from rlmc.ir.types import bare, type_name

_PIECE = re.compile(r"(\{\{|\}\})|\{([^{}]*)\}|([{}])|[^{}]+")


@dataclass(frozen=True)
class Slot:
    text: str


def split_template(template: str) -> list[str | Slot]:
    """Literal text and `{slots}`, in order."""
    pieces: list[str | Slot] = []
    for match in _PIECE.finditer(template):
        escaped, slot, stray = match.groups()
        if stray:
            raise Refused(
                f"The {stray!r} at character {match.start() + 1} of {template!r:.200} has no "
                f"partner. For a literal brace, write {stray * 2}."
            )
        pieces.append(Slot(slot) if slot is not None else escaped[0] if escaped else match[0])
    return pieces


_FREE = (".*?", "(.*?)")
_SHAPES: dict[Any, str] = {
    int: r"\s*[-+]?\d+",
    float: r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?",
    date: r"\d{4}-\d\d-\d\d",
    datetime: r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)?",
}
_DIRECTIVES = {
    **dict.fromkeys("dmyHIMS", r"\s?\d{1,2}"),
    **dict.fromkeys("aAbBpZ", r"\p{L}+"),
    "Y": r"\d{4}",
    "j": r"\d{1,3}",
    "f": r"\d{1,6}",
    "z": r"(?:Z|[-+]\d\d:?\d\d)",
    "%": "%",
}


class LinePattern:
    """Matches a whole text. Each field takes as little as it can; `{}` skips."""

    def __init__(self, pattern: str, types: Mapping[str, Any]) -> None:
        self.schema: dict[str, Any] = {}
        self._pattern = pattern
        self._casts: list[Callable[[str], Any]] = []
        self._pieces = split_template(pattern.strip())
        self._parts = [
            _literal(piece) if isinstance(piece, str) else self._field(piece, types)
            for piece in self._pieces
        ]
        self._regex = _compiled(self._parts)
        for name in types.keys() - self.schema.keys():
            raise Refused(unknown("field", name, self.schema))
        if not self.schema:
            raise Refused(f"The pattern {pattern!r} has no {{field}} to fill.")

    def read(self, text: str | None) -> Row:
        """Raises ValueError if the text does not match."""
        text = (text or "").strip()
        match = self._regex.fullmatch(text, timeout=PATTERN_SECONDS)
        if not match:
            raise ValueError(f"the text does not match {self._pattern!r}, {self._misfit(text)}")
        row = {}
        for name, cast, found in zip(self.schema, self._casts, match.groups(), strict=True):
            try:
                row[name] = cast(found)
            except ValueError:
                wanted = type_name(self.schema[name])
                raise ValueError(f"{name} is {found!r:.80}, which is not {wanted}") from None
        return row

    @cached_property
    def _beginnings(self) -> list[regex.Pattern[str]]:
        return [_compiled(self._parts[: at + 1]) for at in range(len(self._parts))]

    def _misfit(self, text: str) -> str:
        for at, beginning in enumerate(self._beginnings):
            if not beginning.match(text, timeout=PATTERN_SECONDS):
                # A field that took too little shows only in the piece after it.
                near = self._pieces[max(0, at - 1) : at + 1]
                shown = "".join(p if isinstance(p, str) else f"{{{p.text}}}" for p in near)
                return f"at {shown.strip()!r}"
        return "at its end"

    def _field(self, slot: Slot, types: Mapping[str, Any]) -> str:
        name, _, form = slot.text.partition(":")
        if (name := name.strip()) in ("", "_"):
            return ".*?"
        if name in self.schema:
            raise Refused(f"The pattern names {name!r} twice.")
        annotation = self.schema[name] = types.get(name, datetime if form else str)
        if not form:
            self._casts.append(_cast(name, annotation))
            return f"({_SHAPES.get(bare(annotation), '.*?')})"
        if annotation not in (date, datetime, time) or "%" not in form:
            raise Refused(f"Only dates take a format, as in {{{name}:%Y-%m-%d}} with {name}=date.")
        part = {date: datetime.date, time: datetime.time}.get(annotation, lambda moment: moment)
        self._casts.append(lambda text: part(datetime.strptime(text.strip(), form)))
        return f"({_date_shape(form)})"


def _compiled(parts: list[str]) -> regex.Pattern[str]:
    """Between two free fields, a literal's first occurrence does as well as any later one. Trying
    the others would make a line that does not match take time exponential in the fields."""
    settled, pending = "", ""
    for part in parts:
        if part in _FREE:
            settled, pending = settled + (f"(?>{pending})" if pending else ""), part
        elif pending and not part.startswith("("):
            pending += part
        else:
            settled, pending = settled + pending + part, ""
    return regex.compile(settled + pending, regex.DOTALL)


def _literal(text: str) -> str:
    """A run of spaces matches any run of spaces, since logs pad their columns."""
    return r"\s++".join(regex.escape(word) for word in re.split(r"\s+", text))


def _date_shape(form: str) -> str:
    pieces = re.split(r"%(.?)", form, flags=re.DOTALL)
    directives = [letter for letter in pieces[1::2] if letter != "%"]
    if not set(directives) <= _DIRECTIVES.keys() or len(set(directives)) < len(directives):
        known = " ".join(f"%{letter}" for letter in _DIRECTIVES)
        raise Refused(f"The date format {form!r} may use each of {known} once.")
    return "".join(_DIRECTIVES[p] if i % 2 else _literal(p) for i, p in enumerate(pieces))


def _cast(name: str, annotation: Any) -> Callable[[str], Any]:
    if annotation in (str, int, float):
        return annotation  # type: ignore[no-any-return]
    try:
        return pydantic.TypeAdapter(annotation).validate_python
    except pydantic.PydanticUserError:
        raise Refused(f"{name}={annotation!r} is not a type that pydantic validates.") from None

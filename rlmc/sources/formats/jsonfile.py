"""JSON and JSON Lines, read a value at a time, so that one huge array need not fit in memory.

Python's `raw_decode` parses each value, and only the outer brackets are stepped through here.
ijson would stream too, but it refuses NaN and raw tabs, keeps the last of a repeated key in
silence, and gives no line for a fault. Its fast back end also refuses integers past 64 bits, unless
every fraction is read as a Decimal.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rlmc.errors import Refused, unknown
from rlmc.ir.rows import Row
from rlmc.notices import notice
from rlmc.sources import limits
from rlmc.sources.file import File
from rlmc.sources.options import option
from rlmc.sources.records import as_row, plain, table_of
from rlmc.sources.source import Table

_VISIBLE = re.compile(r"[^ \t\n\x1e\ufeff]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_RUNS_ON = re.compile(r"[-0-9]")  # the parser would make two numbers of 08 or 1-2
_MARGIN = 16  # a value or a fault this near the buffer's end may just be cut off


def table(file: File, as_text: frozenset[str]) -> Table:
    key = file.options.key
    if key is not None or file.format != "jsonl":
        key = _rows_key(file)
    return table_of(lambda: _rows(file, key, False), file.name, _rows(file, key, True))


def _rows(file: File, key: str | None, check: bool) -> Iterator[Row]:
    scanner = _Scanner(file, check)
    if key is not None:
        for name in scanner.keys():  # noqa: SIM118
            if name == key:
                yield from map(as_row, scanner.items())
            else:
                scanner.skip()
        return
    while start := scanner.peek():
        if start == "[" and (file.format != "jsonl" or scanner.opens_objects()):
            yield from map(as_row, scanner.items())
        else:
            yield as_row(scanner.value())


def _rows_key(file: File) -> str | None:
    """If the file is one object that wraps a list of rows, the key of that list."""
    scanner, given = _Scanner(file, False), file.options.key
    lists, others = list[str](), list[str]()
    if scanner.peek() == "{":
        for key in scanner.keys():  # noqa: SIM118
            wanted = scanner.peek() == "[" and (key == given or scanner.opens_objects())
            (lists if wanted else others).append(key)
            scanner.skip()
    if given is not None:
        if scanner.peek() or given in others:
            raise Refused(f"{file.name} is not one JSON object with a list under {given!r}.")
        if given not in lists:
            raise Refused(f"{file.name}: {unknown('key', given, lists)}")
        lists, others = [key for key in lists if key == given], []
    if scanner.peek() or not lists:
        return None
    as_one = f"To read the object as one row, pass {option('format', 'jsonl')}."
    if len(lists) > 1:
        raise Refused(
            f"{file.name}: it is unclear which list holds the rows: {', '.join(lists[:20])}. "
            f"Name it, as in {option('key', lists[0])}. {as_one}"
        )
    if others:
        notice(
            f"{file.name}: the rows are the list {lists[0]!r}, which leaves out "
            f"{', '.join(others[:20])}. {as_one}"
        )
    return lists[0]


class _Scanner:
    """Steps through the outer brackets, and leaves each value to the standard parser."""

    def __init__(self, file: File, check: bool) -> None:
        self._name, self._blocks = file.name, file.blocks()
        self._text, self._at, self._line = "", 0, 1
        self._surrogates = False
        self._decode = json.JSONDecoder(
            strict=False,  # a raw tab inside a string is plain enough
            parse_constant=lambda word: None if word == "NaN" else float(word),
            object_pairs_hook=self._object if check else None,
        ).raw_decode

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while not (match := _VISIBLE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._fill():
                return ""
        self._at = match.start()
        return match[0]

    def opens_objects(self) -> bool:
        """Whether the list ahead starts with an object."""
        while not (match := _VISIBLE.search(self._text, self._at + 1)):
            if not self._fill():
                return False
        return match[0] == "{"

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - _MARGIN or "Unterminated" in error.msg
                ahead = error.pos - self._at
                if cut and self._fill():
                    continue
                raise self._fault(error.msg.removesuffix(" at"), ahead) from None
            except RecursionError:
                raise limits.too_deep(f"{self._where()}: a value") from None
            except ValueError:
                raise self._fault("A number has too many digits") from None
            if end <= len(self._text) - _MARGIN or not self._fill():
                if type(value) in (int, float) and _RUNS_ON.match(self._text, end):
                    raise self._fault("This is not one number")
                self._at = end
                return plain(value) if self._surrogates else value

    def items(self) -> Iterator[Any]:
        for _ in self._members("]"):
            yield self.value()

    def keys(self) -> Iterator[str]:
        """The keys of the object ahead. The caller takes each one's value."""
        seen = set()
        for _ in self._members("}"):
            if self.peek() != '"':
                raise self._fault("Expecting a name in double quotes")
            if (key := self.value()) in seen:
                raise self._repeated(key)
            seen.add(key)
            if self.peek() != ":":
                raise self._fault("Expecting ':'")
            self._at += 1
            self.peek()
            yield key

    def skip(self) -> None:
        if self.peek() == "[":
            for _ in self.items():
                pass
        else:
            self.value()

    def _members(self, closing: str) -> Iterator[None]:
        self.peek()
        self._at += 1
        while self.peek() != closing:
            yield
            if (mark := self.peek()) == ",":
                self._at += 1
            elif mark != closing:
                raise self._fault(f"Expecting ',' or '{closing}'")
        self._at += 1

    def _fill(self) -> bool:
        """At least double what is ahead, so that a long value is not parsed over and over."""
        ahead = len(self._text) - self._at
        if ahead > limits.MAX_ROW:
            raise limits.too_long(f"{self._where()}: a value")
        more, size = [], 0
        for block in self._blocks:
            more.append(block)
            size += len(block)
            if size and size >= min(ahead, limits.MAX_ROW - ahead + 1):
                break
        if not size:
            return False
        self._line += self._text.count("\n", 0, self._at)
        self._text, self._at = "".join([self._text[self._at :], *more]), 0
        self._surrogates = bool(_SURROGATE.search(self._text))
        return True

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            raise self._repeated(Counter(key for key, _ in pairs).most_common(1)[0][0])
        return found

    def _repeated(self, key: str) -> Refused:
        return Refused(f"{self._where()}: an object has the key {key!r} twice. Rename one.")

    def _where(self, ahead: int = 0) -> str:
        line = self._line + self._text.count("\n", 0, self._at + ahead)
        return f"{self._name}, line {line}"

    def _fault(self, what: str, ahead: int = 0) -> Refused:
        near = self._text[self._at + ahead :][:30].partition("\n")[0]
        place = f"at {near!r}" if near else "at the end"
        return Refused(f"{self._where(ahead)} is not valid JSON. {what} {place}.")

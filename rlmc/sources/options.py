"""The options that settle what a file leaves unclear."""

import shlex
from dataclasses import dataclass

from rlmc.errors import Refused

NONE = "none"
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
_LARGEST = 2**60


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file decides. `rlmc.load` describes each one."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    header: int | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    key: str | None = None
    ocr: bool = False

    def __post_init__(self) -> None:
        if self.delimiter in _DELIMITERS:
            object.__setattr__(self, "delimiter", _DELIMITERS[self.delimiter])
        if self.encoding is not None:
            _check_encoding(self.encoding)
        for name, mark in ("delimiter", self.delimiter), ("quote", self.quote):
            if mark not in (None, NONE) and (len(str(mark)) != 1 or mark in ("\r", "\n")):
                raise Refused(f"The {name} is one character or {NONE!r}, not {mark!r}.")
        if self.delimiter not in (None, NONE) and self.delimiter == (self.quote or '"'):
            raise Refused("The delimiter and the quote must differ.")
        for name, number in ("header", self.header), ("sheet", self.sheet):
            if isinstance(number, int) and abs(number) > _LARGEST:
                raise Refused(f"The {name}'s number has more digits than any file could need.")
        if self.header is not None and (not isinstance(self.header, int) or self.header < 0):
            raise Refused(f"The header is a line number, or 0 for none, not {self.header!r}.")
        if self.decimal not in (None, ".", ","):
            raise Refused(f"The decimal mark is '.' or ',', not {self.decimal!r}.")


def option(name: str, value: str | int) -> str:
    """Spell an option for a message, which may be read in a shell or in Python."""
    return f"--{name} {shlex.quote(str(value))} ({name}={value!r} in rlmc.load)"


def _check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError, TypeError):
        raise Refused(
            f"There is no encoding {name!r}. Common ones are utf-8, utf-16, cp1252 and shift_jis."
        ) from None

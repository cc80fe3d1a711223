"""Work out how a file's bytes spell its text."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rlmc.errors import Refused
from rlmc.notices import notice
from rlmc.sources.options import option

Bytes = Callable[[], Iterator[bytes]]

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROLS = bytes([*range(7), *range(14, 27), *range(28, 32)])
_SURROGATE = re.compile("[\ud800-\udfff]")
_AS_WINDOWS = "rlmc-as-windows"
# Windows itself reads the five bytes that cp1252 leaves out as Latin-1.
_WINDOWS = [bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)]


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(_WINDOWS[byte] for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_AS_WINDOWS, _as_windows)


@dataclass(frozen=True)
class Encoding:
    name: str
    errors: str = "strict"


def valid(text: str) -> str:
    """Join surrogate pairs and replace lone halves, which no file or request can hold."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def is_binary(head: bytes) -> bool:
    if head.startswith(codecs.BOM_UTF8) or _wide(head):
        return False
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if _bad_line(iter([head]), "utf-8", final=False) is None:
        return b"\0" in head and controls > len(head) / 20
    return b"\0" in head or controls > len(head) / 20


def detect(name: str, read: Bytes, given: str | None, declared: str | None = None) -> Encoding:
    """Read the whole file, so that a bad byte is found before anything is spent."""
    known = given or _wide(next(read(), b""))
    line = _bad_line(read(), known or "utf-8")
    if line is None:
        return Encoding(known or "utf-8")
    if known:
        raise Refused(
            f"{name}, line {line}: this is not valid {known}. The file is damaged, or it "
            f"needs another encoding, such as {option('encoding', 'cp1252')}."
        )
    if declared and _bad_line(read(), declared) is None:
        return Encoding(declared)
    return _legacy(name, read, line)


def _wide(head: bytes) -> str | None:
    """Recognise UTF-16 and UTF-32 by their mark, or UTF-16 by a zero in every other byte."""
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) <= 10 * min(even, odd) + len(head) / 20:
        return None
    name = "utf-16-be" if even > odd else "utf-16-le"
    text = head[:4096].decode(name, "replace")
    plain = sum(char.isspace() or " " < char < "\x7f" for char in text)
    odd_ones = sum(not (char.isprintable() or char.isspace()) for char in text)
    return name if plain > len(text) / 10 and odd_ones <= len(text) / 50 else None


def _bad_line(blocks: Iterator[bytes], encoding: str, final: bool = True) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for block in blocks:
            line += decoder.decode(block).count("\n")
        decoder.decode(b"", final)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].count(b"\n")
    except UnicodeError:  # UTF-16 with no mark
        return line
    return None


def _legacy(name: str, read: Bytes, line: int) -> Encoding:
    """Choose for a file that is not UTF-8, by the lines that hold more than ASCII."""
    sample = bytearray()
    for block in read():
        sample += b"\n".join(part for part in block.splitlines() if not part.isascii())
        if len(sample) > 200_000:
            break
    text = sample.decode("utf-8", "surrogateescape")
    stray = len(_SURROGATE.findall(text))
    if len(re.findall("[^\0-\x7f]", text)) - stray >= stray:
        notice(
            f"{name} is UTF-8 with stray bytes, the first on line {line}. They are read as "
            f"cp1252. To read it all that way, pass {option('encoding', 'cp1252')}."
        )
        return Encoding("utf-8", _AS_WINDOWS)
    # Western words have an accent here and there. Other scripts have long runs of high bytes.
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{4,}", sample)))
    if in_runs > len(re.findall(rb"[\x80-\xff]", sample)) / 3:
        from charset_normalizer import from_bytes

        guess = from_bytes(bytes(sample)).best()
        raise Refused(
            f"{name}, line {line}: this is neither UTF-8 nor Western text. Name its encoding. "
            f"The likeliest is {option('encoding', guess.encoding if guess else 'cp1251')}."
        )
    notice(
        f"{name} is not UTF-8, so it is read as cp1252 (Western Windows). If letters look wrong, "
        f"name its encoding, as in {option('encoding', 'cp1250')}."
    )
    return Encoding("cp1252", _AS_WINDOWS)

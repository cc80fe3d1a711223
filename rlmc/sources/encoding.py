"""From bytes to valid text. charset-normalizer finds UTF-16 and UTF-32."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import islice

from rlmc.errors import Refused
from rlmc.notices import notice
from rlmc.sources.options import option

AS_CP1252 = "rlmc-as-cp1252"
"""An error handler. It reads bytes as Windows does, even the five that cp1252 leaves out."""

_WESTERN = ["cp1252", "latin-1"]
_MARKED, _UNMARKED = ["utf-16", "utf-32"], ["utf-16-le", "utf-16-be"]
_WIDE_SPACE = re.compile(rb"[\s,]\0|\0[\s,]")  # without one, any few bytes pass for UTF-16
_WHOLE_CHARACTERS = re.compile(rb"(?s)(?:..)*.[\0- ]|.*")  # a sample may end inside one
_NOT_TEXT = re.compile("[\0-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CP1252 = [bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)]


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(_CP1252[byte] for byte in error.object[error.start : error.end]), error.end


codecs.register_error(AS_CP1252, _as_cp1252)


def valid(text: str) -> str:
    """Join surrogate pairs and replace lone halves, which no file or request can hold."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def encodable(text: str) -> str:
    """Like `valid`, but one character for one, so that offsets still hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def is_binary(head: bytes) -> bool:
    if b"\0" not in head:
        return False
    is_noisy = len(_NOT_TEXT.findall(head.decode("utf-8", "replace"))) > len(head) / 20
    return is_noisy and _guess(head) not in _MARKED + _UNMARKED


def encoding_of(
    name: str, read: Callable[[], Iterator[bytes]], given: str | None, declared: str | None
) -> str:
    """Reads the whole file, so that a bad byte is found before anything is spent."""
    beyond_ascii = (block for block in read() if not block.isascii())
    sample = b"".join(islice(beyond_ascii, 4)) or next(read(), b"")
    encoding = given or _guess(sample)
    if given or encoding in _MARKED + _UNMARKED:
        if line := _first_bad_line(read(), encoding):
            raise Refused(
                f"{name}, line {line}: this is not valid {encoding}. The file is damaged, or it "
                f"needs another encoding, such as {option('encoding', 'cp1252')}."
            )
        return encoding
    if not (line := _first_bad_line(read(), "utf-8")):
        return "utf-8"
    if declared and not _first_bad_line(read(), declared):
        return declared
    if encoding == "utf-8":
        notice(
            f"{name} is UTF-8 with stray bytes, the first on line {line}. They are read as "
            f"cp1252. To read it all that way, pass {option('encoding', 'cp1252')}."
        )
        return encoding
    # Western words have an accent here and there, and other scripts long runs of high bytes. The
    # library cannot be left to say: it takes a column of prices in pounds for Japanese.
    runs = list(map(len, re.findall(rb"[\x80-\xff]+", sample)))
    if sum(run for run in runs if run >= 4) > sum(runs) / 3:
        raise Refused(
            f"{name}, line {line}: this is neither UTF-8 nor Western text. Name its encoding. "
            f"The likeliest is {option('encoding', [*_plausible(sample, None), 'cp1251'][0])}."
        )
    notice(
        f"{name} is not UTF-8, so it is read as cp1252 (Western Windows). If letters look wrong, "
        f"name its encoding, as in {option('encoding', 'cp1250')}."
    )
    return encoding


def _guess(sample: bytes) -> str:
    # The library allows UTF-8 no stray byte. It would call the file cp1252, and garble the rest.
    text = sample.decode("utf-8", "replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    if 2 * text.count("\ufffd") + text.count("\0") <= beyond_ascii:
        return "utf-8"
    names = _plausible(sample, _WESTERN + _MARKED + _UNMARKED * bool(_WIDE_SPACE.search(sample)))
    return names[0] if names and set(names).isdisjoint(_WESTERN) else "cp1252"


def _plausible(sample: bytes, among: list[str] | None) -> list[str]:
    from charset_normalizer import from_bytes

    matches = from_bytes(_WHOLE_CHARACTERS.findall(sample)[0], cp_isolation=among, threshold=0.35)
    return [name.replace("_", "-") for match in matches for name in match.could_be_from_charset]


def _first_bad_line(blocks: Iterator[bytes], encoding: str) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for block in blocks:
            line += decoder.decode(block).count("\n")
        decoder.decode(b"", True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].count(b"\n")
    except UnicodeError:  # UTF-16 with no mark
        return line
    return None

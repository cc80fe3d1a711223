"""From bytes to valid text. chardet names the encoding."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import islice

from rlmc.errors import Refused
from rlmc.notices import notice
from rlmc.sources.options import option

AS_CP1252 = "rlmc-as-cp1252"
"""An error handler. It reads bytes as Windows does, even the five that cp1252 leaves out."""

# With more to choose from, a guess takes Western text for one of its neighbours.
_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "ascii")
_CONTROLS = re.compile(rb"[\0-\x06\x0e-\x1a\x1c-\x1f]")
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


def guess(data: bytes, among: tuple[str, ...] | None = _USUAL) -> str | None:
    import chardet

    name = chardet.detect(data, include_encodings=among, compat_names=False)["encoding"]
    if name in ("utf-16-le", "utf-16-be"):  # with no mark, one stray zero byte can lead to these
        text = data.decode(name, "replace")
        return name if sum(map(str.isascii, text)) > len(text) / 10 else None
    return name


def is_binary(head: bytes) -> bool:
    return b"\0" in head and len(_CONTROLS.findall(head)) > len(head) / 20 and not guess(head)


def encoding_of(
    name: str, read: Callable[[], Iterator[bytes]], given: str | None, declared: str | None
) -> str:
    """Reads the whole file, so that a bad byte is found before anything is spent."""
    beyond_ascii = (block for block in read() if not block.isascii())
    sample = b"".join(islice(beyond_ascii, 4)) or next(read(), b"")
    encoding = given or guess(sample) or "utf-8"
    if given or encoding.startswith(("utf-16", "utf-32")):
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
    return _not_utf8(name, line, sample)


def _not_utf8(name: str, line: int, sample: bytes) -> str:
    """chardet says cp1252 for damaged UTF-8 and other scripts too, which would garble them."""
    text = sample.decode("utf-8", "replace")
    if 2 * text.count("\ufffd") <= len(re.findall("[^\0-\x7f]", text)):
        notice(
            f"{name} is UTF-8 with stray bytes, the first on line {line}. They are read as "
            f"cp1252. To read it all that way, pass {option('encoding', 'cp1252')}."
        )
        return "utf-8"
    # Western words have an accent here and there. Other scripts have long runs of high bytes.
    runs = list(map(len, re.findall(rb"[\x80-\xff]+", sample)))
    if sum(run for run in runs if run >= 4) > sum(runs) / 3:
        raise Refused(
            f"{name}, line {line}: this is neither UTF-8 nor Western text. Name its encoding. "
            f"The likeliest is {option('encoding', guess(sample, None) or 'cp1251')}."
        )
    notice(
        f"{name} is not UTF-8, so it is read as cp1252 (Western Windows). If letters look wrong, "
        f"name its encoding, as in {option('encoding', 'cp1250')}."
    )
    return "cp1252"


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

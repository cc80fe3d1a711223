"""Email, one message in a file (.eml) or many (mbox), through Python's own parser."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import Any

from rlmc.ir.rows import Row, Schema
from rlmc.notices import notice
from rlmc.sources import limits
from rlmc.sources.encoding import AS_CP1252, valid
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats.archives import parsing
from rlmc.sources.formats.markup import visible_text
from rlmc.sources.source import Table
from rlmc.sources.tempfiles import TempFile

SCHEMA: Schema = {
    "sender": str,
    "recipients": list[str],
    "date": datetime,
    "subject": str,
    "body": str,
    "attachments": list[str],
}
SEPARATOR = re.compile(rb"From \S+ .*\d:\d\d")
"""The line that starts each message of an mbox: a sender and a time."""

_ESCAPED = re.compile(rb">+From ")
# Given a space after "base64", the parser would hand the body over undecoded.
_PADDED = re.compile(rb"(?i)(content-transfer-encoding:[ \t]*[\w-]+)[ \t]+(?=[\r\n])")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
# Mail programs name the first of each pair and write the second, which has more characters.
_SUPERSETS = {"iso-8859-1": "cp1252", "us-ascii": "utf-8", "gb2312": "gb18030"}
_SUPERSETS |= {"shift_jis": "cp932", "ks_c_5601-1987": "cp949"}


def table(file: File, as_text: frozenset[str]) -> Table:
    kept = file.memo(_parsed)
    return Table(SCHEMA, kept.items, sum(1 for _ in kept.items()))


def messages(file: File) -> Iterator[str]:
    """Each message as its reader sees it: a few headers, a blank line and the body."""
    for row in file.memo(_parsed).items():
        headers = {
            "From": row["sender"],
            "To": ", ".join(row["recipients"]),
            "Date": row["date"] and row["date"].isoformat(" "),
            "Subject": row["subject"],
            "Attachments": ", ".join(row["attachments"]),
        }
        lines = [f"{name}: {value}" for name, value in headers.items() if value]
        yield "\n".join([*lines, "", row["body"] or ""]).strip("\n")


def _parsed(file: File) -> TempFile:
    return TempFile.of_batches([row] for row in _rows(file))


def _rows(file: File) -> Iterator[Row]:
    if file.format == "eml":
        with parsing(file, "an email") as stream:
            if (data := stream.read()).strip():
                yield _row(data, file, file.name)
        return
    for number, data in enumerate(_split(file), 1):
        where = f"{file.name}, message {number}"
        try:
            yield _row(data, file, where)
        except (Unreadable, RecursionError, LookupError, ValueError, AttributeError) as error:
            notice(f"Skipped {where}, which cannot be read: {error}")


def _split(file: File) -> Iterator[bytes]:
    """Unlike the mailbox module, this reads compressed files, and a body may say "From here"."""
    message, started = bytearray(), False
    with file.open() as stream:
        pieces = iter(partial(stream.readline, 1 << 20), b"")
        for line in chain.from_iterable(piece.splitlines(keepends=True) for piece in pieces):
            if SEPARATOR.match(line.removeprefix(BOM_UTF8)):
                yield from [bytes(message)] if started else []
                message, started = bytearray(), True
            elif started:
                message += line[1:] if _ESCAPED.match(line) else line
            elif line.strip():
                raise Unreadable(f"{file.name} is no mbox: it does not start with a From line.")
            if len(message) > limits.MAX_UNPACKED:
                raise Unreadable(
                    f"{file.name} has a message of over {limits.MAX_UNPACKED:,} bytes."
                )
    yield from [bytes(message)] if started else []


def _row(data: bytes, file: File, where: str) -> Row:
    from email import message_from_bytes, policy

    data = _PADDED.sub(rb"\1", data.removeprefix(BOM_UTF8).lstrip())
    message = message_from_bytes(data, policy=policy.default)
    if not message.keys():
        raise Unreadable(f"{where} is not an email: it has no headers.")
    bodies: list[str] = []
    attachments: list[str] = []
    for part, is_body in _parts(message):
        if part.get_content_type() in _ENCRYPTED:
            notice(f"{where} is encrypted or sealed, so only its headers are read.")
        elif not is_body:
            attachments.append(_readable(part.get_filename() or part.get_content_type()))
        elif text := _body(part, file, where).strip():
            bodies.append(text)
    if any("Boundary" in type(defect).__name__ for defect in message.defects):
        notice(f"{where} is damaged or cut short, so part of it may be missing.")
    return {
        "sender": ", ".join(_addresses(message, "from")) or None,
        "recipients": _addresses(message, "to", "cc", "bcc"),
        "date": _date(message, where),
        "subject": _readable(message["subject"] or "") or None,
        "body": "\n\n".join(bodies) or None,
        "attachments": attachments,
    }


def _parts(part: Any, is_body: bool = True) -> Iterator[tuple[Any, bool]]:
    """Each leaf, and whether it is of the body. Of alternatives only one is, plain text if any."""
    kind = part.get_content_type()
    if kind in _ENCRYPTED or part.get_content_maintype() != "multipart":
        is_inline = not part.is_attachment() and not part.get_filename()
        if not is_inline or not kind.startswith("text/"):
            yield part, False
        elif is_body:
            yield part, kind in ("text/plain", "text/html")
    elif not part.is_multipart():  # its boundary is missing, so all of it is one text
        yield part, is_body
    else:
        children = list(part.iter_parts())
        chosen = min(children, key=_preference, default=None) if "alternative" in kind else None
        for child in children:
            yield from _parts(child, is_body and (chosen is None or child is chosen))


def _preference(part: Any) -> tuple[bool, bool, bool]:
    is_blank = not part.is_multipart() and not (part.get_payload(decode=True) or b"").strip()
    is_text = part.is_multipart() or part.get_content_type() in ("text/plain", "text/html")
    return is_blank, not is_text, part.get_content_type() != "text/plain"


def _body(part: Any, file: File, where: str) -> str:
    data, charset = part.get_payload(decode=True) or b"", part.get_content_charset("utf-8")
    try:
        text = data.decode(_SUPERSETS.get(charset, charset))
    except (LookupError, ValueError):
        text = data.decode("utf-8", AS_CP1252)
        notice(f"{where} is not in the charset {charset!r}, so its letters may be wrong.")
    text = valid(re.sub(r"\r\n?", "\n", text))
    if part.get_content_subtype() == "html":
        return visible_text(text, file)
    if str(part.get_param("format")).lower() == "flowed":  # a space before a break joins the lines
        joint = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        return re.sub(r"(?m)(?<!^--) \n(?![\n>])", joint, text)
    return text


def _addresses(message: Any, *names: str) -> list[str]:
    found: list[str] = []
    for name, raw in message.raw_items():
        if name.lower() in names:
            try:
                parsed = message.policy.header_fetch_parse(name, raw).addresses
            except (LookupError, ValueError, AttributeError, TypeError):  # the parser is brittle
                parsed = ()
            is_sound = parsed and all(address.domain for address in parsed)
            found += map(str, parsed) if is_sound else [raw]
    return list(filter(None, map(_readable, found)))


def _date(message: Any, where: str) -> datetime | None:
    from email.utils import parsedate_to_datetime

    raw = next((value for name, value in message.raw_items() if name.lower() == "date"), "")
    for parse in parsedate_to_datetime, datetime.fromisoformat:
        with suppress(ValueError, OverflowError, TypeError):
            date: datetime = parse(raw.strip())
            return date if date.tzinfo else date.replace(tzinfo=UTC)
    if raw.strip():
        notice(f"{where} has the date {_readable(raw)[:60]!r}, which cannot be read.")
    return None


def _readable(header: str) -> str:
    """On one line, with any raw bytes decoded."""
    text = str(header).encode("utf-8", "surrogateescape").decode("utf-8", AS_CP1252)
    return " ".join(text.split())

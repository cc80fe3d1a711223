"""Open a file that a library will unpack and parse whole. Archive bombs and damage are refused."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from rlmc.errors import Refused
from rlmc.sources import limits
from rlmc.sources.file import File, Unreadable

_COMPOUND = b"\xd0\xcf\x11\xe0"  # how Office's older files start, and all its encrypted ones


@contextmanager
def parsing(file: File, kind: str) -> Iterator[BinaryIO]:
    """The file's bytes. An error in the block refuses the file as not being `kind`."""
    check_unpacked_size(file)
    with file.open() as stream:
        try:
            yield stream
        except Refused:
            raise
        except Exception as error:  # on a damaged file, parsers raise errors of every kind
            cause = str(error).rstrip(".")[:200] or type(error).__name__
            advice = "It may be damaged."
            if file.head().startswith(_COMPOUND):
                advice = "It has a password or an older format. Save a copy that has neither."
            raise Unreadable(f"Cannot read {file.name} as {kind}: {cause}. {advice}") from error


def check_unpacked_size(file: File) -> None:
    """For a file in gzip or the like, which does not state its size."""
    most = _most(file)
    with file.open() as stream:
        if stream.seek(most) == most and stream.read(1):
            raise _too_large(file, most)


def open_zip(file: File, stream: BinaryIO, most_xml: int | None = None) -> zipfile.ZipFile:
    """zipfile never gives more bytes than a member states, so the stated sizes can be trusted."""
    archive = zipfile.ZipFile(stream)
    members = archive.infolist()
    if sum(member.file_size for member in members) > _most(file):
        raise _too_large(file, _most(file))
    if most_xml and sum(each.file_size for each in members if is_xml(each.filename)) > most_xml:
        raise _too_large(file, most_xml)
    return archive


def is_xml(member: str) -> bool:
    return member.lower().endswith((".xml", ".rels"))


def _most(file: File) -> int:
    return max(limits.MAX_UNPACKED, limits.MAX_RATIO * file.stamp[0])


def _too_large(file: File, most: int) -> Unreadable:
    return Unreadable(f"{file.name} unpacks to more than {most:,} bytes, which is its limit.")

"""The most that a row, or a file that is unpacked in memory, may hold."""

from rlmc.errors import Refused

MAX_ROW = 32_000_000  # characters
MAX_DEPTH = 100
MAX_UNPACKED = 100_000_000  # bytes; or MAX_RATIO times the file's own size, if that is more
MAX_RATIO = 100
MAX_XML = 50_000_000  # bytes, in a Word or PowerPoint file


def too_long(what: str) -> Refused:
    return Refused(
        f"{what} is longer than {MAX_ROW:,} characters, the limit for one row. "
        "P.chunks() reads text of any length."
    )


def too_deep(what: str) -> Refused:
    return Refused(f"{what} is nested more than {MAX_DEPTH} levels deep, which is the limit.")

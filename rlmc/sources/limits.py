"""The most that one row may hold. Both are far above what any model can read."""

from rlmc.errors import Refused

MAX_ROW = 32_000_000  # characters
MAX_DEPTH = 100


def too_long(what: str) -> Refused:
    return Refused(
        f"{what} is longer than {MAX_ROW:,} characters, the limit for one row. "
        "P.chunks() reads text of any length."
    )


def too_deep(what: str) -> Refused:
    return Refused(f"{what} is nested more than {MAX_DEPTH} levels deep, which is the limit.")

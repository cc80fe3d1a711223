"""Say which files were left out, in one notice."""

from rlmc.notices import notice
from rlmc.phrases import counted

_NAMED = 20  # skipped files in one message


def skipped(where: str, what: str, names: list[str], why: str = "") -> None:
    if names:
        listed = ", ".join(names[:_NAMED]) + (", ..." if len(names) > _NAMED else "")
        notice(f"Skipped {counted(len(names), what)} in {where}{why}: {listed}")

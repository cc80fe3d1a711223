"""The errors that users see. Each message names the cause and, where there is one, the fix."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """Something went wrong that the user can act on. The command line exits with 1."""


class Refused(Error):
    """A program, input or option was turned down before anything was spent. Exit status 2."""


class Incomplete(Error):
    """The value of a run was read, but the run was stopped or a row failed."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` does not exist, which name is nearest, and which do exist."""
    names = list(known)
    folded = {other.casefold(): other for other in names}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return f"There is no {what} {name!r}.{hint} The {what}s are: {', '.join(names) or 'none'}."

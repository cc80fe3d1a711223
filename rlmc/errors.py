"""The errors that users see. Each message names the cause and, where there is one, the fix."""

import difflib
import re
from collections.abc import Iterable

from rlmc.secret_names import SECRET_PARAMETER

_PASSWORD = re.compile(
    r"(\w:/+[^/\s:@]*:)[^/\s]*(?=@)|([?&;](?:password|pwd)=)[^&;\s]*", re.IGNORECASE
)
_URL = re.compile(r"\w:/\S+")
_PARAMETER = re.compile(
    rf"([?&;][\w.-]{{0,40}}(?:{SECRET_PARAMETER.pattern})[\w.-]{{0,40}}=)[^&;]*", re.IGNORECASE
)


def _without_secrets(text: str) -> str:
    return _URL.sub(lambda url: _PARAMETER.sub(r"\1***", url[0]), _PASSWORD.sub(r"\1\2***", text))


class Error(Exception):
    """Something went wrong that the user can act on. The command line exits with 1.

    >>> issubclass(Refused, Error) and issubclass(Incomplete, Error)
    True
    """

    def __init__(self, *args: object) -> None:
        """Messages quote what the user gave, and a database's URL may be given in any place."""
        super().__init__(*(_without_secrets(a) if isinstance(a, str) else a for a in args))


class Refused(Error):
    """A program, input or option was turned down before anything was spent. Exit status 2.

    >>> rlmc.run(lambda P: P.lines(), "a", pack=0)
    Traceback (most recent call last):
    rlmc.errors.Refused: pack is 'auto' or a whole number, 1 or more, not 0.
    """


class Incomplete(Error):
    """The value of a run was read, but the run was stopped or a row failed.

    >>> rlmc.run(lambda P: P.rows().derive(n="int(text)"), [{"text": "x"}]).value
    Traceback (most recent call last):
    rlmc.errors.Incomplete: The result is incomplete: 1 row failed...
    """


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` does not exist, which name is nearest, and which do exist."""
    names = list(known)
    folded = {other.casefold(): other for other in names}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return f"There is no {what} {name!r}.{hint} The {what}s are: {', '.join(names) or 'none'}."

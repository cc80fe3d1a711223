"""Everything that reaches the terminal passes through here, so that data cannot drive it."""

import json
import re
import sys
from contextlib import suppress

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, as_json: bool = False) -> str:
    """Spell out control characters, except tabs and line feeds."""
    spell = json.dumps if as_json else ascii
    return _CONTROL.sub(lambda match: spell(match[0])[1:-1], text)


def show(text: str) -> None:
    """Write data to stdout."""
    print(printable(text))


def say(message: str) -> None:
    """Write a message to stderr."""
    with suppress(OSError):  # a message that cannot be shown must not cost the result
        print(printable(message), file=sys.stderr)

"""The regular expressions that a user gives to a view, such as `grep`."""

import re

from rlmc.errors import Refused


def compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    try:
        return re.compile(pattern, flags)
    except (re.error, OverflowError, RecursionError) as error:
        raise Refused(f"{pattern!r} is not a regular expression: {error}.") from None

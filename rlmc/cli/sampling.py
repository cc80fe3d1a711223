"""The flags that trade exactness for cost."""

import argparse
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from rlmc.runtime.session import Options


def declare(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("approximation")
    about = (
        "estimate counts, sums and means to this error (for a count, a share of the rows), "
        "or with 'budget' as closely as the budget allows"
    )
    group.add_argument("--within", type=_error, metavar="ERROR", help=about)
    about = "of estimates and cascades (0.95)"
    group.add_argument("--confidence", type=float, metavar="SHARE", help=about)
    about = "try the program on N random rows of each input"
    group.add_argument("--sample", type=int, metavar="N", help=about)
    group.add_argument("--seed", type=int, metavar="N", help="for every random draw (0)")


def read(args: argparse.Namespace) -> "Options":
    given = {name: getattr(args, name) for name in ("within", "confidence", "sample", "seed")}
    return cast("Options", {name: value for name, value in given.items() if value is not None})


def _error(text: str) -> Any:
    """A word is left for the run to judge, so that it says what is wanted."""
    try:
        return float(text)
    except ValueError:
        return text

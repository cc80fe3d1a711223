"""Every option of a run, declared once.

Validation, the command line's flags, `help(rlmc.run)` and docs/reference.md all come from these
declarations. To add an option, add a field, read it from `session.options`, and run
`python -m tests.reference`.
"""

import inspect
import os
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict, TypeVar

from rlmc.errors import Refused, unknown
from rlmc.models.model import is_amount

if TYPE_CHECKING:
    from rlmc.runtime.budget import Budget

F = TypeVar("F", bound=Callable[..., Any])

# "run" also stands for `explain`, `stream` and `astream`.
PROGRAMS = ("run",)
ROOTS = ("ask", "chat", "rerun")
SANDBOXES = (*ROOTS, "mcp")
COMMANDS = (*PROGRAMS, *SANDBOXES, "tune", "eval", "review")


@dataclass(frozen=True)
class Values:
    """What an option accepts, in words and as a test."""

    words: str
    test: Callable[[Any], Any]
    is_text: bool = False
    """A flag's value stays text even if it looks like a number."""


def _count(least: int) -> Values:
    return Values(f"a whole number, {least} or more", lambda n: type(n) is int and n >= least)


def _instance(words: str, kind: Any) -> Values:
    return Values(words, lambda value: isinstance(value, kind), is_text=True)


def _is_budget(value: Any) -> bool:
    from rlmc.runtime.accounts import Caps  # it imports asyncio, which would slow --help

    return isinstance(value, Caps)


_ANYTHING = _instance("anything", object)
_SHARE = Values("a number between 0 and 1, such as 0.95", lambda n: is_amount(n) and 0 < n < 1)
_ERROR = Values(
    "an error above 0, such as 0.01, or 'budget' for the least error that the budget allows",
    lambda n: n == "budget" or (is_amount(n) and n > 0 and n is not True),
)


@dataclass(frozen=True)
class Option:
    help: str
    values: Values = _ANYTHING
    flags: str = ""
    """Such as "--pack N", "--batch" or "--cache DIR, --no-cache". "NAME..." may be repeated."""
    default: Any = None
    commands: tuple[str, ...] = COMMANDS

    @property
    def text(self) -> str:
        return f"{self.help} (default: {self.default})" if self.default is not None else self.help


class Options(TypedDict, total=False):
    """The keyword arguments of `run` and its relatives. None means the default.

    >>> options: rlmc.Options = {"pack": 10, "cache": False}
    >>> rlmc.run(lambda P: P.lines().count(), "a", **options).value
    1
    """

    model: Annotated[
        Any,
        Option(
            "a name such as openai/MODEL, a dspy.LM or a Model (default: DSPy's configured model, "
            "then $RLMC_MODEL, then the small embedded model)",
            flags="--model NAME",
        ),
    ]
    models: Annotated[
        Mapping[str, Any] | None,
        Option(
            "the models that using(model='ALIAS') names",
            _instance("a dict from aliases to models", Mapping),
            "--model ALIAS=NAME",
        ),
    ]
    budget: Annotated[
        "Budget | None",
        Option(
            "caps that are never passed (default: $1 for a priced model)",
            Values("an rlmc.Budget, such as Budget(usd=0.5)", _is_budget),
            "--max-usd DOLLARS, --max-calls N, --max-tokens N, --max-seconds SECONDS",
        ),
    ]
    cache: Annotated[
        bool | str | os.PathLike[str] | None,
        Option(
            "the folder for answers and records (default: $RLMC_CACHE, or else your cache folder)",
            _instance("a folder, or False to keep nothing", bool | str | os.PathLike),
            "--cache DIR, --no-cache",
        ),
    ]
    record: Annotated[
        bool | None,
        Option("False keeps no record for `rlmc report`", flags="--no-record"),
    ]
    concurrency: Annotated[
        int | None, Option("the most requests in flight", _count(1), "--concurrency N", 32)
    ]
    batch: Annotated[
        bool | None,
        Option(
            "use the provider's batch API, at about half the price. Each step can take a day",
            _instance("True or False", bool),
            "--batch",
            commands=PROGRAMS,
        ),
    ]
    pack: Annotated[
        int | Literal["auto"] | None,
        Option(
            "the most rows in a request, for operators that do not say (default: 50), or 'auto' "
            "for the most that do no harm on a sample",
            Values(
                "'auto' or a whole number, 1 or more", lambda n: n == "auto" or _count(1).test(n)
            ),
            "--pack N",
        ),
    ]
    disable: Annotated[
        Collection[str] | None,
        Option(
            "optimizer rules to switch off",
            _instance("a list of rules' names", Collection),
            "--disable RULE...",
        ),
    ]
    cluster: Annotated[
        Any,
        Option(
            "a Dask scheduler's address, or a Client. Its workers ask the models and read files",
            flags="--cluster ADDRESS",
        ),
    ]
    within: Annotated[
        float | Literal["budget"] | None,
        Option(
            "estimate counts, sums and means to this error (for a count, a share of the rows), "
            "or with 'budget' as closely as the budget allows",
            _ERROR,
            "--within ERROR",
            commands=PROGRAMS,
        ),
    ]
    accuracy: Annotated[
        float | None,
        Option(
            "let a classifier, trained during the run, give the labels that it is sure of, so long "
            "as this share of each operator's answers are the main model's",
            _SHARE,
            "--accuracy SHARE",
            commands=PROGRAMS,
        ),
    ]
    confidence: Annotated[
        float | None,
        Option("of estimates, and of cascades that do not say", _SHARE, "--confidence SHARE", 0.95),
    ]
    sample: Annotated[
        int | None,
        Option(
            "try the program on this many random rows of each input. A left or anti join reads "
            "all of its right side, if that is free",
            _count(1),
            "--sample N",
            commands=PROGRAMS,
        ),
    ]
    corrections: Annotated[
        Any,
        Option(
            "a labelled table, or its file, whose labels stand in for the model's answers",
            flags="--corrections FILE",
            commands=(*PROGRAMS, "review"),
        ),
    ]
    seed: Annotated[int | None, Option("for every random draw", _count(0), "--seed N", 0)]


class AskOptions(Options, total=False):
    """The keyword arguments of `ask`, `rerun` and `Memory.reply`.

    >>> options: AskOptions = {"root_model": "openai/MODEL", "max_iterations": 5}
    """

    root_model: Annotated[
        Any,
        Option(
            "the model that writes the code (default: the run's model, which reads for it)",
            flags="--root-model NAME",
            commands=ROOTS,
        ),
    ]
    root: Annotated[Any, Option("an rlmc.Root, for its tuned instruction", commands=ROOTS)]
    tools: Annotated[
        Iterable[Callable[..., Any]] | Mapping[str, Any] | None,
        Option("functions that the code may call. They run in this process", commands=ROOTS),
    ]
    save: Annotated[
        str | os.PathLike[str] | None,
        Option(
            "keep the code that produced the answer, for `rlmc run`",
            flags="--save FILE.rlm",
            commands=("ask", "chat"),
        ),
    ]
    max_iterations: Annotated[
        int | None,
        Option(
            "the root model's turns, and a child's", _count(1), "--max-iterations N", 20, SANDBOXES
        ),
    ]
    max_depth: Annotated[
        int | None,
        Option(
            "how deep children go. 0 allows no subcalls", _count(0), "--max-depth N", 2, SANDBOXES
        ),
    ]
    max_subcalls: Annotated[
        int | None,
        Option("requests other than the root's turns", _count(0), "--max-subcalls N", None, ROOTS),
    ]
    max_subcall_chars: Annotated[
        int | None,
        Option("the size of one rlm() call", _count(1), "--max-subcall-chars N", None, SANDBOXES),
    ]
    turn_seconds: Annotated[
        float | None,
        Option(
            "computing in one turn. Waiting for a model or a tool does not count",
            Values("from 0.1 to a day", lambda n: is_amount(n) and 0.1 <= n <= 86_400),
            "--turn-seconds SECONDS",
            10,
            SANDBOXES,
        ),
    ]


OPTIONS: dict[str, Option] = {
    name: annotation.__metadata__[0] for name, annotation in AskOptions.__annotations__.items()
}


def options_of(*commands: str) -> dict[str, Option]:
    return {name: each for name, each in OPTIONS.items() if set(commands) & set(each.commands)}


def checked(given: Mapping[str, Any], command: str) -> dict[str, Any]:
    """Every option, with its default where none was given. Refuses what `command` cannot take."""
    for name, value in given.items():
        if name not in OPTIONS:
            own = "returns" if command in ROOTS else "params"
            raise Refused(unknown("option", name, [own, *options_of(command)]))
        option = OPTIONS[name]
        if value is not None and command not in option.commands:
            takers = ", ".join(option.commands)
            raise Refused(f"{name} does not apply to {command}. It goes with {takers}.")
        if value is not None and not option.values.test(value):
            raise Refused(f"{name} is {option.values.words}, not {value!r:.100}.")
    defaults = {name: option.default for name, option in OPTIONS.items()}
    return defaults | {name: value for name, value in given.items() if value is not None}


def lists_options(command: str) -> Callable[[F], F]:
    """A decorator that ends a function's docstring with the options that it takes."""

    def document(function: F) -> F:
        wrapper = textwrap.TextWrapper(96, initial_indent=" " * 4, subsequent_indent=" " * 8)
        listed = (wrapper.fill(f"{name}: {o.text}.") for name, o in options_of(command).items())
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *listed])
        return function

    return document

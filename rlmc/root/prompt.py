"""All that a root model is told. Optimizers may change the instruction, but never the guide."""

import inspect
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from rlmc.lang.query import Groups, Query
from rlmc.models.endpoint import Endpoint
from rlmc.root.language import OPERATORS, VIEWS, Methods, methods_of, summary, usage
from rlmc.root.output import MOST_OUTPUT, clip
from rlmc.root.tools import Tool
from rlmc.root.workspace import Step

_PAID = {name: each for name, each in OPERATORS.items() if name.endswith(("_llm", "using"))}
_FREE = {name: each for name, each in methods_of(Query).items() if name not in _PAID}


def _listed(owner: str, methods: Methods) -> str:
    return "\n".join(
        f"  {owner}.{usage(n, each)}  # {summary(each)}" for n, each in methods.items()
    )


_BASICS = f"""\
# Each turn
Think briefly, write one ```python block, and stop. It is run, and you are shown what it printed \
(up to {MOST_OUTPUT:,} characters). Variables last between turns. Assigning `Final = value` ends \
the work, so do it only once you have seen all that you need.

re, json, math, date, datetime, Counter, dataclass and Literal are imported already. The sandbox \
has itertools, statistics and a few more, but no files, network, numpy or pandas.

# Queries
P is a string: len(P), P[a:b], P.splitlines() and re work on it. It also has views, which start a \
lazy query. `.collect()` checks a query, runs it, and gives a list of dicts or a single value.
{_listed("P", VIEWS)}
Text rows have the columns text, file, line and offset. Your own strings and lists have views too, \
and query(a_list) makes a query of dicts, or of strings as the column text.
Free operators:
{_listed("", _FREE)}
{_listed(".group_by(...)", methods_of(Groups))}
An expression is a string of simple Python over the columns, never a lambda: \
"user in [3, 7] and day >= date(2023, 5, 1) and matches(text, '(?i)fail')". It has string \
methods, len, round, int, float, str, extract(text, regex), coalesce, and day.year and the like. \
The aggregates are count sum mean min max any all first list unique. For example:
  P.lines().parse("{{day:%b %d, %Y}} | {{user}}: {{body}}", day=date, user=int)\
.group_by("user").agg(n="count()").collect()"""

_MODELS = f"""\
These operators pack many rows into each request, and are the cheapest way. Only the \
{{columns}} that the instruction names are sent. A pair has {{left.x}} and {{right.x}}.
{_listed("", _PAID)}
An output's type is str, bool, int, float, date, Literal[...], Labels({{"label": "meaning"}}), a \
@dataclass (whose values come back as dicts), or a list of one. For example:
  P.lines().map_llm("What is it about? {{text}}", topic=Literal["sport", "law"]).collect()
A wrong query, or one that would pass the budget, is refused for free. Asking again is free too.

rlm(prompt) gives a model's reply as a string. That model sees only the prompt. Calls in a for \
loop or a comprehension are sent together, unless the loop has a break or a prompt uses an earlier \
reply. Equal prompts get one answer: rlm(prompt, samples=5) gives a list of independent ones.
rlm(question, context=piece, returns=str) starts another like you, whose P is `piece` (a string or \
a list), and gives its Final. Those in a loop run together too, and all share your budget. Each \
takes several requests, so keep it for a part that needs its own investigation: text that fits in \
one prompt needs only rlm(prompt)."""

_SMALL = " It is small: ask it only to pick a label or say yes or no, and check a few answers."
_NO_MODELS = "No other model can be asked: rlm() and the *_llm operators are off."

NO_CODE = "Your reply had no ```python block, so nothing ran. To answer, assign Final in one."
CUT_OFF = "Your reply was cut off at its length limit, so nothing ran. Write a shorter one."
DROPPED = "What followed your code was ignored. Stop after one block, and wait for its real output."
UNFINISHED = "The code was stopped before its end. The variables are as they were before it."
_ALONE = (
    "Those rlm() calls went one at a time, which is slow. They are sent together in a for "
    "loop with no break, if no prompt depends on an earlier iteration."
)


def guide(reader: Endpoint | None, most_characters: int | None, tools: Mapping[str, Tool]) -> str:
    """`reader` is the model that code may ask, if there is one."""
    parts = [_BASICS, _NO_MODELS]
    if reader:
        size = min(2 * reader.context, most_characters or 2 * reader.context)
        parts[1] = (
            "# Asking a model\nThe model behind the *_llm operators and rlm(prompt) reads up to "
            f"about {size:,} characters at once.{_SMALL * reader.embedded}\n{_MODELS}"
        )
    if tools:
        parts.append("\n".join(["# Your other functions", *map(_declare, tools, tools.values())]))
    return "\n\n".join(parts)


def system(instruction: str, guide: str, demos: Iterable[Any]) -> str:
    parts = [instruction, guide]
    shown = [_example(demo) for demo in demos if "situation" in demo and "reply" in demo]
    if shown:
        parts.append("\n".join(["# Good turns, from other questions", *shown]))
    return "\n\n".join(parts)


def opening(question: str, shape: str, schema: str | None) -> str:
    wanted = [f"Final must fit this JSON schema: {schema}"] if schema else []
    return "\n\n".join([shape, f"Question: {question}", *wanted])


def observation(step: Step) -> str:
    parts = [f"Output:\n{step.output.rstrip()}"] if step.output.strip() else []
    if step.error:
        parts.append(f"Error:\n{step.error}")
    elif not parts and not step.final:
        parts.append("The code printed nothing, and did not assign Final.")
    return "\n\n".join([*parts, _ALONE] if step.alone else parts)


def last_turn(reason: str, partial: bool) -> str:
    kept = " What the stopped query had found is in the variable `partial`." if partial else ""
    return (
        f"The limit on {reason} has been reached.{kept} This is your last turn, and no model can "
        "be asked in it. Assign Final your best answer from what you have."
    )


def _example(demo: Any) -> str:
    situation, reply = clip(demo["situation"], 2000), demo["reply"]
    return f"<situation>\n{situation}\n</situation>\n<reply>\n{reply}\n</reply>"


def _declare(name: str, tool: Tool) -> str:
    try:
        signature = str(inspect.signature(tool.function))
    except (TypeError, ValueError):  # some built-in functions have none
        signature = "(...)"
    return f"  {name}{signature}\n{textwrap.indent(inspect.getdoc(tool.function) or '', ' ' * 6)}"

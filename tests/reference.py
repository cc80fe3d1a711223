"""Write docs/reference.md from the code: `python -m tests.reference`."""

import argparse
import ast
import inspect
import re
import textwrap
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import rlmc
import rlmc.testing
from rlmc.cli import inputs, options
from rlmc.cli.main import COMMANDS
from rlmc.runtime.options import COMMANDS as TAKERS
from rlmc.runtime.options import OPTIONS

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"

INTRODUCTION = """\
# Reference

The public API and the command line. `help()` on any name gives its arguments and an example.
The examples assume `import rlmc` and `from rlmc.testing import fake_model`.
`python -m tests.reference` writes this page from the code."""

OPTIONS_NOTE = """\
Keyword arguments in Python, and flags on the command line. `run` stands for `explain` and the
streams too, and `rerun` for `rlmc run FILE.rlm`."""

EXIT_STATUS = """\
The exit status is 0 if complete, 1 after an error, 2 if refused before anything was spent, 3 if
incomplete, and 130 if interrupted."""

GLOSSARY = {
    "program": "A Python function from `P`, its input, to a query or a dict of queries.",
    "semantic operator": "A step that asks a model. Its name ends in `_llm`.",
    "task": "What a semantic operator asks: an instruction, input columns and typed outputs.",
    "pack": "The rows that share one request.",
    "form": "A wire format. It turns a pack into a request, and the reply into answers.",
    "lane": "Takes one operator's rows through the cache and the gateway. It packs them, and "
    "retries, splits or fails those that get no valid answer.",
    "gateway": "The one way out to a model. It paces each request, and has the ledger approve it.",
    "ledger": "A run's access to its budgets. Each request reserves its worst case there before "
    "it is sent, and settles for its real cost afterwards.",
    "cascade": "A cheap model answers the rows that it is sure of, and the main model the rest.",
    "root model": "The model that writes programs for `ask`. It never reads the input whole.",
    "store": "A folder or Chroma collection of documents, indexed for search.",
}


def members(kind):
    """The public methods, properties and fields that rlmc gives a class."""
    found = {}
    for base in reversed(kind.__mro__):
        is_listed_elsewhere = kind is not rlmc.Query and base in rlmc.Query.__mro__
        if base.__module__.startswith("rlmc.") and not (
            is_listed_elsewhere or dict in kind.__mro__
        ):
            found |= dict.fromkeys(vars(base).get("__annotations__", ())) | vars(base)
    public = {name: value for name, value in found.items() if not name.startswith("_")}
    # DSPy calls these, and users do not.
    return {k: v for k, v in public.items() if k not in ("forward", "aforward", "named_parameters")}


def classes():
    found = {name: getattr(rlmc, name) for name in rlmc.__all__}
    found["BoundQuery"] = type(rlmc.query([]))
    found["Groups"] = type(rlmc.Input().rows().group_by("a"))
    return {name: each for name, each in found.items() if inspect.isclass(each)}


def public_names():
    found = {f"rlmc.{name}": getattr(rlmc, name) for name in rlmc.__all__}
    found |= {f"rlmc.testing.{n}": getattr(rlmc.testing, n) for n in rlmc.testing.__all__}
    for name, kind in classes().items():
        found |= {f"{name}.{m}": each for m, each in members(kind).items() if is_method(each)}
    return found


def is_method(member):
    return inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)


def summary(text):
    first = " ".join(inspect.cleandoc(text or "").partition("\n\n")[0].split())
    return re.split(r"(?<=[^.]\.) (?=[A-Z`])", first)[0]


def call(name, function):
    """A signature without its types, which differ between versions of Python."""
    parameters = [
        each.replace(annotation=each.empty, default=plain_default(each.default))
        for each in inspect.signature(getattr(function, "__func__", function)).parameters.values()
        if each.name not in ("self", "cls") and not each.name.startswith("_")
    ]
    return f"`{name}{inspect.Signature(parameters)}`".replace("Ellipsis", "...")


def plain_default(value):
    is_plain = isinstance(value, str | int | float | tuple | None)
    return value if is_plain or value is inspect.Parameter.empty else ...


def field_docs(kind):
    """The strings that follow a dataclass's fields, which Python does not keep."""
    body = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0].body
    return {
        field.target.id: after.value.value
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def table(head, rows):
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in [head, *rows]]
    return "\n".join(
        f"| {line} |" for line in [lines[0], " | ".join(["---"] * len(head)), *lines[1:]]
    )


def python_sections():
    functions = {n: f for n, f in public_names().items() if n.startswith("rlmc.")}
    rows = [(call(n, f), summary(f.__doc__)) for n, f in functions.items() if inspect.isroutine(f)]
    yield f"## Functions\n\n{table(['function', ''], rows)}"
    made_by_users = ("Budget", "Memory", "Model", "Root", "Store")
    rows = [
        (call(name, kind.__init__) if name in made_by_users else f"`{name}`", summary(kind.__doc__))
        for name, kind in classes().items()
        if name in rlmc.__all__
    ]
    yield f"## Classes\n\n{table(['class', ''], rows)}"
    for name, kind in classes().items():
        docs, rows = field_docs(kind), []
        for member, value in members(kind).items():
            if is_method(value):
                rows.append((call(member, value), summary(value.__doc__)))
            else:
                text = value.__doc__ if isinstance(value, property) else docs.get(member)
                rows.append((f"`{member}`", summary(text)))
        if any(text for _, text in rows):
            yield f"### {name}\n\n{table(['member', ''], rows)}"


def flags_of(declare):
    declare(parser := argparse.ArgumentParser(add_help=False))
    return {flag_text(action): (action.help or "").replace("%%", "%") for action in parser._actions}


def flag_text(action):
    value = action.metavar or (" or ".join(action.choices) if action.choices else "")
    return f"`{' '.join(filter(None, [', '.join(action.option_strings), value]))}`"


def command_sections():
    rows = [
        (
            f"`{name}`",
            ", ".join(f"`{flag}`" for flag in option.flags.split(", ") if flag),
            option.text,
            "all" if option.commands == TAKERS else ", ".join(option.commands),
        )
        for name, option in OPTIONS.items()
    ]
    yield f"## Options\n\n{OPTIONS_NOTE}\n\n{table(['option', 'flag', '', 'for'], rows)}"
    yield f"## Command line\n\n{EXIT_STATUS}"
    shared = flags_of(lambda parser: options.declare(parser, "ask", *TAKERS))
    reading = flags_of(inputs.declare_options)
    for name, about in COMMANDS.items():
        every = flags_of(import_module(f"rlmc.cli.{name}").declare)
        asks = "`--max-usd DOLLARS`" in every
        own = {
            f: text for f, text in every.items() if f not in reading and not (asks and f in shared)
        }
        more = ["the [options](#options) and `--json`"] * asks
        more += ["the [flags for reading](#flags-for-reading)"] * (reading.keys() <= every.keys())
        also = f" It also takes {', and '.join(more)}." if more else ""
        listed = f"\n\n{table(['argument', ''], own.items())}" if own else ""
        yield f"### rlmc {name}\n\n{about[0].upper()}{about[1:]}.{also}{listed}"
    rows = [
        (f"`--{name.replace('_', '-')} {metavar}`", about)
        for name, (metavar, _, about) in options.MODEL_FLAGS.items()
    ]
    note = "`ALIAS=VALUE` sets one for an alias, and `--root-` in place of `--` for the root model."
    yield f"### Flags for a model\n\n{note}\n\n{table(['flag', ''], rows)}"
    yield f"### Flags for reading\n\n{table(['flag', ''], reading.items())}"


def page():
    glossary = f"## Glossary\n\n{table(['term', 'meaning'], GLOSSARY.items())}"
    return "\n\n".join([INTRODUCTION, *python_sections(), *command_sections(), glossary]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Load the program that a command names, with its parameters."""

import argparse
import json
import keyword
import re
import sys
import types
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any, Literal

import rlmc
from rlmc.errors import Error, Refused, unknown

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")


def declare(parser: argparse.ArgumentParser, inline: bool = False) -> None:
    """With `inline`, -e may take the file's place. Then call `settle_positionals` first."""
    about = "a file with one @rlmc.program, or the name of a function in it"
    parser.add_argument(
        "program", nargs="?" if inline else None, metavar="PROGRAM.py[:name]", help=about
    )
    parser.set_defaults(expression=None)
    if inline:
        about = "the program itself, with P, Literal and rlmc in scope, such as 'P.lines().count()'"
        parser.add_argument("-e", dest="expression", metavar="EXPRESSION", help=about)
    about = "a value for one of the program's parameters"
    parser.add_argument("--param", action="append", default=[], metavar="NAME=VALUE", help=about)
    parser.add_argument("--tuned", metavar="FILE", help="use the prompts that `rlmc tune` wrote")


def settle_positionals(args: argparse.Namespace) -> None:
    """argparse cannot tell whether the first word is a program or an input."""
    if args.expression is not None:
        args.program, args.inputs = "-e", [*filter(None, [args.program]), *args.inputs]
    elif args.program is None:
        raise Refused("Give a program, as a file or with -e EXPRESSION, and then its input.")


def parameters(args: argparse.Namespace) -> dict[str, str]:
    for text in args.param:
        if "=" not in text:
            raise Refused(f"--param takes NAME=VALUE, not {text!r}.")
    return dict(text.split("=", 1) for text in args.param)


def load(args: argparse.Namespace) -> Any:
    program = _find(args) if args.expression is None else _inline(args)
    if args.tuned:
        program = rlmc.program(program) if args.expression else program
        if not args.tuned.lower().endswith(".json"):
            raise Refused(f"--tuned takes a .json file from `rlmc tune`, not {args.tuned}.")
        program.load(args.tuned)
    return program


def _inline(args: argparse.Namespace) -> Any:
    """Each --param is a name in the expression, and a parameter of the program."""
    from rlmc.api.building import in_users_code

    if not args.expression.strip():
        raise Refused("-e takes a query, such as 'P.lines().count()', and this one is empty.")
    try:  # the brackets let a chain span lines
        code = compile(f"({args.expression}\n)", "-e", "eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        advice = "-e takes one Python expression. In a shell, put it in single quotes."
        raise Refused(f"{in_users_code(error)}. {advice}") from None

    def program(P: Any, **values: Any) -> Any:
        return eval(code, {"Literal": Literal, "rlmc": rlmc, **values, "P": P})

    declared = [Parameter("P", Parameter.POSITIONAL_OR_KEYWORD)]
    for name, text in parameters(args).items():
        if name == "P" or not name.isidentifier() or keyword.iskeyword(name):
            raise Refused(f"A parameter cannot be called {name!r}.")
        default = json.loads(text) if _NUMBER.fullmatch(text) else text
        declared.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
    program.__signature__ = Signature(declared)  # type: ignore[attr-defined]
    program.__name__ = " ".join(args.expression.split())
    return program


def _find(args: argparse.Namespace) -> Any:
    from rlmc.tuning.program import Program

    file, colon, name = args.program.rpartition(":")
    if not (colon and name.isidentifier()):
        file, name = args.program, ""
    names = _execute(Path(file))
    programs = {key: value for key, value in names.items() if isinstance(value, Program)}
    if name and not callable(names.get(name)):
        raise Refused(f"{file}: {unknown('program', name, programs)}")
    if name or len(programs) == 1:
        found = names[name] if name else programs.popitem()[1]
        return found if isinstance(found, Program) else Program(found)
    if not programs:
        raise Refused(
            f"{file} has no function marked @rlmc.program. Mark one, or write {file}:NAME."
        )
    raise Refused(f"{file} has several programs. Name one, as {file}:NAME: {', '.join(programs)}.")


def _execute(file: Path) -> dict[str, Any]:
    from rlmc.api.building import in_users_code

    if file.suffix.lower() == ".rlm":  # a model wrote it, so it never runs in this interpreter
        raise Refused(f"{file} runs only in the sandbox, with `rlmc run {file} INPUT`.")
    if not file.is_file():
        raise Refused(f"There is no program file {file}. The program comes first, then the input.")
    # Registered like an import, so that pydantic can resolve the names in its models.
    module = sys.modules["rlmc_program"] = types.ModuleType("rlmc_program")
    module.__file__ = str(file)
    sys.path.insert(0, str(file.resolve().parent))
    try:
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    except Error:
        raise
    except Exception as error:  # noqa: BLE001 (the user's own code)
        raise in_users_code(error) from None
    return vars(module)

"""Load the program that a command names, with its parameters."""

import argparse
import sys
import types
from pathlib import Path
from typing import Any

from rlmc.errors import Error, Refused, unknown


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", metavar="PROGRAM.py[:name]")
    about = "a value for one of the program's parameters"
    parser.add_argument("--param", action="append", default=[], metavar="NAME=VALUE", help=about)
    parser.add_argument("--tuned", metavar="FILE", help="use the prompts that `rlmc tune` wrote")


def parameters(args: argparse.Namespace) -> dict[str, str]:
    for text in args.param:
        if "=" not in text:
            raise Refused(f"--param takes NAME=VALUE, not {text!r}.")
    return dict(text.split("=", 1) for text in args.param)


def load(args: argparse.Namespace) -> Any:
    program = _find(args)
    if args.tuned:
        if not args.tuned.lower().endswith(".json"):
            raise Refused(f"--tuned takes a .json file from `rlmc tune`, not {args.tuned}.")
        program.load(args.tuned)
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

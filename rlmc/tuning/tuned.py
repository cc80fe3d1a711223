"""The file that holds a program's tuned prompts."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlmc.errors import Refused
from rlmc.temporary import atomic_write
from rlmc.tuning.predictor import VERSION, Operator, check_state, is_tuned

FORMAT = "rlmc tuned prompts"

States = dict[str, dict[str, Any]]


def write(path: Path, operators: Mapping[str, Operator]) -> None:
    states = {name: operator.dump_state() for name, operator in operators.items()}
    for state in states.values():
        del state["version"]
    content = {"format": FORMAT, "version": VERSION, "operators": states}
    text = json.dumps(content, ensure_ascii=False, indent=2)
    with atomic_write(path) as file:
        file.write(f"{text}\n".encode(errors="backslashreplace"))


def read(path: Path) -> States:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise Refused(f"The tuned prompts in {path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise Refused(f"{path} holds no tuned prompts. `rlmc tune` and program.save() write them.")
    version, states = content.get("version"), content.get("operators")
    if isinstance(version, int) and version > VERSION:
        raise Refused(
            f"{path} is in format {version}, and this rlmc reads {VERSION}. Upgrade rlmc."
        )
    if not (isinstance(states, dict) and all(isinstance(s, dict) for s in states.values())):
        raise Refused(f"{path} is damaged: it has no valid 'operators'.")
    states = {name: {**state, "version": version} for name, state in states.items()}
    for name, state in states.items():
        check_state(f"{name} in {path}", state)
    return states


def mismatches(states: States, operators: Mapping[str, Operator]) -> list[str]:
    """What keeps each tuned operator from taking its saved prompts."""
    found = []
    for name, state in states.items():
        if not is_tuned(state):
            continue
        if name not in operators:
            found.append(f"{name} is no longer in the program")
        elif changes := operators[name].changes_since(state):
            found.append(f"{name} has another {changes}")
        elif flaw := operators[name].flaw_in(state["demos"]):
            found.append(f"{name} has a demo {flaw}")
    return found

"""Remember the queries that were paid for, so that a later root can reuse their answers.

The cache finds an answer only under the same wording. So each paid query is kept as a recipe, in a
file named after the opening of its input. Before one is shown, the planner confirms that the cache
still answers it, for this input and this model.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rlmc.api.prepared import PreparedQuery
from rlmc.errors import Error
from rlmc.home import QUERIES_FOLDER
from rlmc.ir.values import encode
from rlmc.lang.outputs import outputs_of
from rlmc.planner.estimates import Estimator
from rlmc.root.language import ASKS_A_MODEL
from rlmc.root.recipes import RecipeBuilder
from rlmc.runtime.budget import Budget
from rlmc.runtime.session import Session
from rlmc.sources.source import Source
from rlmc.temporary import atomic_write

FORMAT = 1
_MOST_KEPT, _MOST_SHOWN, _MOST_CHARACTERS = 12, 6, 2000
_LEAST_CACHED = 0.5  # of a query's cost
_DAMAGED = (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError, Error)


def remember(session: Session, inputs: Mapping[str, Source], recipe: Any, classes: Any) -> None:
    """A query over the code's own values is not kept: no later root would have them."""
    with suppress(*_DAMAGED):  # this only ever saves money, so it must not lose an answer
        used = {name: fields for name, fields in classes.items() if name in repr((recipe, classes))}
        entry = json.loads(json.dumps([recipe, used]))
        if session.folder and len(_code(*entry)) <= _MOST_CHARACTERS:
            path = _path(session.folder, inputs[recipe[0][1]])
            kept = [entry, *(each for each in _read(path) if each != entry)][:_MOST_KEPT]
            path.parent.mkdir(exist_ok=True)
            with atomic_write(path, durable=False) as file:
                file.write(json.dumps({"format": FORMAT, "queries": kept}).encode())


def describe_cached(
    session: Session, inputs: Mapping[str, Source], aliases: Collection[str]
) -> str:
    """A paragraph for the root, or nothing. It reads the input, so keep it off the loop."""
    found = dict(islice(_answered(session, inputs, aliases), _MOST_SHOWN))
    if not found:
        return ""
    lines = [f"{code}  # {cost}" for code, cost in found.items()]
    heading = (
        "Earlier work on this input left these queries' answers in the cache. If one gives what "
        "you need, copy it exactly and add free operators after it. Other words pay in full."
    )
    return "\n".join([heading, *lines])


def _answered(
    session: Session, inputs: Mapping[str, Source], aliases: Collection[str]
) -> Iterator[tuple[str, str]]:
    tried = []
    for name, source in inputs.items():
        entries = []
        with suppress(Error):  # the input is no valid table
            if session.folder and (session.folder / QUERIES_FOLDER).is_dir():
                entries = _read(_path(session.folder, source))
        for entry in entries:
            with suppress(*_DAMAGED):
                (_, steps), classes = entry
                paid = max(at for at, step in enumerate(steps, 1) if step[0] in ASKS_A_MODEL)
                # What follows the last model is free, but may have narrowed what it was asked.
                for count in dict.fromkeys([paid, len(steps)]):
                    recipe = [["input", name], steps[:count]]
                    if (code := _code(recipe, classes)) in tried:
                        break
                    if cost := _cost(session, RecipeBuilder(inputs, classes, aliases), recipe):
                        tried.append(code)
                        yield code, cost
                        break


def _cost(session: Session, builder: RecipeBuilder, recipe: Any) -> str | None:
    """In words, or None unless the cache has most of the answers."""
    kept = {name: session.options[name] for name in ("models", "cache", "pack", "seed", "disable")}
    trial = Session(**kept, model=session.model, budget=Budget(calls=0), record=False)
    trial.gateway.note = lambda message: None  # type: ignore[method-assign]
    # The cache is borrowed, so the trial must not close it.
    trial.cache = session.cache
    return _cached(PreparedQuery(outputs_of(builder.build(recipe)), builder.sources, trial))


def _cached(prepared: PreparedQuery) -> str | None:
    async def discard(*_: object) -> None:
        pass

    if not prepared.cost.likely.calls:
        return "free" if prepared.cost.asked else None
    fresh = Estimator(prepared.plan.catalog, prepared.session.form).total(prepared.plan.dag).likely
    if prepared.cost.likely.tokens <= _LEAST_CACHED * fresh.tokens:
        return f"partly cached: about {prepared.cost.likely}"
    # An estimate cannot look up labels that are found as the query runs, so try it with no budget.
    if prepared.session.endpoint().embedded:  # which would have to be loaded
        return None
    return "free" if prepared.wait(discard).complete else None


def _path(folder: Path, source: Source) -> Path:
    """An input that is renamed or appended to keeps its file."""
    row = next((source.rows() if source.kind == "table" else source.lines()).read(), {})
    first = encode(row if source.kind == "table" else row.get("text"))
    name = hashlib.blake2b(first.encode(errors="replace"), digest_size=16).hexdigest()
    return folder / QUERIES_FOLDER / f"{name}.json"


def _read(path: Path) -> list[Any]:
    with suppress(*_DAMAGED):
        if (stored := json.loads(path.read_bytes()))["format"] == FORMAT:
            return list(stored["queries"])
    return []


def _code(recipe: Any, classes: Any) -> str:
    """The recipe as the sandbox's code. Raises ValueError if it reads a value of the code's own."""
    (kind, name), steps = recipe
    if kind != "input":
        raise ValueError(kind)
    code = f"P[{name!r}]" if name else "P"
    for method, arguments, keywords in steps:
        named = [f"{key}={_argument(*each)}" for key, each in keywords.items()]
        code += f".{method}({', '.join([*(_argument(*each) for each in arguments), *named])})"
    return "".join([*(_class(name, fields) for name, fields in classes.items()), code])


def _class(name: str, fields: Mapping[str, str]) -> str:
    lines = "".join(f"    {field}: {_argument('type', kind)}\n" for field, kind in fields.items())
    return f"@dataclass\nclass {name}:\n{lines}"


def _argument(kind: str, value: Any) -> str:
    if kind == "type":
        bare = re.sub(r"^<class '([\w.]+)'>$", r"\1", value)
        bare = re.sub(r"^typing\.Annotated\[str, \{'labels': (.*)\}\]$", r"Labels(\1)", bare)
        return re.sub(r"\b(typing|datetime)\.(?=[A-Z]|date|time)", "", bare)
    return _code(value, {}) if kind == "query" else repr(value)

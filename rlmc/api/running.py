"""Run a program, or explain it."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol, Unpack

from rlmc.api import notebook
from rlmc.api.building import build, title_of
from rlmc.api.data import unbound
from rlmc.api.explanation import Explanation, explanation
from rlmc.api.prepared import PreparedQuery
from rlmc.api.result import Result
from rlmc.api.waiting import await_
from rlmc.inputs import bind
from rlmc.lang.handle import Input
from rlmc.lang.query import Query
from rlmc.notices import notes_to
from rlmc.runtime.options import Options, lists_options
from rlmc.runtime.session import Session

Params = Mapping[str, Any] | None


class _WithParameters(Protocol):
    def __call__(self, P: Input, /, *args: Any, **kwargs: Any) -> Query | Mapping[str, Query]: ...


ProgramLike = Callable[[Input], Query | Mapping[str, Query]] | _WithParameters
"""A function from `P` to a query or a dict of queries, with or without `@rlmc.program`."""


@lists_options("run")
def run(
    program: ProgramLike, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> Result:
    """Check, optimize and run a program.

    Args:
        program: a function from `P` to a query, or to a dict of queries.
        P: the input: text, a `Path`, `load(...)`, a list, a table, a store, or a dict of those.
        params: values for the program's parameters after `P`.

    Raises Refused before anything is spent, or Interrupted on Ctrl-C. A run that is stopped, or in
    which a row fails, returns a result that says so.

    >>> def questions(P):
    ...     return P.lines().filter_llm("Is this a question? {text}").count()
    >>> model = fake_model({"question": lambda text: text.endswith("?")})
    >>> rlmc.run(questions, ["Why?", "Because."], model=model, budget=rlmc.Budget(usd=1)).value
    1
    """
    prepared = prepare(program, P, params, options)
    with notebook.progress(prepared) as update:
        return prepared.wait(tick=update)


async def arun(
    program: ProgramLike, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> Result:
    """`run`, with the same arguments, without blocking the caller's event loop.

    Cancelling it stops the spending.

    >>> import asyncio
    >>> asyncio.run(rlmc.arun(lambda P: P.lines().count(), ["a", "b"])).value
    2
    """
    prepared = await asyncio.to_thread(prepare, program, P, params, options)
    return await await_(prepared.session, prepared.execute)


@lists_options("run")
def explain(
    program: ProgramLike, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> Explanation:
    """The plan that `run` would follow with the same arguments, and its cost. Nothing is sent.

    >>> rude = lambda P: P.lines().filter_llm("Rude? {text}")
    >>> rlmc.explain(rude, [f"row {n}" for n in range(100)], model=fake_model({})).estimate.calls
    2
    """
    session = Session(**options)
    outputs, sources = unbound(build(program, params), bind(P))
    with notes_to([]) as notes, session.ocr_cache.in_use():
        plan = session.plan(outputs, sources)
        found = explanation(plan, session)
    return replace(found, notes=[*notes, *found.notes])


def prepare(
    program: ProgramLike, P: Any, params: Params, options: Mapping[str, Any] | Session
) -> PreparedQuery:
    """Everything that can be refused is refused here, before anything is spent."""
    session = options if isinstance(options, Session) else Session(**options)
    prepared = PreparedQuery(*unbound(build(program, params), bind(P)), session)
    session.journal.title = title_of(program)
    prepared.admit()
    return prepared

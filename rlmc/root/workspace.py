"""One sandbox with `P`, `rlm` and the rest bound in it, which runs one turn's code at a time."""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from rlmc.errors import Error, Refused
from rlmc.root.answer_type import unwritable
from rlmc.root.calls import ModelCall
from rlmc.root.code.chains import written_queries
from rlmc.root.code.prepare import PreparedCode, prepare
from rlmc.root.hints import UNPLACED_QUOTES, context_advice, with_hint
from rlmc.root.host import BAD_ARGUMENTS, PaidFor, TurnHost
from rlmc.root.language import OPERATORS, VIEWS
from rlmc.root.output import PrintedText, clip
from rlmc.root.recipes import RecipeBuilder
from rlmc.root.sandbox import Execution, Sandbox
from rlmc.root.shape import copied, corpus
from rlmc.root.subcalls import Subcalls
from rlmc.root.tools import Tool
from rlmc.sources.source import Source

_SETUP = """
import json, math, _re as re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Annotated, Literal
from _rlmc import Field, Labels, Quote, caveat, query, rlm
from _aliases import FINAL, FINAL_VAR, SUBMIT, globals, llm_query, llm_query_batched
rlmc, rlm_query, rlm_query_batched = _rlmc, llm_query, llm_query_batched
_rlmc.declare(_views, _operators)
Final, OrderedDict = _rlmc.UNSET, dict
"""
_COPY = """
_rlmc.texts.update(_texts)
P = _texts.get("", P) if "" in _inputs else {**P, **_texts}
"""
_ASKERS = frozenset({"rlm", "llm_query", "llm_query_batched", "rlm_query", "rlm_query_batched"})
_MOST_ALONE = 5


@dataclass(frozen=True)
class CodeResult:
    """What came of one piece of code."""

    output: str = ""
    error: str | None = None
    reached: float = 0
    """The top-level statements before the one of this number ran to their end, and still count."""
    final: tuple[Any, ...] = ()
    """Holds the value of `Final`, if it has one."""
    failed: Mapping[ModelCall, Error] = field(default_factory=dict)
    """The failed calls that the code caught."""
    alone: bool = False
    """Several `rlm` calls could not be batched."""
    advice: str = ""
    caveats: tuple[str, ...] = ()


class Workspace:
    def __init__(self, sandbox: Sandbox, tools: Mapping[str, Tool]) -> None:
        self._sandbox, self._tools = sandbox, tools
        self.inputs: Mapping[str, Source] = {}
        self._askers, self._paid = _ASKERS, PaidFor()
        self._uncopied: set[str] = set()
        self._documents = 0
        """How many `context` holds, once it is copied in."""
        self._unlisted, self._lists_variables = {"P", "context", *tools}, False

    @classmethod
    @asynccontextmanager
    async def open(
        cls, inputs: Mapping[str, Source], tools: Mapping[str, Tool], seconds: float
    ) -> AsyncIterator["Workspace"]:
        async with Sandbox.open(seconds) as sandbox:
            defined = "".join(f"{name} = _rlmc.tool({name!r})\n" for name in tools)
            await sandbox.bind(_SETUP + defined, _views=[*VIEWS], _operators=[*OPERATORS])
            workspace = cls(sandbox, tools)
            await workspace.bind_inputs(inputs)
            yield workspace

    async def bind_inputs(self, inputs: Mapping[str, Source]) -> None:
        """Other variables stay, but a lazy query over an input that was replaced is an error."""
        new = [name for name, source in inputs.items() if self.inputs.get(name) is not source]
        binding = "P, context = _rlmc.open_inputs(_inputs, _new)"
        await self._sandbox.bind(binding, _inputs=[*inputs], _new=new)
        self.inputs, self._uncopied, self._documents = inputs, {"P", "context"}, 0
        self._paid.queries.clear()

    async def define(self, name: str, value: Any) -> None:
        await self._sandbox.bind("pass", **{name: value})

    async def run(self, code: str, subcalls: Subcalls, finish: bool = True) -> CodeResult:
        """Unless an answer would `finish` the work, only code that names `Final` gives one."""
        answers = finish or "Final" in code
        try:
            prepared = prepare(code, self._askers, answers)
            if "_llm" in code or prepared.names & prepared.askers:
                await self._check(code, subcalls)
        except Refused as refusal:
            return CodeResult(error=f"{with_hint(str(refusal))}\nNone of the code ran.")
        self._askers = prepared.askers
        await self._add_getters(prepared)
        await self._copy_in(prepared)
        host = TurnHost(self._sandbox, self.inputs, subcalls, self._tools, self._paid)
        output = PrintedText()
        execution = await self._sandbox.run(prepared.text, host.serve, output)
        result = self._result(code, prepared, execution, host)
        if answers and result.error:  # the code may have set Final before it failed
            await self._sandbox.bind("Final = _rlmc.UNSET")
        if "context" in prepared.assigned:
            self._documents = 0
        advice = context_advice(code, result.error, self._documents) if self._documents else ""
        advice = advice or UNPLACED_QUOTES * host.quoted_own_rows
        alone = host.lookahead.alone >= _MOST_ALONE
        return replace(result, output=str(output), advice=advice, alone=alone)

    def _result(
        self, code: str, prepared: PreparedCode, execution: Execution, host: TurnHost
    ) -> CodeResult:
        places = [prepared.origin(line) for line in execution.lines]
        reached = 0 if execution.undone else (places[0][1] if places else 0) or math.inf
        caught = [] if execution.undone else list(host.lookahead.failed.items())
        if execution.error is None or (host.submitted and not execution.undone):
            final = host.submitted or tuple(execution.value)
            fault = unwritable(final)
            caveats = tuple(host.caveats)
            return CodeResult(
                "", fault, reached, () if fault else final, dict(caught), caveats=caveats
            )
        # Report the failed calls that the code caught. An uncaught one is this turn's error.
        if caught and str(caught[-1][1]) in execution.error:
            caught.pop()
        report = _report(
            execution, [line for line, _ in places], code, self._sandbox.checkpoint_is_old
        )
        return CodeResult("", report, reached if places else 0, (), dict(caught))

    async def _check(self, code: str, subcalls: Subcalls) -> None:
        for line, recipe in written_queries(code):
            builder = RecipeBuilder(self.inputs, {}, subcalls.aliases)
            try:
                if recipe[1][-1][0] != "group_by":  # or its `agg` is known only at run time
                    await subcalls.check(builder.build(recipe), builder.sources)
            except (Error, *BAD_ARGUMENTS) as error:
                raise Refused(f"Line {line}: {error}") from None

    async def _add_getters(self, prepared: PreparedCode) -> None:
        """Monty has no `globals()`, so the sandbox's own needs a getter for each variable."""
        self._unlisted |= prepared.assigned
        self._lists_variables |= bool({"globals", "FINAL_VAR"} & prepared.names)
        if self._lists_variables and self._unlisted:
            getters = ", ".join(f"{name!r}: lambda: {name}" for name in sorted(self._unlisted))
            await self._sandbox.bind(f"_aliases.getters.update({{{getters}}})")
            self._unlisted = set()

    async def _copy_in(self, prepared: PreparedCode) -> None:
        """The text comes in only once code wants it, since queries never do."""
        wanted = self._uncopied & prepared.names
        small = await asyncio.to_thread(copied, self.inputs) if wanted else set()
        if "P" in wanted:
            texts = {name: await asyncio.to_thread(self.inputs[name].text) for name in small}
            await self._sandbox.bind(_COPY, _texts=texts)
        if "context" in wanted and small == self.inputs.keys():
            documents = await asyncio.to_thread(corpus, self.inputs)
            await self.define("context", documents)
            self._documents = len(documents)
        self._uncopied -= wanted


def _report(execution: Execution, lines: list[int], code: str, further: bool) -> str:
    """`further` says that undoing the code goes back further than this turn."""
    written = code.split("\n")
    shown = list(dict.fromkeys(lines))[-3:]
    where = [f"Line {n}: {written[n - 1].strip():.200}" if n else "In Final:" for n in shown]
    error = with_hint(clip(execution.error or "", 2000))
    when = "an earlier turn, since they had grown too large to keep" if further else "this turn"
    undone = [f"The variables are as they were before {when}."] if execution.undone else []
    return "\n".join([*where, error, *undone])

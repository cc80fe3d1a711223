"""Ask a model outside any query: a turn of a conversation, or plain prompts."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from rlmc.ir.tasks import Output, Task
from rlmc.ir.values import encode
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Message, Reply, Request
from rlmc.models.forms.base import LEAST_OUTPUT
from rlmc.runtime.gateway import Requeue
from rlmc.runtime.ledger import BudgetHold
from rlmc.runtime.outcomes import Outcome
from rlmc.runtime.session import Session
from rlmc.runtime.stats import Stats
from rlmc.runtime.throttle import backoff
from rlmc.tokens import count_tokens

Frame = tuple[str, str]
"""What comes before and after each row's own part of a prompt."""

_TRIES = 4
_WHOLE = "Each row is a prompt. Reply to each as you would if it were the only one."
_FRAMED = "Reply to this prompt for each row, with the row in place of <row>:\n\n{}<row>{}"
_NO_FRAME = ("", "")
_LEAST_FRAME, _MOST_FRAME = 160, 8000  # characters
_LEAST_SAVED = 1000  # characters, to be worth a request of its own


def chat_request(
    endpoint: Endpoint,
    messages: Sequence[Message],
    limit: int,
    sampling: Mapping[str, Any] | None = None,
) -> Request:
    tokens = 3 + sum(3 + count_tokens(text) for _, text in messages)
    limit = max(LEAST_OUTPUT, min(limit + endpoint.thinking, endpoint.ceiling(tokens)))
    return Request(tokens, limit, tuple(messages), sampling=sampling or {})


async def converse(
    session: Session,
    endpoint: Endpoint,
    messages: Sequence[Message],
    limit: int,
    stats: Stats,
    hold: BudgetHold | None = None,
    sampling: Mapping[str, Any] | None = None,
) -> Reply:
    """One reply of at most `limit` tokens, never cached. Raises Stop, or Fault after retries."""
    await session.prepare(endpoint)
    gateway, tries = session.gateway, 0
    while True:
        try:
            async with gateway.turn(endpoint, (-float("inf"), next(gateway.serials))):
                request = chat_request(endpoint, messages, limit, sampling)
                return await gateway.send(endpoint, request, stats, hold, flexible=True)
        except Requeue:
            continue
        except Fault as fault:
            if fault.kind != "lost" or (tries := tries + 1) == _TRIES:
                raise
        async with gateway.until_halted():
            await asyncio.sleep(backoff(tries, 4))


async def prompts(
    session: Session,
    texts: Sequence[str],
    stats: Stats,
    sampling: Mapping[str, Any] | None = None,
) -> list[Outcome]:
    """`{"answer": text}` for each prompt: deduplicated, cached and packed. One alone goes plain."""
    endpoint = session.endpoint()
    await session.prepare(endpoint)

    async def ask(frame: Frame, texts: list[str]) -> dict[str, Outcome]:
        start, end = frame
        instruction = _FRAMED.format(start, end) if any(frame) else _WHOLE
        task = Task(
            "prompt",
            "" if endpoint.embedded else instruction,
            ("prompt",),
            (Output("answer", str),),
            name="rlm",
            pack=1 if len(texts) == 1 else None,
            sampling=sampling or {},
            template="".join(frame),
        )
        rows = [(encode(text[len(start) : len(text) - len(end)]),) for text in texts]
        return dict(zip(texts, await session.lane(task, stats).ask(rows), strict=True))

    distinct = list(dict.fromkeys(texts))
    packs = session.pack != 1 and not endpoint.embedded
    groups = _by_frame(distinct) if packs else {_NO_FRAME: distinct}
    found = await asyncio.gather(*map(ask, groups, groups.values()))
    outcomes = {text: outcome for group in found for text, outcome in group.items()}
    return [outcomes[text] for text in texts]


def _by_frame(texts: list[str]) -> dict[Frame, list[str]]:
    """Prompts made from one long template share a request in which it is written once."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    groups: defaultdict[Frame, list[str]] = defaultdict(list)
    for text in texts:
        alike[text[:_LEAST_FRAME]].append(text)
    for group in alike.values():
        groups[_frame(group)] += group
    return groups


def _frame(texts: list[str]) -> Frame:
    """The start and end that all share, cut where a template's slot is likely to be."""
    start = _shared_start(texts)
    cut = start.rfind("\n") + 1
    start = start[: cut if cut >= _LEAST_FRAME else max(cut, start.rfind(": ") + 2)]
    saved = len(start) * (len(texts) - 1)
    if saved < _LEAST_SAVED or not _LEAST_FRAME <= len(start) <= _MOST_FRAME:
        return _NO_FRAME
    shared = _shared_start([text[len(start) :][::-1] for text in texts])[::-1]
    end = "".join(shared.partition("\n")[1:])
    return start, end if len(end) <= _MOST_FRAME else ""


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (these are not paths)

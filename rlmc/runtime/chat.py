"""Ask a model outside any query: a turn of a conversation, or plain prompts."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from rlmc.ir.tasks import Output, Task
from rlmc.ir.values import encode
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Message, Reply, Request
from rlmc.models.forms.base import LEAST_OUTPUT
from rlmc.runtime.gateway import Again
from rlmc.runtime.ledger import Hold
from rlmc.runtime.outcomes import Outcome
from rlmc.runtime.session import Session
from rlmc.runtime.stats import Stats
from rlmc.runtime.throttle import backoff
from rlmc.tokens import count_tokens

_TRIES = 4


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
    hold: Hold | None = None,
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
        except Again:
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
    """`{"answer": text}` for each: deduplicated, cached and packed. A lone prompt goes plain."""
    task = Task(
        "prompt",
        "Each row is a prompt. Reply to each as you would if it were the only one.",
        ("prompt",),
        (Output("answer", str),),
        name="rlm",
        pack=1 if len(set(texts)) == 1 else None,
        sampling=sampling or {},
    )
    await session.prepare(session.endpoint())
    return await session.lane(task, stats).ask([(encode(text),) for text in texts])

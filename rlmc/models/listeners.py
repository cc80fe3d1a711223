"""Show each request to DSPy's history, usage tracker and LM callbacks, as a call of an LM would.

rlmc sends its requests below `dspy.LM`, to avoid its cache and retries, so DSPy sees none itself.
"""

import uuid
from collections import deque
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

import dspy
from dspy import lm15

from rlmc.models import dspy_internals as internals
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Message, Reply, Request

HISTORY_CHARACTERS = 5_000_000
_DROPPED = "[rlmc keeps the text of its latest requests only]"


class NamedLM(dspy.BaseLM):  # type: ignore[misc]
    """Stands for a model that was given by name."""


async def observed(
    endpoint: Endpoint, request: Request, send: Callable[[], Awaitable[Reply]]
) -> Reply:
    """Make the attempt with `send`. Callbacks see faults too, and the history only replies."""
    given, replies = endpoint.model.name, []
    lm = NamedLM(endpoint.name, cache=False) if isinstance(given, str) else given

    async def attempt() -> dict[str, Any]:
        replies.append(reply := await send())
        return _record(lm, endpoint, request, reply)

    async def acall(self: Any, prompt: Any) -> Any:
        return _as_response(await attempt(), replies[0])

    if internals.active_callbacks(lm):  # DSPy's own objects cost more to build than all the rest
        await internals.with_callbacks(acall)(lm, _as_request(lm, request))
    else:
        await attempt()
    return replies[0]


def _record(lm: Any, endpoint: Endpoint, request: Request, reply: Reply) -> dict[str, Any]:
    billed = endpoint.billed(request, reply)
    usage = {
        "prompt_tokens": billed.input_tokens,
        "completion_tokens": billed.output_tokens,
        "total_tokens": billed.tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cache_read_tokens},
        "completion_tokens_details": {"reasoning_tokens": billed.reasoning_tokens},
    }
    entry = {
        **dict.fromkeys(("prompt", "request", "response")),
        "messages": [{"role": role, "content": text} for role, text in _messages(request)],
        "kwargs": {**request.sampling, "max_tokens": request.limit},
        "outputs": [reply.text or "\n".join(answer or "" for answer in reply.answers)],
        "usage": usage,
        "cost": billed.usd if endpoint.price else None,
        "timestamp": datetime.now().isoformat(),
        "uuid": str(uuid.uuid4()),
        "model": lm.model,
        "response_model": lm.model,
        "model_type": lm.model_type,
    }
    if tracker := dspy.settings.usage_tracker:
        tracker.add_usage(lm.model, usage)
    if not dspy.settings.disable_history:
        lm.update_history(entry)
        _texts.add(entry)
    return entry


def _messages(request: Request) -> list[Message]:
    return [*request.messages, *(("user", prompt.text) for prompt in request.prompts)]


def _as_request(lm: Any, request: Request) -> Any:
    messages = _messages(request)
    system = "\n\n".join(text for role, text in messages if role == "system")
    turns = [
        getattr(lm15.Message, role)(text or " ") for role, text in messages if role != "system"
    ]
    config = lm15.Config(max_tokens=request.limit)
    return lm15.Request(model=lm.model, messages=tuple(turns), system=system or None, config=config)


def _as_response(entry: dict[str, Any], reply: Reply) -> Any:
    message, used = lm15.Message.assistant(entry["outputs"][0] or " "), entry["usage"]
    ending = "content_filter" if reply.filtered else "length" if reply.cut_off else "stop"
    usage = lm15.Usage(input_tokens=used["prompt_tokens"], output_tokens=used["completion_tokens"])
    return lm15.Response(None, entry["model"], message, ending, usage)


class _RecentTexts:
    """DSPy keeps 10,000 calls, and a packed request can be large. Old entries lose their text,
    but keep their usage and cost."""

    def __init__(self) -> None:
        self._entries, self._size = deque[tuple[dict[str, Any], int]](), 0

    def add(self, entry: dict[str, Any]) -> None:
        size = 1000 + sum(len(message["content"]) for message in entry["messages"])
        self._entries.append((entry, size := size + len(entry["outputs"][0])))
        self._size += size
        while self._size > HISTORY_CHARACTERS and len(self._entries) > 1:
            old, size = self._entries.popleft()
            old.update(prompt=_DROPPED, messages=None, outputs=[""])
            self._size -= size


_texts = _RecentTexts()

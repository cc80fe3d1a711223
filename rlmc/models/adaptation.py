"""Correct an endpoint's limits and prices from the replies and errors that a run sees."""

import re
from collections.abc import Callable
from dataclasses import replace

from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.prices import Price
from rlmc.models.usage import Usage
from rlmc.tokens import count_tokens

Note = Callable[[str], None]

_LEAST_CONTEXT = 1000
_TEMPLATE = 96  # tokens that a server may add to any prompt
_KEPT_START = 12  # tokens that Ollama keeps from the start of a prompt that it halves
_NAMES_SCHEMA = re.compile(r"response[_ ]format|schema|structured|json|grammar|output_config", re.I)


def drop_rejected_option(endpoint: Endpoint, request: Request, fault: Fault) -> bool:
    """Stop sending an option that the server objects to. Returns whether one was found."""
    said = fault.message.partition(": ")[2]
    if "temperature" in said.lower() and request.cold:
        endpoint.cold = False
        return True
    if request.schema and _NAMES_SCHEMA.search(said):
        endpoint.takes_schemas = False
        return True
    if re.search(r"max_(completion_|output_)?tokens|maxOutputTokens", said) and request.limit > 512:
        endpoint.most_output = min(endpoint.most_output, request.limit // 2)
        return True
    return False


def reserve_enough(endpoint: Endpoint, request: Request, usage: Usage, note: Note) -> None:
    """After a bill that the endpoint's figures did not allow for, raise them."""
    worst, sent, received = endpoint.worst(request), usage.input_tokens, usage.output_tokens
    endpoint.overhead += 2 * max(0, sent - worst.input_tokens)
    endpoint.surplus += 2 * max(0, received - worst.output_tokens)
    if sent > worst.input_tokens or received > worst.output_tokens:
        endpoint.unbounded |= usage.reasoning_tokens > request.limit
        note(
            f"{endpoint.name} billed more than a request allowed. Later requests reserve "
            "more, but a cap cannot be guaranteed with this server."
        )
    if endpoint.unbounded:
        endpoint.surplus = max(endpoint.surplus, 3 * usage.reasoning_tokens)
    price = endpoint.billed_price or endpoint.price
    allowed = price.worst(sent, received) if price else 0
    if usage.usd > allowed * 1.001:
        # With no price to go by, either side of the request may have cost all of it.
        rates = (usage.usd * 1e6 / max(1, tokens) for tokens in (sent, received))
        by_bill = price.times(usage.usd / allowed) if price and allowed else None
        endpoint.billed_price = by_bill or Price.per_million(*rates)
        note(
            f"{endpoint.name} reports a charge or a service tier that its known price does not "
            "cover. That is counted and capped, and later requests reserve more."
        )


def reasoning_in(endpoint: Endpoint, reply: Reply, answer: str) -> int:
    """Tokens of reasoning: as reported, or else the output that the answer does not explain."""
    output = reply.output_tokens or 0
    if reply.reasoning_tokens or not (endpoint.needs_pilot or answer != reply.text):
        return min(reply.reasoning_tokens, output)
    hidden = output - count_tokens(answer)
    return hidden if hidden > max(32, output / 2) else 0  # less could be a tokenizer's difference


def make_room_to_think(endpoint: Endpoint, request: Request, reply: Reply, note: Note) -> bool:
    """Allow later requests the reasoning that this one took. Returns whether it brought no answer
    for lack of room, and can be given more."""
    if endpoint.embedded:
        return False
    used, answer = reply.output_tokens or request.limit, reply.text.strip()
    if not (reply.cut_off and used >= 0.9 * request.limit and len(answer) <= used / 8):
        # A budget that the provider adds to the limit, or does not limit, needs no room.
        if reply.reasoning_tokens and not (reply.cut_off or endpoint.surplus):
            endpoint.thinking = max(endpoint.thinking, 2 * reply.reasoning_tokens)
            endpoint.least_thinking = max(endpoint.least_thinking, reply.reasoning_tokens)
        return False
    endpoint.needs_pilot = True
    if request.limit >= endpoint.ceiling(request.tokens):
        return False
    endpoint.least_thinking = max(endpoint.least_thinking, request.limit)
    if answer or 2 * request.limit >= endpoint.thinking:
        endpoint.thinking = max(endpoint.thinking, 1024, 2 * request.limit)
        note(f"{endpoint.name} spends output on reasoning, so its limits were raised.")
    return not answer


def check_all_was_read(endpoint: Endpoint, request: Request, reply: Reply, note: Note) -> None:
    """Raise Fault if the server cut the prompt to its context, which only the usage shows."""
    if not request.messages:
        return
    read, tokens = reply.input_tokens or 0, request.tokens
    if window := reply.context:
        endpoint.density = max(endpoint.density, (read - _TEMPLATE) / max(1, tokens))
        context = int(window / endpoint.density)
        was_cut = tokens > context or _ollama_cut(endpoint, request, reply, window)
        if not was_cut:
            endpoint.most_density = 1.15 * endpoint.density
    else:
        # Servers count a picture in many ways, so only the text can be seen to be missing.
        text = replace(request, tokens=tokens - sum(each.tokens for each in request.pictures))
        context, was_cut = read, _seems_cut(endpoint, text, read, reply.cache_read_tokens)
    if window or was_cut:
        endpoint.context = min(endpoint.context, context)
    if was_cut:
        size = f"its context of {window:,} tokens" if window else "its context"
        note(
            f"{endpoint.name} cuts prompts that do not fit {size}. Those replies were discarded, "
            "and requests made smaller. Ollama's context is set by OLLAMA_CONTEXT_LENGTH."
        )
        raise Fault("overflow", f"{endpoint.name} read {read:,} of about {tokens:,} tokens.")


def _ollama_cut(endpoint: Endpoint, request: Request, reply: Reply, window: int) -> bool:
    """Whether the count of tokens read fits any of the three ways in which Ollama cuts."""
    read = reply.input_tokens or 0
    # Ollama drops the start of the prompt to make room for the reply.
    if read + (reply.output_tokens or 0) > window:
        return True
    if request.most_tokens <= window:
        return False
    if 0 <= read - window // 2 <= _KEPT_START:  # one long message is cut to half the context
        return True
    # Before that, it drops the earliest messages, one at a time, until the rest fit.
    sizes = [(role, 4 + count_tokens(text)) for role, text in request.messages]
    left = sum(size for _, size in sizes)
    for dropped in (size for role, size in sizes[:-1] if role != "system"):
        density = read / (left - dropped)
        if density <= endpoint.most_density and density * left > window:
            return True
        left -= dropped
    return False


def _seems_cut(endpoint: Endpoint, request: Request, read: int, cached: int) -> bool:
    """Without the context's size, go by how far the server's count falls short of ours."""
    if not _LEAST_CONTEXT <= read < 0.9 * request.tokens - cached:
        return False
    if read < 0.6 * request.tokens - cached:
        return True
    # Tokenizers differ little on ASCII, and a context is usually a power of two.
    text = "".join(text for _, text in request.messages)
    tokens, context = count_tokens(text), 2 ** (read - _KEPT_START - 1).bit_length()
    is_ascii = len(text.encode(errors="replace")) < 1.05 * len(text)
    is_short = read < 0.9 * tokens - cached and tokens > context
    return endpoint.may_cut_prompts and is_ascii and is_short

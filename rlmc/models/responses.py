"""Read DSPy's response, and the provider's own fields where DSPy loses what they say."""

from collections.abc import Mapping
from typing import Any

from rlmc.ir.values import encode
from rlmc.models.exchange import Reply, Token
from rlmc.models.model import is_amount

# DSPy and litellm turn a finish reason that they do not know, such as "abort", into "stop".
_NORMAL_ENDINGS = {
    *("stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed"),
    *("tool_call", "tool_calls", "tool_use", "function_call"),
}


def reply_of(response: Any) -> Reply:
    usage, parts, body = response.usage, response.message.parts, response.provider_data or {}
    counts = body.get("usage") or body.get("usageMetadata") or {}
    sent, received, reasoning = _tokens(usage, counts)
    filtered = response.finish_reason == "content_filter" or any(p.type == "refusal" for p in parts)
    endings = {str(ending).lower() for ending in (response.finish_reason, *_endings(body))}
    return Reply(
        "".join(map(_text, parts)),
        cut_off=not (filtered or endings <= _NORMAL_ENDINGS),
        filtered=filtered,
        input_tokens=sent,
        output_tokens=received,
        reasoning_tokens=reasoning,
        cache_read_tokens=usage.cache_read_tokens or 0,
        cache_write_tokens=usage.cache_write_tokens or 0,
        service_tier=body.get("service_tier") or counts.get("service_tier"),
        usd=_charge(counts),
        tokens=tuple(
            Token(each.token, each.logprob, tuple((top.token, top.logprob) for top in each.top))
            for each in response.logprobs or ()
        ),
    )


def _endings(body: Mapping[str, Any]) -> list[Any]:
    """Each finish reason that the body states. A null one means that the model had not finished."""
    choice = (body.get("choices") or body.get("candidates") or [{}])[0]
    places = [
        (choice, "finish_reason"),  # Chat Completions
        (choice.get("provider_specific_fields") or {}, "native_finish_reason"),  # litellm
        (choice, "finishReason"),  # Gemini
        (body, "stop_reason"),  # Anthropic
        (body if "output" in body else {}, "status"),  # Responses
    ]
    endings = [fields[name] for fields, name in places if name in fields]
    return [*endings, "error"] if choice.get("error") else endings


def _tokens(usage: Any, counts: Mapping[str, Any]) -> tuple[int | None, int | None, int]:
    """Input, output and reasoning. Some servers count reasoning only in the total, and DSPy then
    reports no counts at all."""
    reasoning = usage.reasoning_tokens or 0
    sent = counts.get("prompt_tokens") or counts.get("input_tokens")
    sent = sent or counts.get("promptTokenCount")
    if usage.output_tokens is not None or not (sent and (usage.total_tokens or 0) > sent):
        return usage.input_tokens, usage.output_tokens, reasoning
    shown = counts.get("completion_tokens") or counts.get("output_tokens") or 0
    received = max(usage.total_tokens - sent, shown, reasoning)
    return sent, received, reasoning or (received - shown if shown else 0)


def _charge(counts: Mapping[str, Any]) -> float | None:
    """OpenRouter states it. With the user's own upstream key, `cost` is only its fee."""
    details = (counts.get("cost_details") if counts.get("is_byok") else None) or {}
    stated: list[Any] = list(
        filter(is_amount, [counts.get("cost"), details.get("upstream_inference_cost")])
    )
    return float(sum(stated)) if stated else None


def _text(part: Any) -> str:
    """DSPy hands some replies that follow a schema over as data."""
    if part.type == "data":
        return encode(part.value)
    return part.text if part.type == "text" else ""

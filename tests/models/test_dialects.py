"""Each provider's own request shape, usage fields and errors, against a local stand-in."""

import json
from typing import Annotated

import dspy
import pydantic
import pytest

import rlmc
from tests.provider import Provider, Reject

TEXT = '{"rows":[{"id":1,"stars":4,"tags":["a"]}]}'

REPLIES = {
    "openai": {
        "status": "completed",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": TEXT}]}],
        "usage": {
            "input_tokens": 100,
            "output_tokens": 30,
            "output_tokens_details": {"reasoning_tokens": 10},
        },
    },
    "anthropic": {
        "content": [{"type": "text", "text": TEXT}],
        "stop_reason": "end_turn",
        "usage": {
            "input_tokens": 60,
            "cache_read_input_tokens": 30,
            "cache_creation_input_tokens": 10,
            "output_tokens": 30,
        },
    },
    "gemini": {
        "candidates": [{"content": {"parts": [{"text": TEXT}]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 100,
            "candidatesTokenCount": 20,
            "thoughtsTokenCount": 10,
        },
    },
    "litellm": {
        "choices": [{"message": {"role": "assistant", "content": TEXT}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 30, "total_tokens": 130},
    },
}


class StandIn(Provider):
    """Gives each reply in turn, and then the last for ever. A pair is a status and an error."""

    def __init__(self, *replies):
        super().__init__({})
        self.replies = replies

    def complete(self, path, headers, body):
        self.calls.append((path, body))
        reply = self.replies[min(len(self.calls), len(self.replies)) - 1]
        if isinstance(reply, dict):
            return {"id": "1", "model": "m", **reply}
        rejection = Reject(reply[0])
        rejection.body = {"type": "error", "error": reply[1]}
        raise rejection


def review(P):
    stars = Annotated[int, pydantic.Field(ge=1, le=5)]
    tags = Annotated[list[str], pydantic.Field(max_length=3)]
    return P.lines().map_llm("Rate it. {text}", stars=stars, tags=tags)


def ask(dialect, *replies, name="m", **settings):
    with StandIn(*replies) as server:
        if dialect == "litellm":
            dialect, settings = "openai", {"engine": "litellm", "model_type": "chat"}
        lm = dspy.LM(f"{dialect}/{name}", api_base=server.url, api_key="a-test-key", **settings)
        model = rlmc.Model(lm, price=(1, 10))
        return rlmc.run(review, "Good.", model=model, cache=False), server.calls


@pytest.mark.parametrize(
    ("dialect", "path", "limit"),
    [
        ("openai", "/responses", "max_output_tokens"),
        ("anthropic", "/messages", "max_tokens"),
        ("gemini", ":generateContent", "maxOutputTokens"),
        ("litellm", "/chat/completions", "max_completion_tokens"),
    ],
)
def test_request_shape_and_usage(dialect, path, limit):
    result, [(posted, body)] = ask(dialect, REPLIES[dialect])
    assert (result.value[0]["stars"], result.value[0]["tags"]) == (4, ["a"])
    cache_write = 2.5e-6 if dialect == "anthropic" else 0
    assert result.usage == rlmc.Usage(1, 100, 30, pytest.approx(400e-6 + cache_write))
    sent = json.dumps(body)
    assert posted.endswith(path) and f'"{limit}"' in sent
    assert '"required": ["id", "stars", "tags"]' in sent and '"additionalProperties": false' in sent
    assert "maxItems" not in sent and '"maximum"' not in sent and "at most 5" in sent


@pytest.mark.usefixtures("short_pauses")
@pytest.mark.parametrize(
    ("dialect", "status", "error", "outcome"),
    [
        (
            "openai",
            429,
            {"code": "rate_limit_exceeded", "message": "Rate limit reached"},
            "retried",
        ),
        ("openai", 429, {"code": "insufficient_quota", "message": "Check your plan"}, "stopped"),
        ("openai", 400, {"code": "context_length_exceeded", "message": "Too long"}, "too long"),
        (
            "openai",
            429,
            {"code": "rate_limit_exceeded", "message": "Request too large"},
            "too long",
        ),
        ("openai", 400, {"type": "exceed_context_size_error", "message": "Exceeds"}, "too long"),
        ("anthropic", 529, {"type": "overloaded_error", "message": "Overloaded"}, "retried"),
        ("anthropic", 401, {"type": "authentication_error", "message": "Bad x-api-key"}, "stopped"),
        ("anthropic", 400, {"message": "Your credit balance is too low"}, "stopped"),
        ("anthropic", 400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, "too long"),
        (
            "gemini",
            429,
            {"status": "RESOURCE_EXHAUSTED", "message": "Check your billing"},
            "retried",
        ),
        ("gemini", 400, {"status": "INVALID_ARGUMENT", "message": "API key not valid."}, "stopped"),
        ("gemini", 400, {"message": "The input token count (9) exceeds the maximum"}, "too long"),
        ("litellm", 500, {"message": "The server had an error"}, "retried"),
        ("litellm", 429, {"message": "Rate limit reached"}, "retried"),
        ("litellm", 401, {"message": "Incorrect API key"}, "stopped"),
    ],
)
def test_errors(dialect, status, error, outcome):
    then = [REPLIES[dialect]] if outcome == "retried" else []
    result, calls = ask(dialect, (status, error), *then)
    assert result.usage.calls == len(calls), "a library retried behind the ledger's back"
    assert result.complete == (outcome == "retried")
    assert (result.stopped == "provider") == (outcome == "stopped")
    assert any("too long" in failure.error for failure in result.failures) == (
        outcome == "too long"
    )


@pytest.mark.parametrize(
    ("dialect", "reply"),
    [
        ("anthropic", {**REPLIES["anthropic"], "stop_reason": "refusal"}),
        (
            "gemini",
            {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 9}},
        ),
        ("gemini", {**REPLIES["gemini"], "candidates": [{"finishReason": "SAFETY"}]}),
    ],
)
def test_a_refusal_with_status_200_fails_the_row_and_is_paid_for(dialect, reply):
    result, calls = ask(dialect, reply)
    assert len(result.failures) == len(calls) == 1 and result.usage.input_tokens >= 9


@pytest.mark.parametrize(
    "settings",
    [{"reasoning_effort": "high"}, {"thinking": {"type": "enabled", "budget_tokens": 5000}}],
)
def test_a_thinking_budget_is_reserved_too(settings):
    unreported = {**REPLIES["anthropic"], "usage": {}}
    result, [(_, body)] = ask("anthropic", unreported, name="claude-sonnet-4-5", **settings)
    assert body["thinking"]["budget_tokens"] < body["max_tokens"] <= result.usage.output_tokens


def test_an_unknown_provider_is_refused():
    with pytest.raises(rlmc.Refused, match="PROVIDER/MODEL"):
        rlmc.run(review, "Good.", model="nobody/m")

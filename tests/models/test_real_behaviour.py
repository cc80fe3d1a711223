"""Endings, bills, errors and keys as real providers give them, against local stand-ins."""

import json
import threading

import dspy
import pytest
from dspy import lm15

import rlmc
from rlmc.models.routing import language_model
from tests.models.test_dialects import REPLIES, TEXT, StandIn, ask, review
from tests.models.test_providers import RULES, TEXTS, assert_exact, parity, rejecting, run
from tests.provider import Provider, Reject

pytestmark = pytest.mark.usefixtures("short_pauses")

WRONG = TEXT.replace('"stars":4', '"stars":1')
BEDROCK = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"


def chat(text=TEXT, finish="stop", usage=None, **fields):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    counts = {"prompt_tokens": 100, "completion_tokens": 30, **(usage or {})}
    return {"choices": [choice], "usage": counts, **fields}


def ask_model(name, *replies, price=None, **settings):
    with StandIn(*replies) as server:
        lm = dspy.LM(name, api_base=server.url, **{"api_key": "a-test-key", **settings})
        return rlmc.run(review, "Good.", model=rlmc.Model(lm, price=price), cache=False), server


def ending(dialect, **fields):
    return (
        json.loads(json.dumps(REPLIES[dialect]).replace('\\"stars\\":4', '\\"stars\\":1')) | fields
    )


@pytest.mark.parametrize(
    ("dialect", "reply"),
    [
        *(
            ("deepseek", chat(WRONG, why))
            for why in ("abort", "insufficient_system_resource", None)
        ),
        ("litellm", chat(WRONG, "abort")),
        ("litellm", chat(WRONG, "network_error")),
        ("anthropic", ending("anthropic", stop_reason="schema_enforcement_failed")),
        ("openai", ending("openai", status="cancelled")),
        (
            "gemini",
            {"candidates": [{"content": {"parts": [{"text": WRONG}]}, "finishReason": "OTHER"}]},
        ),
    ],
)
def test_a_reply_that_did_not_end_normally_is_asked_again(dialect, reply):
    result, calls = ask(dialect, reply, REPLIES.get(dialect, chat()))
    assert (result.value[0]["stars"], len(calls)) == (4, 2)


@pytest.mark.parametrize("dialect", ["deepseek", "litellm"])
def test_reasoning_that_is_only_in_the_total_is_counted(dialect):
    usage = ask(dialect, chat(usage={"total_tokens": 3130}))[0].usage
    assert usage == rlmc.Usage(1, 100, 3030, pytest.approx(0.0304))
    assert "(3,000 of reasoning)" in str(usage)


def test_the_tier_that_was_billed_sets_the_price():
    def cost(billed, **settings):
        reply = REPLIES["openai"] | {"service_tier": billed}
        return ask_model("openai/gpt-5", reply, **settings)[0].usage.usd

    assert cost("priority") == pytest.approx(2 * cost("default"))
    assert cost("default", service_tier="priority") == cost("default")


def test_a_stated_charge_is_counted_and_held_to_the_default_cap():
    class Router(Provider):
        def complete(self, *request):
            reply = super().complete(*request)
            reply["usage"]["cost"] = 0.01
            return reply

    with Router(RULES) as server:
        lm = dspy.LM("openrouter/nobody/new", api_base=server.url, api_key="a-test-key")
        result = rlmc.run(parity, TEXTS, model=lm, pack=1, concurrency=4)
    assert result.stopped == "usd"
    assert (
        0.5 < result.usage.usd == pytest.approx(0.01 * len(server.calls)) and result.usage.usd <= 1
    )


@pytest.mark.parametrize(
    "name", [BEDROCK, "vertex_ai/gemini-2.5-pro", "openrouter/openai/gpt-4o-mini"]
)
def test_a_price_is_found(name):
    model = dspy.LM(name, api_base="http://127.0.0.1:9")
    assert rlmc.explain(parity, TEXTS, model=model).estimate.usd > 0


def test_bedrock_throttles_in_words_that_sound_like_an_overflow(monkeypatch):
    class Bedrock(StandIn):
        def complete(self, path, headers, body):
            self.calls.append((path, body))
            if len(self.calls) == 1:
                rejection = Reject(429, headers={"x-amzn-ErrorType": "ThrottlingException"})
                rejection.body = {"message": "Too many tokens, please wait before trying again."}
                raise rejection
            return {
                "output": {"message": {"role": "assistant", "content": [{"text": "1 even"}]}},
                "stopReason": "end_turn",
                "usage": {"inputTokens": 100, "outputTokens": 3, "totalTokens": 103},
            }

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with Bedrock() as server:
        lm = dspy.LM(
            BEDROCK, api_base=server.url, api_key="a-test-key", aws_region_name="us-east-1"
        )
        result = rlmc.run(parity, TEXTS[:1], model=lm)
    assert result.value[0]["it"] == "even" and result.usage.tokens == 103
    assert "cachePoint" in server.calls[1][1]["system"][-1]


RETRY_INFO = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "86400s"}]


@pytest.mark.parametrize(
    ("dialect", "turned_away"),
    [
        ("anthropic", (529, {"type": "overloaded_error", "message": "Overloaded"})),
        ("gemini", (503, {"status": "UNAVAILABLE", "message": "The model is overloaded."})),
        ("openrouter", {"error": {"code": 429, "message": "Provider returned error"}}),
        ("litellm", (503, {"message": "Service Unavailable"})),
    ],
)
def test_a_request_that_is_turned_away_costs_nothing(dialect, turned_away):
    result, _ = ask(dialect, *[turned_away] * 5, REPLIES.get(dialect, chat()))
    assert result.complete and result.usage == rlmc.Usage(6, 100, 30, pytest.approx(4e-4, rel=0.01))


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Quota exceeded for metric: free_tier_requests, limit: 0, model: m"},
        {"message": "Resource has been exhausted.", "details": RETRY_INFO},
    ],
)
def test_a_quota_that_will_not_return_soon_stops_the_run(error):
    result, calls = ask("gemini", (429, {"status": "RESOURCE_EXHAUSTED", **error}))
    assert (result.stopped, len(calls)) == ("provider", 1)


def test_a_402_with_a_wait_passes():
    rejection = 402, "402", "Insufficient credits in flight.", {"Retry-After": 0.01}
    assert_exact(run(rejecting(lambda call: call.number < 2, *rejection)))


def test_openai_is_asked_to_keep_nothing():
    assert ask("openai", REPLIES["openai"])[1][0][1]["store"] is False
    assert ask("openai", REPLIES["openai"], store=True)[1][0][1]["store"] is True


def test_the_prefix_is_marked_for_the_providers_cache():
    [(_, claude)] = ask("anthropic", REPLIES["anthropic"])[1]
    assert "cache_control" in claude["system"][0] and "cache_c" not in str(claude["messages"])
    [(_, gpt)] = ask("openai", REPLIES["openai"], name="gpt-5.6")[1]
    assert ["prompt_cache_breakpoint" in str(message) for message in gpt["input"]] == [True, False]
    assert "prompt_cache" not in str(ask("openai", REPLIES["openai"], name="gpt-5")[1])


def test_a_server_gets_an_output_limit_under_the_name_that_it_takes():
    assert_exact(run(server := Provider(RULES)))
    assert server.calls[0].body["max_tokens"] == server.calls[0].body["max_completion_tokens"]
    said = "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported."
    assert_exact(run(server := rejecting(lambda call: "max_tokens" in call.body, 400, "bad", said)))
    assert server.calls[-1].limit == server.calls[-1].body["max_completion_tokens"]


def test_a_server_may_know_a_model_only_with_its_prefix():
    def is_unknown(call):
        return call.body["model"] != "openai/sim"

    assert_exact(run(rejecting(is_unknown, 404, "model_not_found", "The model does not exist.")))


@pytest.mark.parametrize(
    ("name", "variable", "dialect"),
    [("azure/m", "AZURE_API_KEY", "openai"), ("gemini/m", "GOOGLE_API_KEY", "gemini")],
)
def test_litellms_variables_hold_keys_too(name, variable, dialect, monkeypatch):
    class Keyed(StandIn):
        def complete(self, path, headers, body):
            assert "the-real-key" in headers.values()
            return super().complete(path, headers, body)

    monkeypatch.setenv(variable, "the-real-key")
    with Keyed(REPLIES[dialect]) as server:
        assert rlmc.run(review, "Good.", model=dspy.LM(name, api_base=server.url)).complete


@pytest.mark.parametrize("setting", [{"api_key": "its-own-key"}, {"api_key_env": "MINE"}])
def test_a_servers_own_key_is_sent_and_never_kept(setting, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    monkeypatch.setenv("MINE", "its-own-key")
    server = rejecting(lambda _: True, 401, "invalid_api_key", "Bad key: its-own-key")
    result = run(server, settings=setting, cache=tmp_path / "kept")
    assert server.calls[0].headers["Authorization"] == "Bearer its-own-key"
    assert "Bad key: [hidden]" in result.notes[-1]
    files = [file for file in (tmp_path / "kept").rglob("*") if file.is_file()]
    assert files and not any(b"its-own-key" in file.read_bytes() for file in files)


def test_a_variable_that_is_not_set_is_refused_without_quoting_a_key():
    with pytest.raises(rlmc.Refused, match="MISSING is not set"):
        run(Provider(RULES), settings={"api_key_env": "MISSING"})
    with pytest.raises(rlmc.Refused, match="that variable is not set"):
        run(Provider(RULES), settings={"api_key_env": "gsk_a-key-itself"})


def test_openais_key_goes_to_no_stranger(monkeypatch):
    """Only the settings are built. Nothing is sent."""

    def given(address):
        return language_model(rlmc.Model("m", api_base=address)).kwargs.get("api_key", "OpenAI's")

    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    assert given("https://llm.example/v1") == given("https://api.openai.com.example") == "none"
    assert given("https://api.openai.com/v1") == given("http://localhost:8080/v1") == "OpenAI's"
    monkeypatch.setenv("OPENAI_BASE_URL", "https://llm.example/v1")
    assert given("https://llm.example/v1") == "OpenAI's"


class Constant:
    def __init__(self, answer, **more):
        self.answer_key, self.calls = answer, 0
        vars(self).update(more)

    def complete(self, request):
        self.calls += 1
        message = lm15.Message.assistant(f"1 {self.answer_key}")
        usage = lm15.Usage(input_tokens=9, output_tokens=2)
        return lm15.Response(None, request.model, message, "stop", usage)


def answer_of(engine):
    result = rlmc.run(parity, TEXTS[:1], model=dspy.LM("mine/m", engine=engine))
    return result.value[0]["it"], result.usage.calls


def test_engines_of_one_class_share_answers_only_if_they_are_alike():
    odd = Constant("odd", api_key="first")
    assert [answer_of(odd), answer_of(odd)] == [("odd", 1), ("odd", 0)]
    assert answer_of(Constant("even", api_key="first")) == ("even", 1)
    assert answer_of(Constant("odd", api_key="rotated")) == ("odd", 0)


def test_an_engine_that_cannot_be_read_shares_nothing(caplog):
    first, second = (Constant("odd", lock=threading.Lock()) for _ in range(2))
    assert [answer_of(engine)[1] for engine in (first, first, second)] == [1, 0, 1]
    assert "dump_state" in caplog.text


def test_routing_headers_keep_answers_apart_and_logins_do_not():
    def calls(route, login):
        headers = {"X-Route": route, "X-Api-Key": login}
        lm = dspy.LM("openai/m", model_type="chat", api_base=server.url, extra_headers=headers)
        return rlmc.run(parity, TEXTS[:1], model=lm).usage.calls

    with Provider(RULES) as server:
        assert [calls("a", "first"), calls("b", "first"), calls("a", "rotated")] == [1, 1, 0]

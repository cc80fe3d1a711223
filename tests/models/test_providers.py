"""Providers that throttle, fail, ramble, refuse and overflow."""

import email.utils
import socket
import threading
import time
from typing import Literal

import pytest

import rlmc
from tests.provider import Provider, Reject

RULES = {
    "Parity?": lambda text: "odd" if int(text.split()[1]) % 2 else "even",
    "Name it.": lambda text: text.upper(),
    "Add up": lambda texts: f"sum {sum(t.count('x') or int(t.split()[1]) for t in texts)}",
}
TEXTS = [f"row {n}" for n in range(120)]

pytestmark = pytest.mark.usefixtures("short_pauses")


def parity(P):
    return P.documents().map_llm("Parity? {text}", it=Literal["odd", "even"])


def names(P):
    return P.documents().map_llm("Name it. {text}", it=str)


def run(provider, program=parity, texts=TEXTS, settings=None, **options):
    with provider:
        return rlmc.run(program, texts, model=provider.model(**settings or {}), **options)


def assert_exact(result, rule="Parity?"):
    assert [row["it"] for row in result.value] == [RULES[rule](text) for text in TEXTS]


def rejecting(when, *rejection):
    def before(call):
        if when(call):
            raise Reject(*rejection)

    return Provider(RULES, before)


def changing(change):
    return Provider(RULES, after=lambda call: setattr(call, "reply", change(call.reply, call)))


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(as_date):
    def before(call):
        if call.number == 0:
            wait = email.utils.formatdate(time.time() + 2, usegmt=True) if as_date else "1"
            raise Reject(429, headers={"Retry-After": wait})

    assert_exact(run(provider := Provider(RULES, before), concurrency=1))
    assert provider.calls[1].arrived - provider.calls[0].arrived >= 0.99


def test_throttling_fails_no_row_and_costs_nothing():
    provider = rejecting(
        lambda call: call.number < 40, 429, "busy", "Wait.", {"Retry-After": 0.001}
    )
    assert_exact(result := run(provider))
    assert result.usage.calls == 43 and result.usage.usd == pytest.approx(provider.billed.usd)


def test_concurrency_falls_to_what_the_server_takes():
    seats = threading.Semaphore(3)

    def before(call):
        if not seats.acquire(blocking=False):
            raise Reject(429)
        time.sleep(0.02)
        seats.release()

    assert_exact(run(provider := Provider(RULES, before), pack=1))
    assert sum(call.status == 429 for call in provider.calls) < len(TEXTS)


def test_requests_a_minute():
    assert_exact(run(provider := Provider(RULES), settings={"rpm": 240}))
    assert provider.calls[2].arrived - provider.calls[0].arrived >= 0.3


def test_tokens_a_minute():
    budget = rlmc.Budget(seconds=1.5)
    result = run(provider := Provider(RULES), settings={"tpm": 900}, budget=budget)
    assert result.stopped == "seconds" and 0 < provider.billed.tokens <= 900


@pytest.mark.parametrize(
    ("rejection", "advice"),
    [
        ((401, "invalid_api_key", "Incorrect API key provided: secret-key-123."), "API key"),
        ((429, "insufficient_quota", "You exceeded your current quota."), "credit"),
        ((402, "payment_required", "Insufficient Balance"), "credit"),
        ((404, "model_not_found", "The model does not exist."), "model's name"),
        ((429, "rate_limit", "Daily limit.", {"Retry-After": 86400}), "Daily limit"),
    ],
)
def test_a_hopeless_provider_stops_the_run_at_once(rejection, advice, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key-123")
    result = run(provider := rejecting(lambda _: True, *rejection), pack=1, concurrency=4)
    assert (result.stopped, result.failures) == ("provider", [])
    assert len(provider.calls) <= (8 if rejection[0] == 404 else 4)  # the name has two spellings
    with pytest.raises(rlmc.Incomplete, match=advice):
        _ = result.value
    assert "secret-key-123" not in caplog.text


def test_a_request_that_is_always_rejected_stops_the_run():
    provider = rejecting(lambda _: True, 400, "invalid", "Unknown parameter: colour.")
    result = run(provider, texts=[f"row {n}" for n in range(3000)], concurrency=4)
    assert result.stopped == "provider" and len(provider.calls) < 60


def test_an_unreachable_server_costs_nothing():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model = rlmc.Model("openai/sim", api_base=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        result = rlmc.run(parity, TEXTS, model=model)
    assert (result.stopped, result.usage) == ("provider", rlmc.Usage())
    assert "server is running" in result.notes[-1]


def test_an_outage_fails_no_row():
    provider = rejecting(lambda call: call.number < 14, 503)
    assert_exact(run(provider, pack=10))


def test_a_missing_key_and_an_unknown_alias_are_refused():
    with pytest.raises(rlmc.Refused, match="OPENAI_API_KEY"):
        rlmc.run(parity, TEXTS, model="openai/anything")
    with pytest.raises(rlmc.Refused, match="--model cheap=NAME"):
        rlmc.run(lambda P: parity(P).using(model="cheap"), TEXTS)


@pytest.mark.parametrize("rejection", [(400, "content_policy_violation"), (500,)])
def test_a_poisonous_row_is_isolated(rejection):
    result = run(rejecting(lambda call: "row 7" in call.rows, *rejection))
    assert [failure.row["text"] for failure in result.failures] == ["row 7"]
    assert len(result.partial) == 119 and not result.complete


def test_a_filtered_reply_is_no_answer():
    def after(call):
        call.finish = "content_filter" if "row 7" in call.rows else "stop"

    assert [f.row["text"] for f in run(Provider(RULES, after=after)).failures] == ["row 7"]


def test_only_the_missing_row_is_asked_again():
    provider = changing(
        lambda reply, call: reply.replace("\n8 odd", "") if not call.number else reply
    )
    assert_exact(run(provider, concurrency=1))
    assert [call.rows for call in provider.calls if len(call.rows) == 1] == [["row 7"]]


def test_an_unreadable_reply_never_becomes_an_answer():
    result = run(provider := changing(lambda *_: "Not odd, I think."), texts=TEXTS[:2])
    assert result.partial == [] and len(result.failures) == 2 and len(provider.calls) <= 8
    assert "Not odd, I think." in result.failures[0].error


def test_a_model_that_cannot_follow_packs_gets_single_rows():
    provider = changing(lambda reply, call: reply[2:] if len(call.rows) == 1 else "All odd.")
    assert_exact(result := run(provider, concurrency=2))
    assert any("at most 1 row" in note for note in result.notes)
    assert len(provider.calls) < len(TEXTS) + 40


def test_a_limit_used_up_by_reasoning_is_raised():
    provider = changing(lambda reply, _: f"<think>{' hmm' * 1500}</think>\n{reply}")
    assert_exact(run(provider, concurrency=1))
    assert provider.calls[-1].limit > 1500 and len(provider.calls) <= 5


def test_long_answers_raise_the_limit():
    provider = Provider({"Name it.": lambda text: text + " la" * 400})
    result = run(provider, names, TEXTS[:5])
    assert [row["it"] for row in result.value] == [text + " la" * 400 for text in TEXTS[:5]]


def test_a_rejected_schema_or_temperature_is_left_out():
    def before(call):
        for option in ("response_format", "temperature"):
            if call.body.get(option) is not None:
                raise Reject(400, "unsupported", f"Unsupported parameter: {option}.")
        schema = {"properties": {"rows": {"items": {"properties": ["id", "it"]}}}}
        call.body["response_format"] = {"json_schema": {"schema": schema}}

    assert_exact(run(Provider(RULES, before), names), "Name it.")


def test_an_overflow_shrinks_packs_and_a_long_row_points_to_chunks():
    result = run(Provider(RULES, context=400), texts=[*TEXTS, "row 1" + " long" * 900])
    assert len(result.partial) == len(TEXTS)
    [failure] = result.failures
    assert "chunks" in failure.error and failure.row["text"].endswith("long")


@pytest.mark.parametrize("settings", [{"context": 1000}, {}])
def test_reduce_splits_a_row_that_is_too_long(settings):
    def total(P):
        return P.documents().reduce_llm("Add up {text}")

    result = run(Provider(RULES, context=1000), total, ["x marks it. " * 2000], settings)
    assert result.value == "sum 2000"


def test_missing_usage_is_taken_at_its_worst():
    provider = Provider(RULES, after=lambda call: setattr(call, "report_usage", False))
    assert run(provider).usage.usd > provider.billed.usd


def test_a_key_never_reaches_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key-123")
    assert_exact(run(provider := Provider(RULES), cache=tmp_path / "kept"))
    assert provider.calls[0].headers["Authorization"] == "Bearer secret-key-123"
    files = [file for file in (tmp_path / "kept").rglob("*") if file.is_file()]
    assert files and not any(b"secret-key-123" in file.read_bytes() for file in files)


def test_a_server_that_cuts_prompts_in_silence_is_found_out():
    class Cutting(Provider):
        def complete(self, *request):
            reply = super().complete(*request)
            reply["usage"]["prompt_tokens"] = min(2048, reply["usage"]["prompt_tokens"])
            return reply

    result = run(Cutting(RULES), texts=[*TEXTS, "row 1" + " long" * 5000])
    assert len(result.partial) == len(TEXTS) and "read 2,048 of" in result.failures[0].error

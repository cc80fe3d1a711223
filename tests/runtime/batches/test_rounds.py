"""What a batch run sends, what it costs, and what it makes of a provider's bad days."""

import dspy
import pytest

import rlmc
from rlmc.models.batches.gemini import GeminiBatches
from rlmc.models.batches.openai import OpenAIBatches
from rlmc.testing import fake_model
from tests.batch_provider import BatchProvider
from tests.provider import Drop, Provider, Reject, slipped
from tests.runtime.batches.common import (
    EVENS,
    ROWS,
    RULES,
    each_api,
    each_dialect,
    evens,
    is_creation,
    run,
    said,
    tickets,
)


@each_dialect
def test_one_job_at_half_price_and_then_the_cache(dialect, caplog):
    with BatchProvider(RULES, dialect) as provider:
        result, again = run(provider), run(provider)
    assert result.value == again.value == EVENS
    assert (provider.sizes, again.usage.calls, tickets()) == ([4], 0, [])
    assert result.usage.usd == pytest.approx(provider.billed.usd / 2)
    assert f"Submitted batch job {provider.jobs[0].id}" in caplog.text


def test_a_step_is_one_round_however_many_rows_it_has():
    def program(P):
        return P.documents().filter_llm("Is it even? {text}").reduce_llm("Tally them: {text}")

    with BatchProvider(RULES | {"Tally": "many"}) as provider:
        assert run(provider, program, [f"row {n}" for n in range(6000)]).complete
    assert provider.sizes == [120, 60, 2, 1]  # the filter, and three levels of the reduce


def _joined(P):
    return P.documents().join_llm(P.documents(), "Twins? {left.text} {right.text}").count()


def _ranked(P):
    return P.documents().rank_llm("Which is larger? {text}", k=3).select("text")


def _voted(P):
    return P.documents().filter_llm("Is it even? {text}").using(votes=3).select("text")


@pytest.mark.parametrize("program", [_joined, _ranked, _voted])
def test_operators_give_what_they_give_live(program):
    rules = RULES | {"Twins": lambda left, right: left == right}
    rules["larger"] = lambda text: int(text.split()[-1])
    with Provider(rules) as live, BatchProvider(rules) as provider:
        expected = rlmc.run(program, ROWS[:40], model=live.model())
        assert run(provider, program, ROWS[:40]).value == expected.value
    assert provider.billed == live.billed and len(provider.jobs) <= 4


def test_a_reasoning_model_has_one_pilot_however_long_it_takes():
    with BatchProvider(RULES) as provider:
        result = rlmc.run(evens, ROWS, model=provider.model(effort="low"), batch=True)
    assert (result.value, provider.sizes) == (EVENS, [1, 3])


def test_jobs_are_split_at_the_providers_limits(monkeypatch):
    monkeypatch.setattr(OpenAIBatches, "most_requests", 3)
    monkeypatch.setattr(GeminiBatches, "most_bytes", 4000)
    with BatchProvider(RULES) as openai, BatchProvider(RULES, "gemini") as gemini:
        assert run(openai).value == EVENS
        result = run(gemini, rows=[*ROWS, "x" * 4000 + " 0"])
    assert sorted(openai.sizes) == [1, 3]
    assert result.partial == EVENS and "larger than a batch job" in result.failures[0].error
    assert all(len(str(job.created)) < 4200 for job in gemini.jobs)


@each_api
def test_requests_that_fail_slip_or_end_badly_are_asked_again(dialect):
    def before(call):
        if call.number == 0:
            raise Reject(500)

    def after(call):
        if call.number == 1:
            call.reply = slipped(call.reply, 3, 0)
        if call.number == 2:
            call.reply, call.finish = call.reply.replace("yes", "no"), "abort"

    with BatchProvider(RULES, dialect, before=before, after=after) as provider:
        result = run(provider)
    assert result.value == EVENS and sum(provider.sizes) == 4 + 4
    assert result.usage.usd > provider.billed.usd / 2


def test_an_option_that_the_server_rejects_is_dropped_without_splitting_packs():
    def before(call):
        if "max_tokens" in call.body:
            raise Reject(400, message="Unsupported parameter: max_tokens")

    with BatchProvider(RULES, before=before) as provider:
        assert run(provider).value == EVENS
    assert provider.sizes == [4, 4]


@each_api
def test_what_an_expired_job_did_not_run_is_asked_again(dialect):
    done = 0 if dialect == "gemini" else 3
    with BatchProvider(RULES, dialect) as provider:
        provider.fate = lambda job: job is provider.jobs[0] and provider.end(job, "expired", done)
        result = run(provider)
    assert (result.value, provider.sizes) == (EVENS, [4, 4 - done]) and said(result, "expired")
    assert result.usage.usd == pytest.approx(provider.billed.usd / 2)


@each_api
def test_a_lost_job_is_reported_and_counted_at_its_worst(dialect):
    with BatchProvider(RULES, dialect) as provider:
        provider.lost = {"batch_0", "batches/0"}
        result = run(provider)
    assert result.value == EVENS and said(result, "is lost")
    limits = sum(call.limit for call in provider.calls)
    assert result.usage.output_tokens == provider.billed.output_tokens + limits


def test_jobs_that_keep_failing_stop_the_run():
    error = {"code": "invalid", "message": "The model is not supported in batches."}
    with BatchProvider(RULES) as provider:
        provider.fate = lambda job: provider.end(job, "failed", 0, error)
        result = run(provider)
    assert (result.stopped, result.usage.usd, len(provider.jobs)) == ("provider", 0, 3)
    assert said(result, "in a row") and said(result, error["message"])


def test_jobs_shrink_to_the_quota_of_queued_tokens():
    error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}

    def fate(job):
        if sum(len(each.requests) for each in provider.jobs if each.state == "waiting") > 2:
            provider.end(job, "failed", 0, error)

    with BatchProvider(RULES) as provider:
        provider.fate = fate
        result = run(provider)
    assert (result.value, provider.sizes, result.usage.calls) == (EVENS, [4, 2, 2], 4)


@each_api
def test_every_call_may_fail_once(dialect):
    seen = set()

    def flaky(method, path):
        if (method, path) not in seen:
            seen.add((method, path))
            raise Reject(429 if is_creation(method, path) else 502)

    with BatchProvider(RULES, dialect) as provider:
        provider.before_call = flaky
        assert run(provider).value == EVENS
    assert provider.sizes == [4]


@each_api
@pytest.mark.parametrize("moment", ["before_call", "after_call"])
def test_a_submission_whose_answer_is_lost_makes_one_job(dialect, moment):
    errors = [Drop() if moment == "after_call" else Reject(503)]

    def fail(method, path):
        if is_creation(method, path) and errors:
            for _ in range(3):  # others' jobs of the same size push ours off the first page
                provider.end(provider.add({f"theirs{n}": {} for n in range(4)}), "expired", 0)
            raise errors.pop()

    with BatchProvider(RULES, dialect) as provider:
        setattr(provider, moment, fail)
        result = run(provider)
    assert (result.value, len(provider.jobs), result.usage.calls) == (EVENS, 1 + 3, 4)


def test_an_empty_balance_stops_the_run_at_no_cost():
    def refuse(method, path):
        if is_creation(method, path):
            raise Reject(400, "billing_hard_limit_reached", "Billing hard limit has been reached")

    with BatchProvider(RULES) as provider:
        provider.before_call = refuse
        result = run(provider)
    assert (result.stopped, result.usage, tickets()) == ("provider", rlmc.Usage(), [])
    assert said(result, "Add credit")


def test_a_cap_holds_and_is_used_in_a_few_rounds():
    with BatchProvider(RULES) as provider:
        result = run(
            provider, rows=[f"row {n}" for n in range(3000)], budget=rlmc.Budget(usd=0.006)
        )
    assert result.stopped == "usd" and len(provider.jobs) <= 8
    assert 0.8 * 0.006 < provider.billed.usd / 2 <= 0.006


def test_under_a_cap_rows_reach_the_last_step():
    def program(P):
        return evens(P).map_llm("Shout {text}", loud=str)

    with BatchProvider(RULES | {"Shout": lambda text: text.upper()}) as provider:
        rows = [f"row {n}" for n in range(3000)]
        result = run(provider, program, rows, budget=rlmc.Budget(calls=20))
    assert result.stopped == "calls" and len(result.partial) >= 150
    assert provider.billed.calls <= 20 and len(provider.jobs) <= 6


def test_bad_input_is_refused_before_any_spend():
    with Provider(RULES) as plain:
        proxied = dspy.LM("groq/sim", api_base=plain.url, api_key="a-test-key")
        for model in fake_model(RULES), proxied, plain.model():
            with pytest.raises(rlmc.Refused, match="has no batch API"):
                rlmc.run(evens, ROWS, model=model, batch=True)
        with pytest.raises(rlmc.Refused, match="needs the cache"):
            rlmc.run(evens, ROWS, model=plain.model(), batch=True, cache=False)
        with pytest.raises(rlmc.Refused, match="batch does not apply to ask"):
            rlmc.ask("Why?", "text", model=plain.model(), batch=True)
    assert not plain.calls


def test_explain_and_the_warning_offer_it():
    rows = [f"row {n}" for n in range(2000)]
    model = dspy.LM("anthropic/claude-haiku-4-5", api_base="http://127.0.0.1:9", api_key="unused")
    live, batched = (rlmc.explain(evens, rows, model=model, batch=b) for b in (False, True))
    assert batched.estimate.usd == pytest.approx(live.estimate.usd / 2)
    assert said(live, f"batch=True) it would cost about ${batched.estimate.usd:.4f}")
    assert not said(batched, "--batch")
    capped = rlmc.explain(evens, rows, model=model, budget=rlmc.Budget(usd=0.001))
    [offer] = [note for note in capped.notes if "--batch" in note]
    assert "It will stop at the cap" in offer

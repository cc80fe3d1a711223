import asyncio
import io
from typing import Literal

import dspy
import pytest
from dspy.utils.callback import ACTIVE_CALL_ID, BaseCallback

import rlmc
from rlmc.models import listeners
from rlmc.testing import fake_model
from tests.provider import PRICE, Provider, Reject

RULES = {"Odd or even": lambda text: "odd" if int(text.split()[-1]) % 2 else "even", "Hi": "Hello"}
SEATS = [f"seat {n}" for n in range(120)]


def parity(P):
    return P.lines().map_llm("Odd or even? {text}", kind=Literal["odd", "even"])


class Watcher(BaseCallback):
    def __init__(self):
        self.modules, self.started, self.ended = [], {}, {}

    def on_module_start(self, call_id, instance, inputs):
        self.modules.append(call_id)

    def on_lm_start(self, call_id, instance, inputs):
        self.started[call_id] = instance, inputs["prompt"], ACTIVE_CALL_ID.get()

    def on_lm_end(self, call_id, outputs, exception=None):
        self.ended[call_id] = exception or outputs


def lm_at(provider, **options):
    return dspy.LM("openai/sim", "chat", api_base=provider.url, api_key="k", cache=False, **options)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_modules_requests_reach_history_usage_and_callbacks(asynchronous):
    module, watcher = rlmc.program(parity), Watcher()
    with Provider(RULES) as provider:
        lm = lm_at(provider)
        with dspy.context(lm=lm, callbacks=[watcher], track_usage=True):
            found = asyncio.run(module.acall(P=SEATS)) if asynchronous else module(P=SEATS)
            cached = module(P=SEATS)
    usage, billed = found.get_lm_usage()["openai/sim"], provider.billed
    assert usage["prompt_tokens"] == billed.input_tokens
    assert usage["completion_tokens"] == billed.output_tokens
    assert usage["total_tokens"] == billed.tokens and not cached.get_lm_usage()
    assert len(lm.history) == len(module.history) == len(watcher.ended) == billed.calls == 3
    sent = {call.prompt: call.reply for call in provider.calls}
    assert sent == {
        "\n".join(message["content"] for message in entry["messages"]): entry["outputs"][0]
        for entry in lm.history
    }
    for id, (instance, request, parent) in watcher.started.items():
        assert (instance, parent) == (lm, watcher.modules[0])
        assert watcher.ended[id].text == sent[f"{request.system}\n{request.messages[-1].text}"]


def test_a_model_given_by_name_shows_in_the_global_history():
    with Provider(RULES) as provider, dspy.track_usage() as tracker:
        result = rlmc.run(parity, ["seat 4711"], model=provider.model())
    dspy.inspect_history(file=(shown := io.StringIO()))
    assert "seat 4711" in shown.getvalue() and provider.calls[0].reply in shown.getvalue()
    assert tracker.get_total_tokens()["openai/sim"]["total_tokens"] == result.usage.tokens


def test_an_lm_keeps_its_own_callbacks_and_history_inside_a_model():
    with Provider(RULES) as provider:
        lm = lm_at(provider, callbacks=[watcher := Watcher()])
        result = rlmc.run(parity, SEATS, model=rlmc.Model(lm, price=PRICE, api_key="other"))
    assert sum(entry["cost"] for entry in lm.history) == pytest.approx(result.usage.usd)
    assert len(watcher.ended) == 3


def test_nothing_is_counted_twice_in_a_budget_block():
    with Provider(RULES) as provider:
        lm = lm_at(provider, callbacks=[watcher := Watcher()])
        with rlmc.Budget(calls=10) as budget, dspy.track_usage() as tracker:
            lm("Hi")
            rlmc.run(parity, SEATS, model=lm)
    assert len(lm.history) == len(watcher.ended) == budget.spent.calls == 4
    assert tracker.get_total_tokens()["openai/sim"]["total_tokens"] == provider.billed.tokens


def test_a_fault_reaches_callbacks_and_a_broken_callback_costs_no_row(short_pauses):
    def before(call):
        if call.number == 0:
            raise Reject(500, message="The server is on fire.")

    class Broken(BaseCallback):
        def on_lm_end(self, call_id, outputs, exception=None):
            raise RuntimeError

    with Provider(RULES, before) as provider:
        lm = lm_at(provider, callbacks=[watcher := Watcher(), Broken()])
        assert rlmc.run(parity, ["seat 1"], model=lm).value[0]["kind"] == "odd"
    fault, reply = watcher.ended.values()
    assert "on fire" in str(fault) and [entry["outputs"] for entry in lm.history] == [[reply.text]]


def test_a_root_models_turns_show_too(scripted):
    models = scripted("Final = rlm('Hi')", rules=RULES)
    with dspy.track_usage() as tracker:
        result = models.ask()
    totals = tracker.get_total_tokens()
    assert totals.keys() == {"openai/root", "openai/sim"}
    assert sum(usage["total_tokens"] for usage in totals.values()) == result.usage.tokens


def test_history_can_be_turned_off():
    model = fake_model(RULES)
    with dspy.context(disable_history=True):
        assert rlmc.run(parity, SEATS, model=model).usage.calls == 3
    assert model.name.history == []


def test_old_entries_lose_their_text_and_keep_their_usage(monkeypatch):
    monkeypatch.setattr(listeners, "HISTORY_CHARACTERS", 5000)
    model = fake_model(RULES)
    result = rlmc.run(parity, SEATS[:10], model=model, pack=1, concurrency=1)
    history = model.name.history
    assert [bool(entry["messages"]) for entry in history] == [False] * 6 + [True] * 4
    assert sum(entry["usage"]["total_tokens"] for entry in history) == result.usage.tokens
    model.name.inspect_history(10, file=(shown := io.StringIO()))
    assert "seat 9" in shown.getvalue() and "seat 0" not in shown.getvalue()

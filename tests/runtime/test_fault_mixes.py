"""Under any mix of faults, a result is exact or names what it lacks, and no cap is passed."""

import random
import time
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlmc
from tests.provider import Drop, Provider, Reject, slipped

RULES = {
    "Parity?": lambda text: "odd" if int(text.split()[1]) % 2 else "even",
    "Same number?": lambda a, b: a.split()[1] == b.split()[1],
    "Add up": lambda texts: f"sum {sum(int(text.split()[1]) for text in texts)}",
    "Name it.": lambda text: text.upper(),
}
PROGRAMS = {
    "lines": lambda P: P.documents().map_llm("Parity? {text}", it=Literal["odd", "even"]),
    "json": lambda P: P.documents().map_llm("Name it. {text}", it=str),
    "join": lambda P: (
        P.documents()
        .limit(6)
        .join_llm(P.documents().limit(9), "Same number? {left.text} {right.text}")
    ),
    "reduce": lambda P: P.documents().reduce_llm("Add up {text}").using(pack=7),
}
FAULTS = [
    *("429", "500", "drop", "billed drop", "stall", "cut", "empty", "prose"),
    *("omit", "repeat", "shuffle", "chatty", "think", "no usage"),
    *("skip a row", "repeat a row", "skip, then cut", "think in mid-line"),
    *("503", "529", "abort", "error", "insufficient_system_resource"),
]

pytestmark = pytest.mark.usefixtures("short_pauses")


def misbehaving(seed, faults, poison=(), keeps_shape=False):
    dice = random.Random(seed)

    def before(call):
        call.fault = dice.choice(faults) if faults and dice.random() < 0.3 else None
        time.sleep(0.4 if call.fault == "stall" else dice.random() * 0.004)
        if any(row in poison for row in call.rows):
            raise Reject(400, "content_policy_violation")
        if call.fault in ("429", "500", "503", "529"):
            raise Reject(int(call.fault), headers={"Retry-After": "0.01"} if seed % 2 else {})
        if call.fault in ("drop", "stall"):
            raise Drop

    def after(call):
        lines = call.reply.split("\n")
        changed = {
            "cut": call.reply[: len(call.reply) // 2],
            "empty": "",
            "think": f"<think>\n1 odd\nL1 none\n</think>\n{call.reply}",
            "think in mid-line": f"1 odd\nL1 none\nOr not.</think>{call.reply}",
        }
        if not keeps_shape:  # any text is an answer to a reduce
            skipped = slipped(call.reply, 0, 0)
            changed |= {
                "skip a row": skipped,
                "repeat a row": slipped(call.reply, 0, 2),
                "skip, then cut": skipped[: len(skipped) * 3 // 4],
                "prose": "It is hard to say: odd in part, and even in part.",
                "omit": "\n".join(lines[1:]),
                "repeat": "\n".join([*lines, "1 even", "L1 none"]),
                "shuffle": "\n".join(reversed(lines)),
                "chatty": f"Sure! Here you are:\n```\n{call.reply}\n```\nAnything else?",
            }
        call.reply = changed.get(call.fault, call.reply)
        call.finish = "length" if call.fault in ("cut", "skip, then cut") else "stop"
        if call.fault in ("abort", "error", "insufficient_system_resource"):
            call.reply, call.finish = call.reply[:-1], call.fault  # "sum 21" reads as "sum 2"
        call.report_usage = call.fault != "no usage"
        if call.fault == "billed drop":
            raise Drop

    return Provider(RULES, before, after)


def assert_bill_is_covered(usage, billed):
    assert usage.calls >= billed.calls
    assert usage.input_tokens >= billed.input_tokens
    assert usage.output_tokens >= billed.output_tokens
    assert usage.usd >= billed.usd - 1e-12


@settings(max_examples=60)
@given(
    st.sampled_from(list(PROGRAMS)),
    st.integers(0, 1000),
    st.lists(st.sampled_from(FAULTS), max_size=5),
    st.sets(st.integers(0, 59), max_size=2),
)
def test_every_row_is_answered_or_named(shape, seed, faults, poisoned):
    texts = [f"row {n}" for n in range(60)]
    poison = {texts[n] for n in poisoned}
    with misbehaving(seed, faults, poison, shape == "reduce") as provider:
        model = provider.model(timeout=0.3 if "stall" in faults else None)
        result = rlmc.run(PROGRAMS[shape], texts, model=model, pack=8, cache=False)
    assert_bill_is_covered(result.usage, provider.billed)
    assert result.stopped is None
    assert result.complete == (not result.failures)
    failed = [failure.row for failure in result.failures]
    if shape == "join":
        lost = {(row["left.text"], row["right.text"]) for row in failed}
        assert lost >= {(a, b) for a in texts[:6] for b in texts[:9] if {a, b} & poison}
        found = [(row["left.text"], row["right.text"]) for row in result.partial]
        assert found == [(text, text) for text in texts[:6] if (text, text) not in lost]
        return
    lost = {row.get("text") for row in failed}
    assert lost >= poison and (faults or lost == poison)
    answered = [text for text in texts if text not in lost]
    if shape == "reduce":
        assert None in lost or result.partial == RULES["Add up"](answered)
    else:
        rule = RULES["Parity?" if shape == "lines" else "Name it."]
        assert [(r["text"], r["it"]) for r in result.partial] == [(t, rule(t)) for t in answered]


@settings(max_examples=60)
@given(
    st.sampled_from(list(PROGRAMS)),
    st.integers(0, 1000),
    st.lists(st.sampled_from([fault for fault in FAULTS if fault != "stall"]), max_size=5),
    st.sampled_from([("calls", 25), ("tokens", 9000), ("usd", 0.006)]),
    st.floats(0, 1),
    st.sampled_from([1, 5, 32]),
)
def test_no_cap_is_ever_passed(shape, seed, faults, scale, share, concurrency):
    unit, cap = scale[0], type(scale[1])(scale[1] * share)
    budget = rlmc.Budget(**{unit: cap})
    texts = [f"行 {n} {'漢字🙂' * (n % 5)}" for n in range(120)]
    with misbehaving(seed, faults, keeps_shape=shape == "reduce") as provider:
        options = {"model": provider.model(), "budget": budget, "concurrency": concurrency}
        try:
            result = rlmc.run(PROGRAMS[shape], texts, pack=8, cache=False, **options)
        except rlmc.Refused:
            assert shape == "join" and not provider.calls
            return
    assert_bill_is_covered(budget.spent, provider.billed)
    assert getattr(budget.spent, unit) <= cap
    assert result.stopped in (None, unit)

"""One query's answer in another: as a column, and as labels."""

from typing import Literal

import pydantic
import pytest

import rlmc
from rlmc.testing import fake_model
from tests.provider import Provider

ROWS = [{"text": f"order {n}", "n": n} for n in range(120)]
INPUTS = {"rows": ROWS, "policy": "No refunds."}
KINDS = [{"name": "even", "means": "divides by two"}, {"name": "odd", "means": None}]


def parity(text):
    return ("even", "odd")[int(text.split()[-1]) % 2]


def with_policy(P):
    return P["rows"].rows().derive(policy=P["policy"].documents().reduce_llm("Sum up. {text}"))


def allowed(P):
    return with_policy(P).filter_llm("Allowed by {policy}? {text}")


def labelled(P):
    return P["rows"].rows().map_llm("Which? {text}", kind=rlmc.Labels(P["kinds"].rows()))


def test_a_value_is_a_typed_column_like_any_other():
    def program(P):
        rows = P.rows()
        nothing = rows.where("n < 0").select("text").limit(1)
        rows = rows.derive(a="n + 1", mean=rows.agg(m="mean(n)"), off="a - mean", no=nothing)
        return rows.derive(total=rows.count()).where("off > total / 2")

    last = {"a": 120, "mean": 59.5, "off": 60.5, "no": None, "total": 120}
    assert rlmc.run(program, ROWS).value == [ROWS[-1] | last]
    with pytest.raises(rlmc.Refused, match="upper"):
        rlmc.run(lambda P: P.rows().derive(k=P.rows().count(), x="k.upper()"), ROWS)


def test_it_is_sent_once_a_request_and_is_part_of_the_cache_key():
    with Provider({"Sum up": lambda texts: f"GIST {texts[0]}", "Allowed": True}) as provider:
        result = rlmc.run(allowed, INPUTS, model=provider.model())
        assert result.value == [row | {"policy": "GIST No refunds."} for row in ROWS]
        assert [call.prompt.count("GIST") for call in provider.calls[1:]] == [1, 1, 1]
        assert rlmc.run(allowed, INPUTS, model=provider.model()).usage.calls == 0
        other = INPUTS | {"policy": "Refunds."}
        assert rlmc.run(allowed, other, model=provider.model()).usage.calls == 4


@pytest.mark.parametrize(
    "step",
    [
        lambda q: q.map_llm("Ask {policy} {n}", x=bool),
        lambda q: q.sort("n").rename(rule="policy").select("n", policy="rule").filter_llm(ASK),
        lambda q: q.join(q.select("n", k="n"), on="n", how="left").filter_llm(ASK),
        lambda q: q.reduce_llm(ASK, x=bool),
        lambda q: q.rank_llm(ASK),
        lambda q: q.resolve_llm(ASK),
        lambda q: q.join_llm(q, "Ask {left.policy} {left.n} {right.policy} {right.n}"),
    ],
)
def test_every_operator_sends_it_once_and_the_fake_sees_it_on_each_row(step):
    seen, inputs = [], INPUTS | {"rows": ROWS[:4]}

    def rule(*values):
        seen.extend(values[0] if isinstance(values[0], list) else values)
        return True

    def program(P):
        return step(with_policy(P))

    assert rlmc.run(program, inputs, model=fake_model({"Sum up": "GIST", "Ask": rule})).complete
    assert {tuple(row.items()) for row in seen} == {
        (("policy", "GIST"), ("n", n)) for n in range(4)
    }
    with Provider({"Sum up": "GIST", "Ask": True}) as provider:
        assert rlmc.run(program, inputs, model=provider.model()).complete
    assert {call.prompt.count("GIST") for call in provider.calls[1:]} == {1}


ASK = "Ask {policy} {n}"


def test_a_column_that_is_not_the_same_on_every_row_stays_on_the_rows():
    def program(P):
        rows = P["rows"].rows().limit(2)
        return rows.join(with_policy(P).limit(1).drop("text"), on="n", how="left").map_llm(
            "Ask {policy} {n}", has=bool
        )

    model = fake_model({"Sum up": "GIST", "Ask": lambda row: bool(row["policy"])})
    assert [row["has"] for row in rlmc.run(program, INPUTS, model=model).value] == [True, False]


def test_an_example_keeps_its_own_value():
    examples = [{"policy": p, "text": "a refund", "keep": p == "ALL"} for p in ("ALL", "GIST")]

    def program(P):
        return allowed(P).using(examples=examples).limit(1)

    with Provider({"Sum up": "GIST", "Allowed": True}) as provider:
        rlmc.run(program, INPUTS, model=provider.model())
    system, first, _, second, *_ = (m["content"] for m in provider.calls[-1].body["messages"])
    assert "GIST" in str(system) and "ALL" in str(first) and "GIST" not in str(second)


def test_a_quote_may_come_from_it():
    def program(P):
        rows = P["rows"].rows().derive(policy=P["policy"].documents().select("text").limit(1))
        return rows.limit(1).map_llm("Which rule of {policy}? {text}", rule=rlmc.Quote)

    [row] = rlmc.run(program, INPUTS, model=fake_model({"Which rule": "REFUNDS"})).value
    assert (row["rule"].text, row["rule"].offset) == ("refunds", 3)


def test_an_incomplete_value_is_not_used():
    def program(P):
        rows = P.rows().map_llm("Which? {text}", kind=Literal["even", "odd"])
        above = rows.derive(total=rows.count()).filter_llm("Ask {total} {text}")
        return {"above": above, "rest": P.rows().join(above, on="n", how="anti")}

    asked = []
    rules = {"Which": lambda t: "?" if t == "order 7" else parity(t), "Ask": asked.append}
    result = rlmc.run(program, ROWS, model=fake_model(rules))
    assert result.partial == {"above": [], "rest": []} and not asked
    assert result.failures[0].row["n"] == 7 and "is incomplete" in result.failures[-1].error
    rules["Which"] = parity
    result = rlmc.run(program, ROWS, model=fake_model(rules), budget=rlmc.Budget(calls=2))
    assert (result.stopped, result.partial, asked) == ("calls", {"above": [], "rest": []}, [])


def test_a_value_that_nothing_reads_is_not_paid_for():
    result = rlmc.run(lambda P: with_policy(P).count(), INPUTS, model=fake_model({}))
    assert (result.value, result.usage.calls) == (120, 0)


def test_a_value_that_no_request_can_hold_fails_once():
    def program(P):
        rows = P["rows"].rows().derive(policy=P["policy"].documents().select("text").limit(1))
        return rows.filter_llm("Allowed by {policy}? {text}")

    with Provider({}) as provider:
        model = provider.model(context=2000)
        result = rlmc.run(program, INPUTS | {"policy": "word " * 3000}, model=model)
    [failure] = result.failures
    assert "policy is too long" in failure.error and not provider.calls


@pytest.mark.parametrize(
    ("column", "said"),
    [
        (lambda P: P.rows().select("n"), r"may give many rows.*\.limit\(1\)"),
        (lambda P: P.rows().group_by("n").limit(1).select("n"), "may give many rows"),
        (lambda P: P.rows().reduce_llm("Sum up {text}", by="n"), "may give many rows"),
        (lambda P: P.rows().limit(1), r"has text, n. Pick one, as in \.select\('text'\)"),
        (lambda P: f"n + {P.rows().count()}", r"\.derive\(name=query\)"),
        (lambda P: P.rows().select(k=P.rows().count()), r"\.derive\(name=query\)"),
        (lambda P: P.rows().agg(k="max(nn)"), "no column 'nn'"),
    ],
)
def test_what_is_no_single_value_is_refused(column, said):
    with pytest.raises(rlmc.Refused, match=rf"test_subqueries.py:\d+: .*{said}"):
        rlmc.run(lambda P: P.rows().derive(x=column(P)), ROWS, model=fake_model({}))


def test_labels_from_a_query_ask_what_the_same_labels_would():
    kinds = [KINDS[0], {"name": " odd ", "means": "does\nnot"}]
    known = rlmc.Labels({"even": "divides by two", "odd": "does not"})
    model = fake_model({"Which": parity}, (1, 1))
    inputs = {"rows": ROWS, "kinds": kinds}

    def plain(P):
        return P["rows"].rows().map_llm("Which? {text}", kind=known)

    estimates = [rlmc.explain(p, inputs, model=model).estimate for p in (labelled, plain)]
    assert estimates[0].tokens == pytest.approx(estimates[1].tokens, rel=0.05)
    found = rlmc.run(labelled, inputs, model=model).value
    assert [row["kind"] for row in found] == ["even", "odd"] * 60
    assert rlmc.run(plain, inputs, model=model).usage.calls == 0


def test_labels_from_a_model_can_be_nested_and_are_enforced():
    def program(P):
        found = P.rows().limit(9).reduce_llm("Name kinds. {text}", kinds=list[str])
        Kind = rlmc.Labels(found.explode("kinds"))
        return P.rows().limit(3).map_llm("Which? {text}", some=list[Kind], one=Kind | None)

    answers = {"order 0": ["a", "b"], "order 1": ["c"], "order 2": []}
    rules = {"Name kinds": ["a", "b"], "Which": lambda t: {"some": answers[t], "one": None}}
    result = rlmc.run(program, ROWS, model=fake_model(rules))
    assert [row["some"] for row in result.partial] == [["a", "b"], []]
    assert [failure.row["n"] for failure in result.failures] == [1]


@pytest.mark.parametrize(
    ("kinds", "said"),
    [
        ([], "no labels"),
        (["a", " "], "A label is empty"),
        (["a", "b", "a"], "'a' is repeated"),
        ([f"k{n}" for n in range(501)], "too many labels"),
    ],
)
def test_bad_labels_end_the_run_and_keep_what_was_paid_for(kinds, said):
    def program(P):
        found = P.rows().limit(1).map_llm("Name kinds. {text}", kinds=list[str])
        labels = rlmc.Labels(found.explode("kinds").select("kinds"))
        return P.rows().map_llm("Which? {text}", kind=labels)

    model = fake_model({"Name kinds": kinds})
    result = rlmc.run(program, ROWS, model=model)
    assert result.usage.calls and result.partial == []
    with pytest.raises(rlmc.Incomplete, match=rf"test_subqueries.py:\d+: .*{said}"):
        _ = result.value
    assert rlmc.run(program, ROWS, model=model).usage.calls == 0


def test_labels_that_cannot_work_are_refused():
    def in_a_class(P):
        class Answer(pydantic.BaseModel):
            kind: rlmc.Labels(P.rows().select("text"))

        return Answer

    for kind, said in (
        (in_a_class, "in a field of a class"),
        (lambda P: rlmc.Labels(P.rows().select("n")), "n is int"),
        (lambda P: rlmc.Labels(P.rows().agg(all="list(text)")), r"\.explode\('all'\)"),
    ):

        def program(P):
            return P.rows().map_llm("Which? {text}", kind=kind(P))  # noqa: B023

        with pytest.raises(rlmc.Refused, match=rf"test_subqueries.py:\d+: .*{said}"):
            rlmc.run(program, ROWS, model=fake_model({}))


def test_an_example_must_have_one_of_the_labels():
    def program(P):
        return labelled(P).using(examples=[{"text": "x", "kind": "prime"}])

    result = rlmc.run(program, {"rows": ROWS, "kinds": KINDS}, model=fake_model({}))
    assert "not a label" in result.failures[0].error and not result.usage.calls


def test_a_trial_and_an_estimate_use_all_the_labels():
    rows = [{"text": f"order {n}"} for n in range(3000)]
    inputs, model = {"rows": rows, "kinds": KINDS}, fake_model({"Which": parity, "Ask": True})
    assert all(rlmc.run(labelled, inputs, model=model, sample=1, seed=s).value for s in range(4))

    def share(P):
        kept = labelled(P).derive(k=P["kinds"].rows().count()).filter_llm("Ask {k} {text}")
        return kept.agg(odd="mean(kind == 'odd')")

    result = rlmc.run(share, inputs, model=model, within=0.1)
    assert result.value[0]["odd"] == pytest.approx(0.5, abs=0.1) and result.usage.calls < 30


def test_eval_takes_a_value_from_the_table_and_refuses_labels_from_a_query():
    model = fake_model({"Allowed": lambda row: row["policy"] == "ALL"})
    table = [{"text": "x", "policy": p, "keep": p == "ALL"} for p in ("ALL", "NONE")]
    assert rlmc.evaluate(allowed, table, model=model).score.value == 1
    with pytest.raises(rlmc.Refused, match="reads policy, text"):
        rlmc.evaluate(allowed, [{"text": "x", "keep": True}], model=model)
    with pytest.raises(rlmc.Refused, match="takes its labels from a query"):
        rlmc.evaluate(labelled, [{"text": "x", "kind": "odd"}], model=model)


def test_a_dspy_trace_has_the_value():
    import dspy

    model = fake_model({"Sum up": "GIST", "Allowed": True})
    with dspy.context(lm=model.name, trace=[]):
        rlmc.program(allowed)(P=INPUTS | {"rows": ROWS[:1]})
        assert dspy.settings.trace[-1][1] == {"policy": "GIST", "text": "order 0"}


def test_bound_queries_over_other_data():
    import pandas

    frame = pandas.DataFrame(ROWS[:2], index=["a", "b"])
    rows = rlmc.query(frame)
    rows = rows.derive(k=rlmc.query(KINDS).count(), last=rows.sort("-n").drop("n").limit(1))
    query = rows.map_llm("Which? {text}", kind=rlmc.Labels(rlmc.query(KINDS)))
    found = query.to_pandas(model=fake_model({"Which": parity}))
    assert found.loc["b"].tolist() == ["order 1", 1, 2, "order 1", "odd"]


def test_the_sandbox_has_both(scripted):
    code = """
kinds = Labels(query(["even", "odd"]))
rows = query(["order 1"]).derive(k=query(["a", "b"]).count())
Final = rows.map_llm("Which? {text}", kind=kinds).using(when="k == 2").select("kind", "k")
"""
    assert scripted(code, rules={"Which": parity}).ask().value == [{"kind": "odd", "k": 2}]


def test_the_embedded_model_is_given_the_value(caplog):
    def kinds(P):
        rows = P["words"].lines().derive(kind=P["kind"].lines().select("text").limit(1))
        return rows.filter_llm("Is {text} a kind of {kind}?").select("text")

    for kind, word in ("animal", "dog"), ("furniture", "table"):
        inputs = {"words": ["dog", "table"], "kind": kind}
        assert rlmc.explain(kinds, inputs).estimate.calls
        assert rlmc.run(kinds, inputs).value == [{"text": word}]
    assert "not kept" not in caplog.text


def test_the_record_and_its_report_hold_the_earlier_query(tmp_path, command):
    rlmc.run(allowed, INPUTS, model=fake_model({"Sum up": "GIST", "Allowed": True}))
    assert command("report", "--out", page := tmp_path / "run.html")[0] == 0
    assert "single_value" in page.read_text() and "sent once" in page.read_text()


def test_votes_go_with_labels_a_value_and_when():
    def program(P):
        rows = P["rows"].rows().limit(6).derive(k=P["kinds"].rows().count())
        asked = rows.map_llm("Which? {text} {k}", kind=rlmc.Labels(P["kinds"].rows()))
        return asked.using(votes=3, when="n > 0").select("kind", "kind_agreement")

    model = fake_model({"Which": lambda row: row["k"] == 2 and parity(row["text"])})
    found = rlmc.run(program, {"rows": ROWS, "kinds": KINDS}, model=model).value
    assert [tuple(row.values()) for row in found[:3]] == [(None, None), ("odd", 1), ("even", 1)]

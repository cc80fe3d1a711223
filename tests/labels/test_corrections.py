"""The option `corrections`. The models are stand-ins that note what they are sent."""

import json
from typing import Literal

import pytest

import rlmc
from rlmc.testing import fake_model
from tests.runtime.scorers import number, rows, yes_or_no

TEXTS = ["owl", "bat", "wren", "cat"]
Kind = Literal["bird", "mammal"]


def watched(rules):
    """A model, and the values that it has been sent."""
    sent = []

    def watching(rule):
        def answer(*values):
            sent.append(values[0] if len(values) == 1 else values)
            return rule(*values) if callable(rule) else rule

        return answer

    return fake_model({phrase: watching(rule) for phrase, rule in rules.items()}), sent


def kinds(P, prompt="Which kind? {text}", **options):
    return P.lines().map_llm(prompt, kind=Kind).using(**options).select("text", "kind")


def sorter(P):
    return kinds(P)


def column(result, name):
    return [row[name] for row in result.value]


def test_a_corrected_row_is_not_sent_and_not_cached():
    model, sent = watched({"kind": "bird"})
    table = [{"text": "bat", "kind": "Mammal"}, {"text": "owl", "kind": None}]
    result = rlmc.run(sorter, [*TEXTS, "bat"], model=model, corrections=table)
    assert column(result, "kind") == ["bird", "mammal", "bird", "bird", "mammal"]
    assert (sent, result.corrected, list(result.notes)) == (["owl", "wren", "cat"], 2, [])
    assert "2 corrected" in result.plan
    plain = rlmc.run(sorter, TEXTS, model=model)
    assert (column(plain, "kind"), sent[3:], plain.corrected) == (["bird"] * 4, ["bat"], 0)


def test_they_override_the_cache_and_survive_another_model_and_prompt():
    table, model = [{"text": "bat", "kind": "mammal"}], fake_model({"kind": "bird"})
    rlmc.run(sorter, TEXTS, model=model)
    again = rlmc.run(sorter, TEXTS, model=model, corrections=table)
    assert (column(again, "kind")[1], again.usage.calls) == ("mammal", 0)
    other, sent = watched({"Sort": "bird"})
    result = rlmc.run(lambda P: kinds(P, "Sort {text}."), TEXTS, model=other, corrections=table)
    assert column(result, "kind")[1] == "mammal"
    assert "bat" not in sent


def test_a_filter_keeps_and_rejects_as_it_is_told():
    model, sent = watched({"Flies": lambda text: text in ("owl", "cat")})
    table = [{"text": "bat", "keep": "yes"}, {"text": "cat", "keep": "FALSE"}]
    flying = rlmc.query(TEXTS).filter_llm("Flies? {text}").select("text")
    assert column(flying.run(model=model, corrections=table), "text") == ["owl", "bat"]
    assert sent == ["owl", "wren"]


def test_streams_and_limits():
    model, table = fake_model({"kind": "bird"}), [{"text": "bat", "kind": "mammal"}]

    def first(P):
        return kinds(P).where("kind == 'mammal'").limit(1)

    assert list(rlmc.stream(first, TEXTS, model=model, corrections=table)) == table


def test_an_output_without_a_label_is_still_asked_for():
    model, sent = watched({"Describe": {"kind": "bird", "legs": 2}})

    def program(P):
        return P.lines().map_llm("Describe {text}", kind=Kind, legs=int).select("kind", "legs")

    table = [{"text": "bat", "kind": "mammal"}, {"text": "cat", "kind": "mammal", "legs": "4"}]
    result = rlmc.run(program, ["bat", "cat"], model=model, corrections=table)
    assert result.value == [{"kind": "mammal", "legs": 2}, {"kind": "mammal", "legs": 4}]
    assert sent == ["bat"]


def test_fused_operators_stay_fused_and_each_takes_its_own():
    long = {text: f"{text} {'and so on ' * 200}".strip() for text in TEXTS}
    model, sent = watched({"kind": "bird", "Flies": True})

    def program(P):
        return P.lines().map_llm("Which kind? {text}", kind=Kind).filter_llm("Flies? {text}")

    table = [
        {"text": long["bat"], "kind": "mammal", "keep": None},
        {"text": long["cat"], "kind": None, "keep": False},
        {"text": long["wren"], "kind": "bird", "keep": True},
    ]
    explained = rlmc.explain(program, list(long.values()), model=model, corrections=table)
    assert any(rewrite.startswith("fuse") for rewrite in explained.rewrites)
    result = rlmc.run(program, list(long.values()), model=model, corrections=table)
    assert [(row["text"][:3], row["kind"]) for row in result.value] == [
        ("owl", "bird"),
        ("bat", "mammal"),
        ("wre", "bird"),
    ]
    assert set(sent) == {long["owl"], long["bat"]}


def test_votes_are_not_taken_on_a_corrected_row():
    model, sent = watched({"kind": "bird"})

    def program(P):
        return P.lines().map_llm("Which kind? {text}", kind=Kind).using(votes=3)

    result = rlmc.run(program, TEXTS, model=model, corrections=[{"text": "bat", "kind": "mammal"}])
    assert (result.value[1]["kind"], result.value[1]["kind_agreement"]) == ("mammal", 1.0)
    assert "bat" not in sent


def test_neither_model_of_a_cascade_sees_a_corrected_row():
    (model, sent), scored = watched({"Odd": lambda text: number(text) % 2 == 1}), []
    cheap = yes_or_no(lambda n: scored.append(n) or (0.99 if n % 2 else 0.01))

    def program(P):
        return P.documents().filter_llm("Odd? {text}").using(cheap=cheap, accuracy=0.9)

    texts = rows(400)
    table = [{"text": text, "keep": True} for text in texts[:100]]
    result = rlmc.run(program, texts, model=model, corrections=table)
    assert [number(row["text"]) for row in result.value] == [*range(100), *range(101, 400, 2)]
    assert min(scored) == 100 <= min(map(number, sent))
    assert result.approximations[0]["rows"] == 300


def test_a_quote_is_placed_or_else_refused():
    def program(P):
        return P.lines().map_llm("Proof? {text}", proof=rlmc.Quote)

    text, model = "It was cold and late.", fake_model({"Proof": "cold"})
    result = rlmc.run(program, [text], model=model, corrections=[{"text": text, "proof": "LATE"}])
    assert result.value[0]["proof"].text == "late"
    with pytest.raises(rlmc.Refused, match=r"row 1: proof cannot be 'early'.*must be in the text"):
        rlmc.run(program, [text], model=model, corrections=[{"text": text, "proof": "early"}])


def test_explain_allows_for_them():
    texts, model = [f"animal {n}" for n in range(100)], fake_model({})
    table = [{"text": text, "kind": "bird"} for text in texts]
    calls = [
        rlmc.explain(sorter, texts, model=model, corrections=table[:n]).estimate.calls
        for n in (0, 50, 100)
    ]
    assert calls == [2, 1, 0]


SIDES = {"a": ["owl", "bat"], "b": ["owls", "bats", "mice"]}
PAIRS = [
    {"left.text": "bat", "right.text": "bats", "match": "yes"},
    {"left.text": "bat", "right.text": "mice", "match": "no"},
]


def joining(**options):
    def program(P):
        return P["a"].lines().join_llm(P["b"].lines(), "Same? {left.text} {right.text}", **options)

    return program


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [("owl", "owls"), ("bat", "bats")]),
        ({"how": "left"}, [("owl", "owls"), ("bat", "bats")]),
        ({"candidates": 3}, [("owl", "owls"), ("bat", "bats")]),
        ({"best": True}, [("owl", "owls"), ("bat", "bats")]),
        ({"how": "semi"}, [("owl", None), ("bat", None)]),
        ({"how": "anti"}, []),
    ],
)
def test_joins(options, expected):
    model, sent = watched({"Same": lambda a, b: (a, b) in [("owl", "owls"), ("bat", "mice")]})
    result = rlmc.run(joining(**options), SIDES, model=model, pack=1, corrections=PAIRS)
    found = [(row.get("left.text", row.get("text")), row.get("right.text")) for row in result.value]
    assert (found, result.corrected) == (expected, 2)
    assert not {("bat", "bats"), ("bat", "mice")} & set(sent)


@pytest.mark.parametrize("options", [{"how": "left"}, {"how": "left", "best": True}])
def test_a_row_whose_match_is_denied_has_none(options):
    model = fake_model({"Same": lambda a, b: (a, b) == ("bat", "mice")})
    result = rlmc.run(joining(**options), SIDES, model=model, corrections=PAIRS[1:])
    assert column(result, "right.text") == [None, None]


def test_a_join_with_a_cascade():
    def program(P):
        return joining()(P).using(cheap=yes_or_no(lambda *_: 0.5), recall=0.9)

    model = fake_model({"Same": lambda a, b: b == "mice"})
    result = rlmc.run(program, SIDES, model=model, corrections=PAIRS)
    assert column(result, "right.text") == ["mice", "bats"]
    assert result.approximations[0]["rows"] == 4


def test_a_symmetric_join_takes_a_pair_either_way_round():
    sides, table = {"a": ["bat", "bats"], "b": ["bat", "bats"]}, PAIRS[:1]
    result = rlmc.run(
        joining(symmetric=True), sides, model=fake_model({"Same": False}), corrections=table
    )
    assert (column(result, "left.text"), list(result.notes)) == (["bat", "bats"], [])


def test_two_partners_conflict_when_only_the_best_is_wanted():
    table = [row | {"match": True} for row in PAIRS]
    with pytest.raises(rlmc.Refused, match=r"rows 1 and 2 conflict.*best=True"):
        rlmc.run(joining(best=True), SIDES, model=fake_model({}), corrections=table)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,kind\n"two\nlines",bird\n\nbat,fish\n', r"fix.csv, line 5: kind cannot be 'fish'"),
        ("text,kind\nbat,bird\nowl,bird\n bat,mammal\n", r"fix.csv, lines 2 and 4 conflict"),
        ("text,sort\nbat,bird\n", r"No column of fix.csv holds corrections.*: kind\."),
        ("name,kind\nbat,bird\n", r"kind reads text, but fix.csv has no such column"),
        ('text,kind\n"bat,bird\n', r"Corrections: fix.csv, line 2: a quoted cell is never closed"),
    ],
)
def test_a_bad_table_is_refused_before_anything_is_sent(save, content, message):
    model, sent = watched({"kind": "bird"})
    with pytest.raises(rlmc.Refused, match=message):
        rlmc.run(sorter, TEXTS, model=model, corrections=save("fix.csv", content))
    assert not sent


def test_a_verdict_that_could_be_either_filters_is_refused():
    def program(P):
        return kinds(P).filter_llm("Big? {text}").filter_llm("Wild? {text}")

    table = [{"text": "bat", "kind": "bird", "keep": True}]
    with pytest.raises(rlmc.Refused, match="one of: filter, filter_2"):
        rlmc.run(program, TEXTS, model=fake_model({}), corrections=table)


def test_a_label_that_is_not_used_is_noted_unless_its_row_was_rejected():
    def program(P):
        return P.lines().filter_llm("Wild? {text}").map_llm("Kind? {text} {line}", kind=Kind)

    table = [
        {"text": "owl", "keep": False, "line": 1, "kind": "bird"},
        {"text": "bat", "keep": True, "line": 9, "kind": "mammal"},
    ]
    model = fake_model({"Wild": True, "Kind": "bird"})
    [note] = rlmc.run(program, TEXTS, model=model, corrections=table).notes
    assert note == "1 of 2 corrections matched no row that the run asked about: row 2."


def test_a_score_cannot_be_taken_with_them():
    table = [{"text": "bat", "kind": "bird"}]
    with pytest.raises(rlmc.Refused, match="corrections does not apply to eval"):
        rlmc.evaluate(sorter, table, model=fake_model({}), corrections=table)


def test_they_are_counted_in_json_and_the_report(save, command, report):
    save("fix.csv", "text,kind\nbat,mammal\nelk,mammal\nbat,mammal\n")
    program = "P.lines().map_llm('Which kind? {text}', kind=str)"
    flags = ["--model", "openai/unused", "--api-base", "http://127.0.0.1:9/v1", "--price", "1,1"]
    flags += ["--corrections", "fix.csv", "--json"]
    status, out, err = command("run", "-e", program, save("in.txt", "bat\n"), *flags)
    found = json.loads(out)
    assert (status, found["corrected"], found["value"][0]["kind"]) == (0, 1, "mammal")
    assert found["notes"] == [
        "1 of 3 corrections matched no row that the run asked about: fix.csv, line 3."
    ]
    assert "1 answer came from the corrections" in err
    assert report().find("small", string="Corrected").find_next("b").text == "1"

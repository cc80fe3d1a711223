"""Scoring and tuning operators that quote."""

import rlmc
from tests.provider import Provider
from tests.runtime.operators.test_extract import document, on_the_wire, terms


def proofs(P):
    return P.rows().map_llm("Quote the fee. {text}", proof=rlmc.Quote)


def test_quotes_are_scored_by_their_words():
    table = [{"text": f"The fee is {n}.", "proof": f"fee is {n}"} for n in range(4)]
    with Provider({"fee": lambda text: "The" if "0" in text else text[4:-1].upper()}) as provider:
        score = rlmc.evaluate(proofs, table, model=provider.model()).trials[0].score
    assert (score.metric, score.value) == ("overlap", 0.75)


def test_only_labels_that_are_true_quotes_become_demos():
    table = [
        {"text": f"The fee is {n}.", "proof": f"fee is {n}" if n % 5 else "a paraphrase"}
        for n in range(40)
    ]

    def unless_shown(call):
        if len(call.body["messages"]) == 2:
            call.reply = call.reply.replace('"fee is', '"The fee is')

    with Provider({"fee": lambda text: text[4:-1]}, after=unless_shown) as provider:
        tuning = rlmc.tune(proofs, table, model=provider.model())
    assert tuning.after.value > tuning.before.value
    assert all(demo["proof"] in demo["text"] for demo in tuning.changes[0].demos)


def test_an_extraction_is_scored_on_whole_documents():
    table = [
        {"text": document("The fee is 1.", "Ada is a party.", "The fee is 2."), "fee": 2},
        {"text": "The fee is 3.", "fee": 4},
    ]
    with Provider({"contract": on_the_wire}) as provider:
        score = rlmc.evaluate(terms, table, model=provider.model()).trials[0].score
    assert (score.value, score.failed) == (0.5, 0)


def test_an_extraction_can_be_tuned():
    table = [{"text": f"The fee is {n}.", "fee": n} for n in range(40)]

    def unless_shown(call):
        if len(call.body["messages"]) == 2:
            call.reply = call.reply.replace('"fee":1', '"fee":9')

    with Provider({"contract": on_the_wire}, after=unless_shown) as provider:
        tuning = rlmc.tune(terms, table, model=provider.model())
    assert (tuning.before.value < 1, tuning.after.value) == (True, 1)

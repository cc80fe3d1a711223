"""Cascades whose cheap model is a classifier, and the option `accuracy`."""

import enum
import random
from typing import Literal

import pytest

import rlmc
from rlmc.runtime.cascades import learned
from rlmc.store import embedder
from rlmc.testing import fake_model

TOPICS = {
    "billing": ["invoice", "refund", "charge", "receipt"],
    "login": ["password", "locked", "username", "token"],
    "shipping": ["parcel", "courier", "delivery", "tracking"],
}
FILLER = ["please", "help", "my", "the", "today", "again", "about", "urgent", "order", "thanks"]


def tickets(size):
    lots = random.Random(0)
    subjects = [word for words in TOPICS.values() for word in words]
    return [f"{' '.join(lots.sample(FILLER, 3))} {lots.choice(subjects)} {n}" for n in range(size)]


TICKETS = tickets(1000)


def topic(text):
    return next(name for name, words in TOPICS.items() if any(word in text for word in words))


def is_billing(text):
    return topic(text) == "billing"


def watched(rule):
    sent = []
    return fake_model({"?": lambda text: sent.append(text) or rule(text)}, price=(1, 1)), sent


def billing(**target):
    exact = lambda P: P.documents().filter_llm("Billing? {text}")  # noqa: E731
    return (lambda P: exact(P).using(**target)) if target else exact


def texts(rows):
    return [row["text"] for row in rows]


def mistakes(rows, inputs=TICKETS):
    return set(texts(rows)) ^ set(filter(is_billing, inputs))


@pytest.fixture
def no_embedder(monkeypatch):
    def unavailable():
        raise embedder.Unavailable("The embedding model could not be downloaded.")

    monkeypatch.setattr(embedder, "embedder", unavailable)


class Topic(enum.Enum):
    BILLING, LOGIN, SHIPPING = TOPICS


def test_a_classifier_gives_most_labels_in_their_type_and_needs_no_embeddings(no_embedder):
    model, sent = watched(topic)
    result = rlmc.run(
        lambda P: P.documents().map_llm("Topic? {text}", topic=Topic).using(accuracy=0.95),
        TICKETS,
        model=model,
    )
    [said] = result.approximations
    assert texts(result.value) == TICKETS and not result.notes
    assert sum(row["topic"] is Topic(topic(row["text"])) for row in result.value) >= 950
    assert len(sent) == len(set(sent)) == 1000 - said["cheap"] < 350
    assert said["features"] == "words" and said["trained"] + said["sampled"] <= len(sent)


@pytest.mark.parametrize(
    "target", [{"recall": 0.9}, {"precision": 0.9}, {"precision": 0.9, "recall": 0.9}]
)
def test_precision_and_recall(target, no_embedder):
    model, sent = watched(is_billing)
    kept = texts(rlmc.run(billing(**target), TICKETS, model=model).value)
    right = sum(map(is_billing, kept))
    assert right / len(kept) >= target.get("precision", 1) and len(sent) < 900
    assert right / sum(map(is_billing, TICKETS)) >= target.get("recall", 1)


def test_a_rerun_is_free_and_another_seed_is_not():
    model, program = watched(is_billing)[0], billing(accuracy=0.95)
    first, again = (rlmc.run(program, TICKETS, model=model) for _ in range(2))
    assert again.value == first.value and again.usage.calls == 0
    assert rlmc.run(program, TICKETS, model=model, seed=1).usage.calls > 0


def test_with_nothing_to_learn_the_run_is_exact_and_no_dearer(no_embedder):
    model = watched(lambda text: random.Random(text).random() < 0.5)[0]
    exact, result = (
        rlmc.run(program, TICKETS, model=model, cache=False)
        for program in (billing(), billing(accuracy=0.95))
    )
    assert result.value == exact.value and result.usage.calls == exact.usage.calls
    assert result.usage.usd == pytest.approx(exact.usage.usd, rel=0.01)
    assert "all went to the main model" in result.approximations[0]["message"]
    assert "has only words to learn from" in result.notes[0]


def test_embeddings_are_added_when_words_are_not_enough(monkeypatch):
    """No word occurs twice. The stand-in for the embedder knows what each one means."""
    import numpy as np

    class Meanings:
        def many(self, some):
            return np.eye(embedder.DIMENSIONS)[[int(text) % 2 for text in some]]

    monkeypatch.setattr(embedder, "embedder", Meanings)
    model, sent = watched(lambda text: int(text) % 2 == 1)
    result = rlmc.run(billing(accuracy=0.95), [str(n) for n in range(1000)], model=model)
    assert texts(result.value) == [str(n) for n in range(1, 1000, 2)] and len(sent) < 400
    assert result.approximations[0]["features"] == "words and embeddings"


@pytest.mark.parametrize("rows", [[], TICKETS[:1], TICKETS[:150], TICKETS[:3] * 200])
def test_too_few_distinct_rows_are_answered_exactly(rows):
    result = rlmc.run(billing(accuracy=0.9), rows, model=watched(is_billing)[0])
    assert texts(result.value) == list(filter(is_billing, rows)) and result.usage.calls <= 3


def test_duplicates_each_count_and_are_sent_once():
    """One text that reads like the opposite of its label fills a fifth of the input."""
    odd_one = "please help my parcel"
    model, sent = watched(lambda text: text == odd_one or is_billing(text))
    result = rlmc.run(billing(accuracy=0.95), TICKETS + [odd_one] * 250, model=model)
    assert texts(result.value).count(odd_one) == 250 and len(sent) == len(set(sent)) < 600


def test_rows_beyond_the_pool_are_scored_too_and_blank_ones_are_not(monkeypatch):
    monkeypatch.setattr(learned, "_POOL_ROWS", 300)
    model, sent = watched(is_billing)
    rows = [{"text": each} for text in TICKETS for each in (text, None)]
    result = rlmc.run(
        lambda P: P.rows().filter_llm("Billing? {text}").using(accuracy=0.95), rows, model=model
    )
    assert len(mistakes(result.value)) <= 50 and len(sent) < 400


def test_a_row_that_the_main_model_fails_on_stays_a_failure(no_embedder):
    model, sent = watched(lambda text: "unsure" if text.endswith("00") else is_billing(text))
    result = rlmc.run(billing(accuracy=0.9), TICKETS * 2, model=model)
    failed = sorted({text for text in sent if text.endswith("00")})
    assert failed and sorted(f.row["text"] for f in result.failures) == sorted(failed * 2)


@pytest.mark.parametrize("calls", [1, 3])
def test_a_cap_keeps_only_the_main_models_answers_and_the_rerun_carries_on(calls):
    (model, sent), program = watched(is_billing), billing(accuracy=0.95)
    result = rlmc.run(program, TICKETS, model=model, budget=rlmc.Budget(calls=calls))
    assert result.stopped == "calls" and result.approximations[0]["cheap"] == 0
    assert set(texts(result.partial)) == set(filter(is_billing, sent))
    assert len(mistakes(rlmc.run(program, TICKETS, model=model).value)) <= 50
    assert len(sent) == len(set(sent)) < 400


def test_a_rare_yes_is_found_under_recall_and_warned_of_under_accuracy(no_embedder):
    rows = [f"{text} {'fatal error' if n % 50 == 0 else 'ok'}" for n, text in enumerate(TICKETS)]
    model = watched(lambda text: "fatal" in text)[0]
    said = rlmc.run(billing(accuracy=0.95), rows, model=model, cache=False).approximations[0]
    assert "set recall" in said["message"]
    assert len(rlmc.run(billing(recall=0.9), rows, model=model).value) >= 18


def test_a_join_learns_from_what_the_sides_share(no_embedder):
    words = [word for some in TOPICS.values() for word in some][:6]
    left, right = ([f"{side}{n} {words[n % 6]}" for n in range(30)] for side in "ab")
    model = fake_model({"Same": lambda a, b: a.split()[1] == b.split()[1]})

    def program(P):
        a, b = (P.documents().where(f"text.startswith('{side}')") for side in "ab")
        return a.join_llm(b, "Same? {left.text} {right.text}").using(
            precision=0.9, recall=0.9, pack=1
        )

    result = rlmc.run(program, left + right, model=model)
    same = sum(r["left.text"].split()[1] == r["right.text"].split()[1] for r in result.value)
    assert same >= 0.9 * max(150, len(result.value)) and result.approximations[0]["cheap"] > 300


def test_accuracy_on_a_run_comes_after_the_rules_and_splits_filters(no_embedder):
    def program(P):
        found = P.documents().filter_llm("Billing? {text}").filter_llm("Really? {text}")
        return found.where("'urgent' not in text")

    model, sent = watched(is_billing)
    result = rlmc.run(program, TICKETS, model=model, accuracy=0.95)
    calm = [text for text in TICKETS if "urgent" not in text]
    first, second = result.approximations
    assert first["rows"] == len(calm) and first["cheap"] > 300 and second["accuracy"] == 0.95
    assert len(mistakes(result.value, calm)) <= 50 and not any("urgent" in text for text in sent)


@pytest.mark.parametrize(
    ("step", "why"),
    [
        (lambda q: q.map_llm("Say? {text}", x=str), "not a bool or a choice"),
        (lambda q: q.map_llm("Say? {text}", x=bool, y=Literal["a", "b"]), "several outputs"),
        (lambda q: q.map_llm("Say? {text}", x=bool).using(votes=3), "put to a vote"),
        (lambda q: q.filter_llm("Say? {text}").limit(2), "a limit stops it early"),
        (lambda q: q.rank_llm("Best? {text}"), "does not choose one label"),
        (lambda q: q.join_llm(q, "Same? {left.text} {right.text}"), "precision=..., recall=..."),
    ],
)
def test_accuracy_says_where_it_cannot_apply(step, why):
    options = {"model": fake_model({}), "accuracy": 0.9}
    explained = rlmc.explain(lambda P: step(P.documents()), TICKETS[:9], **options)
    [note] = [note for note in explained.notes if note.startswith("accuracy does not apply to")]
    assert why in note and "cascade" not in explained.plan


def test_a_run_says_so_too_and_an_operators_own_target_wins():
    def program(P):
        return billing(recall=0.8)(P).map_llm("Say? {text}", gist=str)

    model = fake_model({"Billing": is_billing, "Say": "x"})
    result = rlmc.run(program, TICKETS[:9], model=model, accuracy=0.9)
    assert result.approximations[0]["recall"] == 0.8 and "accuracy" not in result.approximations[0]
    assert result.notes[0].startswith("accuracy does not apply to gist")


@pytest.mark.parametrize("options", [{"accuracy": 1}, {"accuracy": 0.9, "within": 0.1}])
def test_an_impossible_accuracy_is_refused(options):
    with pytest.raises(rlmc.Refused, match="accuracy"):
        rlmc.run(billing(), TICKETS, model=fake_model({}), **options)


def test_explain_prices_it_and_offers_it_and_so_does_the_warning_of_a_cap():
    model, sent = watched(is_billing)
    exact = rlmc.explain(billing(), TICKETS, model=model)
    cheaper = rlmc.explain(billing(), TICKETS, model=model, accuracy=0.95)
    assert cheaper.estimate.usd < 0.6 * exact.estimate.usd and not sent
    assert cheaper.worst.usd >= exact.worst.usd and "--accuracy" not in str(cheaper)
    assert any("--accuracy 0.95" in n and str(cheaper.estimate) in n for n in exact.notes)
    assert "--accuracy" not in str(rlmc.explain(billing(), TICKETS[:100], model=model))
    capped = rlmc.run(billing(), TICKETS, model=model, budget=rlmc.Budget(calls=10))
    assert "--accuracy 0.95" in capped.notes[0]


def test_labels_that_are_known_only_at_run_time_can_be_learnt():
    def program(P):
        topics = P.rows().group_by("team").agg(n="count()").select("team")
        return P.rows().map_llm("Topic? {text}", topic=rlmc.Labels(topics))

    model, sent = watched(topic)
    rows = [{"text": text, "team": list(TOPICS)[n % 3]} for n, text in enumerate(TICKETS)]
    result = rlmc.run(program, rows, model=model, accuracy=0.95)
    assert sum(row["topic"] == topic(row["text"]) for row in result.value) >= 950
    assert len(sent) < 350

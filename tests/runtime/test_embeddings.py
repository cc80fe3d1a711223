"""similar="meaning", with the real embedding model."""

import os
from pathlib import Path

import pytest

import rlmc
from rlmc.store.embedder import Embedder, Unavailable
from rlmc.testing import fake_model

SYNONYMS = {"infant": "baby", "lorry": "truck", "purchase": "buy"}
OTHERS = ["infantry", "sorry", "chase", "lord", "purple", "instant"]
DATA = {"a": list(SYNONYMS), "b": OTHERS + list(SYNONYMS.values())}
RULES = {"mean": lambda a, b: SYNONYMS.get(a) == b or SYNONYMS.get(b) == a}


def synonyms(**options):
    ask, options = "Does {left.text} mean {right.text}?", {"similar": "meaning", **options}
    return lambda P: P["a"].lines().join_llm(P["b"].lines(), ask, candidates=2, **options).count()


@pytest.fixture
def embedded(monkeypatch):
    texts, many = [], Embedder.many
    monkeypatch.setattr(Embedder, "many", lambda self, new: texts.extend(new) or many(self, new))
    return texts


@pytest.mark.parametrize(
    "options", [{}, {"best": True}, {"how": "semi"}, {"on": "left.file == right.file or True"}]
)
def test_synonyms_are_candidates_by_meaning_and_not_by_spelling(options):
    assert rlmc.run(synonyms(**options), DATA, model=fake_model(RULES)).value == 3
    assert (
        rlmc.run(synonyms(similar="spelling", **options), DATA, model=fake_model(RULES)).value < 2
    )


def test_within_a_key_too():
    def program(P):
        a, b = (P[name].lines().derive(k="1") for name in "ab")
        ask = "Does {left.text} mean {right.text}?"
        return a.join_llm(b, ask, on="k", candidates=2, similar="meaning").count()

    assert rlmc.run(program, DATA, model=fake_model(RULES)).value == 3


def test_resolve_joins_synonyms():
    def program(P):
        return P.lines().resolve_llm("Do they mean the same? {text}", 2, similar="meaning")

    rows = rlmc.run(program, DATA["a"] + DATA["b"], model=fake_model(RULES)).value
    assert [row["entity"] for row in rows[-3:]] == [1, 2, 3]


def test_each_text_is_embedded_once_and_explain_embeds_none(embedded):
    told = rlmc.explain(synonyms(), DATA, model=fake_model(RULES))
    assert "similar=meaning" in told.plan and told.estimate.calls == 1 and not embedded
    rlmc.run(synonyms(), DATA, model=fake_model(RULES))
    rlmc.run(synonyms(), DATA | {"a": ["lorry", "sofa"]}, model=fake_model(RULES))
    assert sorted(embedded) == sorted([*DATA["a"], *DATA["b"], "sofa"])


def test_nothing_is_kept_with_no_cache(embedded):
    for _ in range(2):
        rlmc.run(synonyms(), DATA, model=fake_model(RULES), cache=False)
    assert len(embedded) == 24 and not Path(os.environ["RLMC_CACHE"]).exists()


def test_a_cap_on_time_stops_the_embedding(embedded):
    data = {"a": ["one"], "b": [f"row {n} " + "word " * 20 for n in range(5000)]}
    result = rlmc.run(
        synonyms(how="anti"), data, model=fake_model(RULES), budget=rlmc.Budget(seconds=1)
    )
    assert result.stopped == "seconds" and not result.partial and len(embedded) < 5000


def test_a_model_that_cannot_be_had_ends_the_run_before_any_spend(monkeypatch):
    def unavailable():
        raise Unavailable("The embedding model could not be downloaded.")

    def program(P):
        rows = P.lines().filter_llm("Fine? {text}")
        return rows.resolve_llm("Do they mean the same? {text}", 2, similar="meaning")

    monkeypatch.setattr("rlmc.store.embedder.embedder", unavailable)
    asked = []
    with pytest.raises(rlmc.Error, match="could not be downloaded"):
        rlmc.run(program, OTHERS, model=fake_model({"Fine?": asked.append}))
    assert not asked

import json
import re
import runpy
from collections import Counter
from pathlib import Path

import pytest

import rlmc
from rlmc.models.model import EMBEDDED
from rlmc.testing import fake_model
from tests.provider import Provider, Reject

PRICE = (0.25, 2)
COMMON = ("late", "broken", "billing", "rude")


def complaints(size, rare=(), noise=0, length=8):
    """Each ends in its theme. Those of `rare` are at the end, and one in `noise` has none."""
    themes = [COMMON[n % 4] if not noise or n % noise else "other" for n in range(size - len(rare))]
    return [f"{'so ' * length}ticket {n} {theme}" for n, theme in enumerate([*themes, *rare])]


def theme_of(text):
    return text.split()[-1]


def themes(P, k=None):
    return P.documents().cluster_llm("What is wrong? {text}", k=k)


def found_in(rows):
    return [row["theme"] for row in rows]


@pytest.fixture
def model():
    return fake_model({"What is wrong": theme_of}, PRICE)


@pytest.mark.parametrize(
    ("size", "rare", "noise", "length"),
    [(3000, ["leak"] * 30, 3, 8), (3000, ["leak", "smell"], 0, 8), (200, ["leak"] * 2, 0, 900)],
)
def test_rare_themes_are_found_for_little_more_than_labelling(model, size, rare, noise, length):
    texts = complaints(size, rare, noise, length)
    result = rlmc.run(themes, texts, model=model)
    assert found_in(result.value) == list(map(theme_of, texts))
    assert list(result.value[0]) == ["text", "file", "line", "offset", "theme"]
    labels = rlmc.Labels(sorted(set(map(theme_of, texts))))

    def known(P):
        return P.documents().map_llm("What is wrong? {text}", theme=labels)

    assert result.usage.usd <= 1.4 * rlmc.run(known, texts, model=model).usage.usd
    explained = rlmc.explain(themes, texts, model=model)
    assert 0.7 < explained.estimate.usd / result.usage.usd < 1.4
    assert rlmc.run(themes, texts, model=model).usage.calls == 0


def test_k_keeps_the_commonest(model):
    texts = complaints(400, ["leak"] * 4)
    result = rlmc.run(lambda P: themes(P, 4), texts, model=model)
    assert Counter(found_in(result.value)) == dict.fromkeys(COMMON, 99) | {"other": 4}


def test_the_seed_alone_decides_the_themes(model):
    texts = [f"ticket {n} theme{n % 40}" for n in range(400)]

    def found(seed, concurrency):
        options = {"seed": seed, "concurrency": concurrency, "cache": False}
        return found_in(rlmc.run(lambda P: themes(P, 3), texts, model=model, **options).value)

    assert found(1, 1) == found(1, 16) != found(2, 16)


def test_meanings_are_a_column_that_can_be_next_weeks_labels(model):
    def table(P):
        return themes(P).select("theme", "theme_meaning").distinct()

    result = rlmc.run(table, complaints(50, noise=5), model=model)
    meanings = {row["theme"]: row["theme_meaning"] for row in result.value}
    assert meanings.keys() == {*COMMON, "other"} and len(set(meanings.values())) == 5
    assert f"late ({meanings['late']})" in result.notes[0]

    def next_week(P):
        labels = rlmc.Labels(P["themes"].rows())
        return P["new"].documents().map_llm("What is wrong? {text}", theme=labels)

    inputs = {"themes": result.value, "new": ["so rude"]}
    assert found_in(rlmc.run(next_week, inputs, model=model).value) == ["rude"]


def test_an_older_meaning_is_replaced_with_its_theme(model):
    rows = [{"text": "late", "theme": "a", "theme_meaning": "old"}, {"text": None}]

    def program(P):
        return P.rows().cluster_llm("What is wrong? {text}")

    first, second = rlmc.run(program, rows, model=model).value
    assert "late" in first["theme_meaning"] and second["theme"] is second["theme_meaning"] is None


def test_no_rows_and_no_themes(model):
    assert rlmc.run(lambda P: themes(P), [], model=model).value == []
    assert found_in(rlmc.run(themes, complaints(40, noise=1), model=model).value) == ["other"] * 40


def test_nothing_moves_through_it(model):
    texts = complaints(40, ["leak"])

    def program(P):
        return themes(P, 4).where("text.endswith('leak')").limit(1)

    assert found_in(rlmc.run(program, texts, model=model).value) == ["other"]
    assert rlmc.run(lambda P: themes(P).count(), texts, model=fake_model({})).usage.calls == 0


def test_under_any_cap_every_row_is_right_and_a_rerun_finishes():
    texts, sizes = complaints(700, ["leak"], noise=7), set()
    whole = rlmc.run(themes, texts, model=fake_model({"wrong": theme_of})).usage.calls
    for calls in 1, 6, whole - 4, whole - 1:
        model = fake_model({"wrong": theme_of})
        result = rlmc.run(themes, texts, model=model, budget=rlmc.Budget(calls=calls))
        assert result.stopped == "calls" and "other" not in found_in(result.partial)
        assert all(row["theme"] == theme_of(row["text"]) for row in result.partial)
        sizes.add(len(result.partial))
        assert rlmc.run(themes, texts, model=model).usage.calls == whole - calls
    assert len(sizes) > 2


def test_a_value_sent_once_reaches_both_questions():
    seen = set()
    model = fake_model({"wrong": lambda row: seen.add(row["n"]) or theme_of(row["text"])})

    def rows(P):
        return P.documents().derive(n=P.documents().count())

    def program(P):
        return rows(P).cluster_llm("What is wrong? {text} {n}")

    assert found_in(rlmc.run(program, complaints(4), model=model).value) == list(COMMON)
    assert seen == {4}


class Namer(Provider):
    """Proposes what `propose` makes of the rows, and labels with what the request lists."""

    def __init__(self, propose=lambda names: names, refuses=None):
        def before(call):
            if any(refuses and refuses in row for row in call.rows):
                raise Reject(400, "content_policy_violation", "No, says the content policy.")

        super().__init__({}, before)
        self._propose = propose

    def _answer(self, call, messages, last, size):
        names = list(map(theme_of, call.rows))
        if listed := re.search(r"one of: (.*?) \(", call.prompt):
            known = listed[1].split(" | ")
            lines = (f"{n} {x if x in known else 'other'}" for n, x in enumerate(names, 1))
            call.reply = "\n".join(lines)
        else:
            proposed = [{"name": x, "meaning": "It\nis."} for x in self._propose(names)]
            call.reply = json.dumps({"themes": proposed})
        call.status, call.input_tokens, call.output_tokens = 200, size, 10


def test_a_careless_list_is_tidied():
    def careless(names):
        return [" late\n", "LATE", "Other", "rude", "broken", "billing"]

    def program(P):
        return themes(P, 2).select("theme", "theme_meaning").distinct()

    with Namer(careless) as provider:
        found = rlmc.run(program, complaints(8), model=provider.model()).value
    assert found_in(found) == ["late", "other", "rude"] and found[0]["theme_meaning"] == "It is."


def test_a_list_that_stays_unusable_gives_no_rows():
    with Namer(lambda names: [""]) as provider:
        result = rlmc.run(themes, complaints(8), model=provider.model())
    [failure] = result.failures
    assert "each theme needs a name" in failure.error and result.partial == []


def test_a_refused_row_puts_other_in_doubt_only_while_there_is_room():
    texts = [*complaints(10, noise=5), "FORBIDDEN late"]

    def tolerant(P):
        return themes(P).using(on_error="null")

    with Namer(refuses="FORBIDDEN") as provider:
        roomy, full, null = (
            rlmc.run(program, texts, model=provider.model())
            for program in (themes, lambda P: themes(P, 4), tolerant)
        )
    assert [failure.row["text"] for failure in roomy.failures] == texts[-1:]
    assert found_in(roomy.partial) == [x for x in map(theme_of, texts[:-1]) if x != "other"]
    assert any('may or may not be "other"' in note for note in roomy.notes)
    assert found_in(full.partial) == list(map(theme_of, texts[:-1]))
    assert found_in(null.value) == [*map(theme_of, texts[:-1]), None]


def test_long_rows_are_cut_for_the_sample_and_whole_for_the_labels():
    texts = complaints(30, length=1000)
    with Namer(lambda names: COMMON) as provider:
        rlmc.run(themes, texts, model=provider.model(context=3000))
    assert all(len(row) < 2000 for row in provider.calls[0].rows)
    assert {row for call in provider.calls[1:] for row in call.rows} == set(texts)


def test_what_cannot_work_is_refused_up_front(model):
    def shown(P):
        return themes(P).using(examples=[{"text": "a", "theme": "b"}])

    for program, options, said in (
        (themes, {"model": EMBEDDED}, "cannot name themes"),
        (lambda P: themes(P, 0), {}, "k is a whole number"),
        (lambda P: themes(P, 500), {}, "k is less than 500"),
        (shown, {}, "takes no examples"),
        (lambda P: themes(P).using(cheap=EMBEDDED, accuracy=0.9), {}, "not cluster_llm"),
        (lambda P: themes(P).group_by("theme").agg(n="count()"), {"within": 0.1}, "estimated"),
    ):
        with pytest.raises(rlmc.Refused, match=rf"test_themes.py:\d+: .*{said}"):
            rlmc.run(program, complaints(8), **{"model": model, **options})
    with pytest.raises(rlmc.Refused, match="names its own themes"):
        rlmc.evaluate(themes, [{"text": "late", "theme": "late"}], model=model)


def test_the_example_program():
    folder = Path(__file__).parents[3] / "programs"
    words = {"deliver": "delivery", "parcel": "delivery", "bill": "billing", "password": "login"}

    def rule(text):
        return next((theme for word, theme in words.items() if word in text), None)

    texts = (folder / "data/tickets.txt").read_text().splitlines()
    program = runpy.run_path(str(folder / "themes.py"))["complaints"]
    found = rlmc.run(program, folder / "data/tickets.txt", model=fake_model({"about": rule})).value
    counts = Counter(rule(text) or "other" for text in texts)
    assert {row["theme"]: row["tickets"] for row in found} == counts and len(counts) == 4
    assert all(row["theme_meaning"] for row in found)


def test_in_the_sandbox(scripted):
    code = """
found = P.lines().cluster_llm("What is wrong? {text}", k=3)
Final = found.group_by("theme", "theme_meaning").agg(n="count()")
"""
    answer = scripted(code, rules={"What is wrong": theme_of}).ask("so late\ntoo late").value
    assert answer == [{"theme": "late", "theme_meaning": "It is late.", "n": 2}]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_frame_keeps_its_index(model, chunked):
    import pandas

    rows = rlmc.query(pandas.DataFrame({"text": ["so late", "so rude"]}, index=[7, 3]))
    found = (rows.chunks("text") if chunked else rows).cluster_llm("What is wrong? {text}")
    frame = found.select("theme", "theme_meaning").to_pandas(model=model)
    assert frame["theme"].to_dict() == {7: "late", 3: "rude"} and "rude" in frame.iloc[1, 1]

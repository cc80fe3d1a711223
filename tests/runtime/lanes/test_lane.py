"""Replies that slip, run out of room or hold a bad answer, and what is asked next."""

import asyncio
from typing import Annotated, Literal

import pydantic
import pytest

import rlmc
from rlmc.ir.tasks import Output, Task
from rlmc.models.exchange import Reply, Token
from rlmc.models.forms import Item
from rlmc.models.forms.rows import JsonForm
from rlmc.models.forms.scores import SURE
from rlmc.models.replies import RowIdsSlipped
from rlmc.runtime.prompting import prompts
from rlmc.runtime.session import Session
from rlmc.runtime.stats import Stats
from rlmc.testing import fake_model
from tests.provider import Provider, slipped, text_of

TEXTS = [f"row {n}" for n in range(40)]


def number(text):
    return int(text.split()[1])


def docs(P):
    return P.documents().select("text")


RULES = {
    "Number?": number,
    "Shout.": str.upper,
    "w ": str.upper,  # a plain prompt is its own instruction
    "Same?": lambda a, b: a == b,
    "Higher?": lambda text: number(text) * 7 % 41,
}
PROGRAMS = {
    "lines": lambda P: docs(P).map_llm("Number? {text}", it=int),
    "json": lambda P: docs(P).map_llm("Shout. {text}", it=str),
    "pairs": lambda P: docs(P).join_llm(docs(P), "Same? {left.text} {right.text}"),
    "rank": lambda P: docs(P).rank_llm("Higher? {text}"),
}
RIGHT = {
    "lines": [{"text": text, "it": number(text)} for text in TEXTS],
    "json": [{"text": text, "it": text.upper()} for text in TEXTS],
    "pairs": [{"left.text": text, "right.text": text} for text in TEXTS],
    "rank": [{"text": text} for text in sorted(TEXTS, key=RULES["Higher?"], reverse=True)],
}


def run(provider, program, texts=TEXTS, **options):
    with provider:
        return rlmc.run(program, texts, model=provider.model(), **options)


def slipping(copies, when=lambda call: True, cut=False):
    """A model that skips or repeats `row 3` whenever it has neighbours."""

    def after(call):
        count = call.reply.count('"id"') or len(call.reply.split("\n"))
        places = [at for at, row in enumerate(call.rows[:count]) if "'row 3'" in repr(row)]
        if places and count > 1 and when(call):
            call.reply = slipped(call.reply, places[0], copies)
            if cut:
                call.reply, call.finish = call.reply[: len(call.reply) * 3 // 4], "length"

    return Provider(RULES, after=after)


@pytest.mark.parametrize("copies", [0, 2])
@pytest.mark.parametrize("shape", list(PROGRAMS))
def test_a_slipped_reply_is_neither_used_nor_cached(shape, copies):
    with slipping(copies) as provider:
        first = rlmc.run(PROGRAMS[shape], TEXTS, model=provider.model())
        asked = len(provider.calls)
        again = rlmc.run(PROGRAMS[shape], TEXTS, model=provider.model())
    assert first.value == again.value == RIGHT[shape] and len(provider.calls) == asked
    assert shape == "rank" or (asked <= 13 and not first.notes)  # two halves at each of six levels


@pytest.mark.parametrize("shape", list(PROGRAMS))
def test_a_slip_cannot_hide_in_a_reply_that_was_cut_off(shape):
    assert run(slipping(0, cut=True), PROGRAMS[shape]).value == RIGHT[shape]


@pytest.mark.parametrize("copies", [0, 2])
def test_packed_prompts_that_slip(copies):
    async def ask(model):
        async with Session(model=model) as session:
            return await prompts(session, TEXTS, Stats())

    with slipping(copies) as provider:
        assert asyncio.run(ask(provider.model())) == [{"answer": text.upper()} for text in TEXTS]


def test_scores_come_from_neither_a_slip_nor_the_reasoning():
    task = Task("filter", "Good?", ("text",), (Output("keep", bool),), scored=True)
    form, item = Session(model=fake_model({})).form(task), Item(('"row"',))
    draft = (Token("1", 0), Token(" yes", 0), Token("\nOr not.</think>", 0))
    reply = Reply("1 yes", tokens=(*draft, Token("1", 0), Token(" yes", -1)))
    assert form.read([item], reply)[0][SURE] == pytest.approx(0.368, abs=0.001)
    with pytest.raises(RowIdsSlipped):
        form.read([item, item], reply)


def test_packs_shrink_for_a_model_that_always_loses_count():
    def after(call):
        call.reply = slipped(call.reply, 0, 0) if len(call.rows) > 25 else call.reply

    texts = [f"row {n}" for n in range(1000)]
    result = run(provider := Provider(RULES, after=after), PROGRAMS["lines"], texts, concurrency=1)
    assert [row["it"] for row in result.value] == list(range(1000))
    assert len(provider.calls) == 43 and "at most 25 rows" in result.notes[0]


def test_a_lone_row_with_two_answers_is_told_so():
    def after(call):
        call.reply += "" if "2 answers for 1 row" in call.prompt else "\n2 5"

    assert run(Provider(RULES, after=after), PROGRAMS["lines"], ["row 9"]).value[0]["it"] == 9


@pytest.mark.parametrize("count", [1, 30])
def test_long_answers_to_short_rows(count):
    provider = Provider({"Shout.": lambda text: text + " la" * 3000})
    result = run(provider, PROGRAMS["json"], TEXTS[:count])
    assert [row["it"] for row in result.value] == [text + " la" * 3000 for text in TEXTS[:count]]
    assert provider.billed.output_tokens < 1.35 * 3000 * count


def test_one_long_answer_leaves_later_packs_full():
    provider = Provider({"Shout.": lambda text: " la" * 3000 if text == "row 0" else text})
    texts = [f"row {n}" for n in range(1000)]
    assert run(provider, PROGRAMS["json"], texts, concurrency=1).complete
    assert len(provider.calls[-1].rows) == 50 and len(provider.calls) < 50


def test_a_reply_that_never_ends_fails_its_row():
    provider = Provider(RULES, after=lambda call: setattr(call, "reply", "1 " + "la " * 5000))
    [failure] = run(provider, PROGRAMS["lines"], TEXTS[:1]).failures
    assert "cut off" in failure.error and len(provider.calls) <= 6


def shouted(text):
    if not text.isupper():
        raise ValueError(f'write {text}\n9 "in capitals"')
    return text


def test_a_retry_gives_each_row_its_reason_and_is_cached_as_usual():
    def program(P):
        kind = Annotated[str, pydantic.AfterValidator(shouted)]
        return docs(P).map_llm("Shout. {text}", it=kind)

    def after(call):
        for text in ("row 5", "row 7"):
            if f"write {text}" not in call.prompt:
                call.reply = call.reply.replace(text.upper(), text)

    with Provider(RULES, after=after) as provider:
        for _ in range(2):
            assert rlmc.run(program, TEXTS, model=provider.model()).value == RIGHT["json"]
    first, retry = provider.calls
    assert retry.rows == ["row 5", "row 7"]
    assert retry.body["messages"][0] == first.body["messages"][0]
    said = text_of(retry.body["messages"][-1]).split("\n")
    assert "for id 1" in said[3] and "write row 5" in said[3]
    assert "for id 2" in said[4] and "write row 7" in said[4]


@pytest.mark.parametrize(
    ("shape", "reply", "reason"),
    [
        ("lines", "Gladly.", "not in the format"),
        ("lines", "1 0\n2 one", "id 1 was rejected: 'one' is not a plain number"),
        ("json", '{"rows":[{"id":1,"it":"ROW 0"},{"id":2}]}', 'id 1 was rejected: it lacks "it"'),
        ("pairs", "L1 R1\nL2 R9", "L1 was rejected: 'R9' is neither"),
    ],
)
def test_a_retry_says_what_could_not_be_read(shape, reply, reason):
    def after(call):
        call.reply = call.reply if call.prompt.count(reason) == 1 else reply

    provider = Provider(RULES, after=after)
    assert run(provider, PROGRAMS[shape], TEXTS[:2]).value == RIGHT[shape][:2]
    assert len(provider.calls) == 2


def test_a_form_can_reject_an_answer_by_its_item(monkeypatch):
    def verify(form, item, answer):
        if answer["it"].lower() not in item.parts[0]:
            raise ValueError("that is not in the row")

    def after(call):
        if "not in the row" not in call.prompt:
            call.reply = call.reply.replace("ROW 1", "ROW 0")

    monkeypatch.setattr(JsonForm, "verify", verify)
    provider = Provider(RULES, after=after)
    assert run(provider, PROGRAMS["json"], TEXTS[:2]).value == RIGHT["json"][:2]
    assert provider.calls[1].rows == ["row 1"]


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (lambda d: d.map_llm("Is {text} good?", good=bool), '"good", which is yes or no'),
        (lambda d: d.map_llm("Sort {text}", x=Literal["no"]), "Sort the row's text\n"),
        (lambda d: d.join_llm(d, "Is {left.text} {right.text}?"), "the L row's text the R row's"),
        (lambda d: d.reduce_llm("Sum {text} up."), "Sum the rows' text up."),
        (lambda d: d.rank_llm("Is {text} good?"), "Is a row's text good?"),
    ],
)
def test_no_prompt_has_a_blank_in_it(program, words):
    run(provider := Provider({"": "no"}), lambda P: program(docs(P)), ["a", "b"])
    system = text_of(provider.calls[0].body["messages"][0])
    assert words in system and "text}" not in system

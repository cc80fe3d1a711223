"""The report's values beside their quotes."""

import pydantic

import rlmc
from rlmc import Quote, load
from rlmc.testing import fake_model
from tests.report.examples import MARKUP
from tests.sources.office import pdf


class Claim(pydantic.BaseModel):
    says: str
    proof: Quote


def shown(report, data, answer, **outputs):
    def program(P):
        return P.documents().map_llm("Find it. {text}", **outputs).select(*outputs)

    assert rlmc.run(program, data, model=fake_model({"Find it": answer})).complete
    page = report()
    rows = [row for row in page.select("#evidence tr") if row.mark]
    return page, [
        [cell.text for cell in row.select("td:not(:last-child), p, mark, cite")] for row in rows
    ]


def test_each_value_is_beside_its_marked_quote_and_its_page(save, report):
    pdf("a.pdf", "Ada sells.", "Bo buys.")
    answer = {"who": ["Ada", "Bo"], "who_quote": ["ADA", "bo"]}
    page, rows = shown(report, load("a.pdf"), answer, who=list[str], who_quote=list[Quote])
    text = load("a.pdf").text()
    assert rows == [
        ["who", "Ada", text, "Ada", "a.pdf, page 1"],
        ["", "Bo", text, "Bo", "a.pdf, page 2"],
    ]
    assert [cell.text for cell in page.select("#result th")] == ["who"]


def test_any_other_quote_supports_what_was_asked_with_it(report):
    answer = {"mood": "sad", "proof": "cold", "claims": [{"says": "heat", "proof": "soup"}]}
    page, rows = shown(report, "Cold soup", answer, mood=str, proof=Quote, claims=list[Claim])
    assert [row[:2] for row in rows] == [["proof", "mood: sad"], ["claims.proof", "says: heat"]]
    assert page.select("#result td")[1].text == "“Cold” (line 1)"


def test_the_text_around_is_short_whole_words_and_stays_text(report):
    text = f"{'before ' * 99}{MARKUP} the fee {MARKUP}{' after' * 99}"
    page, [[*_, passage, marked, _]] = shown(report, text, "the fee", proof=Quote)
    assert not page.select("script, img, #marker")
    assert (marked, passage.count(MARKUP)) == ("the fee", 2)
    assert passage.startswith("… before ")
    assert passage.endswith(" after …")
    assert len(passage) < 340


def test_a_run_with_no_quotes_has_no_such_section(report):
    assert not shown(report, "Cold soup", "sad", mood=str)[0].select("#evidence")

import json
import re
import runpy
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import dspy
import openpyxl
import pydantic
import pytest

import rlmc
from rlmc import Quote, load
from rlmc.ir.figures import appears
from rlmc.testing import fake_model
from rlmc.tokens import count_tokens
from tests.provider import PRICE, Provider, Reject
from tests.sources.office import pdf

ASK = "Read this contract. {text}"
NOTHING = dict.fromkeys(["fee", "fee_quote", "parties", "parties_quote"])


def filler(paragraphs, mark=""):
    return "".join(
        f"Clause {mark}{n} says {'very little ' * 40}at all.\n\n" for n in range(paragraphs)
    )


def document(*facts, apart=50):
    """Each fact is in a part of its own."""
    return "".join(f"{filler(apart, n)}{fact}\n\n" for n, fact in enumerate(facts))


def read(text):
    """The last fee that is stated, and every party."""
    fees = list(re.finditer(r"fee is (\d+)", text))
    named = list(re.finditer(r"(\w+) is a party", text))
    found = {"parties": [m[1] for m in named], "parties_quote": [m[0] for m in named]}
    return found | ({"fee": int(fees[-1][1]), "fee_quote": fees[-1][0]} if fees else {})


def on_the_wire(row):
    return NOTHING | read(row["text"] if isinstance(row, dict) and "text" in row else str(row))


def terms(P):
    return P.documents().extract_llm(ASK, fee=int, parties=list[str])


def run(data, rule=read, program=terms, **options):
    return rlmc.run(program, data, model=fake_model({"contract": rule}, PRICE), **options)


def test_short_documents_share_a_request_and_what_is_not_said_is_none():
    result = run(["Ada is a party. The fee is 5.", "Nothing.", " "])
    assert result.usage.calls == 1
    first, second, blank = ({name: row[name] for name in NOTHING} for row in result.value)
    assert first == {
        "fee": 5,
        "fee_quote": Quote("fee is 5", None, None, 1, 20),
        "parties": ["Ada"],
        "parties_quote": [Quote("Ada is a party", None, None, 1, 0)],
    }
    assert second == blank == NOTHING
    assert list(result.value[0])[-4:] == list(NOTHING)


def test_a_long_document_is_read_whole_in_overlapping_parts_that_know_their_place():
    text = document("Bo is a party.", "The fee is 12.", "Ada is a party. BO is a party.")
    with Provider({"contract": on_the_wire}) as provider:
        [row] = rlmc.run(terms, text, model=provider.model(), pack=50).value
    parts = sorted(provider.rows, key=lambda part: part["part of the document"])
    assert [part["part of the document"] for part in parts] == [f"{n} of 4" for n in (1, 2, 3, 4)]
    starts = [text.index(part["text"]) for part in parts]
    ends = [start + len(part["text"]) for start, part in zip(starts, parts, strict=True)]
    assert (starts[0], ends[-1]) == (0, len(text.rstrip()))
    assert all(start < end for start, end in zip(starts[1:], ends, strict=False))
    assert max(count_tokens(call.prompt) for call in provider.calls) < 6500
    assert (row["fee"], row["parties"], row["text"]) == (12, ["Bo", "Ada"], text)
    for quote in row["fee_quote"], *row["parties_quote"]:
        assert quote.offset == text.index(quote.text)
        assert quote.line == text.count("\n", 0, quote.offset) + 1


def test_a_quote_in_a_late_part_has_its_page(save):
    pdf("a.pdf", *[filler(20, n) for n in range(4)], "Lastly,\nthe fee is 7.")
    [row] = run(load("a.pdf")).value
    assert (row["fee_quote"].file, row["fee_quote"].page) == ("a.pdf", 5)


def test_rivals_are_shown_with_their_quotes_and_the_choice_keeps_its_own():
    text = document("The fee is 10.", "The fee is 10.", "Now the fee is 15.")

    def first_invent(call):
        if "rival" in call.prompt and "was rejected" not in call.prompt:
            call.reply = call.reply.replace("15", "25")

    with Provider({"contract": on_the_wire}, after=first_invent) as provider:
        [row] = rlmc.run(terms, text, model=provider.model()).value
    assert provider.rows[-1] == {
        "fee": [
            {"value": 10, "quote": "fee is 10", "part of the document": "2 of 4"},
            {"value": 15, "quote": "fee is 15", "part of the document": "4 of 4"},
        ]
    }
    assert "must be one of its rival values" in provider.calls[-1].prompt
    assert (row["fee"], row["fee_quote"].offset) == (15, text.index("fee is 15"))


def test_parts_that_agree_need_no_choice_and_a_rerun_is_free():
    text, model = document("The fee is 10.", "The fee is 10."), fake_model({"contract": read})
    assert rlmc.run(terms, text, model=model, pack=1).usage.calls == 3
    text += "The fee is 11."
    first, again = (rlmc.run(terms, text, model=model) for _ in range(2))
    assert (again.usage.calls, again.value, first.value[0]["fee"]) == (0, first.value, 11)
    assert rlmc.explain(terms, text, model=model).estimate.calls == 0


def test_more_rivals_than_a_small_context_holds_are_settled_in_rounds():
    text = document(*(f"The fee is {n}." for n in range(40)), apart=6)
    with Provider({"contract": on_the_wire}, context=1600) as provider:
        [row] = rlmc.run(terms, text, model=provider.model(context=1600)).value
    assert row["fee"] == 39
    assert sum("rival" in call.prompt for call in provider.calls) > 1
    assert {call.status for call in provider.calls} == {200}


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"fee": 5}, "fee has no quote"),
        ({"fee": 5, "fee_quote": "fee is 6"}, "is not in the text"),
        ({"fee": 2, "fee_quote": "2 of 2"}, "is not in the text"),
        ({"parties": ["a", "b"], "parties_quote": ["fee is 5"]}, "needs 2 quotes"),
    ],
)
def test_a_part_with_bad_evidence_fails_its_document_and_no_other(save, answer, reason):
    save("in/a.txt", document("The fee is 5."))
    save("in/b.txt", "The fee is 7.")
    result = run(load("in"), lambda text: answer if "is 5" in text else read(text))
    [failure] = result.failures
    assert (failure.row["file"], failure.operator) == ("in/a.txt", "fee")
    assert failure.error.startswith("in part 2 of 2, ")
    assert reason in failure.error
    assert [row["fee"] for row in result.partial] == [7]


def test_a_refused_part_is_never_a_quiet_none():
    def refuse(call):
        if "Secret" in call.prompt:
            raise Reject(400, "content_filter")

    def tolerant(P):
        return terms(P).using(on_error="null", name="terms")

    text = document("The fee is 5.", "Secret.")
    with Provider({"contract": on_the_wire}, before=refuse) as provider:
        strict, lenient = (rlmc.run(p, text, model=provider.model()) for p in (terms, tolerant))
    assert (strict.partial, strict.failures[0].row["text"]) == ([], text)
    assert (lenient.value[0]["fee"], lenient.failures[0].operator) == (None, "terms")


def test_a_quote_for_no_value_is_dropped():
    [row] = run("Nothing.", {"fee": None, "fee_quote": "N/A", "parties": []}).value
    assert {name: row[name] for name in NOTHING} == NOTHING


def test_a_cap_leaves_out_a_half_read_document_and_a_rerun_finishes_it():
    texts, model = (
        ["The fee is 1.", document("The fee is 2.", "x", "y")],
        fake_model({"contract": read}),
    )
    cut = rlmc.run(terms, texts, model=model, pack=1, budget=rlmc.Budget(calls=4), concurrency=1)
    assert (cut.stopped, [row["fee"] for row in cut.partial]) == ("calls", [1])
    rest = rlmc.run(terms, texts, model=model, pack=1)
    assert (rest.usage.calls, [row["fee"] for row in rest.value]) == (1, [1, 2])


def test_a_long_text_costs_little_more_than_reading_it_and_explain_says_so():
    text = document("The fee is 2.", "Ada is a party.", apart=300)
    usage = run(text, cache=False).usage
    estimate = rlmc.explain(terms, text, model=fake_model({}, PRICE)).estimate
    assert usage.usd < 1.3 * count_tokens(text) * PRICE[0] / 1e6
    assert estimate.usd == pytest.approx(usage.usd, rel=0.15)


def test_numbers_and_dates_that_their_quotes_lack_are_counted():
    def program(P):
        return P.documents().extract_llm(ASK, fee=float, due=list[date], paid=bool)

    text = "Pay 1,200.50 or twelve euros by 3 May 2024 or a day later."
    answers = [
        {"fee": 1200.5, "fee_quote": "1,200.50", "paid": True, "paid_quote": "Pay"},
        {"fee": 12, "fee_quote": "twelve euros"},
        {"due": ["2024-05-03", "2024-05-04"], "due_quote": ["3 May 2024", "a day later"]},
    ]
    result = run([f"{text} {n}" for n in range(3)], lambda t: answers[int(t[-1])], program)
    [note] = result.notes
    assert "2 of 4 numbers and dates do not appear in their own quote (1 in fee, 1 in due)" in note
    assert not run(f"{text} 0", answers[0], program).notes


@pytest.mark.parametrize(
    ("figure", "text", "expected"),
    [
        *[(1200, text, True) for text in ("$1,200.", "1.200 €", "1 200,00", "1'200", "7 1200")],
        (1234567.5, "12,34,567.50", True),
        (0.5, "p = .5", True),
        (-3, "fell by 3", True),
        (120, "1,200", False),
        (15, "1,5", False),
        (5, "0.5", False),
        (date(2024, 3, 1), "1/3/24", True),
        (date(2024, 3, 1), "March 2, 2024", False),
        (date(2024, 3, 3), "3 April 2024", False),
    ],
)
def test_a_figure_appears_however_it_is_written(figure, text, expected):
    assert appears(figure, text) == expected


def test_short_columns_go_with_every_part_and_each_long_one_is_read(save):
    row = {"title": "Lease", "body": document("The fee is 3."), "annex": document("Cy is a party.")}
    save("t.jsonl", json.dumps(row))
    seen = []

    def rule(part):
        seen.append(part["title"])
        return read(part["body"] + part["annex"])

    def program(P):
        ask = "Read this contract. {title} {body} {annex}"
        return P.rows().extract_llm(ask, fee=int, parties=list[str])

    [found] = run(load("t.jsonl"), rule, program).value
    assert (found["fee_quote"], found["parties"]) == (Quote("fee is 3", "t.jsonl"), ["Cy"])
    assert seen == ["Lease"] * 4


class Party(pydantic.BaseModel):
    name: str
    role: Literal["buyer", "seller"]


def test_records_are_joined_without_repeats_and_a_bound_on_a_list_still_holds():
    def rule(text):
        found = read(text)
        return found | {"parties": [{"name": n, "role": "buyer"} for n in found["parties"]]}

    def at_most(count):
        parties = Annotated[list[Party], pydantic.Field(max_length=count)]
        return lambda P: P.documents().extract_llm(ASK, parties=parties)

    text = document("Ada is a party.", "Bo is a party.", "Ada is a party.")
    assert [party.name for party in run(text, rule, at_most(2)).value[0]["parties"]] == [
        "Ada",
        "Bo",
    ]
    assert "at most 1 item" in run(text, rule, at_most(1)).failures[0].error


def test_the_optimizer_spares_documents_and_outputs():
    def program(P):
        return terms(P).where("line > 1").select("fee").limit(1)

    with Provider({"contract": on_the_wire}) as provider:
        texts = [f"The fee is {n}." for n in range(30)]
        assert rlmc.run(program, texts, model=provider.model()).value == [{"fee": 1}]
    assert provider.rows == ["The fee is 1."]
    assert "fee_quote" in provider.calls[0].prompt
    assert "parties" not in provider.calls[0].prompt


def test_it_streams_and_takes_a_signature_and_examples():
    class Terms(dspy.Signature):
        """Read this contract."""

        text: str = dspy.InputField()
        fee: int = dspy.OutputField(desc="in euros")

    def program(P):
        example = {"text": "It costs 3.", "fee": 3, "fee_quote": "costs 3"}
        return P.documents().extract_llm(Terms).using(examples=[example])

    with Provider({"contract": on_the_wire}) as provider:
        rows = rlmc.stream(program, ["The fee is 1.", "The fee is 2."], model=provider.model())
        assert [row["fee"] for row in rows] == [1, 2]
    assert "in euros" in provider.calls[0].prompt
    assert '"fee_quote":"costs 3"' in provider.calls[0].prompt


def test_a_share_of_documents_can_be_estimated():
    def program(P):
        return terms(P).where("fee is not None").count()

    texts = [f"The fee is {n}." if n % 2 else f"Note {n}." for n in range(2000)]
    result = run(texts, program=program, within=0.1)
    assert result.value == pytest.approx(1000, abs=200)
    assert result.usage.calls < 20


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda rows: rows.extract_llm(ASK), "needs an output"),
        (lambda rows: rows.extract_llm(ASK, a=str, a_quote=str), "comes with a_quote already"),
        (lambda rows: rows.extract_llm(ASK, a=set[str]), "Make a a list"),
        (lambda rows: rows.extract_llm("{txet}", a=str), "Did you mean 'text'"),
        (lambda rows: rows.extract_llm(ASK, a=int).where("a_quote.pag"), "no field 'pag'"),
        (lambda rows: rows.extract_llm(ASK, a=bool).using(cheap="x/y", accuracy=0.9), "map_llm"),
    ],
)
def test_mistakes_are_refused(build, reason):
    with pytest.raises(rlmc.Refused, match=reason):
        run("A text.", program=lambda P: build(P.documents()))


def test_the_embedded_model_is_refused():
    with pytest.raises(rlmc.Refused, match="cannot run extract_llm"):
        rlmc.explain(terms, "A text.")


def test_the_sample_contracts_become_a_workbook(tmp_path):
    def rule(text):
        text, found = " ".join(text.split()), {}
        patterns = {
            "starts": r"start on (\S+\d)",
            "fee": r"fee of ([\d,.]+) euros",
            "notice_days": r"(\d+) days. notice",
        }
        for name, pattern in patterns.items():
            if match := re.search(pattern, text):
                found |= {name: match[1].replace(",", ""), f"{name}_quote": match[0]}
        parties = re.findall(r"(?:[A-Z][a-z]+ )+Ltd", text)
        return found | {"parties": parties, "parties_quote": parties}

    folder = Path(__file__).parents[3] / "programs"
    program = runpy.run_path(str(folder / "contracts.py"))["terms"]
    result = run(load(folder / "data" / "contracts"), rule, program)
    result.write(tmp_path / "terms.xlsx")
    header, *cells = openpyxl.load_workbook(tmp_path / "terms.xlsx").active.values
    rows = [dict(zip(header, row, strict=True)) for row in cells]
    assert [(row["fee"], row["fee_quote.line"], row["notice_days"]) for row in rows] == [
        (1200, 12, 30),
        (349.5, 14, 60),
        (None, None, None),
    ]
    assert rows[2]["parties"] == "Tarn Books Ltd\nQuill Design Ltd"
    assert not result.notes


def test_it_works_in_the_sandbox(scripted):
    code = (
        f"rows = P.documents().extract_llm({ASK!r}, fee=int, parties=list[str]).collect()\n"
        "Final = [[row['fee'], row['fee_quote']['line'], row['parties']] for row in rows]"
    )
    models = scripted(code, rules={"Read this contract": on_the_wire})
    assert models.ask("Terms.\nThe fee is 4.").value == [[4, 2, None]]

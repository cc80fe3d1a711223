import dataclasses
import json
import pickle
import re
from typing import Annotated

import pydantic
import pytest

import rlmc
from rlmc import Quote, load
from rlmc.testing import fake_model
from tests.provider import Provider
from tests.sources.office import pdf

TEXT = "Terms.\nThe fee is 1,200 euros.\nIt’s due in June."
ASK = "Find it. {text}"


def proofs(program, data, answer="the FEE is 1,200", **options):
    result = rlmc.run(program, data, model=fake_model({"Find it": answer}), **options)
    return [row["proof"] for row in result.value]


def find(P):
    return P.documents().map_llm(ASK, proof=Quote)


def test_the_same_text_in_two_places_is_paid_for_once_even_from_a_warm_cache(save):
    save("in/a.txt", "The fee is 1,200 euros.")
    save("in/b.txt", "Terms.\nThe fee is 1,200 euros.")

    def program(P):
        return P.lines().where("'fee' in text").map_llm(ASK, proof=Quote)

    with Provider({"Find it": "FEE  is"}) as provider:
        runs = [rlmc.run(program, load("in"), model=provider.model()) for _ in range(2)]
    assert len(provider.rows) == 1
    for result in runs:
        assert [row["proof"] for row in result.value] == [
            Quote("fee is", "in/a.txt", None, 1, 4),
            Quote("fee is", "in/b.txt", None, 2, 11),
        ]


def test_a_quote_that_is_not_there_is_asked_again_with_the_reason():
    def correct(call):
        if "was rejected" in call.prompt:
            call.reply = call.reply.replace("1,300", "1,200")

    with Provider({"Find it": "1,300 euros"}, after=correct) as provider:
        [row] = rlmc.run(find, TEXT, model=provider.model()).value
    assert row["proof"].text == "1,200 euros"
    assert "is not in the text" in provider.calls[1].prompt
    schema = provider.calls[0].body["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["rows"]["items"]["properties"]["proof"] == {"type": "string"}


@pytest.mark.parametrize("invented", ["The fee is 1,300 euros.", "", "Other."])
def test_then_its_row_fails_and_no_other_does(invented):
    model = fake_model({"Find it": lambda text: invented if "fee" in text else text})
    result = rlmc.run(find, [TEXT, "Other."], model=model)
    [failure] = result.failures
    assert failure.row["text"] == TEXT
    assert type(failure.row["text"]) is str
    assert re.search("is not in the text|is empty", failure.error)
    assert [row["proof"].text for row in result.partial] == ["Other."]


def test_a_described_string_is_not_taken_from_the_cache_for_a_quote():
    model = fake_model({"Find it": "invented"})
    for kind, complete in (str, True), (Quote, False):
        proof = Annotated[kind, pydantic.Field(description="why")]

        def program(P):
            return P.documents().map_llm(ASK, proof=proof)  # noqa: B023

        assert rlmc.run(program, TEXT, model=model).complete == complete


class Claim(pydantic.BaseModel, frozen=True):
    says: str
    proofs: list[Quote]
    against: Quote | None = None


@dataclasses.dataclass
class Note:
    proof: Quote


def test_nested_quotes_are_checked_and_placed():
    def program(P):
        return P.documents().map_llm(
            ASK, claims=list[Claim], notes=dict[str, Note], no=Quote | None
        )

    claim = {"says": "fee", "proofs": ["terms", "it's due"], "against": None}
    answer = {"claims": [claim], "notes": {"a": {"proof": "june"}}, "no": None}
    [row] = rlmc.run(program, TEXT, model=fake_model({"Find it": answer})).value
    assert [(q.text, q.line) for q in row["claims"][0].proofs] == [("Terms", 1), ("It’s due", 3)]
    assert (row["notes"]["a"].proof.offset, row["no"]) == (TEXT.index("June"), None)
    assert Claim.model_validate_json(row["claims"][0].model_dump_json()) == row["claims"][0]
    assert pickle.loads(pickle.dumps(row)) == row

    claim["against"] = "It’s due in July"
    assert not rlmc.run(program, TEXT, model=fake_model({"Find it": answer})).complete


@pytest.mark.parametrize(
    "rows",
    [
        lambda P: P.documents(),
        lambda P: P.pages(),
        lambda P: P.lines(),
        lambda P: P.chunks(tokens=12, overlap=3),
        lambda P: P.grep("due", around=1),
        lambda P: P.search("fee", 1),
        lambda P: P.documents().chunks("text", tokens=12),
        lambda P: P.documents().select(body="text").chunks("body", tokens=12).rename(text="body"),
        lambda P: P.documents().select("text").sort("text").distinct(),
        lambda P: P.documents().derive(text="text[5:]"),
        lambda P: P.documents().derive(text="text.split('.')").explode("text"),
        lambda P: P.lines().where("'fee' in text").parse("The {rest}").select(text="rest"),
        lambda P: P.lines().join(P.pages().limit(1), on="file").select(text="left.text"),
        lambda P: P.pages().limit(1).union(P.lines()),
        lambda P: P.lines().group_by("file").agg(text="list(text)"),
    ],
)
def test_the_place_is_right_whatever_comes_before(save, rows):
    pdf("a.pdf", "Terms of the sale.", "Some more words.\nThe fee is 1,200 euros.\nIt is due.")
    offset = load("a.pdf").text().index("fee is")
    line = load("a.pdf").text().count("\n", 0, offset) + 1

    def program(P):
        return rows(P).map_llm(ASK, proof=Quote | None)

    found = proofs(program, load("a.pdf"), lambda t: "FEE is" if "fee is" in str(t) else None)
    assert set(found) - {None} == {Quote("fee is", "a.pdf", 2, line, offset)}


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ("upper(text)", (None, None, None, None)),
        ("'Note: ' + text", (None, None, None, None)),
        ("text[-16:]", ("a.txt", None, None, None)),  # it stands twice in the text
    ],
)
def test_a_place_that_cannot_be_known_is_none(save, change, place):
    save("a.txt", "the fee is 1,200\nthe fee is 1,200")

    def program(P):
        return P.documents().derive(text=change).map_llm(ASK, proof=Quote)

    [quote] = proofs(program, load("a.txt"))
    assert dataclasses.astuple(quote)[1:] == place


def test_a_table_cell_has_only_its_file(save):
    save("t.csv", "text,line,page,note\nCold soup,7,8,Rude staff\n")

    def program(P):
        return P.rows().map_llm("Find it. {text} {note} {page}", proof=list[Quote])

    assert proofs(program, load("t.csv"), ["rude", "soup"]) == [
        [Quote("Rude", "t.csv"), Quote("soup", "t.csv")]
    ]
    row = {"text": "Cold soup", "page": 8, "note": None, "file": "mine"}
    assert proofs(program, [row], ["soup", "8"]) == [[Quote("soup"), Quote("8")]]
    for wrong in "note", "mine", "soup 8":  # a field's name, a column not sent, and two cells
        assert rlmc.run(program, [row], model=fake_model({"Find it": [wrong]})).failures


def test_each_side_of_a_join_keeps_its_own_file(save):
    inputs = {"a": load(save("a.txt", "an owl")), "b": load(save("b.txt", "\nthe wren"))}

    def program(P):
        pairs = P["a"].lines().join(P["b"].lines(), on="left.line < right.line")
        return pairs.map_llm("Find it. {left.text} {right.text}", proof=list[Quote])

    assert proofs(program, inputs, ["wren", "owl"]) == [
        [Quote("wren", "b.txt", None, 2, 5), Quote("owl", "a.txt", None, 1, 3)]
    ]


def test_fused_maps_place_their_quotes():
    def program(P):
        return find(P).map_llm("Is it long? {text}", long=bool)

    model = fake_model({"Find it": "due in june", "long": True})
    result = rlmc.run(program, "Words. " * 500 + TEXT, model=model)
    assert (result.usage.calls, result.value[0]["proof"].line) == (1, 3)


def test_a_quote_works_in_expressions_and_is_an_object_in_json(save, command):
    save("a.txt", TEXT)

    def program(P):
        return find(P).where("proof.line == 2").select(n="len(proof.text)")

    assert rlmc.run(program, TEXT, model=fake_model({"Find it": "the fee"})).value == [{"n": 7}]
    with pytest.raises(rlmc.Refused, match="page"):
        rlmc.explain(lambda P: find(P).select("proof.pages"), TEXT, model=fake_model({}))
    code = f"P.documents().map_llm({ASK!r}, proof=rlmc.Quote).select('proof')"
    with Provider({"Find it": "the fee"}) as provider:
        _, out, _ = command("run", "-e", code, "a.txt", "--json", *provider.flags())
    quote = {"text": "The fee", "file": "a.txt", "page": None, "line": 2, "offset": 7}
    assert json.loads(out)["value"] == [{"proof": quote}]


def test_a_quote_is_sent_as_its_text_and_can_be_quoted(save):
    def program(P):
        return find(P).map_llm("Shorten. {proof}", proof=Quote)

    model = fake_model({"Find it": "the fee is 1,200", "Shorten": lambda text: text[-5:]})
    [row] = rlmc.run(program, load(save("a.txt", TEXT)), model=model).value
    assert row["proof"] == Quote("1,200", "a.txt", None, 2, TEXT.index("1,200"))
    assert type(row["text"]) is str


def test_examples_show_quotes_as_strings_and_must_be_true():
    def with_example(proof):
        return lambda P: find(P).using(examples=[{"text": "An owl hoots.", "proof": proof}])

    with Provider({"Find it": "terms"}) as provider:
        assert rlmc.run(with_example(Quote("owl", "x", 3)), TEXT, model=provider.model()).complete
    assert '{"id":1,"proof":"owl"}' in provider.calls[0].prompt
    with pytest.raises(rlmc.Refused, match="'wren', is not in its own text"):
        rlmc.run(with_example("wren"), TEXT, model=fake_model({}))


LINES = [f"Line {n} says {'owl' if n == 13 else 'nothing'}." for n in range(1, 21)]


def summed_up(combine):
    def answer(values):
        if isinstance(values[0], dict):
            assert all(isinstance(quote, str) for value in values for quote in value["proofs"])
            return {"gist": "made up", "proofs": combine(values)}
        return {"gist": "made up", "proofs": [v.upper() for v in values if "owl" in v]}

    def program(P):
        return P.lines().reduce_llm(ASK, gist=str, proofs=list[Quote]).using(pack=3)

    return rlmc.run(program, LINES, model=fake_model({"Find it": answer}))


def test_a_reduce_hands_quotes_up_every_level():
    [row] = summed_up(lambda values: [q for value in values for q in value["proofs"]]).value
    assert row["proofs"] == [Quote(LINES[12], None, None, 13, "\n".join(LINES).index(LINES[12]))]


def test_upper_levels_may_quote_the_rows_but_not_the_lower_answers():
    [row] = summed_up(lambda values: ["line 20 says"]).value
    assert row["proofs"][0].line == 20
    result = summed_up(lambda values: ["made up"])
    assert result.partial == []
    assert "is not in the text" in result.failures[0].error


def test_a_group_cannot_quote_another():
    rows = [{"k": k, "text": f"{k} {n}"} for k in ("owl", "wren") for n in range(4)]

    def is_top(values):
        return values[1].endswith("2")  # it combines "... 0" and "... 2"

    model = fake_model({"Find it": lambda values: "owl 3" if is_top(values) else values[0]})

    def program(P):
        return P.rows().reduce_llm(ASK, by="k", proof=Quote).using(pack=2)

    result = rlmc.run(program, rows, model=model)
    assert result.partial == [{"k": "owl", "proof": Quote("owl 3")}]
    assert {failure.row["k"] for failure in result.failures} == {"wren"}

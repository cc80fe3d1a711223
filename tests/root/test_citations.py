"""The quotes in an answer are checked against the input, and listed with their places."""

import pydantic
import pytest

import rlmc

FEE = "The fee is 40 euros a month"
PROOFS = 'rows = P.documents().map_llm("The fee? {text}", proof=Quote).collect()\n'
RULES = {"The fee?": FEE.lower()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text(f"Lease\n{FEE}.")
    (tmp_path / "in/b.txt").write_text(f"Gym\n\n{FEE}. Towels are extra on all days.")
    return rlmc.load("in")


def places(result):
    return [(each["file"], each["line"], each["text"]) for each in result.details["citations"]]


@pytest.mark.parametrize(
    ("code", "cited"),
    [
        (f"{PROOFS}Final = {{'fee': 40, 'why': rows[1]['proof']}}", [("in/b.txt", 3, FEE)]),
        (
            f"{PROOFS}Final = [rows[0]['proof']['text']]",
            [("in/a.txt", 2, FEE), ("in/b.txt", 3, FEE)],
        ),
        (f"{PROOFS}Final = 40", []),
        (f"{PROOFS}Quote('40 euros a month')\nFinal = rows[1]['proof']", [("in/b.txt", 3, FEE)]),
        ("Final = [Quote('towels ARE extra')]", [("in/b.txt", 3, "Towels are extra")]),
        (
            "Final = 'It says “towels are extra on all days.”'",
            [("in/b.txt", 3, "Towels are extra on all days")],
        ),
        ("Final = Quote('Lease') | {'file': 'in/b.txt', 'line': 9}", [("in/a.txt", 1, "Lease")]),
    ],
)
def test_the_quotes_that_the_answer_uses_are_cited(scripted, folder, code, cited):
    result = scripted(code, rules=RULES).ask(folder, max_iterations=1)
    assert result.complete and places(result) == cited and not result.notes


@pytest.mark.parametrize(
    "code",
    [
        "Final = Quote('Lease') | {'text': 'Parking is free for every member'}",
        "Final = 'It says \"Parking is free for every member\".'",
        "Final = query(['Parking is free for every member']).map_llm('Own? {text}', q=Quote)",
    ],
)
def test_a_made_up_quote_is_named_and_not_cited(scripted, folder, code):
    result = scripted(code, rules={"Own?": lambda text: text}).ask(folder)
    assert not places(result) and "not found in the input: 'Parking is free" in result.notes[0]


def test_a_typed_quote_goes_back_until_it_is_real(scripted, folder):
    class Answer(pydantic.BaseModel):
        proof: rlmc.Quote

    models = scripted(
        "Quote('Towels are free')",
        "Final = {'proof': 'Towels are free'}",
        "Final = {'proof': 'gym'}",
    )
    result = models.ask(folder, returns=Answer)
    assert result.value.proof == rlmc.Quote("Gym", "in/b.txt", None, 1, 0)
    assert all("is not in the input" in told for told in models.told[1:])


def test_a_cell_of_a_table_can_be_quoted(scripted, tmp_path):
    (tmp_path / "r.csv").write_text('id,review\n1,"A ""so-called"" bargain"\n')
    result = scripted("Final = Quote('a \"so-called\" bargain')").ask(tmp_path / "r.csv")
    assert [text for _, _, text in places(result)] == ['A "so-called" bargain']


def test_a_child_can_return_a_quote(scripted, folder):
    code = "Final = rlm('Find it.', context=context[1], returns=Quote)"
    result = scripted(code, children={"Find it.": ["Final = 'towels are extra'"]}).ask(folder)
    assert places(result) == [("in/b.txt", 3, "Towels are extra")]


def test_the_command_shows_citations_and_a_saved_program_has_them(scripted, folder, command):
    models = scripted("Final = Quote('gym')")
    _, _, err = command("ask", "Where?", "in", *models.root_flags(), "--save", "a.rlm")
    assert 'Cited: "Gym" (in/b.txt, line 1)' in err
    assert places(rlmc.rerun("a.rlm", "The\nGYM")) == [(None, 2, "GYM")]


def test_the_code_may_have_a_class_of_that_name(scripted):
    code = "@dataclass\nclass Quote:\n    price: int\nFinal = Quote(price=3)"
    assert scripted(code).ask().value == {"price": 3}


def test_the_root_is_told_when_quotes_have_no_place(scripted, folder):
    picked = PROOFS.replace("P.documents()", "query(context[:1])")
    models = scripted(PROOFS, picked, "Final = 1", rules=RULES)
    models.ask(folder)
    assert ["have no file, page or line" in told for told in models.told] == [False, False, True]

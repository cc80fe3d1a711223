"""Quotes in spreadsheets and on the terminal."""

import csv
import json
from pathlib import Path

import openpyxl
import pydantic
import pytest

import rlmc
from rlmc import Quote, load
from rlmc.testing import fake_model
from tests.provider import Provider
from tests.sources.office import pdf


class Claim(pydantic.BaseModel):
    says: str
    proof: Quote | None


def written(name, answer, **outputs):
    pdf("a.pdf", "Ada sells.", "Bo buys\nat =300.")

    def program(P):
        return P.documents().map_llm("Find it. {text}", **outputs).select(*outputs)

    rlmc.run(program, load("a.pdf"), model=fake_model({"Find it": answer})).write(name)
    if name.endswith(".csv"):
        return list(csv.DictReader(Path(name).open(encoding="utf-8", newline="")))
    header, *rows = openpyxl.load_workbook(name).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_a_quote_is_four_typed_columns_of_a_workbook(save):
    [row] = written("out.xlsx", {"proof": "=300", "no": None}, proof=Quote, no=Quote | None)
    line = load("a.pdf").text().partition("=300")[0].count("\n") + 1
    found = {"proof.text": "=300", "proof.file": "a.pdf", "proof.page": 2, "proof.line": line}
    assert row == found | dict.fromkeys(["no.text", "no.file", "no.page", "no.line"])
    assert rlmc.run(lambda P: P.rows().select("proof.page"), load("out.xlsx")).value == [
        {"proof.page": 2}
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_list_has_a_line_for_each_item(save, name):
    answer = {"who": ["Ada", "Bo"], "who_quote": ["ada sells", "Bo buys at"], "tags": ["a"]}
    [row] = written(name, answer, who=list[str], who_quote=list[Quote], tags=list[str])
    assert (row["who"], row["who_quote.text"]) == ("Ada\nBo", "Ada sells\nBo buys at")
    assert (row["who_quote.page"], row["tags"]) == ("1\n2", '["a"]')


def test_quotes_inside_records_are_spread_too(save):
    claims = [{"says": "unshown", "proof": None}, {"says": "sale", "proof": "Bo buys"}]
    answer = {"claims": claims, "notes": {"seller": "ada"}}
    [row] = written("out.csv", answer, claims=list[Claim], notes=dict[str, Quote])
    assert (row["claims.says"], row["claims.proof.page"]) == ("unshown\nsale", "'\n2")
    assert json.loads(row["notes"]) == {"seller": "“Ada” (a.pdf, page 1)"}


def test_the_command_line_shows_words_and_place(save, command):
    save("a.txt", "Terms.\nThe fee\nis due.")
    code = "P.documents().map_llm('Find it. {text}', proof=rlmc.Quote).select('proof')"
    with Provider({"Find it": "the fee is"}) as provider:
        words = "run", "-e", code, "a.txt", *provider.flags()
        assert command(*words)[1].splitlines() == ["proof", "“The fee is” (a.txt, line 2)"]
        for name in "out.csv", "out.xlsx", "out.jsonl":
            assert command(*words, "--out", name)[0] == 0
    header = "proof.text", "proof.file", "proof.page", "proof.line"
    assert Path("out.csv").read_text().startswith(",".join(header))
    assert next(openpyxl.load_workbook("out.xlsx").active.values) == header
    assert json.loads(Path("out.jsonl").read_text())["proof"]["offset"] == 7

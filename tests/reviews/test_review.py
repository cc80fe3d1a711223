"""`rlmc review`, and its sheet's way through `eval`, `tune` and `corrections`."""

import csv
import json
from pathlib import Path
from typing import Literal

import openpyxl
import pytest

import rlmc
from rlmc.testing import fake_model
from tests.labels.test_corrections import watched
from tests.tuning.world import HINT, TABLE, World

TEXTS = [f"item {n}" for n in range(200)]


def number(text):
    return int(text.split()[-1])


def parity(text):
    return ["even", "odd"][number(text) % 2]


def read(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def in_a_new_folder(save):
    pass


def sorting(P):
    return P.lines().map_llm("Parity? {text}", parity=Literal["even", "odd"])


def test_it_pays_only_for_its_sample_and_the_run_reuses_that():
    model, sent = watched({"Parity": parity})
    sheet = rlmc.review(sorting, TEXTS, rows=20, model=model).value
    assert sheet == [{"text": text, "parity": parity(text)} for text in sent]
    assert len(sheet) == 20
    assert sent != TEXTS[:20]
    assert rlmc.review(sorting, TEXTS, rows=20, model=model, seed=1).value != sheet
    assert all(row in rlmc.review(sorting, TEXTS, rows=40, model=model).value for row in sheet)
    rlmc.run(sorting, TEXTS, model=model)
    assert sorted(sent) == sorted(TEXTS)


def chain(P):
    return (
        P.lines()
        .where("len(text) > 6")
        .filter_llm("Small? {text}")
        .map_llm("Shout. {text}", loud=str)
        .select("loud")
        .map_llm("Parity? {loud}", parity=Literal["even", "odd"])
        .group_by("parity")
        .agg(n="count()")
    )


CHAIN = {"Small": lambda text: number(text) < 100, "Shout": str.upper, "Parity": parity}


def test_several_operators_share_a_line_and_rejected_rows_are_there():
    model, sent = watched(CHAIN)
    sheet = rlmc.review(chain, TEXTS, rows=20, out="sheet.csv", model=model).value
    assert len(sheet) == 20
    assert {row["keep"] for row in sheet} == {True, False}
    for row in sheet:
        text, is_kept = row["text"], number(row["text"]) < 100
        answers = (text.upper(), parity(text)) if is_kept else (None, None)
        assert list(row.items()) == list(
            zip(["text", "keep", "loud", "parity"], [text, is_kept, *answers], strict=True)
        )
    assert {row["keep"] for row in read("sheet.csv")} == {"yes", "no"}
    paid = len(sent)
    score = rlmc.evaluate(chain, Path("sheet.csv"), model=model).score
    assert (score.value, score.failed, len(sent)) == (1, 0, paid)
    result = rlmc.run(chain, TEXTS, model=model, corrections="sheet.csv")
    assert (result.corrected, list(result.notes)) == (paid, [])


@pytest.mark.parametrize(
    ("program", "columns"),
    [
        (
            lambda P: P.lines().derive(text="'an ' + text").map_llm("Shout. {text}", loud=str),
            ["text (for loud)", "loud"],
        ),
        (
            lambda P: P.lines().map_llm("Shout. {text}", text=str).filter_llm("Small? {text}"),
            ["text (for text)", "text.text", "text (for filter)", "keep"],
        ),
        (
            lambda P: (
                P.lines()
                .map_llm("Words? {text}", words=list[str])
                .explode("words")
                .map_llm("Shout. {words}", loud=str)
            ),
            ["text", "words", "words (for loud)", "loud"],
        ),
        (
            lambda P: {
                "small": P.lines().filter_llm("Small? {text}").using(name="small"),
                "loud": P.lines().map_llm("Shout. {text}", loud=str),
            },
            ["text", "small", "loud"],
        ),
        (
            lambda P: P.lines().map_llm("Shout. {text}", loud=str).using(when="line > 190"),
            ["text", "line", "loud"],
        ),
    ],
)
def test_eval_and_corrections_read_a_sheet_as_it_was_asked(program, columns):
    model, sent = watched(CHAIN | {"Words": lambda text: [f"a {text}", f"the {text}"]})
    sheet = rlmc.review(program, TEXTS, rows=10, out="sheet.csv", model=model).value
    assert list(sheet[0]) == columns
    paid = len(sent)
    score = rlmc.evaluate(program, Path("sheet.csv"), model=model).score
    assert (score.value, score.failed, len(sent)) == (1, 0, paid)
    result = rlmc.run(program, TEXTS, model=model, corrections="sheet.csv")
    assert (result.corrected, list(result.notes)) == (paid, [])


@pytest.mark.parametrize("options", [{}, {"how": "anti"}, {"best": True}, {"candidates": 3}])
def test_a_join_shows_matches_and_near_misses(options):
    sides = {"a": TEXTS[:60], "b": [f"thing {n}" for n in range(60)]}

    def program(P):
        return P["a"].lines().join_llm(P["b"].lines(), "Same? {left.text} {right.text}", **options)

    model, sent = watched({"Same": lambda a, b: number(a) == number(b)})
    sheet = rlmc.review(program, sides, rows=10, out="sheet.csv", model=model).value
    assert [row["match"] for row in sheet] == [True, False] * 5
    assert all(r["match"] == (number(r["left.text"]) == number(r["right.text"])) for r in sheet)
    assert len({left for left, _ in sent}) == 5
    assert rlmc.evaluate(program, Path("sheet.csv"), model=model).score.value == 1
    assert rlmc.run(program, sides, model=model, corrections="sheet.csv").corrected == 10


def test_labels_and_values_that_come_from_queries():
    sides = {"items": TEXTS, "names": ["even", "odd"]}

    def program(P):
        items = P["items"].lines().derive(n=P["names"].lines().count())
        return items.map_llm("Parity? {text} {n}", parity=rlmc.Labels(P["names"].lines()))

    model = fake_model({"Parity": lambda row: parity(row["text"])})
    [row] = rlmc.review(program, sides, rows=1, out="sheet.xlsx", model=model).value
    assert (list(row), row["n"]) == (["text", "n", "parity"], 2)
    assert [c.value for c in openpyxl.load_workbook("sheet.xlsx")["choices"]["A"]] == [
        "even",
        "odd",
    ]
    table = [{"text": "item 0", "parity": "Odd"}, {"text": "item 1", "parity": "prime"}]
    result = rlmc.run(program, sides, model=model, corrections=table)
    assert result.partial[0]["parity"] == "odd"
    assert "'prime'" in result.failures[0].error


def test_what_a_sample_cannot_reach_is_left_out_or_refused():
    def program(P):
        counts = sorting(P).group_by("parity").agg(n="count()")
        return counts.map_llm("Remark on {n}", remark=str)

    result = rlmc.review(program, TEXTS, rows=5, model=fake_model({"Parity": parity}))
    assert list(result.value[0]) == ["text", "parity"]
    assert "remark comes after" in result.notes[0]
    with pytest.raises(rlmc.Refused, match="nothing to review: summary is not a map_llm"):
        rlmc.review(lambda P: P.lines().reduce_llm("Sum up {text}"), TEXTS, model=fake_model({}))


def test_the_refusal_of_themes_says_how_to_check_them():
    with pytest.raises(rlmc.Refused, match=r"map_llm, as theme=rlmc\.Labels"):
        rlmc.review(lambda P: P.lines().cluster_llm("About? {text}"), TEXTS, model=fake_model({}))


def test_a_row_that_fails_has_an_empty_label():
    model = fake_model({"Parity": lambda text: "neither" if text == "item 1" else parity(text)})
    result = rlmc.review(sorting, TEXTS[:2], out="sheet.csv", model=model)
    assert [row["parity"] for row in read("sheet.csv")] == ["even", ""]
    assert not result.complete
    assert "_review_row" not in result.failures[0].row


def test_a_sample_that_was_cut_short_is_not_written():
    options = {"model": fake_model({"Parity": parity}), "budget": rlmc.Budget(calls=1), "pack": 2}
    assert rlmc.review(sorting, TEXTS, rows=10, out="sheet.csv", **options).stopped == "calls"
    assert not Path("sheet.csv").exists()


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_only_a_sheet_that_no_one_has_touched_is_replaced(name):
    model, sent = watched({"Parity": parity})
    rlmc.review(sorting, TEXTS, rows=5, out=name, model=model)
    rlmc.review(sorting, TEXTS, rows=6, out=name, model=model)
    assert rlmc.run(lambda P: P.rows().count(), Path(name)).value == 6
    (lock := Path(f"~${name}")).touch()
    with pytest.raises(rlmc.Refused, match="is open in a spreadsheet"):
        rlmc.review(sorting, TEXTS, rows=7, out=name, model=model)
    lock.unlink()
    Path(name).write_bytes(edited := Path(name).read_bytes() + b"\n")
    with pytest.raises(rlmc.Refused, match="may hold someone's corrections"):
        rlmc.review(sorting, TEXTS, rows=7, out=name, model=model)
    assert (Path(name).read_bytes(), len(sent)) == (edited, 6)


def test_a_sheet_that_is_saved_during_the_run_is_kept():
    def answer(text):
        Path("sheet.csv").write_text("mine")
        return parity(text)

    with pytest.raises(rlmc.Error, match="not replaced"):
        rlmc.review(sorting, TEXTS, rows=5, out="sheet.csv", model=fake_model({"Parity": answer}))
    assert Path("sheet.csv").read_text() == "mine"


def test_a_workbook_has_drop_down_lists_however_long():
    names = [f"=team {n}, north" for n in range(300)]
    texts = ["=1+1", "007", " padded\r\nlines\x07 ", "long " * 8000]

    def program(P):
        teams = P.documents().map_llm("Which team? {text}", team=rlmc.Labels(names))
        return teams.filter_llm("Urgent? {team}")

    model = fake_model({"Which team": names[0], "Urgent": True})
    rlmc.review(program, texts, out="sheet.xlsx", model=model)
    book = openpyxl.load_workbook("sheet.xlsx")
    page, lists = book.worksheets
    assert [cell.value for cell in page[1]] == ["text", "text (cont. 2)", "team", "keep"]
    sources = {str(rule.sqref): rule.formula1 for rule in page.data_validations.dataValidation}
    assert sources == {"C2:C5": "choices!$A$1:$A$300", "D2:D5": "choices!$B$1:$B$2"}
    assert ([cell.value for cell in lists["A"]], lists.sheet_state) == (names, "hidden")
    assert {cell.data_type for cell in [*lists["A"], *page["A"], *page["C"]]} == {"s"}
    assert [round(page.row_dimensions[row].height) for row in (2, 4, 5)] == [18, 33, 409]
    for row in (3, 4, 5):
        page.cell(row, 3).value, page.cell(row, 3).data_type = names[299], "s"
    page["E1"], page["E2"] = "remark", "fine"
    book.save("sheet.xlsx")
    result = rlmc.run(program, texts, model=fake_model({}), corrections="sheet.xlsx")
    assert [row["team"] for row in result.value] == [names[0], *[names[299]] * 3]


def test_one_file_serves_eval_tune_and_corrections(save, command):
    truth = {row["text"]: row["kind"] for row in TABLE}
    source = (
        "import rlmc\n@rlmc.program\ndef kinds(P):\n    return P.lines()"
        ".map_llm('Sort this message. {text}', kind=rlmc.Labels(['spam', 'ham']))\n"
    )
    program, data = save("kinds.py", source), save("in.txt", "\n".join(truth))
    with World() as world:
        flags = ["--model", "openai/small", "--api-base", world.url, "--price", "1,1", "--json"]

        def call(*words):
            status, out, err = command(*words, *flags)
            assert status == 0, err
            return json.loads(out), err

        found, said = call("review", program, data, "--rows", 40, "--out", "sheet.csv")
        assert found["out"] == [{"file": "sheet.csv", "rows": 40}]
        assert "kind: Sort this message.\nOne of: spam, ham." in said
        sheet = read("sheet.csv")
        right = sum(row["kind"] == truth[row["text"]] for row in sheet)
        lines = [f"{row['text']};{truth[row['text']].title()}" for row in sheet]
        save("sheet.csv", "\r\n".join(["text;kind", *lines]))

        found, _ = call("eval", program, "sheet.csv")
        score = found["trials"][0]["score"]
        assert score["low"] < score["value"] == right / 40 < score["high"] < 1
        assert found["usage"]["calls"] == 0
        found, _ = call("run", program, data, "--corrections", "sheet.csv")
        assert found["corrected"] == 40
        found, _ = call("tune", program, "sheet.csv", "--instruction", HINT)
        assert found["after"]["value"] == 1


def test_it_has_a_record_like_any_run(listed, report):
    rlmc.review(sorting, TEXTS, rows=3, model=fake_model({"Parity": parity}))
    assert [(run["kind"], run["title"]) for run in listed()] == [("review", "sorting")]
    assert "_review_row" not in [cell.text for cell in report().find_all("th")]

import gzip
import io
import os
import sys
import zipfile
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI
from pptx.oxml.ns import nsdecls

import rlmc
from rlmc import Refused, load
from rlmc.sources import limits
from tests.sources.office import pdf, rewrite, run, word

pytestmark = pytest.mark.usefixtures("save")


def lines(path):
    return [row["text"] for row in load(path).lines().read()]


def slides(name, *titles):
    deck = pptx.Presentation()
    for title in titles:
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    deck.save(name)
    return deck


def test_word_keeps_headings_and_tables():
    document = docx.Document()
    document.add_heading("Agreement", 0)
    document.add_heading("Fees", 2)
    document.add_paragraph("Pay 1_000 *euros* & <more>.")
    document.add_paragraph("Rope", "List Bullet")
    table = document.add_table(2, 2)
    for cell, text in zip(table._cells, ["Item", "Price", "Oar", "5"], strict=True):
        cell.text = text
    document.save("a.docx")
    assert lines("a.docx") == [
        *("# Agreement", "## Fees", "Pay 1_000 *euros* & <more>.", "- Rope"),
        *("| Item | Price |", "| --- | --- |", "| Oar | 5 |"),
    ]
    os.rename("a.docx", "export")
    assert lines("export")[0] == "# Agreement"
    with pytest.raises(Refused, match="no rows"):
        load("export").rows()


def test_tracked_changes_are_accepted_and_fields_keep_their_text():
    deleted = "<w:del><w:r><w:delText>900</w:delText></w:r></w:del>"
    word(
        "a.docx",
        f"{run('The fee is ')}{deleted}<w:ins>{run('1200')}</w:ins>",
        f"<w:moveFrom>{run('old ')}</w:moveFrom>{run('place ')}<w:moveTo>{run('new')}</w:moveTo>",
        f'{run("See clause ")}<w:fldSimple w:instr="REF a">{run("4.2")}</w:fldSimple>',
        f"{run('Shown')}<w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>",
        "<m:oMathPara><m:oMath><m:r><m:t>x=2</m:t></m:r></m:oMath></m:oMathPara>",
    )
    assert lines("a.docx") == ["The fee is 1200", "place new", "See clause 4.2", "Shown", "x=2"]


def test_footnotes_follow_the_text():
    def mark(id):
        return f'<w:r><w:footnoteReference w:id="{id}"/></w:r>'

    notes = "".join(
        f'<w:footnote w:id="{id}"><w:p>{run(text)}</w:p></w:footnote>'
        for id, text in [(7, "Net of tax."), (9, "Or later.")]
    )
    word("a.docx", run("Pay 300") + mark(7) + run(" in May") + mark(9), footnotes=notes)
    assert lines("a.docx") == ["Pay 300[1] in May[2]", "[1] Net of tax.", "[2] Or later."]


def test_clauses_have_the_numbers_that_word_shows():
    levels = [("upperRoman", "Article %1", ""), ("decimal", "%1.%2", "<w:isLgl/>")]
    rules = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{style}"/>{more}'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (style, text, more) in enumerate([*levels, ("lowerLetter", "(%3)", "")])
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="0">{rules}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{id}"><w:abstractNumId w:val="0"/>{more}</w:num>'
        for id, more in [(1, ""), (2, restart)]
    )

    def item(depth, id=1, more="", text="x"):
        place = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{id}"/></w:numPr>'
        return f"<w:pPr>{place}{more}</w:pPr>{text and run(text)}"

    deleted = item(1, more="<w:rPr><w:del/></w:rPr>", text="")
    items = [item(0), item(1), item(2), item(2), run("Between"), deleted, item(1), item(2)]
    word("a.docx", *items, item(0), item(1), item(0, 2), item(0, 2), numbering=numbering)
    assert [line.removesuffix(" x") for line in lines("a.docx")] == [
        *("Article I", "1.1", "(a)", "(b)", "Between", "1.2", "(a)"),
        *("Article II", "2.1", "Article IX", "Article X"),
    ]


def test_a_slide_is_a_page_with_its_notes(caplog):
    deck = slides("a.pptx", "Risks", "", "Sales")
    first, _, last = deck.slides
    first.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Ice\vFog"
    first.notes_slide.notes_text_frame.text = "Speak slowly."
    last.shapes.add_table(1, 2, 0, 0, 9, 9).table.cell(0, 1).text = "Oil"
    data = CategoryChartData()
    data.categories = ["May", "June"]
    data.add_series("Barrels", [0, 2.5])
    last.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data)
    deck.save("a.pptx")
    assert [(row["page"], row["text"]) for row in load("a.pptx").pages().read()] == [
        (1, "# Risks\n\nIce\nFog\n\nNotes: Speak slowly."),
        (2, None),
        (3, "# Sales\n\n|  | Oil |\n\n|  | May | June |\n| Barrels | 0 | 2.5 |"),
    ]
    assert "1 slide of 3, from slide 2" in caplog.text


def test_a_folder_names_each_file_that_it_cannot_read(save):
    save("d/good.txt", "kept")
    whole = Path(word("whole.docx", run("x"))).read_bytes()
    causes = {
        save("d/cut.docx", whole[:2000]): "damaged",
        save("d/locked.pptx", b"\xd0\xcf\x11\xe0" + bytes(600)): "password",
        pdf("d/locked.pdf", "One", password="word"): "password",
        save("d/broken.pdf", b"%PDF-1.4\n"): "damaged",
        pdf("d/scan.pdf", ""): "OCR",
        word("d/blank.docx"): "no text",
        save("d/cut.txt.gz", gzip.compress(b"line\n" * 100)[:-9]): "cut short",
        save("d/note.eml", "just some words"): "not an email",
        save("d/cut.xlsx", whole[:2000]): "damaged",
    }
    result = rlmc.run(lambda P: P.documents(), load("d"))
    assert [row["text"] for row in result.value] == ["kept"]
    assert len(result.notes) == len(causes)
    for name, cause in causes.items():
        assert any(name in note and cause in note for note in result.notes), name
    for name in "d/cut.docx", "d/locked.pptx", "d/note.eml":
        with pytest.raises(Refused, match=causes[name]):
            load(name).lines()


def test_rows_of_a_folder_leave_out_a_damaged_table(save):
    save("d/a.csv", "n,m\n1,2\n")
    save("d/b.xlsx", b"PK\3\4" + bytes(99))
    result = rlmc.run(lambda P: P.rows(), load("d"))
    assert result.value == [{"n": 1, "m": 2}] and "d/b.xlsx" in result.notes[0]


@pytest.mark.parametrize("name", ["a.docx", "a.pptx", "a.xlsx", "a.html.gz", "a.eml.gz"])
def test_an_archive_bomb_is_refused(save, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_UNPACKED", 1_000_000)
    word("a.docx")
    slides("a.pptx")
    openpyxl.Workbook().save("a.xlsx")
    if name.endswith("gz"):
        save(name, gzip.compress(b" " * 2_000_000))
    else:
        rewrite(name, {"filling": b" " * 9_000_000})
    with pytest.raises(Refused, match="unpacks to more than"):
        load(name).lines()


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("a.docx", "word/document.xml"),
        ("a.pptx", "ppt/slides/slide1.xml"),
        ("a.xlsx", "xl/worksheets/sheet1.xml"),
    ],
)
def test_no_external_entity_is_read(save, name, part):
    word("a.docx", run("HERE"))
    slides("a.pptx", "HERE")
    book = openpyxl.Workbook()
    book.active["A1"] = 12345
    book.save("a.xlsx")
    entity = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{Path(save("s.txt", "777")).absolute().as_uri()}">]>'

    def with_entity(xml):
        body = xml.partition(b"?>")[2] if xml.startswith(b"<?xml") else xml
        assert b"HERE" in body or b"12345" in body
        return entity.encode() + body.replace(b"HERE", b"&e;").replace(b"12345", b"&e;")

    os.mkdir("d")
    os.rename(rewrite(name, {part: with_entity}), f"d/{name}")
    assert "777" not in load("d").text()


def test_a_link_gives_its_words_and_is_not_followed():
    document = docx.Document()
    id = document.part.relate_to("http://127.0.0.1:9/x", "hyperlink", is_external=True)
    document.save(saved := io.BytesIO())
    word("a.docx", f'<w:hyperlink r:id="{id}">{run("the terms")}</w:hyperlink>')
    with zipfile.ZipFile(saved) as linked:
        part = "word/_rels/document.xml.rels"
        assert lines(rewrite("a.docx", {part: linked.read(part)})) == ["the terms"]


def test_without_the_extra_a_folder_is_still_read(save, monkeypatch):
    save("d/a.txt", "kept")
    word("d/b.docx", run("x"))
    monkeypatch.setitem(sys.modules, "mammoth", None)
    result = rlmc.run(lambda P: P.documents().count(), load("d"))
    assert result.value == 1 and "pip install '.[office]'" in result.notes[0]
    with pytest.raises(Refused, match="office"):
        load("d/b.docx").lines()


def test_the_text_of_a_diagram_is_read():
    deck = slides("a.pptx", "Steps")
    slide = deck.slides[0].part
    xml = f"<d {nsdecls('a')}><a:p><a:r><a:t>Row</a:t></a:r><a:r><a:t>ing</a:t></a:r></a:p></d>"
    part = Part(PackURI("/ppt/diagrams/data1.xml"), CONTENT_TYPE.XML, slide.package, xml.encode())
    slide.relate_to(part, RELATIONSHIP_TYPE.DIAGRAM_DATA)
    deck.save("a.pptx")
    assert lines("a.pptx") == ["# Steps", "Rowing"]

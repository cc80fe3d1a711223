"""Pictures as input and output, and the text that OCR gives them."""

import csv
import json
import shutil
from pathlib import Path

import pypdf
import pytest
from PIL import Image, ImageDraw

import rlmc
from rlmc.sources.formats import ocr
from rlmc.testing import fake_model
from tests.pictures import COLOURS, Seeing, album, colour_of, picture
from tests.sources.office import pdf

LABEL = f'P.images().map_llm("Which colour? {{image}}", colour=rlmc.Labels({COLOURS}))'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model():
    return fake_model({"colour": colour_of})


@pytest.fixture
def recognised(monkeypatch):
    """Stands in for the engine, which takes seconds, and lists the pages that it was given."""
    pages = []
    monkeypatch.setattr(ocr, "_recognise", lambda _, page: pages.append(page) or f"Total: {page}")
    return pages


def colours(P):
    return P.images().map_llm("Which colour? {image}", colour=rlmc.Labels(COLOURS))


def test_pictures_and_texts_in_one_folder_each_go_to_their_own_views():
    album(2)
    Path("album/notes.txt").write_text("Some notes.")
    Path("album/torn.jpg").write_bytes(b"\xff\xd8\xff\xe0")
    texts = rlmc.run(lambda P: P.lines().select("text"), Path("album"))
    assert texts.value == [{"text": "Some notes."}] and "--ocr" in texts.notes[0]
    found = rlmc.run(lambda P: P.images().select(name="image.file"), Path("album"))
    assert [Path(row["name"]).name for row in found.value] == ["00.png", "01.png", "torn.jpg"]
    assert "torn.jpg is damaged" in found.notes[0] and "notes.txt" in found.notes[1]


def test_a_view_of_the_wrong_kind_says_what_to_use():
    with pytest.raises(rlmc.Refused, match=r"image\(COLUMN\)"):
        rlmc.run(lambda P: P.images(), [{"path": "a.png"}])
    for name in picture("a.png"), picture("scan.pdf"):
        with pytest.raises(rlmc.Refused, match="--ocr"):
            rlmc.run(lambda P: P.pages(), rlmc.load(name))


def test_a_picture_is_written_as_its_path_and_reported_as_a_thumbnail(command):
    import pyarrow.parquet

    name = picture('album/"><b>.png', "blue")
    with Seeing() as provider:
        words = "run", "-e", LABEL, "album", *provider.flags()
        assert json.loads(command(*words, "--json")[1])["value"][0]["image"] == name
        for out in "a.csv", "a.parquet", "a.xlsx":
            status, _, said = command(*words, "--out", out)
            assert status == 0 and "Written as text" not in said
    [row] = csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines())
    assert (row["image"], row["colour"]) == (name, "blue")
    assert pyarrow.parquet.read_table("a.parquet")["image"].to_pylist() == [name]
    shutil.rmtree("album")
    assert command("report", "--out", "a.html")[0] == 0
    page = Path("a.html").read_text("utf-8")
    assert '<img src="data:image/jpeg;base64,/9j/' in page and '"><b>.png' not in page


def test_streams_sorts_and_explain(model):
    expected = album(9)
    rows = rlmc.stream(
        lambda P: colours(P).sort("file", descending=True), Path("album"), model=model
    )
    assert [(row["colour"], colour_of(row["image"])) for row in rows] == [
        (colour, colour) for colour in reversed(expected)
    ]
    with Seeing() as provider:
        plan = rlmc.explain(colours, Path("album"), model=provider.model("gpt-4o"))
    assert plan.estimate.calls == 2 and 9 * 255 < plan.estimate.input_tokens < 9 * 255 + 500


def test_a_review_of_pictures_can_be_scored_and_used_as_corrections(model):
    album(2)
    table = [
        {"image": "album/00.png", "colour": "blue"},
        {"image": "album/01.png", "colour": "lime"},
    ]
    assert rlmc.evaluate(colours, table, model=model).score.value == 0.5
    result = rlmc.run(colours, Path("album"), model=model, corrections=table[:1])
    assert [row["colour"] for row in result.value] == ["blue", "lime"]
    with pytest.raises(rlmc.Refused, match="picture"):
        rlmc.tune(colours, table * 10, model=model)


def test_no_classifier_is_trained_on_pictures(model):
    expected = album(3)
    result = rlmc.run(colours, Path("album"), model=model, accuracy=0.9)
    assert [row["colour"] for row in result.value] == expected and "pictures" in result.notes[0]
    with pytest.raises(rlmc.Refused, match="learns from text"):
        rlmc.run(lambda P: colours(P).using(accuracy=0.9), Path("album"), model=model)


def test_ocr_reads_a_label_and_its_amount_as_one_line():
    scan = Image.new("RGB", (420, 420), "white")
    ImageDraw.Draw(scan).text((10, 10), "Total", "black", font_size=32)
    ImageDraw.Draw(scan).text((300, 12), "86.50", "black", font_size=32)
    scan.save("scan.png")
    result = rlmc.run(lambda P: P.lines().select("text"), rlmc.load("scan.png", ocr=True))
    assert result.value == [{"text": "Total 86.50"}] and "OCR read scan.png" in result.notes[0]


def test_ocr_reads_only_pages_without_text_and_only_once(recognised, command):
    writer = pypdf.PdfWriter()
    for name in pdf("typed.pdf", "Typed"), picture("scan.pdf"), "scan.pdf":
        writer.append(name)
    writer.write("mixed.pdf")
    shutil.copy("mixed.pdf", "copy.pdf")
    for name in "mixed.pdf", "copy.pdf":
        result = rlmc.run(lambda P: P.pages(), rlmc.load(name, ocr=True))
        assert [row["text"] for row in result.value] == ["Typed", "Total: 2", "Total: 3"]
        assert result.notes == [f"OCR read pages 2-3 of {name}. It can misread."]
    assert recognised == [2, 3]
    command("cache", "clear")
    assert "Total: 3" in command("run", "-e", "P.search('3')", "copy.pdf", "--ocr")[1]
    assert recognised == [2, 3, 2, 3]


def lines(P):
    return P.lines().filter_llm("Paid? {text}")


@pytest.mark.parametrize("cache", ["mine", False])
@pytest.mark.parametrize(
    "read",
    [
        lambda scan, **options: rlmc.run(lines, scan, **options),
        lambda scan, **options: rlmc.explain(lines, scan, **options),
        lambda scan, **options: list(rlmc.stream(lines, scan, **options)),
        lambda scan, **options: rlmc.review(lines, scan, **options),
        lambda scan, **options: rlmc.ask("How many?", scan, **options),
    ],
    ids=["run", "explain", "stream", "review", "ask"],
)
def test_ocr_keeps_its_texts_where_the_cache_option_says(recognised, read, cache):
    model = fake_model({"How many?": "```python\nFinal = len(P)\n```", "Paid?": True})
    name = picture("a.png")
    for _ in range(2):
        read(rlmc.load(name, ocr=True), model=model, cache=cache)
    assert recognised == ([1] if cache else [1, 1])
    assert [path.parts[0] for path in Path().rglob("1.txt")] == (["mine"] if cache else [])


def test_ocr_reads_a_damaged_text_again_and_works_where_it_cannot_write(recognised):
    name = picture("a.png")
    assert rlmc.load(name, ocr=True).text().strip() == "Total: 1"
    [kept] = Path("cache").rglob("1.txt")
    kept.write_bytes(b"\xff")
    assert rlmc.load(name, ocr=True).text().strip() == "Total: 1"
    shutil.rmtree(kept.parent)
    kept.parent.touch()
    assert rlmc.load(name, ocr=True).text().strip() == "Total: 1"
    assert recognised == [1, 1, 1]


def test_a_quote_from_a_scan_is_checked_and_placed(recognised):
    model = fake_model({"Read": {"total": 1, "total_quote": "total: 1"}})
    program = lambda P: P.documents().extract_llm("Read. {text}", total=int)  # noqa: E731
    [row] = rlmc.run(program, rlmc.load(picture("a.pdf"), ocr=True), model=model).value
    assert (row["total_quote"].text, row["total_quote"].page) == ("Total: 1", 1)


def test_a_store_takes_pictures_in_only_with_ocr(recognised, command):
    album(1)
    assert "0 added" in "".join(command("index", "store", "album")[1:])
    assert "1 added" in "".join(command("index", "store", "album", "--ocr")[1:])

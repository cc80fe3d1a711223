import bz2
import gzip
import lzma
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlmc import Error, Refused
from rlmc.inputs import as_source, load
from rlmc.sources import document, limits, patterns
from rlmc.tokens import count_tokens

TEXT = "Café “one”\n\n  two\u2028still\x0ctwo\n \t\nthree"


def column(table, name="text"):
    return [row[name] for row in table.read()]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_lines_say_where_they_came_from(save, ending, encoding, pack):
    table = load(save("a.log", pack(TEXT.replace("\n", ending).encode(encoding)))).lines()
    assert table.count == 3
    assert list(table.read()) == [
        {"text": "Café “one”", "file": "a.log", "line": 1, "offset": 0},
        {"text": "  two\u2028still\x0ctwo", "file": "a.log", "line": 3, "offset": 12},
        {"text": "three", "file": "a.log", "line": 5, "offset": 31},
    ]


def test_a_line_ending_split_between_blocks_is_one_ending(save):
    text = "x" * (document.BLOCK - 1) + "\r\ny"
    assert column(as_source(text).lines(), "line") == [1, 2]
    assert column(load(save("a.txt", text)).lines(), "line") == [1, 2]


def test_a_late_windows_byte_decides_the_encoding(save, caplog):
    source = load(save("a.txt", b"plain\n" * 50_000 + b"\x93\xa35\x94 \x81"))
    assert column(source.lines())[-1] == "“£5” \x81"
    assert caplog.text.count("cp1252") == 1


def test_one_stray_byte_does_not_garble_a_utf8_file(save, caplog):
    source = load(save("a.txt", "naïve 日本\n".encode() + b"caf\xe9\n"))
    assert column(source.lines()) == ["naïve 日本", "café"]
    assert "line 2" in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("これは日本語の文章です。".encode("shift_jis"), {}, "--encoding"),
        (b"ok\ncaf\xe9", {"encoding": "utf-8"}, "line 2: this is not valid utf-8"),
        ("cut short".encode("utf-16")[:-1], {}, "not valid utf-16"),
        (gzip.compress(b"line\n" * 100_000, mtime=0)[:-20], {}, "cut short"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", {}, "binary"),
        (b"\0\1\2\3", {}, "binary"),
        (b"ID3\4\0\0\0\0\0\x16TSSE\0\0\0\x0c" + b"\xff\xf3\x80\xc4UUUU" * 50, {}, "binary"),
        (("a" + "これは日本語の文章です。\n" * 20_000).encode("shift_jis"), {}, "--encoding cp932"),
        ("имя,город\nИван,Москва\nОльга,Казань\n".encode("cp1251"), {}, "--encoding cp1251"),
        ("這是一個測試檔案，繁體中文。\n".encode("big5") * 10, {}, "neither UTF-8 nor Western"),
    ],
    ids=range(10),
)
def test_unreadable_text_is_refused_when_the_view_is_built(save, content, options, message):
    with pytest.raises(Refused, match=message):
        load(save("a.txt", content), **options).chunks(100, 0, None)


def test_only_chunks_take_text_past_the_row_limit(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW", 1000)
    source = load(save("a.txt", "short\n" + "word " * 30_000))
    for view in source.lines, source.documents, lambda: source.grep("x", 0, False):
        with pytest.raises(Refused, match=r"1,000 characters.*chunks"):
            view()
    assert " ".join(column(source.chunks(200, 0, None))).split() == ["short"] + ["word"] * 30_000


def test_grep_gives_each_matching_line_with_its_surroundings():
    source = as_source("Error a\nb\n\nc error 7\nd")
    assert list(source.grep(r"error \w$", 1, True).read()) == [
        {"text": "Error a\nb", "file": None, "line": 1, "offset": 0, "match": "Error a"},
        {"text": "\nc error 7\nd", "file": None, "line": 4, "offset": 10, "match": "error 7"},
    ]
    assert column(source.grep("error", 0, False)) == ["c error 7"]
    assert column(source.grep("^d", 99, False)) == [source.text()]
    with pytest.raises(Refused, match="regular expression"):
        source.grep("(", 0, False)


def test_a_pattern_that_backtracks_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.01)
    source, endless = as_source("a" * 80 + "!"), "^(a|aa)+$"
    with pytest.raises(Error, match="Simplify"):
        list(source.grep(endless, 0, False).read())
    with pytest.raises(Error, match="Simplify"):
        source.chunks(100, 0, endless)


def test_chunks_end_at_paragraphs_then_sentences():
    paragraph = "Mr. Lee came home late that night. He was tired\nand he slept. It rained."
    text = "\n\n".join([paragraph] * 3)
    size = count_tokens(paragraph)
    assert column(as_source(text).chunks(size + 8, 0, None)) == [paragraph] * 3
    assert column(as_source(text).chunks(size * 4, 0, None)) == [text]
    assert column(as_source(paragraph).chunks(13, 0, None)) == [
        "Mr. Lee came home late that night.",
        "He was tired\nand he slept. It rained.",
    ]


def test_chunks_keep_the_lines_of_a_log_whole():
    lines = [f"12:{n:02} Disk failed. Retrying on node {n}" for n in range(60)]
    chunks = column(as_source("\n".join(lines)).chunks(70, 0, None))
    assert "\n".join(chunks).split("\n") == lines


def test_overlap_repeats_whole_sentences():
    text = " ".join(f"Sentence number {n} ends here." for n in range(50))
    chunks = column(as_source(text).chunks(40, 10, None))
    assert len(chunks) > 5
    for before, after in pairwise(chunks):
        assert before.endswith(after[: after.index(".") + 1]) and after.startswith("Sentence")


@pytest.mark.parametrize("at", [r"^## Part \d+", r"Part \d+", r"\n\n## ", r"^(?=## )"])
def test_no_chunk_crosses_a_heading(at):
    parts = [f"## Part {n}: title\n" + f"About {n}. " * (n * 37 % 900) for n in range(40)]
    text = "Preface\n\n" + "\n\n".join(parts)
    first, *rows = as_source(text).chunks(400, 20, at).read()
    assert (first["text"], first["heading"]) == ("Preface", None)
    assert len({row["heading"] for row in rows}) == 40
    for row in rows:
        (number,) = set(re.findall(r"\d+", row["text"]))
        assert row["heading"] == f"## Part {number}: title"
        assert text.startswith(row["text"], row["offset"])


PIECES = [
    "word",
    " ",
    " ",
    ". ",
    "The",
    "\n",
    "\r\n",
    "\r",
    "\n\n",
    "# h",
    "日本。",
    "🦜",
    "x" * 90,
]
TEXTS = st.lists(st.sampled_from([*PIECES, " " * 200, "\u3000"]), max_size=60).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXTS, st.integers(4, 40), st.integers(0, 39), st.sampled_from([None, "^#", "The", "$"]))
def test_chunks_fit_and_lose_nothing(text, tokens, overlap, at):
    overlap, covered = overlap % tokens, 0
    for row in as_source(text).chunks(tokens, overlap, at).read():
        start, end = row["offset"], row["offset"] + len(row["text"])
        assert text[start:end] == row["text"] and row["text"].strip()
        assert count_tokens(row["text"]) <= tokens
        assert row["line"] == len(re.split("\r\n|\r|\n", text[:start]))
        assert not text[covered:start].strip() and end > covered
        assert count_tokens(text[start:covered]) <= overlap
        covered = end
    assert not text[covered:].strip()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(TEXTS, st.integers(1, 9))
def test_the_size_of_a_block_changes_nothing(text, block):
    def views():
        source = as_source(text)
        tables = source.lines(), source.grep("word", 2, False), source.chunks(12, 3, "^# h")
        return [list(table.read()) for table in tables]

    expected = views()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(document, "BLOCK", block)
        assert views() == expected


@pytest.mark.parametrize("mark", "۔؟।։።။。")
def test_chunks_end_at_any_scripts_full_stop(mark):
    text = " ".join(f"یہ جملہ نمبر {n} ہے اور یہاں ختم ہوتا ہے{mark}" for n in range(30))
    chunks = column(as_source(text).chunks(50, 0, None))
    assert len(chunks) > 5 and all(chunk.endswith(mark) for chunk in chunks)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("BM is a name\n\x1b[31mred\x1b[0m café\n", "utf-8"),
        ("BM is a name\n\x1b[31mred\x1b[0m café\n", "cp1252"),
        ("a log that a crash cut short\n" * 9 + "\0\0\x1b[0m", "utf-8"),
        ("„groß“ und «\u00a0café\u00a0»", "cp1252"),
        ("x" * (document.BLOCK - 1) + "é", "utf-8"),
        ("一二三四五", "utf-16"),
        ("name,n\nCa\0fé,1\nZoë,2\n", "utf-8"),
        ("a,b\n", "utf-16-le"),
        ("BMI,name,n\n0,Superuser,47.68\n1,für,12.07\n2,de,25.44\n", "utf-16-be"),
        ("BMI,name\n21,Zoë\n", "cp1252"),
        ("café", "cp1252"),
        ("id,amt\n" + "".join(f"{n},£{n}.00,{n}°C\n" for n in range(50)), "cp1252"),
        ("so " + "😀 ok " * 40_000, "utf-16"),
        ("so, " + "😀 ok " * 40_000, "utf-16"),
    ],
    ids=range(14),
)
def test_text_that_could_mislead_a_guess(save, text, encoding):
    assert load(save("a.txt", text, encoding)).text() == text


def test_a_stray_byte_early_in_a_utf8_file(save):
    assert load(save("a.txt", b"caf\xe9\n" + "naïve ".encode() * 9)).text().split()[:2] == [
        "café",
        "naïve",
    ]

import csv
import gzip
import io
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlmc import Error, Refused
from rlmc.inputs import as_source, load
from rlmc.sources import limits

PLAIN = 'name,age,note\nJosé,31,"tea, no milk"\nAnn,4,\n'
PEOPLE = [
    {"name": "José", "age": 31, "note": "tea, no milk"},
    {"name": "Ann", "age": 4, "note": None},
]


@pytest.fixture
def rows(save):
    def rows(content, name="t.csv", **options):
        table = load(save(name, content), **options).rows()
        found = list(table.read())
        assert table.count == len(found)
        assert all(list(row) == list(table.schema) for row in found)
        return found

    return rows


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN + "\x1a",
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\r\n"),
        *(PLAIN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        PLAIN.encode("cp1252"),
        gzip.compress(PLAIN.encode(), mtime=0),
        *(f"name{d}age{d}note\nJosé{d}31{d}tea, no milk\nAnn{d}4{d}\n" for d in ";\t|"),
        "sep=:\nname:age:note\nJosé:31:tea, no milk\nAnn:4:\n",
        f"Members\n{PLAIN}",
        f"Members,,\nExported today,,\n,,\n{PLAIN}",
        f"Members, as of today\n\n{PLAIN}",
        f"Club,Chess\nYear,2024\n{PLAIN}",
        f"# made by a script, at night, alone\n{PLAIN}",
        f"```csv\n{PLAIN}```\n",
        PLAIN.replace("\n", "\n\n,,\n"),
        PLAIN.replace("\n", ",,\n"),
        PLAIN.replace("name,age,note", " name , age,note\u00a0"),
        PLAIN.replace("Ann", "name,age,note\nAnn"),
        'name, age, note\nJosé, 31, "tea, no milk"\nAnn, 4,\n',
        "'name','age','note'\n'José',31,'tea, no milk'\n'Ann',4,''\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(rows, content):
    assert rows(content) == PEOPLE


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (f"Members\n{PLAIN}", "line 2 is the header"),
        (PLAIN.encode("cp1252"), "--encoding"),
        (f"{PLAIN}Bo\n", "1 row, from line 4, has too few cells"),
        (f"{PLAIN}Total,35,\n", "line 4 looks like a total"),
        (f"{PLAIN}Bo,n/a,\n", "'age' stays text, because 'n/a' is not a number"),
        (PLAIN + PLAIN, "the header over again"),
    ],
)
def test_whatever_is_assumed_is_said_once(rows, caplog, content, told):
    rows(content)
    assert caplog.text.count(told) == 1


def test_files_put_end_to_end(rows):
    for marked in f"\ufeff{PLAIN}", "\ufeff" + PLAIN.replace("name", '"name"'):
        assert rows(marked * 2) == PEOPLE * 2
    reordered = "name,city\nAl,Rome\ncity,name\nOslo,Bo\n"
    with pytest.raises(Refused, match=r"line 3 .* another order.*--header 1"):
        rows(reordered)
    assert len(rows(reordered, header=1)) == 3


def test_a_plain_file_needs_no_notice(rows, caplog):
    rows(PLAIN)
    assert not caplog.text


@pytest.mark.parametrize(
    ("delimiter", "cells", "values"),
    [
        (",", ["1", "-20", " 3 ", "", "0"], [1, -20, 3, None, 0]),
        (",", ["1", "2.5", ".5", "1e-05", "1.50E+03"], [1.0, 2.5, 0.5, 0.00001, 1500.0]),
        (",", ["19.90", "5.00", "7"], [19.9, 5.0, 7.0]),
        (",", ["1.234", "5.678"], [1.234, 5.678]),
        (",", ['"1,234.50"', "2.25"], [1234.5, 2.25]),
        (",", ['"1,234,567"', "8"], [1234567, 8]),
        (",", ["1234567890123456789"], [1234567890123456789]),
        (",", ["0.30000000000000004"], [0.30000000000000004]),
        (";", ["1,50", "-0,25", "3,0"], [1.5, -0.25, 3.0]),
        (";", ["1.234,50", "1 000,00"], [1234.5, 1000.0]),
        (";", ["1.5", "2"], [1.5, 2.0]),
        ("\t", ["1,5", "2,10"], [1.5, 2.1]),
    ],
)
def test_numbers(rows, delimiter, cells, values):
    found = rows(f"k{delimiter}v\n" + "".join(f"x{delimiter}{cell}\n" for cell in cells))
    assert repr([row["v"] for row in found]) == repr(values)


@pytest.mark.parametrize(
    "cells",
    [
        ["08123", "10115"],
        ["+4917012345"],
        ["-0"],
        ["12345678901234567890123"],
        ["9" * 5000],
        ["9007199254740993", "0.5"],
        ["0.12345678901234567890"],
        ["1.9", "1.10"],
        ["12E3"],
        ["1.0e999"],
        ["1_000"],
        ["٣"],
        ["nan", "inf"],
        ["192.168.100.200"],
        ["1.5", "2,5"],
        ["1\x1e2"],
        ["1.234", "5"],
        ["1,234", "5"],
        ["7"] * 1000 + ["007"],
    ],
    ids=lambda cells: cells[-1][:20],
)
def test_what_a_number_would_change_stays_text(rows, cells):
    assert [row["v"] for row in rows("k;v\n" + "".join(f"x;{c}\n" for c in cells))] == cells


def test_the_decimal_mark_comes_from_another_column_or_the_user(rows, caplog):
    assert rows("a;b\n1.234;0,5\n") == [{"a": 1234, "b": 0.5}]
    assert rows('a,b\n"1,234","1,5"\n') == [{"a": "1,234", "b": "1,5"}]
    assert caplog.text.count("--decimal") == 2
    assert rows('a,b\n"1,234","1,5"\n', decimal=",") == [{"a": 1.234, "b": 1.5}]
    assert rows('a,b\n"1,234",1.10\n1,1.9\n', decimal=".")[0] == {"a": 1234, "b": 1.1}


def test_every_column_gets_a_name_of_its_own(rows):
    assert rows(",a,a,a_2,,\n0,w,x,y,z,\n") == [
        {"column_1": 0, "a": "w", "a_3": "x", "a_2": "y", "column_5": "z"}
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", []),
        ("\n \n", []),
        ("a,b\n", []),
        ('text\n"a, b"\nc; d\ne, f\ng\n', [{"text": t} for t in ("a, b", "c; d", "e, f", "g")]),
        ("text\na, b\nc, d, e\n", [{"text": "a, b"}, {"text": "c, d, e"}]),
        ("price\n1,5\n2,25\n", [{"price": 1.5}, {"price": 2.25}]),
        ("Memo\n\na;b\nc;d, e\nf;g, h\n", [{"a": "c", "b": "d, e"}, {"a": "f", "b": "g, h"}]),
        ("land,2020,2021\nPeru,1,2\n", [{"land": "Peru", "2020": 1, "2021": 2}]),
        ("#,a\n1,#x\n", [{"#": 1, "a": "#x"}]),
        (",a\n0,x\n", [{"column_1": 0, "a": "x"}]),
        ("a,\nx,1\n", [{"a": "x", "column_2": 1}]),
        ('a,b\r\n"x\r\ny"," z "\r\n', [{"a": "x\r\ny", "b": " z "}]),
        ('a,b\n5" nail,"say ""hi"""\n', [{"a": '5" nail', "b": 'say "hi"'}]),
        ('a,b\nx,"say \\"hi\\" now"\n', [{"a": "x", "b": 'say "hi" now'}]),
        ('a\tb\nx\t"Hi" she said\n', [{"a": "x", "b": '"Hi" she said'}]),
        (f"a,b\nx,{'y' * 500_000}\n", [{"a": "x", "b": "y" * 500_000}]),
    ],
    ids=range(16),
)
def test_odd_but_clear_tables(rows, content, expected):
    assert rows(content) == expected


@pytest.mark.parametrize(
    ("content", "flag", "options", "first"),
    [
        ("Ann,31\nBo,4\n", "--header 0", {"header": 0}, {"column_1": "Ann", "column_2": 31}),
        ("ok,a\nok,b\nok,c\n", "--header 0", {"header": 0}, {"column_1": "ok", "column_2": "a"}),
        ("Memo,x\na,b,c\nd,e,f\n", "--header 2", {"header": 2}, {"a": "d", "b": "e", "c": "f"}),
        ("Our list, new\n\na,b\nc,d\n", "--header 3", {"header": 3}, {"a": "c", "b": "d"}),
        ("My text\na, b\nc, d\n", "--header 1", {"header": 1}, {"My text": "a, b"}),
        ("Memo\na, b\nc, d\n", "--header 2", {"header": 2}, {"a": "c", "b": "d"}),
        ('a,b\nC:\\x,"\\"d"\n', "--quote none", {"quote": "none"}, {"a": "C:\\x", "b": '"\\"d"'}),
        ("a;b,c\nd;e,f\n", "--delimiter ';'", {"delimiter": ";"}, {"a": "d", "b,c": "e,f"}),
        ('a,b\nc,"d\ne,f\n', "--quote none", {"quote": "none"}, {"a": "c", "b": '"d'}),
        ('a\tb\nc\t"d\ne\tf"\n', "--quote none", {"quote": "none"}, {"a": "c", "b": '"d'}),
        ("имя\nИрина\n".encode("cp1251"), "--encoding", {"encoding": "cp1251"}, {"имя": "Ирина"}),
    ],
)
def test_an_unclear_file_names_the_option_that_settles_it(rows, content, flag, options, first):
    with pytest.raises(Refused, match=flag):
        rows(content)
    assert rows(content, **options)[0] == first


def test_a_bad_last_line_is_refused_before_any_row_is_read(save):
    with pytest.raises(Refused, match="line 5002 has 3 cells"):
        load(save("t.csv", "a,b\n" + "1,2\n" * 5000 + "1,2,3\n")).rows()


def test_prose_is_not_a_table(rows):
    with pytest.raises(Refused, match=r"P\.lines\(\)"):
        rows("It was late, and cold.\nWe left.\nNobody spoke.\n", "t.txt")
    assert rows(PLAIN, "t.txt") == PEOPLE


def test_a_long_line_is_refused(rows, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW", 100_000)
    with pytest.raises(Refused, match="line 2 is longer than 100,000"):
        rows("a,b\n1," + "x" * 300_000)


def test_several_files_agree_on_columns_and_types(save, caplog):
    save("d/1.csv", "zip,n\n10115,1\n")
    save("d/2.csv", "n,zip,more\n2.5,08123,\n")
    save("d/README.md", "About these files")
    table = load("d").rows()
    assert table.schema == {"zip": str, "n": float, "more": Any}
    assert list(table.read()) == [
        {"zip": "10115", "n": 1, "more": None},
        {"zip": "08123", "n": 2.5, "more": None},
    ]
    assert "README.md" in caplog.text and "lacks more" in caplog.text


def test_a_changed_file_is_noticed(save):
    source = load(save("t.csv", "a\n1\n"))
    before = source.rows()
    save("t.csv", "a\nword\n")
    with pytest.raises(Error, match="changed"):
        list(before.read())
    assert list(source.rows().read()) == [{"a": "word"}]


CELLS = st.text('ab é,;|\t"\n\r\\#1.', max_size=6).map(lambda text: f"x{text}")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=5), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_is_read_back_or_refused(body, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("p", "q", "r"), *body])
    try:
        found = list(as_source(text.getvalue()).rows().read())
    except Refused as refusal:
        assert "--" in str(refusal)
    else:
        assert found == [dict(zip("pqr", row, strict=True)) for row in body]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("a1 ,,;\t\"\n\n\r\\#.-e\0'{[", max_size=30))
def test_any_text_gives_rows_of_the_schema_or_a_refusal(text):
    try:
        table = as_source(text).rows()
    except Refused:
        return
    found = list(table.read())
    assert len(found) == table.count
    assert all(list(row) == list(table.schema) for row in found)

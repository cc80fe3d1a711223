"""`P.grep(pattern, window=n)`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmc
from rlmc.inputs import as_source


def windows(P, pattern, width):
    return list(as_source(P).grep_windows(pattern, width, False).read())


@given(st.text("ax \né", max_size=60), st.integers(0, 7))
def test_the_rows_are_the_merged_spans_around_the_matches(text, width):
    spans = []
    for match in re.finditer("x+", text):
        start, end = max(0, match.start() - width), match.end() + width
        if spans and start <= spans[-1][1]:
            start = spans.pop()[0]
        spans.append((start, end))
    found = [(row["text"], row["offset"], row["line"]) for row in windows(text, "x+", width)]
    assert found == [(text[a:b], a, 1 + text.count("\n", 0, a)) for a, b in spans]


@pytest.mark.parametrize("gap", [" ", "\r\n"])
def test_a_long_run_of_matches_is_cut_with_nothing_lost_or_repeated(gap):
    text = gap.join(["whale"] * 20_000)
    rows = windows(text, "whale", 40)
    assert "".join(row["text"] for row in rows) == text
    assert max(len(row["text"]) for row in rows) < 10_100
    assert sum(row["text"].count("whale") for row in rows) == 20_000


def test_a_store_gives_the_same_windows(tmp_path):
    with rlmc.Store(tmp_path / "store", embeddings=False) as store:
        store.add(["one\nWhale two", "no"])
        [row] = rlmc.run(lambda P: P.grep("whale", window=2, ignore_case=True), store).value
    assert (row["text"], row["line"], row["match"]) == ("e\nWhale t", 1, "Whale")


@pytest.mark.parametrize("options", [{"window": -1}, {"window": 5, "around": 1}, {"window": "a"}])
def test_a_bad_window_is_refused(options):
    with pytest.raises(rlmc.Refused, match="window"):
        rlmc.run(lambda P: P.grep("a", **options), "a")

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rlmc.ir.quote_search import find


def found(quote, text):
    span = find(quote, text)
    return span and text[span[0] : span[1]]


@pytest.mark.parametrize(
    ("quote", "source"),
    [
        ("THE  Fee\nis due", "the fee is\r\n\u00a0due"),
        ('it\'s "final"', "It’s “final”"),
        ("it’s “final”", 'it\'s "final"'),
        ("official fluid", "oﬃcial ﬂuid"),
        ("coeur", "Cœur"),
        ("STRASSE", "Straße"),
        ("a deposit", "a de-\nposit"),
        ("a deposit", "a de\u00ad\n  posit"),
        ("a deposit", "a de\u00adposit"),
        ("a de- posit", "a de-\r\nposit"),
        ("well-known", "well-\nknown"),
        ("well-\nknown", "well-known"),
        ("pages 10-20", "pages 10-\n20"),
        ("(p<0.05), 5mg", "( p < 0.05 ) , 5 mg"),
        ("cafe\u0301", "Café"),
        ("café", "Cafe\u0301"),
        ("押金为300元", "押金\n为 300 元"),
        ("-5 DEGREES", "-5 degrees"),
        ("- FIRST -", "- first -"),
    ],
)
def test_ignores_what_it_should(quote, source):
    assert found(quote, f"So: {source} (end)") == source


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("-5 degrees", "at 5 degrees"),
        ("1,200", "1, 200"),
        ("1200", "1,200"),
        ("12 3", "1 23"),
        ("1020", "10-\n20"),
        ("not able", "notable"),
        ("notable", "not able"),
        ("resign", "re-sign"),
        ("well known", "well-known"),
        ("cafe", "café"),
        ("cafe", "cafe\u0301"),
        ("ine", "ﬁne"),
        ("102", "10²"),
        ("'so'", '"so"'),
        ("fee is due.", "fee is due"),
        ("the fee ... due", "the fee is due"),
        ("a – b", "a - b"),
        ("", "text"),
        (" \n", "a \n b"),
    ],
)
def test_ignores_nothing_else(quote, text):
    assert find(quote, text) is None
    assert find(quote.upper(), text) is None


@pytest.mark.parametrize(
    ("quote", "source"),
    [
        *[("200 euros", f"{number} euros") for number in ("1,200", "1200", "1\u202f200")],
        *[(f"a fee of {part}", "a fee of 1,200") for part in ("1", "1,", "1,20")],
        *[("5 mg", f"{number} mg") for number in ("0.5", ".5", "-5")],
        ("add 1", "add 1½"),
        ("二百", "一千二百"),
    ],
)
def test_a_quote_never_shows_part_of_a_number(quote, source):
    assert found(quote, f"So: {source} (end)") == source


@given(st.text("abcd \n", min_size=1), st.data())
def test_any_substring_is_found(text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    part = text[start : data.draw(st.integers(start + 1, len(text)))]
    assume(part.strip())
    assert found(part.upper().replace(" ", "  "), text).split() == part.split()


def test_passes_over_a_match_inside_a_word():
    assert find("200", "1,200 or 200") == (9, 12)
    assert find("ABLE", "unable, able") == (8, 12)


def test_prefers_an_exact_copy():
    assert find("the fee", "THE FEE, the fee") == (9, 16)


def test_a_name_may_end_before_its_possessive():
    assert found("acme", "Acme’s fee") == "Acme"


_WORDS = st.one_of(
    st.text("abßéﬁΩжn", min_size=1, max_size=5),
    st.from_regex(r"[0-2]{1,3}([.,][0-2]{1,3})?", fullmatch=True),
    st.sampled_from(["it’s", "“so”", '"so"', "(a)", "co-op", "end.", "§", "😀"]),
)
_SPACES = st.sampled_from([" ", "  ", "\n", "\r\n", "\t", "\u00a0 ", "\n\n"])
_STRAIGHT = str.maketrans("’“”", '\'""')


def _joined(draw, words):
    return "".join(word + draw(_SPACES) for word in words)


@st.composite
def passages(draw):
    """The words before, of and after a passage. A long lead puts it across a block's edge."""
    lead = ["padding"] * draw(st.integers(0, 70))
    return [
        lead + draw(st.lists(_WORDS)),
        draw(st.lists(_WORDS, min_size=1)),
        draw(st.lists(_WORDS)),
    ]


def _disturbed(draw, words):
    changes = st.sampled_from([str, str.upper, str.casefold, lambda w: w.translate(_STRAIGHT)])
    return _joined(draw, [draw(changes)(word) for word in words])


def _plain(text):
    return " ".join(text.casefold().translate(_STRAIGHT).split())


@settings(max_examples=150)
@given(passages(), st.data())
def test_a_disturbed_passage_is_found(words, data):
    before, passage, after = (_joined(data.draw, each) for each in words)
    text = before + passage + after
    start, end = find(_disturbed(data.draw, words[1]), text)
    assert _plain(text[start:end]).replace(" ", "") == _plain(passage).replace(" ", "")


@settings(max_examples=150)
@given(passages(), st.data())
def test_a_passage_that_stands_once_has_its_exact_span(words, data):
    words[1] = ["Quux", *words[1]]
    before, passage, after = (_joined(data.draw, each) for each in words)
    span = find(_disturbed(data.draw, words[1]), before + passage + after)
    assert span == (len(before), len(before) + len(passage.rstrip()))


@settings(max_examples=200)
@given(passages(), st.data())
def test_a_changed_word_or_digit_is_never_accepted(words, data):
    text = _joined(data.draw, [*words[0], "Quux", *words[1], *words[2]])
    at = data.draw(st.integers(0, len(words[1]) - 1))
    word = words[1][at]
    assume(word[0].isalnum() and word[-1].isalnum() and "’" not in word)
    cut, other = data.draw(st.integers(0, len(word))), "7" if word[0].isdigit() else "z"
    wrong = [word[:cut] + other + word[cut:], word[:cut] + other + word[cut + 1 :]]
    wrong += [f"{word[:cut]} {word[cut:]}"] if 0 < cut < len(word) else []
    changed = data.draw(st.sampled_from(wrong))
    assume("-" not in word or " " not in changed)  # spacing beside a hyphen is only spacing
    quote = ["Quux", *words[1][:at], changed, *words[1][at + 1 :]]
    assume(
        "".join(_plain(" ".join(quote)).split()) not in "".join(_plain(text).split())
        or " " in changed
    )
    assert find(_disturbed(data.draw, quote), text) is None

"""Find a quote in a text, whatever its case, spacing, curly quotes, ligatures and line-end hyphens.

Both are reduced to a skeleton, which has no spaces or hyphens, so that a plain search finds the
candidates. A candidate then has to have the same words as the quote: "notable" is not "not able".
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate

import regex

Span = tuple[int, int]

_BLOCK = 256  # characters that are reduced together, which bounds the work of tracing one back
_HYPHENS = "-\u2010\u2011"
_SOFT_HYPHEN = "\u00ad"
_INVISIBLE = f"{_SOFT_HYPHEN}\u200b\u2060\ufeff"
_SPELLINGS = {  # casefold() spells out the other ligatures
    **dict.fromkeys(_HYPHENS + _INVISIBLE, ""),
    **dict.fromkeys("‘’‚‛", "'"),
    **dict.fromkeys("“”„‟", '"'),
    "æ": "ae",
    "œ": "oe",
    "ĳ": "ij",
}
_RESPELT = re.compile(f"[{re.escape(''.join(_SPELLINGS))}]")
_GAP = re.compile(rf"([{_HYPHENS}{_INVISIBLE}\s]+)")
_LINE_END_HYPHEN = rf"[{_HYPHENS}{_SOFT_HYPHEN}][ \t]{{0,9}}[\r\n\f]\s{{0,99}}"
_WRAP = re.compile(_LINE_END_HYPHEN)

# In these scripts a space does not tell where a word ends.
_UNSPACED = "Han Hiragana Katakana Hangul Thai Lao Khmer Myanmar Tibetan".split()  # noqa: SIM905
_LETTER = r"[[\p{L}\p{M}]--[" + "".join(rf"\p{{scx={name}}}" for name in _UNSPACED) + "]]"
_WORD = rf"[\d{_LETTER}]"
_NUMERAL = "[〇一二三四五六七八九十百千万萬億亿]"
_SPACE_MATTERS = (
    rf"(?<={_LETTER})(?={_LETTER})",
    r"(?<=\d)(?=[.,]?\d)|(?<=\d[.,])(?=\d)",
)
_JOINT = rf"(?:[{_HYPHENS}{_SOFT_HYPHEN}]|{_LINE_END_HYPHEN})"
_SEPARATOR = "[.,:/'’]"
_THIN = "[\u00a0\u2009\u202f]"
_MID_WORD = (
    rf"(?<={_WORD})(?={_JOINT}?{_WORD})|(?<={_WORD}{_JOINT})(?={_WORD})",  # un|able, non-|binding
    rf"(?<={_LETTER})(?=['’](?![sS]\b){_LETTER})",  # can|'t, but a name may end before its 's
)
_MID_NUMBER = (
    r"(?<=\d)(?=\d)",
    rf"(?<=\d)(?={_SEPARATOR}\d|{_THIN}\d\d\d|\p{{No}})",  # 1|,200 and 1|½
    rf"(?<=\d{_SEPARATOR})(?=\d)|(?<=\d{_THIN})(?=\d\d\d)",  # 1,|200
    r"(?<=(?<![\w-])[-−]|(?<![^\s(=<>])\.)(?=\d)",  # -|5 and .|5
    rf"(?<={_NUMERAL})(?={_NUMERAL})",
)


def find(quote: str, text: str) -> Span | None:
    """Where the quote is. Whole words are preferred, then an exact copy, and then the first.

    Part of a number would be false evidence, so a match is widened to all of it.

    >>> find("A  DEPOSIT of 1,200", "Pay a de-\\nposit of 1,200 euros.")
    (4, 24)
    >>> find("200 euros", "Pay 1,200 euros.")
    (4, 15)
    """
    is_cut, first = _pattern(_MID_WORD + _MID_NUMBER).match, None
    for start, end in _candidates(quote, text):
        if _pattern((r"\p{M}",)).match(text, end):
            continue  # a letter without its accent
        if not (is_cut(text, start) or is_cut(text, end)):
            return start, end
        first = first or (start, end)
    return first and (_past_number(text, first[0], -1), _past_number(text, first[1], 1))


def _past_number(text: str, at: int, step: int) -> int:
    while _pattern(_MID_NUMBER).match(text, at):
        at += step
    return at


def skeleton(text: str) -> str:
    """Each character is reduced by itself, so the skeletons of two texts add up."""
    text = text.casefold()
    if text.isascii():
        return "".join(text.replace("-", "").split())
    text = _RESPELT.sub(lambda mark: _SPELLINGS[mark[0]], unicodedata.normalize("NFD", text))
    return "".join(text.split())


@cache
def _pattern(choices: tuple[str, ...]) -> "regex.Pattern[str]":
    return regex.compile("|".join(choices), regex.VERSION1)


def _occurrences(part: str, whole: str) -> Iterator[int]:
    at = whole.find(part)
    while at >= 0:
        yield at
        at = whole.find(part, at + 1)


def _candidates(quote: str, text: str) -> Iterator[Span]:
    quote = quote.strip()
    if not (reduced := skeleton(quote)):
        return
    for at in _occurrences(quote, text):
        yield at, at + len(quote)
    traced, gaps = _traced(text), None
    for at in _occurrences(reduced, traced.skeleton):
        (start, first), (last, final) = traced.origin(at), traced.origin(at + len(reduced) - 1)
        if first.start != at or final.stop != at + len(reduced):
            continue  # half of a ligature, or a letter without its accent
        gaps = _gaps(quote) if gaps is None else gaps
        start = _over_hyphens(text, start - 1, -1, gaps.get(0, "")) + 1
        end = _over_hyphens(text, last + 1, 1, gaps.get(len(reduced), ""))
        found = _gaps(text[start:end])
        if all(
            _readings(gaps.get(place, ""), reduced, place)
            & _readings(found.get(place, ""), reduced, place)
            for place, _ in gaps.items() ^ found.items()
        ):
            yield start, end


class _Traced:
    """A text's skeleton, and the way back from it."""

    def __init__(self, text: str) -> None:
        blocks = [skeleton(text[at : at + _BLOCK]) for at in range(0, len(text), _BLOCK)]
        self.skeleton = "".join(blocks)
        self._text, self._starts = text, [0, *accumulate(map(len, blocks))]
        self._within: dict[int, list[int]] = {}

    def origin(self, index: int) -> tuple[int, range]:
        """The text's character that gave this one, and all of the skeleton that it gave."""
        block = bisect_right(self._starts, index) - 1
        if block not in self._within:
            sizes = map(_size, self._text[block * _BLOCK : (block + 1) * _BLOCK])
            self._within[block] = list(accumulate(sizes, initial=self._starts[block]))
        starts = self._within[block]
        at = bisect_right(starts, index) - 1
        return block * _BLOCK + at, range(starts[at], starts[at + 1])


_traced = lru_cache(2)(_Traced)  # a text's quotes come together


@lru_cache(4096)
def _size(character: str) -> int:
    return len(skeleton(character))


def _gaps(text: str) -> dict[int, str]:
    """Each run of spaces and hyphens, by its place in the skeleton."""
    pieces = _GAP.split(text)
    places = accumulate(len(skeleton(piece)) for piece in pieces[::2])
    return dict(zip(places, pieces[1::2], strict=False))


def _hyphens(gap: str) -> int:
    return sum(map(gap.count, _HYPHENS))


def _over_hyphens(text: str, at: int, step: int, gap: str) -> int:
    """A skeleton lacks the hyphens at a quote's ends, so its match is widened to take them in."""
    wanted = _hyphens(gap)
    while wanted and 0 <= at < len(text) and not _size(text[at]):
        wanted -= text[at] in _HYPHENS
        at += step
    return at


def _readings(gap: str, reduced: str, place: int) -> set[str]:
    """What a gap may stand for. A hyphen at a line's end may belong to the word, or not."""
    around = reduced[max(0, place - 1) : place + 1]
    if _WRAP.fullmatch(gap) and len(around) == 2 and not any(map(str.isdigit, around)):
        return {"", "-"}
    if hyphens := _hyphens(gap):
        return {"-" * hyphens}
    is_space = gap.strip(_INVISIBLE) and _pattern(_SPACE_MATTERS).match(reduced, place)
    return {" " if is_space else ""}

"""Take a model's reasoning off the start of its reply."""

import re
from collections.abc import Iterable

from rlmc.models.exchange import Message

END = "</think>"
_BLOCK = re.compile(r"\s*<(think|thinking|reasoning)>.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_END_OR_MENTION = re.compile(
    r"""
      [{\[:,]\s*"(?:[^"\\\n]|\\.)*"(?=\s*[:,}\]])  # a JSON string
    | ```\w*\n(?:(?!```)[\s\S])*\n```(?!\w)        # a block of code
    | (["'`])</think>\1                            # the tag in quotes
    | (?<=\S)[ ]*<think>[^\n]{0,200}?</think>      # both tags, inside a sentence
    | (?P<end></think>)
    """,
    re.VERBOSE,
)


def without_thoughts(text: str, sent: Iterable[Message] = ()) -> str:
    """Some chat templates open the block themselves, so the reply has only its closing tag.

    `sent` is the request. If that holds the tag too, the reply may be quoting it.

    >>> without_thoughts("Perhaps 1 no. Or not.</think>1 yes")
    '1 yes'
    >>> without_thoughts("It says a</think>b.", [("user", '1 "a</think>b"')])
    'It says a</think>b.'
    """
    block = _BLOCK.match(text)
    rest = text[block.end() :] if block else text
    if END not in rest:
        return rest
    ends = [match.start() for match in _END_OR_MENTION.finditer(rest) if match["end"]]
    if quotable := "\n".join(said for _, said in sent if END in said):
        quotable = quotable.replace("\\n", "\n").casefold()
        ends = [at for at in ends if not _is_quoted(rest, at, quotable)][-1:]
    elif block:
        return rest
    return rest[ends[0] + len(END) :] if ends else rest


def _is_quoted(text: str, at: int, sent: str) -> bool:
    """Whether the tag stands as a word of a sentence, or beside the same word as in a row."""
    before, after = text[max(0, at - 40) : at], text[at + len(END) :][:40]
    if before.endswith(" ") and not after.startswith("\n"):
        return True
    last, first = re.search(r"\w+\W*\Z", before), re.match(r"\W*\w*", after)
    phrases = [last and last[0] + END, first and f'"{END}{first[0]}']
    return any(phrase.casefold() in sent for phrase in phrases if phrase)

"""Find the code in a root model's reply."""

import ast
import keyword
import re
import textwrap
from dataclasses import dataclass

from rlmc.errors import Refused
from rlmc.lang.syntax import parse_expression
from rlmc.root.code.trees import parse

_OPENING = re.compile(r"(`{3,}|^[ \t]*~{3,})[ \t]*([\w+-]*)[^\n`]*\n", re.MULTILINE)
_PYTHON = ("python", "python3", "py", "repl", "ipython")
_ENDING = re.compile(r"^(FINAL|FINAL_VAR)\((.*)\)\Z", re.MULTILINE | re.DOTALL)
_QUOTES = "'\""
_INVENTED = re.compile(
    r"^[\s*#>_`<\[]*(the )?(output|result|stdout|observation)s?"
    r"( is| was| shows)?[*_`\s]*([:>\]]|$)",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class ParsedReply:
    code: str
    kept: str
    """The reply up to the end of its code, which is all that the model is shown again."""
    dropped: bool = False
    """More followed, which took an output for granted."""


@dataclass(frozen=True)
class _Block:
    language: str
    text: str
    start: int
    end: int


def read_reply(reply: str) -> ParsedReply:
    """Join the code blocks, as far as the first sign that the model imagined their output."""
    reply = reply.replace("\r\n", "\n")
    blocks = _blocks(reply)
    languages = _PYTHON if any(block.language in _PYTHON for block in blocks) else ("",)
    taken: list[_Block] = []
    for block in blocks:
        is_code = block.language in languages
        if taken and (not is_code or _presumes(reply, taken, block)):
            break
        if is_code:
            taken.append(block)
    if not taken:
        return ParsedReply("" if blocks else _ending_in_prose(reply), reply.strip())
    code, rest = "\n".join(block.text for block in taken), reply[taken[-1].end :]
    if (ending := _ENDING.fullmatch(rest.strip())) and ending[1] == "FINAL_VAR":
        return ParsedReply(f"{code}\n{_ending_in_prose(rest)}".strip("\n"), reply.strip())
    dropped = taken[-1] is not blocks[-1] or bool(_INVENTED.search(rest))
    return ParsedReply(code.strip("\n"), reply[: taken[-1].end].strip(), dropped)


def _ending_in_prose(text: str) -> str:
    """Some libraries have the root end with FINAL(...) outside any block. This is it as code."""
    if not (ending := _ENDING.search(text.strip())):
        return ""
    given = ending[2].strip()
    if ending[1] == "FINAL_VAR":
        return f"FINAL_VAR({given.strip(_QUOTES)!r})"
    if given.isidentifier() and not keyword.iskeyword(given):
        return f"FINAL(globals().get({given!r}, {given!r}))"
    try:
        return f"FINAL({ast.literal_eval(parse_expression(given))!r})"
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        # An f-string or a call was meant as code, and as text it would be a wrong answer.
        is_code = _tree(given) and re.search(r"\w[(\['\"]", given)
        return f"FINAL({given if is_code else repr(given)})"


def _blocks(reply: str) -> list[_Block]:
    blocks, at = [], 0
    while opening := _OPENING.search(reply, at):
        fence = opening[1].strip()
        closing = re.compile(rf"{fence}{fence[0]}*[ \t]*$", re.MULTILINE)
        ends = [(end.start(), end.end()) for end in closing.finditer(reply, opening.end())]
        ends = ends[:4] or [(len(reply), len(reply))]
        texts = [textwrap.dedent(reply[opening.end() : stop]).rstrip() for stop, _ in ends]
        # A fence inside a string is no end, and the code before it does not parse.
        whole = (n for n, text in enumerate(texts) if _tree(text))
        chosen = next(whole, 0) if opening[2].lower() in _PYTHON else 0
        at = ends[chosen][1]
        blocks.append(_Block(opening[2].lower(), texts[chosen], opening.start(), at))
    return blocks


def _presumes(reply: str, taken: list[_Block], block: _Block) -> bool:
    """Whether the block follows an invented output, is one, or answers without having looked."""
    if _INVENTED.search(reply[taken[-1].end : block.start]):
        return True
    if not (tree := _tree(block.text)):
        return not block.language
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return names == {"Final"} and any("print(" in each.text for each in taken)


def _tree(code: str) -> ast.Module | None:
    try:
        return parse(code)
    except Refused:
        return None

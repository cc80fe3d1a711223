"""Find the code in a root model's reply."""

import ast
import re
import textwrap
from dataclasses import dataclass

from rlmc.errors import Refused
from rlmc.root.code.trees import parse

_OPENING = re.compile(r"(`{3,}|^[ \t]*~{3,})[ \t]*([\w+-]*)[^\n`]*\n", re.MULTILINE)
_PYTHON = ("python", "python3", "py", "repl", "ipython")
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
        return ParsedReply("", reply.strip())
    code, rest = "\n".join(block.text for block in taken), reply[taken[-1].end :]
    dropped = taken[-1] is not blocks[-1] or bool(_INVENTED.search(rest))
    return ParsedReply(code.strip("\n"), reply[: taken[-1].end].strip(), dropped)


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

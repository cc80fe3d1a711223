# mypy: ignore-errors
"""Stands for `re`. Monty's own reads `$`, some flags and a replacement in ways of its own."""

import re

A = ASCII = re.A
I = IGNORECASE = re.I  # noqa: E741
M = MULTILINE = re.M
S = DOTALL = re.S
X = VERBOSE = 64
U = UNICODE = NOFLAG = 0
Pattern, Match, PatternError, error = re.Pattern, re.Match, re.PatternError, re.error

_PARTS = re.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.")
_INLINE = re.compile(r"\(\?([aiLmsux]+)[:)]")
_TEMPLATE = re.compile(r"(?s)\\g<[^>]*>|\\0[0-7]{0,2}|\\[0-3][0-7]{2}|\\\d\d?|\\.|.")
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\"}
_SHORT = 10_000
_compiled = {}


def compile(pattern, flags=0):
    if not isinstance(pattern, str):
        return re.compile(pattern, flags)
    if (pattern, flags) not in _compiled:
        if len(_compiled) > 500:
            _compiled.clear()
        _compiled[pattern, flags] = re.compile(_mended(pattern, flags), flags)
    return _compiled[pattern, flags]


def _mended(pattern, flags):
    """Python's `$` also matches before a final line break."""
    inline = "".join(_INLINE.findall(pattern))
    if flags & ASCII or "a" in inline:
        raise ValueError("There is no ASCII flag here. Write out a class, such as [A-Za-z0-9_].")
    # With MULTILINE the two agree, and a look-ahead would only slow the search.
    if "$" not in pattern or flags & MULTILINE or "m" in inline:
        return pattern
    return "".join([r"(?:$|(?=\n\Z))" if part == "$" else part for part in _PARTS.findall(pattern)])


def escape(pattern):
    return re.escape(pattern)


def search(pattern, string, flags=0):
    return compile(pattern, flags).search(string)


def match(pattern, string, flags=0):
    return compile(pattern, flags).match(string)


def fullmatch(pattern, string, flags=0):
    return compile(pattern, flags).fullmatch(string)


def findall(pattern, string, flags=0):
    return compile(pattern, flags).findall(string)


def finditer(pattern, string, flags=0):
    return iter(compile(pattern, flags).finditer(string))


def split(pattern, string, maxsplit=0, flags=0):
    return compile(pattern, flags).split(string, maxsplit)


def sub(pattern, repl, string, count=0, flags=0):
    """Monty's own, and a match's offsets, take time that grows with the square of a long text."""
    pattern = compile(pattern, flags)
    if isinstance(repl, str):
        if "\\" not in repl and len(string) < _SHORT:
            return pattern.sub(repl, string, count)
        repl = _template(repl)
    if not (matches := list(pattern.finditer(string))[: count or None]):
        return string
    if all(found.group() for found in matches):
        between = pattern.split(string, count)[:: 1 + len(matches[0].groups())]
    else:
        edges = [0, *[edge for found in matches for edge in found.span()], len(string)]
        between = [string[edges[at] : edges[at + 1]] for at in range(0, len(edges), 2)]
    pieces = [between[at] + (repl(found) or "") for at, found in enumerate(matches)]
    return "".join(pieces) + between[-1]


def subn(pattern, repl, string, count=0, flags=0):
    made = len(findall(pattern, string, flags)[: count or None])
    return sub(pattern, repl, string, count, flags), made


def _template(repl):
    r"""Monty keeps `\n` as it is, takes `\1st` for one group, and leaves an unknown group empty."""
    parts = []
    for part in _TEMPLATE.findall(repl):
        name, group = part[1:], None
        if name.isdigit() and (name[0] == "0" or len(name) == 3):
            part = chr(int(name, 8))
        elif name.isdigit() or name.startswith("g<"):
            name = name.removeprefix("g<").removesuffix(">")
            group = int(name) if name.isdigit() else name
        elif name in _ESCAPES:
            part = _ESCAPES[name]
        elif name.isascii() and name.isalpha():
            raise error(f"bad escape {part} in the replacement")
        parts.append((part, group))
    return lambda found: "".join(
        [part if group is None else found.group(group) or "" for part, group in parts]
    )

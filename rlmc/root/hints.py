"""Follow an error with what to write instead."""

import re

from rlmc.errors import unknown
from rlmc.root.language import OPERATORS, VIEWS

MODULES = (
    "re, json, math, datetime, collections, itertools, functools, statistics, random, bisect, "
    "heapq, csv, dataclasses, typing"
)
_VIEWS = ", ".join(f"P.{name}()" for name in VIEWS if name != "read")
_QUERY_ONLY = "|".join({*OPERATORS, "collect"} - {*dir(str), *dir(list), *dir(set)})

# The first pattern that matches the error wins.
_HINTS = {
    r"UncopiedInput": (
        "The input is too large to be copied in, so it is not a string or a list here. Use "
        "P.grep(pattern, around=2).limit(20).collect() or P.search(words, k=10).collect()."
    ),
    rf"has no attribute '({_QUERY_ONLY})'": (
        f"Only a query has that method. Start one with {_VIEWS} or query(a_list). "
        "What .collect() returns is plain data."
    ),
    r"^TypeError: .*\bLazyQuery\b(?!.*callable)": "A query is lazy. Call .collect() for its value.",
    r"cannot suspend in this synchronous context": (
        "rlm() and .collect() cannot run inside that built-in. Compute the values first."
    ),
    r"name '(llm_query\w+|llm|sub_rlm|rlm_query\w+)' is not": "Use rlm(prompt) or rlm([prompts]).",
    r"name '(FINAL_\w+|submit|final_answer|exit|quit)' is not|'ellipsis'": (
        "To answer, assign the variable: Final = value."
    ),
    r"named '(pydantic|enum)'|'(TypedDict|NamedTuple)'": (
        "For an output type use Literal['a', 'b'], Labels([...]) or a @dataclass."
    ),
    r"named '(rlmc?)'": "P, rlm, query, Labels, Quote and Field are already defined.",
    r"name '(itertools|statistics|random|collections|heapq)' is not": "Import it first.",
    r"named '(concurrent|threading|multiprocessing)": "A plain loop over rlm() runs in parallel.",
    r"named 'io'": "csv reads a list of lines, such as text.splitlines(). For a table, P.rows().",
    r"named 'ast'": "Use json.loads.",
    r"named 'calendar'": "Use strftime and strptime, with %B or %A, for names of months and days.",
    r"'cmp_to_key'|the order option": "Sort with key=lambda item: (first, second).",
    r"'(asdict|astuple)'": "Build it from the fields. Final takes a dataclass as it is.",
    r"subclassing '\w*(Exception|Error)'": "Raise a built-in exception, such as ValueError.",
    r"method decorators": "Write a plain method, or a function outside the class.",
    r"name '(locals|dir|vars)' is not": "globals() has the variables outside functions.",
    r"'move_to_end'": "Write d[key] = d.pop(key).",
    r"no such group": "If the pattern has it: start, end and span take a group's number only.",
    r"Match' object has no|Match\.groups": (
        "A match has group, groups(), groupdict(), start, end, span and string."
    ),
    r"timedelta' and 'float'|'float' object cannot be interpreted": (
        "If that is for a timedelta: here it takes whole numbers. Compute with total_seconds(), "
        "then write timedelta(milliseconds=round(seconds * 1000))."
    ),
    r"ModuleNotFoundError": f"The modules here include {MODULES}.",
    r"PermissionError|not supported in this environment": (
        "There are no files, network or environment here. The input is already in P."
    ),
    r"TimeoutError": (
        "Computing is limited in each turn. Look for an endless loop. On long text, P.grep and "
        "re.findall are much faster than m.start() on many matches."
    ),
    r"backtracking count": (
        "On long text, $ without re.M, look-arounds and backreferences are too slow here. Add "
        "re.M, write \\Z, match each line by itself, or use P.grep."
    ),
    r"KeyError": "If that is a row, print it to see its columns: they differ from view to view.",
    r"MemoryError": "Keep less at once: filter, aggregate or .limit(n) before .collect().",
    r"SyntaxError: f-string": "Inside an f-string's braces use the other quotes, and no backslash.",
    r"'(str|list|LazyQuery)' object is not callable": (
        "A variable hides a function. If it is `query`, write `from _rlmc import query`."
    ),
    r"'list' object is not an iterator": "Wrap it in iter(...) first.",
    r"Pattern\.\w+\(\) takes exactly": "In place of pos and endpos, slice the string.",
    rf"'dict' object has no attribute '({'|'.join(VIEWS)})'": (
        "With named inputs, pick one first, as in P['name'].lines()."
    ),
    r"'dict' object has no attribute '(?!get')": "Rows and records are dicts: write row['name'].",
    r"object ('\w+' )?has no attribute '(get|lower|upper|strip|split|append|count|index)'$": (
        "If it does have that method: here a built-in method can be called but not passed "
        "around, so wrap it in a lambda."
    ),
}


CONTEXT_IS_A_LIST = (
    "`context` is a list of documents, not a string. The whole input as one string is P, so write "
    "len(P), P[:2000], P.split(...) or re.findall(pattern, P)."
)
UNPLACED_QUOTES = (
    "Quotes from query(a_list) have no file, page or line, as the list is not the input. To keep "
    "them, start from a view of P and pick the rows with .where(...). Or look one up with "
    'Quote(quote["text"]), which gives the first place that has those words.'
)


def context_advice(code: str, error: str | None, documents: int) -> str:
    """For code that takes `context` for a string, as it is in other libraries."""
    if error and re.search(r"(Type|Attribute)Error: .*(\blist\b|\bstr\b)", error):
        is_cause = re.search(r"(?m)^Line \d+: .*\bcontext\b(?!\[\w+\])", error)
        is_copied = re.search(r"(?m)=\s*context\s*$|\(context[,)]", code) and "list" in error
        if is_cause or is_copied:
            return CONTEXT_IS_A_LIST
    # These raise nothing, but with one document they are never what was meant.
    quiet = r"""len\(context\)|\bcontext\[[^]]*:|['"] (not )?in context\b(?![\[.])"""
    return CONTEXT_IS_A_LIST if documents == 1 and re.search(quiet, code) else ""


def no_operator(name: str) -> str:
    if name in VIEWS and name not in OPERATORS:
        return f"{name} starts a query, as in P.{name}(...). To filter one, use .where(expr)."
    return unknown("operator", name, (*OPERATORS, "collect"))


def with_hint(error: str) -> str:
    if missing := re.search(r"'LazyQuery' object has no attribute '(\w+)'", error):
        return no_operator(missing[1])
    if "'NoneType'" in error:
        return error
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, error)), None)
    return f"{error}\n{hint}" if hint else error

"""The one way from Python text to a syntax tree, safe to use from any thread."""

import ast
import threading
import warnings
from typing import cast

# Threads share the warning filters and, in early Python 3.11, the parser's depth count (gh-106905).
_parsing = threading.Lock()


def parse_module(code: str) -> ast.Module:
    return cast(ast.Module, _parse(code, "exec"))


def parse_expression(text: str) -> ast.expr:
    return cast(ast.Expression, _parse(text, "eval")).body


def _parse(text: str, mode: str) -> ast.AST:
    with _parsing, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # '\d' in a pattern means what it says
        return ast.parse(text, mode=mode)

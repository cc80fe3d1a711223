# mypy: ignore-errors
"""Lines break at spaces only, and not at hyphens too."""

import re


def wrap(text, width=70):
    lines = []
    for gap, word in re.findall(r"(\s*)(\S+)", text):
        if lines and len(lines[-1]) + len(gap) + len(word) <= width:
            lines[-1] += " " * len(gap) + word
        else:
            lines += [word[at : at + width] for at in range(0, len(word), width)]
    return lines


def fill(text, width=70):
    return "\n".join(wrap(text, width))


def shorten(text, width, placeholder=" [...]"):
    text = " ".join(text.split())
    if len(text) <= width:
        return text
    start = text[: max(0, width - len(placeholder) + 1)].rpartition(" ")[0]
    return start + placeholder if start else placeholder.lstrip()


def dedent(text):
    lines = text.split("\n")
    margin = min([len(line) - len(line.lstrip()) for line in lines if line.strip()], default=0)
    return "\n".join([line[margin:] if line.strip() else "" for line in lines])

"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n)?^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def pages(wanted):
    return [pytest.param(page, id=page.name) for page in PAGES if wanted in page.read_text("utf-8")]


@pytest.mark.xdist_group("embedded")
@pytest.mark.parametrize("page", pages("```python"))
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "programs", tmp_path / "programs")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for skipped, source in BLOCK.findall(page.read_text("utf-8")):
        code = compile(source, page.name, "exec")
        if not skipped:
            exec(code, names)


@pytest.mark.parametrize("page", pages("]("))
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for file, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not section or section in anchors(target), f"{file}#{section}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

"""Word documents, through mammoth, which reads tracked changes as accepted."""

import io
import re
import zipfile
from collections.abc import Iterator
from importlib import import_module
from itertools import count
from typing import Any

from rlmc.notices import notice
from rlmc.sources import limits
from rlmc.sources.document import blocks_of
from rlmc.sources.extras import need
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats.archives import is_xml, open_zip, parsing
from rlmc.sources.formats.markup import visible_text
from rlmc.sources.formats.word_numbers import Numbering, W

_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_STORIES = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml")
_STYLES = "p.Title => h1:fresh\np[style-name='Title'] => h1:fresh"
_NOTE = re.compile(r'<li id="(?:foot|end)note-[^"]*">(?:<p>)?\s*')
_BACK_LINK = re.compile(r' ?<a href="#(?:foot|end)note-ref-[^"]*">↑</a>')


def text(file: File) -> Iterator[str]:
    """Headings and tables are marked as in Markdown. Notes come last, numbered as in [1]."""
    mammoth = need("mammoth", "office", f"Reading {file.name}", Unreadable)
    with parsing(file, "a Word document") as stream:
        html = mammoth.convert_to_html(
            _prepared(open_zip(file, stream, limits.MAX_XML)),
            style_map=_STYLES,
            include_embedded_style_map=False,
            convert_image=lambda image: [],
            external_file_access=False,
        )
    if any("altChunk" in message.message for message in html.messages):
        notice(f"{file.name} embeds another document, which is not read. Save it again in Word.")
    numbers = count(1)
    page = _NOTE.sub(lambda _: f"<p>[{next(numbers)}] ", _BACK_LINK.sub("", html.value))
    page = re.sub(r"<input [^>]*>", lambda box: "☒" if "checked" in box[0] else "☐", page)
    if not (found := visible_text(page, file)).strip():
        notice(f"{file.name} holds no text. If it holds scans, they need OCR first.")
    yield from blocks_of(found)


def _prepared(archive: zipfile.ZipFile) -> io.BytesIO:
    """A copy with no pictures, in which what mammoth would drop or renumber is ordinary text."""
    etree = import_module("lxml.etree")

    def parse(name: str) -> Any:
        xml = archive.read(name) if name in names else b"<missing/>"
        root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, no_network=True))
        if root.getroottree().docinfo.doctype:
            raise ValueError("it declares a DTD, which Word does not allow")
        return root

    names, copy = archive.namelist(), io.BytesIO()
    numbering = Numbering(parse("word/numbering.xml"), parse("word/styles.xml"))
    with zipfile.ZipFile(copy, "w") as prepared:
        for name in filter(is_xml, dict.fromkeys(names)):
            if _STORIES.fullmatch(name):
                _spell_out(story := parse(name), numbering)
                prepared.writestr(name, etree.tostring(story))
            elif name != "word/numbering.xml":
                prepared.writestr(name, archive.read(name))
    return copy


def _spell_out(story: Any, numbering: Numbering) -> None:
    for element in list(story.iter(f"{W}fldSimple", f"{W}dir", f"{W}bdo")):
        element.tag = f"{W}smartTag"  # a wrapper whose text mammoth keeps
    for formula in list(story.iter(f"{_MATH}oMathPara", f"{_MATH}oMath")):
        if len(formula):
            symbols = " ".join(each.text or "" for each in formula.iter(f"{_MATH}t"))
            formula.getparent().replace(formula, _run(story, symbols))
    for hidden in story.findall(f".//{W}r/{W}rPr/{W}vanish"):
        if hidden.get(f"{W}val") not in ("0", "false", "off"):
            hidden.getparent().getparent().clear()
    for paragraph in list(story.iter(f"{W}p")):
        if label := numbering.next_label(paragraph):
            paragraph.insert(1, _run(story, f"{label} "))


def _run(story: Any, words: str) -> Any:
    run, text = story.makeelement(f"{W}r"), story.makeelement(f"{W}t")
    text.text = words
    run.append(text)
    return run

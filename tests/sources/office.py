"""Small Office files and PDFs, made for the tests."""

import zipfile

import docx
import pypdf
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

NAMESPACES = nsdecls("w", "m", "r")


def pdf(name, *pages, password=None):
    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = pypdf.PdfWriter()
    font = names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        lines = " 0 -14 Td ".join(f"({line}) Tj" for line in text.split("\n"))
        content.set_data(f"BT /F 12 Tf 10 100 Td {lines} ET".encode())
        page[NameObject("/Resources")] = names(Font=names(F=font))
        page.replace_contents(content)
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(name)
    return name


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def word(name, *paragraphs, **parts):
    """Each paragraph is the XML inside a w:p. `parts` gives the XML inside others, by name."""
    document = docx.Document()
    for inner in paragraphs:
        document.element.body.insert(-1, parse_xml(f"<w:p {NAMESPACES}>{inner}</w:p>"))
    document.save(name)
    wrapped = {
        f"word/{part}.xml": f"<w:{part} {NAMESPACES}>{xml}</w:{part}>"
        for part, xml in parts.items()
    }
    return rewrite(name, wrapped)


def rewrite(name, changes):
    """A change is a member's new content, or a function of its old content."""
    with zipfile.ZipFile(name) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    for member, change in changes.items():
        members[member] = change(members[member]) if callable(change) else change
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name

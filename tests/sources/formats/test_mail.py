import gzip
from datetime import UTC, datetime, timedelta, timezone
from email.message import EmailMessage

import pytest

import rlmc
from rlmc import Refused, load

HEAD = "From: a@example.com\nTo: b@example.com\nSubject: Hi\n"


def order():
    message = EmailMessage()
    message["From"], message["Subject"] = "Zoë <z@example.com>", "Café order"
    message["To"], message["Cc"] = '"Marsh, Bo" <b@example.com>, c@example.com', "d@example.com"
    message["Date"] = "Fri, 01 Mar 2024 09:30:00 +0100"
    message.set_content("Crème by Friday.", cte="base64")
    message.add_alternative("<p>Crème by <b>Friday</b>.", subtype="html")
    message.add_attachment(b"%PDF", maintype="application", subtype="pdf", filename="menü.pdf")
    message.add_attachment("secret", filename="notes.txt")
    return message.as_bytes()


def only_row(save, content):
    (row,) = load(save("a.eml", content)).rows().read()
    return row


@pytest.mark.parametrize("change", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"\n"])
def test_a_message_is_decoded_and_has_one_body(save, change, start):
    assert only_row(save, start + order().replace(b"\n", change)) == {
        "sender": "Zoë <z@example.com>",
        "recipients": ['"Marsh, Bo" <b@example.com>', "c@example.com", "d@example.com"],
        "date": datetime(2024, 3, 1, 9, 30, tzinfo=timezone(timedelta(hours=1))),
        "subject": "Café order",
        "body": "Crème by Friday.",
        "attachments": ["menü.pdf", "notes.txt"],
    }
    assert load("a.eml").text().split("\n")[2:] == [
        *("Date: 2024-03-01 09:30:00+01:00", "Subject: Café order"),
        *("Attachments: menü.pdf, notes.txt", "", "Crème by Friday."),
    ]


def multipart(kind, *parts):
    body = "".join(f"--x\nContent-Type: {part}\n" for part in parts)
    return f"Content-Type: multipart/{kind}; boundary=x\n\n{body}--x--\n".encode()


@pytest.mark.parametrize(
    ("rest", "body", "note"),
    [
        (b"Content-Type: text/html\n\n<style>p{}</style><p>A &amp; B", "A & B", ""),
        (b"Content-Type: text/plain; charset=iso-8859-1\n\n\x93caf\xe9\x94", "“café”", ""),
        (b"Content-Type: text/plain; charset=iso-2022-jp\n\n\x1b$BF|K\\\x1b(B", "日本", ""),
        (b"Content-Type: text/plain; charset=odd\n\ncaf\xe9", "café", "charset 'odd'"),
        (b"Content-Type: text/plain; format=flowed\n\none \ntwo\nthree", "one two\nthree", ""),
        (b"Content-Transfer-Encoding: quoted-printable\n\ncaf=C3=\n=A9", "café", ""),
        (b"Content-Transfer-Encoding: BASE64 \n\nY2Fmw6k=", "café", ""),
        (b"\ncaf\xc3\xa9", "café", ""),
        (b"Date: soon\n\nx", "x", "date 'soon'"),
        (multipart("alternative", "text/plain\n\n ", "text/html\n\n<p>rich"), "rich", ""),
        (multipart("mixed", "text/plain\n\na", "image/png\n\nx", "text/plain\n\nb"), "a\n\nb", ""),
        (multipart("mixed", "text/plain\n\nstart")[:-6], "start", "cut short"),
        (multipart("encrypted", "application/pgp-encrypted\n\nx"), None, "encrypted"),
    ],
    ids=range(13),
)
def test_bodies_as_mail_programs_write_them(save, caplog, rest, body, note):
    assert only_row(save, HEAD.encode() + rest)["body"] == body
    assert note in caplog.text and bool(note) == bool(caplog.text)


def test_odd_headers_are_kept_as_text(save):
    row = only_row(save, "From: Zoë\nTo: <\nSubject: Größe\nDate: 1 Mar 2024 09:30 -0000\n\nx")
    assert (row["sender"], row["recipients"], row["subject"]) == ("Zoë", ["<"], "Größe")
    assert row["date"] == datetime(2024, 3, 1, 9, 30, tzinfo=UTC)


MBOX = "".join(
    f"From a@example.com Fri Mar  1 09:30:00 2024\n{HEAD}\n{body}\n\n"
    for body in ["One\nFrom here on", ">From afar"]
).encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.mbox", MBOX), ("Inbox", MBOX.replace(b"\n", b"\r")), ("a.mbox.gz", gzip.compress(MBOX))],
    ids=range(3),
)
def test_each_message_of_a_mailbox_is_a_row_and_a_document(save, name, content):
    source = load(save(name, content))
    assert [row["body"] for row in source.rows().read()] == ["One\nFrom here on", "From afar"]
    documents = list(source.documents().read())
    assert [row["line"] for row in documents] == [1, 7]
    assert all(source.text().startswith(row["text"], row["offset"]) for row in documents)


def test_a_file_that_is_no_mailbox_is_refused(save):
    with pytest.raises(Refused, match="no mbox"):
        load(save("a.mbox", "words")).rows()


def test_a_folder_of_mail_is_rows_and_can_be_indexed(save):
    save("d/a.eml", order())
    save("d/b.mbox", MBOX)
    save("d/README.txt", "About")
    assert [row["subject"] for row in load("d").rows().read()] == ["Café order", "Hi", "Hi"]
    with rlmc.Store("store", embeddings=False) as store:
        store.index("d")
        assert [store.search(word)[0]["id"] for word in ("crème", "afar")] == [
            "d/a.eml",
            "d/b.mbox#2",
        ]

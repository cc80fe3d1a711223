"""Pictures on their way to a model: the wire, the cache, the cap and bad input."""

import json
import math
import shutil
import struct
import zlib
from pathlib import Path

import pytest
from PIL import Image

import rlmc
from rlmc.testing import fake_model
from tests.models.test_dialects import REPLIES, StandIn
from tests.pictures import COLOURS, Seeing, album, colour_of, picture

LABELS = rlmc.Labels([*COLOURS, "white"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def colours(P):
    return P.images().map_llm("Which colour? {image}", colour=LABELS)


def by_path(P):
    return P.rows().derive(image="image(path)").map_llm("Which colour? {image}", colour=LABELS)


def seen(result):
    return [row["colour"] for row in result.value]


def test_pictures_are_packed_deduplicated_and_cached_by_content():
    expected = album(16)
    shutil.copy("album/01.png", "album/copy.png")
    with Seeing() as provider:
        first = rlmc.run(colours, Path("album"), model=provider.model())
        assert (seen(first), first.usage.calls, len(provider.seen)) == ([*expected, "lime"], 2, 16)
        shutil.move("album", "moved")
        picture("moved/00.png", "blue", (9, 9))
        again = rlmc.run(colours, Path("moved"), model=provider.model())
    assert seen(again) == ["blue", *expected[1:], "lime"] and len(provider.seen) == 17


def test_a_picture_is_sent_upright_scaled_on_white_and_without_metadata():
    tags, sideways = Image.Exif(), Image.new("RGB", (3072, 200), "blue")
    tags[0x0112], tags[0x010F] = 6, "A camera"
    sideways.paste("red", (0, 100, 400, 200))  # the top left, once it is turned
    picture("album/first.png")
    sideways.save("album/a.jpg", exif=tags)
    sideways.save("album/a.tif", exif=tags)
    Image.new("RGBA", (8, 8), (0, 0, 255, 0)).save("album/clear.png")
    with Seeing() as provider:
        result = rlmc.run(colours, Path("album"), model=provider.model())
    assert seen(result) == ["red", "red", "white", "red"]
    assert [each.size for each in provider.seen] == [(100, 1536), (100, 1536), (8, 8), (16, 16)]
    assert not provider.seen[0].getexif()


def test_each_page_of_a_pdf_or_tiff_is_a_row():
    for name in "album/a.pdf", "album/b.tiff":
        more = [Image.new("RGB", (20, 10), "blue")]
        picture(name, size=(20, 10), save_all=True, append_images=more)
    with Seeing() as provider:
        rows = rlmc.run(colours, Path("album"), model=provider.model()).value
    assert [(row["page"], row["colour"]) for row in rows] == [(1, "red"), (2, "blue")] * 2
    assert str(rows[1]["image"]) == "album/a.pdf#page=2" and provider.seen[0].size == (1536, 768)


def test_text_columns_and_several_pictures_stay_with_their_row():
    rows = [{"a": rlmc.Image(picture("a.png")), "b": rlmc.Image(picture("b.png", "blue"))}]
    one = lambda P: P.rows().derive(note="'old'").map_llm("{a} {note}", colour=LABELS)  # noqa: E731
    with Seeing() as provider:
        rlmc.run(one, rows, model=provider.model())
        rlmc.run(lambda P: P.rows().map_llm("{a} {b}", colour=LABELS), rows, model=provider.model())
    first, second = (
        [p.get("text") for p in c["messages"][-1]["content"]] for c in provider.calls[:2]
    )
    assert first == ["1", None, '\n1 {"a":"(its picture)","note":"old"}']
    assert second[:4] == ["Picture 1 of 1", None, "\nPicture 2 of 1", None]


@pytest.mark.parametrize(
    ("name", "dialect", "part"),
    [
        ("anthropic/claude-haiku-4-5", "anthropic", '"media_type": "image/jpeg", "data": "/9j/'),
        ("gemini/gemini-2.5-flash", "gemini", '"mimeType": "image/jpeg", "data": "/9j/'),
    ],
)
def test_each_provider_gets_its_own_kind_of_part(name, dialect, part):
    import dspy

    program = lambda P: P.images().map_llm("{image}", stars=int, tags=list[str])  # noqa: E731
    with StandIn(REPLIES[dialect]) as server:
        model = dspy.LM(name, api_base=server.url, api_key="k")
        result = rlmc.run(program, Path(picture("a.png")), model=model)
    assert result.value[0]["stars"] == 4 and part in json.dumps(server.calls[0][1])


def test_an_example_and_a_value_that_is_sent_once_can_be_pictures():
    example = {"image": rlmc.Image(picture("example.png", "lime")), "colour": "lime"}

    def program(P):
        first = P.images().limit(1).agg(image="first(image)")
        compared = P.images().derive(first=first).map_llm("{first} {image}", colour=LABELS)
        return {"taught": colours(P).using(examples=[example]), "compared": compared}

    def shown(name):
        with Seeing() as provider:
            budget = rlmc.Budget(calls=1)
            rlmc.run(
                lambda P: program(P)[name], Path("album"), model=provider.model(), budget=budget
            )
        return list(map(colour_of, provider.seen))

    album(3)
    assert (shown("taught"), shown("compared")) == (["lime", *COLOURS], ["red", *COLOURS])


def squares(side):
    return lambda width, height: math.ceil(width / side) * math.ceil(height / side)


@pytest.mark.parametrize(
    ("name", "bill", "cap"),
    [
        ("gpt-4o", lambda *size: 85 + 170 * squares(512)(*size), 4000),
        ("gpt-4o-mini", lambda *size: 2833 + 5667 * squares(512)(*size), 70_000),
        ("gpt-4.1-nano", lambda *size: int(2.46 * squares(32)(*size)), 5000),
        ("claude-x", squares(28), 3000),
        ("gemini-x", lambda *size: 2240, 8000),
        ("unheard-of", lambda *size: 2833 + 5667 * squares(512)(*size), 70_000),
    ],
)
def test_the_cap_holds_for_pictures_of_few_bytes_and_many_tokens(name, bill, cap):
    album(8, side=600)
    with Seeing(bill) as provider:
        budget = rlmc.Budget(tokens=cap)
        result = rlmc.run(colours, Path("album"), model=provider.model(name), budget=budget)
    assert result.stopped == "tokens" and 0 < provider.tokens <= cap
    assert not any("billed more" in note for note in result.notes)


def huge_png(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    chunk = b"\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header))
    return b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT"


def test_a_bad_picture_fails_by_name_and_its_neighbours_are_answered():
    Image.effect_noise((64, 64), 90).save("whole.jpg")
    Path("cut.jpg").write_bytes(Path("whole.jpg").read_bytes()[:900])
    Path("empty.png").touch()
    Path("notes.txt").write_text("A secret.")
    Path("big.png").write_bytes(huge_png(9500))
    Path("huge.png").write_bytes(huge_png(90_000))
    picture("two.pdf", save_all=True, append_images=[Image.new("RGB", (9, 9))])
    with Seeing() as provider:
        causes = {
            "cut.jpg": "truncated",
            "empty.png": "damaged",
            "notes.txt": "not a picture",
            "big.png": "80,000,000 pixels",
            "huge.png": "80,000,000 pixels",
            "gone.png": "no file",
            "two.pdf": "image(path, page)",
            f"{provider.url}/cat.png": "fetches nothing",
        }
        rows = [
            {"path": path} for path in [picture("a.png"), *causes, picture("b.png", "blue"), ""]
        ]
        result = rlmc.run(by_path, rows, model=provider.model())
    assert [row["colour"] for row in result.partial] == ["red", "blue", None]
    assert len(provider.seen) == 2 and [f.row["path"] for f in result.failures] == list(causes)
    for failure, (path, cause) in zip(result.failures, causes.items(), strict=True):
        assert path in failure.error and cause in failure.error


def test_a_model_known_to_take_no_pictures_is_refused_before_any_request():
    data = Path(picture("a.png"))
    with Seeing() as provider:
        for model in provider.model("gpt-3.5-turbo"), "local/google/flan-t5-base":
            with pytest.raises(rlmc.Refused, match="takes no pictures"):
                rlmc.run(colours, data, model=model)
    assert not provider.calls


def test_a_server_that_takes_no_pictures_ends_the_run_at_once():
    album(30)
    with StandIn((500, {"message": "image input is not supported - hint: mmproj"})) as server:
        result = rlmc.run(colours, Path("album"), model=server.model(), concurrency=1)
    assert len(server.calls) == 1 and "takes no pictures" in " ".join(result.notes)


def test_a_path_is_only_text_and_bytes_are_never_sent_without_a_word():
    rows = [{"path": picture("a.png"), "data": Path("a.png").read_bytes()}]
    model = fake_model({"Kind": lambda value: type(value).__name__})

    def kind(column):
        program = lambda P: P.rows().derive(x=column).map_llm("Kind? {x}", kind=str)  # noqa: E731
        result = rlmc.run(program, rows, model=model)
        return result.value[0]["kind"], sum("base64" in note for note in result.notes)

    assert [*map(kind, ["path", "data", "image(data)"])] == [("str", 0), ("str", 1), ("Image", 0)]


def test_filters_joins_reduces_and_rankings_take_pictures():
    expected = album(30)
    model = fake_model(
        {
            "Red?": lambda image: colour_of(image) == "red",
            "Match?": lambda image, name: colour_of(image) == name,
            "Same?": lambda a, b: colour_of(a) == colour_of(b),
            "Latest": lambda image: int(Path(image.file).stem),
            "How many": lambda all: sum(1 if type(x) is rlmc.Image else x["n"] for x in all),
        }
    )

    def program(P):
        images, names = P["album"].images(), P["names"].rows()
        return {
            "red": images.filter_llm("Red? {image}").count(),
            "pairs": images.join_llm(names, "Match? {left.image} {right.text}"),
            "best": images.join_llm(names, "Match? {left.image} {right.text}", best=True),
            "kinds": images.limit(6).resolve_llm("Same? {image}"),
            "top": images.rank_llm("Latest {image}", k=2),
            "all": images.reduce_llm("How many? {image}", n=int),
        }

    found = rlmc.run(program, {"album": Path("album"), "names": COLOURS}, model=model).value
    assert (
        [row["right.text"] for row in found["pairs"]]
        == [r["right.text"] for r in found["best"]]
        == expected
    )
    assert len({(row["entity"], colour_of(row["image"])) for row in found["kinds"]}) == 3
    assert [row["file"] for row in found["top"]] == ["album/29.png", "album/28.png"]
    assert (found["red"], found["all"]) == (10, [{"n": 30}])


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda q: q.extract_llm("{image}", total=float), "quote for each value"),
        (lambda q: q.map_llm("{image}", proof=rlmc.Quote), "checked against a text"),
        (lambda q: q.cluster_llm("{image}"), "sample of texts"),
        (lambda q: q.resolve_llm("{image}", candidates=2), "compares texts"),
        (lambda q: q.join_llm(q, "{left.image} {right.file}", candidates=2), "compares texts"),
        (
            lambda q: q.filter_llm("{image}").using(examples=[{"image": "a", "keep": True}]),
            "rlmc.Image",
        ),
        (lambda q: q.where("lower(image) == 'a'"), "needs text"),
    ],
)
def test_what_needs_a_text_is_refused_with_the_reason(step, reason):
    with pytest.raises(rlmc.Refused, match=reason):
        rlmc.run(lambda P: step(P.images()), Path(picture("a.png")), model=fake_model({}))

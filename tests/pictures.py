"""Pictures for tests, and a provider that looks at them."""

import base64
import io
import re
from pathlib import Path

from PIL import Image

from rlmc.tokens import count_tokens
from tests.provider import Provider

COLOURS = ["red", "lime", "blue"]


def picture(name, colour="red", size=(16, 16), **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(name, **options)
    return name


def album(count, side=16):
    """Pictures that all differ. Gives their colours."""
    colours = [COLOURS[n % 3] for n in range(count)]
    for n, colour in enumerate(colours):
        picture(f"album/{n:02}.png", colour, (side + n, side))
    return colours


def colour_of(image):
    """Of a Pillow image or an `rlmc.Image`, at its top left."""
    if not isinstance(image, Image.Image):
        with Image.open(image.file) as opened:
            return colour_of(opened)
    pixel = image.convert("RGB").getpixel((0, 0))
    return "white" if min(pixel) > 200 else COLOURS[pixel.index(max(pixel))]


class Seeing(Provider):
    """Answers each id with its picture's colour, and bills `bill(width, height)` for each."""

    def __init__(self, bill=lambda width, height: 85):
        super().__init__({})
        self.bill, self.seen, self.tokens = bill, [], 0

    def complete(self, path, headers, body):
        self.calls.append(body)
        said, text, tokens = [], "", 0
        for message in body["messages"]:
            content, said = message["content"], []
            for part in [{"text": content}] if isinstance(content, str) else content:
                if "text" in part:
                    tokens += count_tokens(text := part["text"])
                    continue
                data = base64.b64decode(part["image_url"]["url"].partition(",")[2])
                self.seen.append(image := Image.open(io.BytesIO(data)))
                said.append(f"{re.search('[0-9]+$', text)[0]} {colour_of(image)}")
                tokens += self.bill(*image.size)
        message = {"role": "assistant", "content": "\n".join(said)}
        usage = {"prompt_tokens": tokens, "completion_tokens": count_tokens(message["content"])}
        self.tokens += sum(usage.values())
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {"id": "sim", "model": "sim", "choices": [choice], "usage": usage}

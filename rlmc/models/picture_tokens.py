"""What a picture costs, by each provider's own rule. Its bytes say nothing of that."""

import math
import re
from collections.abc import Callable

Tokens = tuple[int, int]
"""The likely count, and a bound."""


def _squares(width: float, height: float, side: float) -> int:
    return math.ceil(width / side) * math.ceil(height / side)


def _tiles(base: int, each: int) -> Callable[[int, int], Tokens]:
    """OpenAI shrinks the shorter side to 768 pixels. The bound holds even if it does not."""

    def rule(width: int, height: int) -> Tokens:
        scale = min(1, 768 / min(width, height))
        likely = _squares(int(width * scale), int(height * scale), 512)
        return base + each * likely, base + each * _squares(width, height, 512)

    return rule


_GPT_4O, _GPT_4O_MINI = _tiles(85, 170), _tiles(2833, 5667)


def _openai_patches(width: int, height: int) -> Tokens:
    """The factor is 1.2 to 2.46, by model. Some newer models go by tiles still."""
    patches = _squares(width, height, 32)
    return math.ceil(1.2 * patches), max(math.ceil(2.46 * patches), _GPT_4O(width, height)[1])


def _anthropic(width: int, height: int) -> Tokens:
    """Older models charge by area."""
    patches = _squares(width, height, 28)
    return patches, max(patches, math.ceil(width * height / 750))


def _gemini(width: int, height: int) -> Tokens:
    """Gemini 3 goes by its `media_resolution`, whatever the size. Gemini 2 goes by tiles."""
    tile = max(256, min(768, min(width, height) // 1.5))
    return 1120, max(2240, 258 * (1 + _squares(width, height, tile)))


_RULES: dict[str, Callable[[int, int], Tokens]] = {
    r"gpt-4o-mini": _GPT_4O_MINI,
    r"gpt-4\.1-(mini|nano)|gpt-[5-9]|o4-mini": _openai_patches,
    r"(chat)?gpt-4(o|\.1|\.5|-turbo)|o[13]\b": _GPT_4O,
    r"claude": _anthropic,
    r"gemini": _gemini,
}


def tokens_for(model: str, width: int, height: int) -> Tokens:
    """A model that is not known may be any of these, so its bound is the dearest."""
    if not (width and height):
        return 0, 0
    name = model.lower()
    if not name.startswith("azure"):  # whose deployments have names of the user's choosing
        for pattern, rule in _RULES.items():
            if re.search(rf"(^|[/.:])({pattern})", name):
                return rule(width, height)
    return _anthropic(width, height)[0], max(rule(width, height)[1] for rule in _RULES.values())


def is_text_only(model: str, facts: dict[str, object]) -> bool:
    """The price table's silence is no proof, so the best known text-only models are named."""
    known = r"(^|[/:])(gpt-3\.5|gpt-4(-0613|-1106-preview)?$|gpt-oss|deepseek-(chat|reasoner|r1))"
    sees = facts.get("supports_vision")
    return sees is False or (not sees and bool(re.search(known, model.lower())))

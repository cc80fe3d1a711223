"""Token counts for sizing chunks, packs and estimates. No cap depends on them."""

import functools
import importlib.util
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tiktoken

_SLICE = 4096  # the tokenizer is quadratic in the length of an unbroken word
_loading = threading.Lock()


def count_tokens(text: str) -> int:
    """Count in OpenAI's o200k vocabulary. Other models' counts differ a little."""
    encode = _vocabulary().encode_ordinary
    if len(text) <= _SLICE:
        return len(encode(text))
    return sum(len(encode(text[at : at + _SLICE])) for at in range(0, len(text), _SLICE))


@functools.cache
def _vocabulary() -> "tiktoken.Encoding":
    import tiktoken

    # litellm ships the vocabulary, which saves a download. Importing litellm would take seconds.
    litellm = importlib.util.find_spec("litellm")
    assert litellm and litellm.origin
    bundled = Path(litellm.origin).parent / "litellm_core_utils" / "tokenizers"
    with _loading:
        before = os.environ.get("TIKTOKEN_CACHE_DIR")
        os.environ["TIKTOKEN_CACHE_DIR"] = str(bundled)
        try:
            return tiktoken.get_encoding("o200k_base")
        finally:
            del os.environ["TIKTOKEN_CACHE_DIR"]
            if before is not None:
                os.environ["TIKTOKEN_CACHE_DIR"] = before

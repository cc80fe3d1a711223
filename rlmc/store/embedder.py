"""Texts as unit vectors, from all-MiniLM-L6-v2 run by ONNX Runtime."""

import functools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rlmc.errors import Error
from rlmc.home import models_folder
from rlmc.sources.encoding import encodable
from rlmc.store.entries import LONGEST_UNCUT

Vectors = NDArray[np.float32]

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
_WINDOW = 254  # tokens; with its two marks, the length that the model was trained to read


class Unavailable(Error):
    """The model is not on this machine and could not be fetched."""


class Embedder:
    def __init__(self) -> None:
        tokenizer, weights = _fetch("tokenizer.json"), _fetch("onnx/model_quantized.onnx")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        self._tokenizer = Tokenizer.from_file(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # One text per thread needs no padding, and makes a vector independent of its batch.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])

    def many(self, texts: Sequence[str]) -> Vectors:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as threads:
            return np.array(list(threads.map(self.one, texts)), np.float32).reshape(-1, DIMENSIONS)

    def one(self, text: str) -> Vectors:
        """The mean over all of a passage's tokens, read a window at a time."""
        first, *tokens, last = self._tokenizer.encode(encodable(text[: 2 * LONGEST_UNCUT])).ids
        total = np.zeros(DIMENSIONS, np.float32)
        for at in range(0, len(tokens), _WINDOW):
            ids = np.array([[first, *tokens[at : at + _WINDOW], last]], np.int64)
            feed = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            total += self._session.run(None, feed)[0][0].sum(axis=0)
        return total / np.float32(np.linalg.norm(total) or 1)


@functools.cache
def embedder() -> Embedder:
    return Embedder()


def _fetch(name: str) -> str:
    """A plain copy in the models folder is used as it is, so it can be put there by hand."""
    folder = models_folder() / MODEL
    if not (folder / name).exists():
        _download(name, folder)
    return str(folder / name)


def _download(name: str, folder: Path) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(MODEL, name, local_dir=folder)
    except Exception as error:  # the hub's HTTP library, and so its errors, change with its version
        cause = str(error).partition("\n")[0]
        raise Unavailable(
            f"The embedding model {MODEL} could not be downloaded to {folder}: {cause}"
        ) from error

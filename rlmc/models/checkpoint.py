"""Download a T5 checkpoint once and convert it for CTranslate2, with no need for PyTorch."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from rlmc.errors import Refused
from rlmc.home import models_folder
from rlmc.temporary import ScratchFolder

VOCABULARY = "spiece.model"
_FILES = ("config.json", VOCABULARY, "model.safetensors")


def converted(name: str) -> Path:
    """The folder that holds the model as 8-bit weights. `name` is a hub name or a folder."""
    folder = models_folder() / name.strip("/").replace("/", "--").replace(":", "")
    if not folder.exists():
        logging.getLogger("rlmc").warning(f"Fetching {name}. This happens once.")
        files = [_fetch(name, file) for file in _FILES]
        folder.parent.mkdir(parents=True, exist_ok=True)
        # A killed or concurrent conversion must never leave half a model behind.
        with ScratchFolder(folder.parent) as scratch:
            draft = scratch / "model"
            draft.mkdir()
            _convert(name, *files).save(str(draft))
            shutil.copy(files[1], draft / VOCABULARY)
            if not folder.exists():
                draft.rename(folder)
    return folder


def _fetch(name: str, file: str) -> Path:
    if (local := Path(name, file)).exists():
        return local
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:  # noqa: BLE001 (the hub's errors have no common base)
        cause = str(error).strip().partition("\n")[0]
        raise Refused(
            f"{file} of {name} could not be fetched from Hugging Face: {cause} The embedded "
            "engine runs FLAN-T5 models. Check the name and the network, or give local/FOLDER."
        ) from None


def _convert(name: str, config_file: Path, vocabulary: Path, weights_file: Path) -> Any:
    import numpy as np
    from ctranslate2.specs import Activation, TransformerSpec
    from safetensors.numpy import load_file
    from sentencepiece import SentencePieceProcessor

    config = json.loads(config_file.read_text(encoding="utf-8"))
    if config.get("model_type") != "t5" or config.get("feed_forward_proj") != "gated-gelu":
        raise Refused(f"{name} is not a FLAN-T5 model. Serve it, and give --api-base.")
    weights = load_file(weights_file)
    spec = TransformerSpec.from_config(
        (config["num_layers"], config["num_decoder_layers"]),
        config["num_heads"],
        pre_norm=True,
        activation=Activation.GELUTanh,
        ffn_glu=True,
        relative_attention_bias=True,
        rms_norm=True,
    )

    def attend(target: Any, layer: str, kind: str, groups: tuple[str, ...]) -> None:
        target.queries_scale = 1.0
        target.layer_norm.gamma = weights[f"{layer}.layer_norm.weight"]
        for linear, letters in zip(target.linear, groups, strict=True):
            linear.weight = np.concatenate([weights[f"{layer}.{kind}.{x}.weight"] for x in letters])

    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.scale_embeddings = False
        stack.layer_norm.gamma = weights[f"{side}.final_layer_norm.weight"]
        table = stack.embeddings[0] if side == "encoder" else stack.embeddings
        table.weight = weights["shared.weight"]
        bias = weights[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        reach = np.int32(config.get("relative_attention_max_distance", 128))
        for number, layer in enumerate(stack.layer):
            block = f"{side}.block.{number}.layer"
            attend(layer.self_attention, f"{block}.0", "SelfAttention", ("qkv", "o"))
            layer.self_attention.relative_attention_bias = bias
            layer.self_attention.relative_attention_max_distance = reach
            if side == "decoder":
                attend(layer.attention, f"{block}.1", "EncDecAttention", ("q", "kv", "o"))
            dense = f"{block}.{2 if side == 'decoder' else 1}"
            layer.ffn.layer_norm.gamma = weights[f"{dense}.layer_norm.weight"]
            for ours, theirs in (("0", "wi_0"), ("0_noact", "wi_1"), ("1", "wo")):
                linear = getattr(layer.ffn, f"linear_{ours}")
                linear.weight = weights[f"{dense}.DenseReluDense.{theirs}.weight"]
    spec.decoder.projection.weight = weights["lm_head.weight"]

    pieces = SentencePieceProcessor(model_file=str(vocabulary))
    words = [pieces.id_to_piece(number) for number in range(len(pieces))]
    words += [f"<spare_{number}>" for number in range(config["vocab_size"] - len(words))]
    spec.register_source_vocabulary(words)
    spec.register_target_vocabulary(words)
    spec.config.bos_token = spec.config.decoder_start_token = "<pad>"
    spec.validate()
    spec.optimize(quantization="int8")
    return spec

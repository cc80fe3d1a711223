"""FLAN-T5 on CTranslate2: a small model that needs no key, server or GPU."""

import asyncio
import functools
import os
import threading
from collections.abc import Sequence

import numpy as np

from rlmc.models.checkpoint import VOCABULARY, converted
from rlmc.models.exchange import Fault, Reply, Request

CONTEXT = 512
MOST_OUTPUT = 128
_END = "</s>"
_BATCH_TOKENS = 512  # a batch is sorted by length and cut to this, so little of it is padding
_loading = threading.Lock()


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1


class Embedded:
    def __init__(self, name: str) -> None:
        self.name, self.threads = name, cores()

    async def prepare(self) -> None:
        await asyncio.to_thread(self._network)

    async def send(self, request: Request) -> Reply:
        return await asyncio.to_thread(lambda: self._network().answer(request))

    async def close(self) -> None:
        """The weights stay loaded for the next run."""

    def _network(self) -> "Network":
        with _loading:
            return _load(self.name, self.threads)


@functools.cache
def _load(name: str, threads: int) -> "Network":
    return Network(name, threads)


class Network:
    def __init__(self, name: str, workers: int) -> None:
        import ctranslate2
        from sentencepiece import SentencePieceProcessor

        folder = converted(name)
        self._name = name
        self._pieces = SentencePieceProcessor(model_file=str(folder / VOCABULARY))
        self._model = ctranslate2.Translator(str(folder), inter_threads=workers, intra_threads=1)

    def answer(self, request: Request) -> Reply:
        prompts = request.prompts
        sources = [self._read(prompt.text) for prompt in prompts]
        answers: list[str | None] = [None] * len(prompts)
        weights: list[tuple[float, ...]] = [()] * len(prompts)
        written = 0
        for options in dict.fromkeys(prompt.options for prompt in prompts):
            where = [at for at, prompt in enumerate(prompts) if prompt.options == options]
            batch = [sources[at] for at in where]
            if options:
                scores = self.weigh(batch, options)
                found = [(options[best], 1) for best in scores.argmax(axis=1)]
                for at, row in zip(where, scores.tolist(), strict=True):
                    weights[at] = tuple(row)
            else:
                found = self._write(batch, request.limit)
            for at, (text, size) in zip(where, found, strict=True):
                answers[at], written = text, written + size
        sent = sum(map(len, sources))
        return Reply(
            answers=tuple(answers), input_tokens=sent, output_tokens=written, weights=tuple(weights)
        )

    def weigh(self, sources: Sequence[list[str]], options: Sequence[str]) -> np.ndarray:
        """Each option's log-likelihood, up to a constant, for each source."""
        targets = [self._pieces.encode(option) for option in options]
        firsts = [target[0] if target else self._pieces.eos_id() for target in targets]
        steps = self._model.translate_batch(
            sources,
            beam_size=1,
            max_decoding_length=1,
            min_decoding_length=0,
            return_logits_vocab=True,
            return_end_token=True,
            max_batch_size=_BATCH_TOKENS,
            batch_type="tokens",
        )
        scores = np.stack([np.array(step.logits[0][0]).reshape(-1)[firsts] for step in steps])
        # The first token settles most rows. Whole options are scored only where it cannot.
        for row, source in enumerate(sources):
            rivals = [
                at for at, first in enumerate(firsts) if first == firsts[scores[row].argmax()]
            ]
            if len(rivals) > 1:
                words = [self._pieces.id_to_piece(targets[at]) for at in rivals]
                scored = self._model.score_batch([source] * len(rivals), words)
                rest = np.array([sum(each.log_probs[1:]) for each in scored])
                scores[row, rivals] += rest - rest.max()
        return scores

    def _write(self, sources: Sequence[list[str]], limit: int) -> list[tuple[str | None, int]]:
        results = self._model.translate_batch(
            sources,
            beam_size=1,
            max_decoding_length=limit,
            no_repeat_ngram_size=4,  # left alone, a small model loops
            disable_unk=True,
            max_batch_size=4 * _BATCH_TOKENS,
            batch_type="tokens",
        )
        texts = [result.hypotheses[0] for result in results]
        return [(self._pieces.decode(t) if len(t) < limit else None, len(t)) for t in texts]

    def _read(self, text: str) -> list[str]:
        numbers = self._pieces.encode(text)
        if len(numbers) >= CONTEXT:
            raise Fault("overflow", f"{self._name} reads {CONTEXT} tokens, not {len(numbers):,}.")
        pieces = self._pieces.encode(text, out_type=str)
        unknown = self._pieces.unk_id()
        lost = "".join(p for p, number in zip(pieces, numbers, strict=True) if number == unknown)
        if sum(map(str.isalpha, lost)) > max(3, len(text) // 50):
            raise Fault("refused", f"{self._name} cannot read the script of {lost[:12]!r}.")
        return [*pieces, _END]

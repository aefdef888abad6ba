"""A frozen sentence encoder: a feature vector for each token, and one vector for a text's meaning."""

import functools
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rcqa_jax.batch import FEATURE_STEPS
from rcqa_jax.config import ModelConfig
from rcqa_jax.errors import InputError
from rcqa_jax.text import hub

# With its two marks, a stretch of word pieces stays within the positions that such encoders were trained on.
MAX_PIECES = 254
# Each keeps a byte for every feature of every token: about 50 kB for a passage.
CACHED_TEXTS = 1024

_LAYER_OUTPUT = re.compile(r"layer\.(\d+)/output(?:/LayerNorm|_layer_norm)/(?:Add_1|LayerNormalization)_output_0$")


class Encoder:
    def __init__(self, name: str) -> None:
        import onnx
        import onnxruntime
        import tokenizers

        graph, tokenizer = _files(name)
        self.checksum = hashlib.sha256(graph.read_bytes() + tokenizer.read_bytes()).hexdigest()
        try:
            model = onnx.load(graph)
            self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer))
            self._last = model.graph.output[0].name
            # The first layer knows little of a word's neighbours, and the last is bent to the encoder's own task.
            # The last one's output has the graph's name for it, and so is not among these.
            layers = {int(m[1]): m.string for node in model.graph.node if (m := _LAYER_OUTPUT.search(node.output[0]))}
            self._middle = [layers[number] for number in sorted(layers)[1:]] or [self._last]
            model.graph.output.extend(onnx.ValueInfoProto(name=each) for each in self._middle if each != self._last)
            options = hub.session_options(threads=1)
            self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
            self._only_what_is_asked = onnxruntime.RunOptions()
            self._only_what_is_asked.only_execute_path_to_fetches = True
            self._tokenizer.no_padding()
            self._tokenizer.no_truncation()
            self._marks = self._tokenizer.encode("").ids
            self.size = self.read(["a"]).shape[1]
        except Exception as error:  # Three libraries, each with its own errors.
            raise InputError(f"model.encoder: {name} is not a text encoder that can be run ({error!s:.200})") from error
        self.features = functools.lru_cache(CACHED_TEXTS)(self.read)

    def read(self, words: Sequence[str]) -> np.ndarray:
        """[words, size], in bytes: the mean of the middle layers, over each word's pieces."""
        encoded = self._tokenizer.encode(list(words), is_pretokenized=True, add_special_tokens=False)
        ids, owners = encoded.ids, np.array(encoded.word_ids, int)
        stretches = np.array_split(ids, -(-len(ids) // MAX_PIECES) or 1)
        pieces = np.concatenate([np.sum(self._run(self._middle, each), axis=0) for each in stretches])
        features = np.zeros((len(words), pieces.shape[1]), np.float32)
        if len(ids):
            owned, firsts = np.unique(owners, return_index=True)
            features[owned] = np.add.reduceat(pieces, firsts)
        features *= FEATURE_STEPS / np.sqrt(np.square(features).mean(axis=1, keepdims=True) + 1e-12)
        return features.round().clip(-127, 127).astype(np.int8)

    def meaning(self, text: str) -> np.ndarray:
        """A vector of unit length: the mean of the last layer over the text's start."""
        ids = self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids[:MAX_PIECES]
        total = self._run([self._last], ids, with_marks=True)[0].sum(axis=0)
        return total / np.linalg.norm(total)

    def _run(self, outputs: list[str], ids: Any, with_marks: bool = False) -> list[np.ndarray]:
        """One text at a time, since 8-bit activations are scaled by the whole batch."""
        marked = np.array([[*self._marks[:1], *ids, *self._marks[1:]]], np.int64)
        given = {"input_ids": marked, "attention_mask": np.ones_like(marked), "token_type_ids": np.zeros_like(marked)}
        inputs = {each.name: given[each.name] for each in self._session.get_inputs()}
        results = self._session.run(outputs, inputs, self._only_what_is_asked)
        return [each[0] if with_marks else each[0, len(self._marks[:1]) :][: len(ids)] for each in results]


def open_encoder(config: ModelConfig) -> Encoder | None:
    if not config.encoder:
        return None
    encoder = _opened(config.encoder)
    if config.encoder_sha256 not in (None, encoder.checksum):
        raise InputError(
            f"the encoder {config.encoder} is not the one that this model was trained with: its checksum differs. "
            f"If {_files(config.encoder)[0]} is damaged, delete it so that it is fetched again"
        )
    return encoder


@functools.lru_cache(2)
def _opened(name: str) -> Encoder:
    return Encoder(name)


def _files(name: str) -> tuple[Path, Path]:
    graph = hub.find(name, hub.GRAPHS)
    if not graph or not (tokenizer := hub.find(name, [hub.TOKENIZER])):
        raise InputError(f"model.encoder: {name} must have {hub.TOKENIZER} and one of {', '.join(hub.GRAPHS)}")
    return graph, tokenizer

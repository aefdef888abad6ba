"""A question-answering transformer in ONNX Runtime: a teacher to learn from, and the peer that we measure against."""

import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rcqa_jax import files
from rcqa_jax.errors import InputError
from rcqa_jax.text import hub

# The Python that converts a model with no ONNX file, if it is not this one.
TORCH_PYTHON = "RCQA_TORCH_PYTHON"
MAX_PIECES, OVERLAP_PIECES, MAX_QUESTION_CHARACTERS, MAX_ANSWER_PIECES = 384, 128, 300, 40
# How many of the likeliest starts and ends an opinion keeps.
CHOICES = 4


class Opinion(NamedTuple):
    """Places are characters of the context. The probabilities of spans, starts and ends suppose that it answers."""

    no_answer: float
    start: int
    end: int
    score: float
    starts: list[tuple[int, float]]
    ends: list[tuple[int, float]]


class Teacher:
    def __init__(self, name: str, threads: int = 1) -> None:
        import onnxruntime
        import tokenizers

        graph, tokenizer = _files(name)
        self._session = onnxruntime.InferenceSession(graph, hub.session_options(threads), ["CPUExecutionProvider"])
        if len(self._session.get_outputs()) != 2:
            raise InputError(f"data.teacher: {name} is not a model for extractive question answering")
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def __call__(self, question: str, context: str) -> Opinion:
        """Of the window with the likeliest answer."""
        return max(self._windows(question, context), key=lambda opinion: (1 - opinion.no_answer) * opinion.score)

    def _windows(self, question: str, context: str) -> Iterator[Opinion]:
        # One character stands in for a lone surrogate, so offsets hold.
        texts = (
            text.encode(errors="replace").decode() for text in (question.strip()[:MAX_QUESTION_CHARACTERS], context)
        )
        asked, whole = (self._tokenizer.encode(text, add_special_tokens=False) for text in texts)
        asked.truncate(OVERLAP_PIECES // 2)
        whole.truncate(MAX_PIECES - len(asked) - self._tokenizer.num_special_tokens_to_add(True), OVERLAP_PIECES)
        windows = [whole, *whole.overflowing]
        for window in windows:
            yield self._opinion(self._tokenizer.post_process(asked, window), window.offsets, context)

    def _opinion(self, pair: Any, offsets: list[tuple[int, int]], context: str) -> Opinion:
        if not offsets:
            return Opinion(1.0, 0, 0, 0.0, [], [])
        given = {"input_ids": pair.ids, "attention_mask": pair.attention_mask, "token_type_ids": pair.type_ids}
        inputs = {each.name: np.array([given[each.name]], np.int64) for each in self._session.get_inputs()}
        logits = np.concatenate(self._session.run(None, inputs)).astype(float)
        inside = logits[:, np.flatnonzero(np.equal(pair.special_tokens_mask, 0))[-len(offsets) :]]
        totals = np.logaddexp.reduce(inside, axis=1, keepdims=True)
        start, end = np.exp(inside - totals)
        spans = np.tril(np.triu(np.outer(start, end)), MAX_ANSWER_PIECES - 1)
        first, last = divmod(int(spans.argmax()), len(spans))
        # As in SQuAD 2.0's own rule, the null span is set against the best one.
        no_answer = np.exp(-np.logaddexp(0, inside[0, first] + inside[1, last] - logits[:, 0].sum()))
        starts, ends = (
            [(offsets[piece][side], float(each[piece])) for piece in np.argsort(-each)[:CHOICES]]
            for side, each in enumerate((start, end))
        )
        text = context[offsets[first][0] : offsets[last][1]]
        begins = offsets[last][1] - len(text.lstrip())  # A piece may hold the space before it.
        return Opinion(float(no_answer), begins, offsets[last][1], float(spans[first, last]), starts, ends)


def converted_copy(name: str) -> Path:
    return files.cache_directory("models") / hashlib.sha256(identity(name).encode()).hexdigest()[:24]


def _files(name: str) -> tuple[Path, Path]:
    converted = converted_copy(name)
    if not converted.exists():
        if (graph := hub.find(name, hub.GRAPHS)) and (tokenizer := hub.find(name, [hub.TOKENIZER])):
            return graph, tokenizer
        _convert(name, converted)
    return converted / "model.onnx", converted / hub.TOKENIZER


def identity(name: str) -> str:
    """A folder's changes when its files do."""
    folder = Path(name).expanduser()
    stamps = (
        [(str(path.resolve()), path.stat().st_mtime_ns) for path in sorted(folder.rglob("*"))]
        if folder.is_dir()
        else []
    )
    return ascii(stamps) if stamps else name


def _convert(name: str, destination: Path) -> None:
    python, program = os.environ.get(TORCH_PYTHON, sys.executable), Path(__file__).with_name("convert_teacher.py")
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        (folder := Path(scratch, "model")).mkdir()
        done = subprocess.run([python, "-P", program, name, folder], capture_output=True, text=True, check=False)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise InputError(
                f"{name} has no ONNX file, and converting it failed ({cause:.200}). That "
                f"needs `pip install torch transformers`, here or in the Python that {TORCH_PYTHON} names"
            )
        folder.replace(destination)

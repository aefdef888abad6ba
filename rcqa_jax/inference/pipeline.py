"""The arguments and the results of Hugging Face's question-answering pipeline, as they were in transformers 4.57."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

from rcqa_jax.config import Config
from rcqa_jax.errors import InputError
from rcqa_jax.inference.answers import Answer
from rcqa_jax.inference.asking import Wishes
from rcqa_jax.text.tokens import ASKING_TOKENIZERS

# Tokens here are whole words and rows are never padded, so these change nothing.
IGNORED = ("align_to_words", "padding", "batch_size", "num_workers")
SEQUENCE_TOKENS, OVERLAP_TOKENS = 384, 128


@dataclasses.dataclass(frozen=True)
class Parameters:
    top_k: int | None = None
    topk: int | None = None
    doc_stride: int | None = None  # how far windows overlap
    max_answer_len: int | None = None
    max_seq_len: int | None = None  # of a window with its question
    max_question_len: int | None = None
    handle_impossible_answer: bool | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Parameters":
        known = [field.name for field in dataclasses.fields(cls)]
        for name, value in given.items():
            if name not in (*known, *IGNORED):
                raise TypeError(f"there is no argument {name!r}; the pipeline's are {', '.join([*known, *IGNORED])}")
            least = 0 if name in ("doc_stride", "handle_impossible_answer") else 1
            if name in known and value is not None and value < least:
                raise InputError(f"{name} must be at least {least}, not {value}")
        return cls(**{name: given.get(name) for name in known})

    @property
    def count(self) -> int:
        return self.top_k or self.topk or 1

    def applied(self, question: str, config: Config, wishes: Wishes) -> tuple[str, Wishes]:
        """The question as far as it is read, and how to answer it."""
        decode = dataclasses.replace(
            config.decode, max_answer_tokens=self.max_answer_len or config.decode.max_answer_tokens
        )
        if self.max_question_len or self.max_seq_len or self.doc_stride is not None:
            tokens = ASKING_TOKENIZERS[config.data.tokens](question, config.data.language)
            if self.max_question_len and len(tokens) > self.max_question_len:
                tokens = tokens[: self.max_question_len]
                question = question[: tokens[-1][2]]
            if self.max_seq_len or self.doc_stride is not None:
                size, overlap = self._windows(len(tokens))
                decode = dataclasses.replace(decode, window_tokens=size, window_stride=size - overlap)
        must_answer = self.handle_impossible_answer is not None and not self.handle_impossible_answer
        threshold = 1.0 if must_answer else wishes.threshold
        return question, dataclasses.replace(wishes, top_k=self.count, threshold=threshold, decode=decode)

    def result(self, answers: list[Answer]) -> Any:
        if self.handle_impossible_answer and answers[0].text:  # "No answer" takes its rank among the others.
            empty = Answer("", 0, 0, answers[0].no_answer_probability, answers[0].no_answer_probability)
            answers = [answers[0], *sorted([*answers[1:], empty], key=lambda answer: -answer.score)][: self.count]
        dicts = [
            {"answer": each.text, "score": each.score, "start": each.start, "end": each.end}
            | {name: value for name in ("file", "line", "page") if (value := getattr(each, name))}
            for each in answers
        ]
        return dicts[0] if self.count == 1 else dicts

    def _windows(self, question_tokens: int) -> tuple[int, int]:
        whole = self.max_seq_len or SEQUENCE_TOKENS
        size = whole - question_tokens - 1  # and the null token
        overlap = min(size // 2, OVERLAP_TOKENS) if self.doc_stride is None else self.doc_stride
        if size <= max(overlap, 0):
            raise InputError(
                f"max_seq_len={whole} leaves {max(size, 0)} tokens beside the question, and that must be more than "
                f"doc_stride={max(overlap, 0)}"
            )
        return size, overlap


def pairs_of(question: Any, context: Any) -> tuple[list[tuple[str, Any]], bool]:
    """Each question with its context, and whether one result is wanted and not a list."""
    if context is None or isinstance(question, Mapping):
        items: list[Any] = [question] if isinstance(question, Mapping | str) or question is None else list(question)
        items += [] if context is None else [context]
        if not all(isinstance(item, Mapping) and {"question", "context"} <= set(item) for item in items):
            raise InputError("give a question and a context, or dicts with the keys 'question' and 'context'")
        return [(item["question"], item["context"]) for item in items], len(items) == 1
    questions = [question] if isinstance(question, str) else list(question)
    if not isinstance(context, str | os.PathLike) and isinstance(context, Iterable):
        context = list(context)
    is_paired = not isinstance(question, str) and isinstance(context, list) and all(isinstance(c, str) for c in context)
    contexts = context if is_paired else [context] * len(questions)
    if len(contexts) != len(questions):
        raise InputError(
            f"there are {len(questions)} questions and {len(contexts)} contexts; give one for each, or one for all"
        )
    return list(zip(questions, contexts, strict=True)), isinstance(question, str)

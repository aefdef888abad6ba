"""The public way to ask questions."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.documents.folders import MAX_CHARACTERS, Documents, too_long
from rcqa_jax.errors import InputError
from rcqa_jax.files import BUILTIN
from rcqa_jax.inference.answers import Answer
from rcqa_jax.inference.ensemble import Ensemble
from rcqa_jax.text.tokens import ASKING_TOKENIZERS

Directory = str | os.PathLike[str]
# A string is the text itself. A path, or a list of paths, names files and folders.
Context = str | os.PathLike[str] | Sequence[os.PathLike[str]]

MAX_QUESTION_CHARACTERS = 10_000


class Reader:
    """Marks the span of a context that answers a question, or abstains. Threads may share one."""

    def __init__(self, ensemble: Ensemble) -> None:
        """Use `Reader.load`."""
        self._ensemble = ensemble

    @classmethod
    def load(
        cls,
        model: Directory | Sequence[Directory] = BUILTIN,
        *,
        checkpoint: str = "best",
        ensemble: str = "average",
        trust_code: bool = False,
    ) -> "Reader":
        """Opens the bundled reader, or a run directory, or an export. Several make an ensemble.

        `trust_code` lets a model import the attention blocks that it names.
        """
        directories = [model] if isinstance(model, str | os.PathLike) else list(model)
        return cls(Ensemble.load(directories, checkpoint, ensemble, trust_code))

    def ask(self, question: str, context: Context, *, threshold: float | None = None) -> Answer:
        """With a threshold, it abstains just where `no_answer_probability` is above that."""
        return self.ask_many([(question, context)], threshold=threshold)[0]

    def ask_many(self, pairs: Iterable[tuple[str, Context]], *, threshold: float | None = None) -> list[Answer]:
        """Answers (question, context) pairs in batches, in the order given."""
        return [answers[0] for answers in ask(self._ensemble, pairs, 1, threshold)]

    def __call__(
        self,
        question: str | Sequence[str],
        context: Context | Sequence[str],
        *,
        top_k: int = 1,
        threshold: float | None = None,
    ) -> Any:
        """Answers as Hugging Face's pipeline gave them: a dict, or a list of `top_k`, or one such for each question."""
        questions = [question] if isinstance(question, str) else list(question)
        if not isinstance(context, str | os.PathLike) and isinstance(context, Iterable):
            context = list(context)  # type: ignore[assignment]
        is_paired = (
            not isinstance(question, str) and isinstance(context, list) and all(isinstance(c, str) for c in context)
        )
        contexts: Any = context if is_paired else [context] * len(questions)
        if len(contexts) != len(questions):
            raise InputError(
                f"there are {len(questions)} questions and {len(contexts)} contexts; give one for each, or one for all"
            )
        results = []
        for answers in ask(self._ensemble, zip(questions, contexts, strict=True), top_k, threshold):
            dicts = [_pipeline_dict(answer) for answer in answers]
            results.append(dicts[0] if top_k == 1 else dicts)
        return results[0] if isinstance(question, str) else results


def ask(
    ensemble: Ensemble, pairs: Iterable[tuple[str, Context | Documents]], top_k: int, threshold: float | None
) -> list[list[Answer]]:
    opened: dict[tuple[Any, ...], Documents] = {}
    examples, sources = [], []
    for question, context in pairs:
        if not isinstance(question, str):
            raise TypeError(f"a question is a string, not {type(question).__name__}")
        if not isinstance(context, str | Documents):
            paths = tuple(context) if isinstance(context, list | tuple) else (context,)
            if not all(isinstance(path, os.PathLike) for path in paths):
                raise TypeError("a context is one string of text, or a pathlib.Path, or a list of Paths")
            context = opened[paths] = opened.get(paths) or Documents.load(paths)
        text = context if isinstance(context, str) else context.context
        if len(text) > MAX_CHARACTERS:
            raise too_long("the context")
        if len(question) > MAX_QUESTION_CHARACTERS:
            raise InputError(f"the question has {len(question):,} characters; is it swapped with its context?")
        examples.append(Example("", text, question, None))
        sources.append(context)
    data = ensemble.config.data
    corpus = Corpus.from_examples(examples, data.language, split=ASKING_TOKENIZERS[data.tokens])
    results = ensemble.answer(corpus, top_k, threshold)
    return [
        [_in_its_file(answer, source) for answer in answers] for answers, source in zip(results, sources, strict=True)
    ]


def _in_its_file(answer: Answer, source: str | Documents) -> Answer:
    if isinstance(source, str) or not answer.text:
        return answer
    file, start, line = source.locate(answer.start)
    return dataclasses.replace(answer, start=start, end=start + len(answer.text), file=file, line=line)


def _pipeline_dict(answer: Answer) -> dict[str, Any]:
    place = {"file": answer.file, "line": answer.line} if answer.file else {}
    return {"answer": answer.text, "score": answer.score, "start": answer.start, "end": answer.end, **place}

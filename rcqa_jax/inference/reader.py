"""The public way to ask questions."""

import collections
import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rcqa_jax.documents.index import Index, refuse_if_empty, store_of
from rcqa_jax.files import BUILTIN
from rcqa_jax.inference import pipeline
from rcqa_jax.inference.answers import Answer
from rcqa_jax.inference.asking import Wishes, ask_index, ask_texts, check_question
from rcqa_jax.inference.ensemble import EVERYDAY, Ensemble, check_rule

Directory = str | os.PathLike[str]
# A string is the text itself. A path, or a list of paths, names files and folders.
Context = str | Index | os.PathLike[str] | Sequence[os.PathLike[str]]

# How many sets of paths keep their temporary index, so that the next question reads only what has changed.
REMEMBERED_PATHS = 4


class Reader:
    """Marks the span of a context that answers a question, or abstains. Threads may share one."""

    def __init__(self, ensemble: Ensemble, rule: str = EVERYDAY) -> None:
        """Use `Reader.load`."""
        check_rule(rule)
        self._ensemble, self._rule = ensemble, rule
        self._index_of = functools.lru_cache(REMEMBERED_PATHS)(lambda *paths: Index())

    @classmethod
    def load(
        cls,
        model: Directory | Sequence[Directory] = BUILTIN,
        *,
        checkpoint: str = "best",
        ensemble: str = "average",
        trust_code: bool = False,
        backend: str = "auto",
        rule: str = EVERYDAY,
    ) -> "Reader":
        """Opens a bundled reader, or a run directory, or an export. Several make an ensemble.

        `trust_code` lets a model import the attention blocks that it names. `rule` is the default of every question.
        """
        directories = [model] if isinstance(model, str | os.PathLike) else list(model)
        return cls(Ensemble.load(directories, checkpoint, ensemble, trust_code, backend), rule)

    def ask(
        self, question: str, context: Context, *, threshold: float | None = None, rule: str | None = None
    ) -> Answer:
        """With a threshold, it abstains just where `no_answer_probability` is above that."""
        return self.search(question, context, 1, threshold=threshold, rule=rule)[0]

    def ask_many(
        self, pairs: Iterable[tuple[str, Context]], *, threshold: float | None = None, rule: str | None = None
    ) -> list[Answer]:
        """Answers (question, context) pairs in batches, in the order given."""
        return [answers[0] for answers in self._answers(list(pairs), Wishes(1, threshold, rule or self._rule))]

    def search(
        self,
        question: str,
        context: Context,
        top_k: int = 5,
        *,
        threshold: float | None = None,
        rule: str | None = None,
    ) -> list[Answer]:
        """What `ask` gives, then the next best answers. After an abstention those are guesses."""
        return self._answers([(question, context)], Wishes(top_k, threshold, rule or self._rule))[0]

    def __call__(
        self,
        question: Any = None,
        context: Any = None,
        *,
        threshold: float | None = None,
        rule: str | None = None,
        **parameters: Any,
    ) -> Any:
        """Answers as Hugging Face's pipeline did: a dict, or a list of `top_k`, or one such for each question."""
        if question is None:
            question = parameters.pop("X", None) or parameters.pop("data", None)
        chosen, (pairs, is_single) = pipeline.Parameters.of(parameters), pipeline.pairs_of(question, context)
        groups: dict[Wishes, dict[int, tuple[str, Context]]] = collections.defaultdict(dict)
        for place, (asked, about) in enumerate(pairs):
            check_question(asked)
            asked, wishes = chosen.applied(asked, self._ensemble.config, Wishes(1, threshold, rule or self._rule))
            groups[wishes][place] = asked, about
        results = {
            place: chosen.result(answers)
            for wishes, group in groups.items()
            for place, answers in zip(group, self._answers(list(group.values()), wishes), strict=True)
        }
        return results[0] if is_single else [results[place] for place in range(len(pairs))]

    def _answers(self, pairs: Sequence[tuple[str, Context]], wishes: Wishes) -> list[list[Answer]]:
        opened = functools.cache(self._updated_index)
        contexts = [each if isinstance(each, str | Index) else opened(*_paths(each)) for _, each in pairs]
        asked = list(zip((question for question, _ in pairs), contexts, strict=True))
        texts = [(question, context) for question, context in asked if isinstance(context, str)]
        of_texts = iter(ask_texts(self._ensemble, texts, wishes) if texts else ())
        return [
            next(of_texts)
            if isinstance(context, str)
            else [found.answer for found in ask_index(self._ensemble, question, store_of(context), wishes)]
            for question, context in asked
        ]

    def _updated_index(self, *paths: Path) -> Index:
        index = self._index_of(*((path, os.path.realpath(path)) for path in paths))
        index.update(paths)
        refuse_if_empty(index, paths)
        return index


def _paths(context: Any) -> tuple[Path, ...]:
    paths = tuple(context) if isinstance(context, list | tuple) else (context,)
    if not all(isinstance(path, os.PathLike) for path in paths):
        raise TypeError("a context is one string of text, or an Index, or a pathlib.Path, or a list of Paths")
    return tuple(map(Path, paths))

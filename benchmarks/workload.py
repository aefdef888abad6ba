"""The batches and the questions that both sides are timed on."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rcqa_jax.batch import Batch
from rcqa_jax.config import Config
from rcqa_jax.datasets.collate import collate
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.datasets.plan import FILLER, Planned, Shape, TrainingPlan, distinct_words
from rcqa_jax.datasets.rows import training_rows
from rcqa_jax.datasets.sources import load_corpus
from rcqa_jax.text.tokens import Token
from rcqa_jax.text.vectors import load_vectors
from rcqa_jax.text.vocabulary import Vocabulary

# The batches at these quantiles of an epoch's padded lengths stand for its thirds.
QUANTILES = (1 / 6, 1 / 2, 5 / 6)
CONFIGS = "rnet", "bidaf_char", "friends", "recommended", "rnet_original", "qanet", "rnet_improved", "bidaf"


def synthetic_corpus(contexts: int = 2000, questions_each: int = 10, median_tokens: int = 128) -> Corpus:
    """Random text with the lengths of SQuAD's training set, and about its share of repeated words."""
    random, words = np.random.default_rng(0), load_vectors("builtin", [], 0).words[1:]
    frequencies = np.cumsum(1 / np.arange(2, len(words) + 2) ** 1.1)

    def text(median: float, spread: float, most: int) -> str:
        length = int(np.clip(random.lognormal(np.log(median), spread), 3, most))
        return " ".join(words[rank] for rank in frequencies.searchsorted(random.random(length) * frequencies[-1]))

    passages = [text(median_tokens, 0.4, 399) for _ in range(contexts)]
    examples = [Example(str(n), passage, text(11, 0.3, 45), ()) for n, passage in enumerate(passages * questions_each)]
    return Corpus.from_examples(examples, split=_at_spaces)


def synthetic_files(corpus: Corpus, folder: Path) -> dict[str, str]:
    """The settings that train on a corpus, and evaluate on one of its questions."""
    paths = {"data.train": folder / "train.npz", "data.eval": folder / "eval.npz"}
    dataclasses.replace(corpus, fingerprint="synthetic").save(paths["data.train"])
    corpus.subset([0], "one").save(paths["data.eval"])
    return {"data.vectors": "builtin", **{key: str(path) for key, path in paths.items()}}


def _at_spaces(text: str, _language: str) -> list[Token]:
    """It needs no spaCy, which a machine with an accelerator may lack."""
    return [(word[0], *word.span()) for word in re.finditer(r"\S+", text)]


class Workload:
    def __init__(self, config: Config, data: str | None, devices: int, quantiles: Sequence[float] = QUANTILES) -> None:
        config = dataclasses.replace(config, data=dataclasses.replace(config.data, vectors="builtin"))
        self.corpus = load_corpus(data, "train", config.data) if data else synthetic_corpus()
        self.vocabulary = Vocabulary.build(self.corpus.words, config)
        self.rows, _ = training_rows(self.corpus, config.data)
        self._words, size = self.vocabulary.describe(self.corpus.words), config.train.batch_size

        plan = TrainingPlan(self.rows, size, config.train.buckets, config.seed, devices)
        full = [step for step in plan.between(0, plan.steps_per_epoch) if FILLER not in step.rows]
        if not full:
            raise SystemExit(f"{data} has fewer than {size} questions to train on")
        full.sort(key=lambda step: step.shape)
        self.bucketed = [full[int(quantile * len(full))] for quantile in quantiles]

        random = np.random.default_rng(0)
        drawn = [random.choice(len(self.rows), size, replace=False) for _ in range(101)]
        # Of many random batches, the one whose longest context is the median.
        self.random_rows = sorted(drawn, key=lambda rows: self.rows.context_length[rows].max())[50]

    def ours(self, planned: Planned) -> Batch:
        return collate(self.rows, self._words, planned)

    def for_one_device(self, rows: np.ndarray) -> Batch:
        rows = rows.reshape(1, -1)
        lengths = self.rows.context_length[rows].max() + 1, self.rows.question_length[rows].max()
        return self.ours(Planned(rows, Shape(*lengths, distinct_words(self.rows, rows))))

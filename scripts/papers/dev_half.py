"""The half of SQuAD 2.0's dev set that the papers score on. The other half is their test set."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from rcqa_jax import metrics
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.sources import load_examples

TITLES = (
    *("1973_oil_crisis", "Computational_complexity_theory", "European_Union_law", "Force", "French_and_Indian_War"),
    *("Harvard_University", "Huguenot", "Immune_system", "Imperialism", "Islamism", "Normans", "Packet_switching"),
    *("Scottish_Parliament", "Steam_engine", "Warsaw", "Yuan_dynasty"),
)
# The papers leave out the questions on longer contexts.
MAX_CONTEXT_TOKENS = 400


def dev_half(source: str, workdir: Path) -> str:
    """A source with only the papers' articles, if it has those among others."""
    examples = load_examples(source)
    half = [example for example in examples if example.title in TITLES]
    if len(half) in (0, len(examples)):
        return source
    path = workdir / "dev-half.npz"
    dataclasses.replace(Corpus.from_examples(half), fingerprint="dev-half").save(path)
    return str(path)


def scores(corpus: Corpus, predictions: Mapping[str, str]) -> dict[str, dict[str, float]]:
    """On all the questions, and on those that the papers keep."""
    lengths = corpus.lengths(corpus.context_of)
    kept = [example for example, length in zip(corpus.examples, lengths, strict=True) if length <= MAX_CONTEXT_TOKENS]
    return {
        name: {key: round(value, 2) for key, value in metrics.score(examples, predictions).items()}
        for name, examples in (("all", corpus.examples), ("papers", kept))
    }

"""What `data.train` and `data.eval` name, and the cache that has each of them tokenised once."""

import dataclasses
import functools
import hashlib
import logging
from pathlib import Path
from typing import Literal

import numpy as np

from rcqa_jax import files
from rcqa_jax.config import DataConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.download import tfds_examples
from rcqa_jax.datasets.examples import Example, require_labels
from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.datasets.teaching import labelled_by
from rcqa_jax.errors import InputError
from rcqa_jax.text.tokens import TOKENIZERS

Split = Literal["train", "validation"]
TFDS_SOURCES = ("tfds:squad/v2.0", "tfds:squad/v1.1")
SAMPLE = "sample"
# Raise it when a file is read or tokenised differently, so that the cache forgets.
CACHE_VERSION = 2

log = logging.getLogger(__name__)


def is_named(source: str) -> bool:
    """Whether the source is one that has splits of its own, and not a path."""
    return source == SAMPLE or source.startswith("tfds:")


def check_source(source: str, role: str) -> None:
    if source.startswith("tfds:") and source not in TFDS_SOURCES:
        raise InputError(f"{role}: {source} is not supported; choose {' or '.join(TFDS_SOURCES)}")
    if not is_named(source) and not Path(source).expanduser().is_file():
        problem = "is a folder" if Path(source).expanduser().is_dir() else "does not exist"
        raise InputError(f"{role}: {source} {problem}; give a data file, `sample` or {TFDS_SOURCES[0]}")


def load_examples(
    source: str, split: Split = "validation", encoding: str = "utf-8", renumber: bool = False
) -> list[Example]:
    check_source(source, "the data")
    path = _path(source, split)
    if path is None:
        return tfds_examples(source.removeprefix("tfds:"), split)
    return list(Corpus.load(path).examples) if path.suffix == ".npz" else read_examples(path, encoding, renumber)


def load_corpus(source: str, split: Split, config: DataConfig) -> Corpus:
    """The source tokenised, from the cache where its content and the settings have been seen before."""
    check_source(source, "the data")
    path = _path(source, split)
    if path is not None and path.suffix == ".npz":
        corpus = Corpus.load(path)
        if corpus.language != config.language:
            raise InputError(f"{path} was tokenised for data.language={corpus.language}, not {config.language}")
        return corpus

    digest = hashlib.sha256(f"{source} {split}".encode() if path is None else path.read_bytes())
    # A run knows its data by this, so it must stay the same from release to release.
    digest.update(f"{1 if config.tokens == 'plain' else config.tokens} {config.language} {config.encoding}".encode())
    fingerprint = digest.hexdigest()[:24]
    cached = files.cache_directory("prepared") / f"{fingerprint}-{CACHE_VERSION}.npz"
    if cached.exists():
        try:
            return Corpus.load(cached)
        except InputError:
            log.warning("The cached copy of %s is damaged; preparing it again.", source)
    examples = load_examples(source, split, config.encoding)
    corpus = dataclasses.replace(
        Corpus.from_examples(examples, config.language, True, TOKENIZERS[config.tokens]), fingerprint=fingerprint
    )
    corpus.save(cached)
    return corpus


def load_splits(config: DataConfig) -> tuple[Corpus, Corpus]:
    """The training and the evaluation corpus."""
    eval_source = config.eval or (config.train if is_named(config.train) else None)
    # The small one first, so that a mistake in it is found before the large one is tokenised.
    evaluation = _labelled(eval_source, "validation", config) if eval_source else None
    training = _labelled(config.train, "train", config)
    if evaluation is None:
        training, evaluation = hold_out(training, config)
    extras = (_labelled(source, "train", config) for source in config.extra_train)
    return functools.reduce(Corpus.joined, extras, training), evaluation


def hold_out(corpus: Corpus, config: DataConfig) -> tuple[Corpus, Corpus]:
    """Splits by title, or by context where titles are too coarse, so that no context is on both sides."""
    title_of: dict[str, str] = {}
    for example in corpus.examples:
        title_of.setdefault(example.context, example.title or example.context)
    is_held = _held([title_of[example.context] for example in corpus.examples], config.holdout)
    if not 0 < is_held.mean() <= 2 * config.holdout:
        is_held = _held([example.context for example in corpus.examples], config.holdout)
    if not is_held.any():
        raise InputError(f"{config.train} has only one context, so none can be held out; set data.eval to another file")
    log.info("No data.eval: holding out the documents of %d of the %d questions.", is_held.sum(), len(corpus))
    return (
        corpus.subset(np.flatnonzero(~is_held), f"{corpus.fingerprint}-without-{config.holdout}"),
        corpus.subset(np.flatnonzero(is_held), f"{corpus.fingerprint}-held-{config.holdout}"),
    )


def _held(documents: list[str], share: float) -> np.ndarray:
    """Which questions belong to the held-out share of the documents. At least one document is kept."""
    ranked = sorted(set(documents), key=lambda document: hashlib.sha256(ascii(document).encode()).digest())
    held = set(ranked[: min(max(round(share * len(ranked)), 1), len(ranked) - 1)])
    return np.array([document in held for document in documents])


def _labelled(source: str, split: Split, config: DataConfig) -> Corpus:
    corpus = load_corpus(source, split, config)
    if config.teacher and split == "train":
        return labelled_by(config.teacher, corpus)
    require_labels(corpus.examples, source)
    return corpus


def _path(source: str, split: Split) -> Path | None:
    if source == SAMPLE:
        return files.ASSETS / "sample" / ("train.json" if split == "train" else "dev.json")
    return None if is_named(source) else Path(source).expanduser()

import json
import os
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from rcqa_jax.config import Config
from rcqa_jax.datasets.collate import collate
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.datasets.plan import Planned, Shape
from rcqa_jax.datasets.rows import training_rows
from rcqa_jax.text.vectors import Vectors
from rcqa_jax.text.vocabulary import Vocabulary

ROOT = Path(__file__).parent.parent
INPUTS = ROOT / "tests" / "inputs"
CLEAN = INPUTS / "clean.json"
SQUAD = ROOT.parent / "shared" / "squad"
needs_squad = pytest.mark.skipif(not SQUAD.is_dir(), reason="the SQuAD files are not here")
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
needs_browser = pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="no Chromium on PATH")

# The cheapest network to compile, with every kind of state that a resume must restore.
TINY_SETTINGS = {
    "data.train": CLEAN,
    "data.eval": CLEAN,
    "data.vectors": "builtin",
    "model.hidden_size": 8,
    "model.sequence_layer": "gru",
    "model.highway_layers": 0,
    "model.attention": "gated",
    "model.attention_score": "dot",
    "model.gated_one_way": True,
    "model.output": "pointer",
    "model.dropout": 0.05,
    "optimizer.name": "adam",
    "optimizer.learning_rate": 0.02,
    "optimizer.plateau_patience": 1,
    "optimizer.plateau_factor": 0.9,
    "train.batch_size": 4,
    "train.max_steps": 120,
    "train.eval_every": 20,
    "train.checkpoint_every": 50,
    "train.log_every": 5,
}
TINY = ["--config=bidaf", *(f"--config.{key}={value}" for key, value in TINY_SETTINGS.items())]


def random_like(shapes, seed=0, scale=0.4):
    """Weights with no zeros or ones in them, so that a misplaced bias or scale shows."""
    random = np.random.default_rng(seed)
    return jax.tree.map(lambda x: (scale * random.standard_normal(x.shape)).astype(np.float32), shapes)


def assert_close(actual, expected, tolerance=2e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance, rtol=tolerance), actual, expected)


def assert_equal(actual, expected):
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def assert_same_answers(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert one.highlight == other.highlight
        assert one.as_dict() | {"highlight": 0} == pytest.approx(other.as_dict() | {"highlight": 0}, abs=1e-4)


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


class Toy:
    """The six questions of clean.json, with small random word vectors."""

    def __init__(self):
        self.corpus = Corpus.from_examples(read_examples(CLEAN))
        self.rows, _ = training_rows(self.corpus, Config().data)
        known = self.corpus.words[1:-3]
        vectors = Vectors.from_rows(known, np.random.default_rng(0).standard_normal((len(known), 6)))
        self.vocabulary = Vocabulary(vectors, "".join(sorted(set("".join(known)))), {"leaves": "leave", "ran": "run"})
        self.words = self.vocabulary.describe(self.corpus.words)
        self.vectors = vectors.table, vectors.scales

    def batch(self, rows, shape=(36, 8, 80)):
        return collate(self.rows, self.words, Planned(np.atleast_2d(rows), Shape(*shape)))

    def inputs(self, *arguments):
        return self.batch(*arguments).inputs

import json

import numpy as np
import pytest

from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.sources import load_examples
from rcqa_jax.inference.comparison import interval
from rcqa_jax.storage.load import load_trained
from scripts.compare_runs import compare
from tests.helpers import ROOT

DEV = ROOT / "rcqa_jax" / "assets" / "sample" / "dev.json"


def test_an_interval_is_as_wide_as_the_standard_error_says():
    values = np.random.default_rng(0).normal(3, 10, 400)
    reach = 1.96 * values.std() / 20
    expected = [values.mean() - reach, values.mean() + reach]
    assert interval(values, [str(index) for index in range(400)]) == pytest.approx(expected, abs=0.05)


def test_more_of_the_same_articles_and_uncounted_questions_leave_an_interval_alone():
    values, titles = np.arange(16.0), list("abcdefghijklmnop")
    assert interval(np.r_[np.tile(values, 50), np.nan], [*titles * 50, "z"]) == interval(values, titles)


def test_a_comparison_has_the_scores_that_evaluate_gives(rcqa, trained):
    runs = {"tiny": load_trained(trained), "builtin": load_trained("builtin")}
    record = compare(runs, Corpus.from_examples(load_examples(str(DEV)), "en"))

    def evaluated(*arguments):
        scores = json.loads(rcqa("evaluate", DEV, *arguments).out)
        return {key: scores[key] for key in ("nll", "span_f1", "f1")}

    tiny, builtin = evaluated("--model", trained), evaluated()
    assert record["runs"]["tiny"]["scores"] == pytest.approx(tiny, abs=1e-3)
    assert record["runs"]["builtin"]["against"] == "tiny"
    for key, (mean, low, high) in record["runs"]["builtin"]["differences"].items():
        assert mean == pytest.approx(builtin[key] - tiny[key], abs=1e-3)
        assert low < mean < high
    for rule in ("average", "poster", "vote"):
        both = evaluated("--model", trained, "--model", "builtin", "--ensemble", rule)
        assert record["ensembles"][rule]["scores"] == pytest.approx(both, abs=1e-3)
        assert record["ensembles"][rule]["against"] == "builtin"

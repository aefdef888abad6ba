import json

import pytest

from rcqa_jax import metrics
from rcqa_jax.datasets.examples import Example, Gold
from tests.helpers import SQUAD, needs_squad


def example(name, *answers):
    return Example(name, "", "?", tuple(Gold(text, 0) for text in answers))


@pytest.mark.parametrize(
    ("golds", "prediction", "expected"),
    [
        (["The Old Mill"], "old  mill.", (1, 1)),
        (["red red boat"], "red house", (0, 0.4)),
        (["north", "far north coast"], "north coast", (0, 0.8)),
        (["theatre"], "atre", (0, 0)),
        (["mill"], "", (0, 0)),
        ([], "", (1, 1)),
        ([], "mill", (0, 0)),
        (["."], "", (1, 1)),
    ],
)
def test_exact_match_and_f1(golds, prediction, expected):
    assert metrics.exact_and_f1(example("1", *golds), prediction) == pytest.approx(expected)


def test_scores_split_by_answerability():
    scores = metrics.score([example("1", "a b c"), example("2"), example("3")], {"1": "b", "2": "", "3": "x", "9": "x"})
    assert [scores[key] for key in ("total", "HasAns_total", "NoAns_exact")] == [3, 1, 50]
    assert [scores[key] for key in ("HasAns_f1", "f1", "AvNA")] == pytest.approx([200 / 3, 500 / 9, 200 / 3])


def test_a_set_of_one_kind_has_no_scores_for_the_other():
    assert "NoAns_f1" not in metrics.score([example("1", "x")], {"1": "x"})


@needs_squad
@pytest.mark.parametrize("system", ["bert", "nlnet", "bidaf_elmo"])
def test_score_gives_the_official_scripts_figures(rcqa, system):
    official = json.loads((SQUAD / "predictions" / "official-scores.json").read_text())[system]
    ours = json.loads(rcqa("score", SQUAD / "dev-v2.0.json", SQUAD / "predictions" / f"{system}.json").out)
    assert ours == pytest.approx({**official, "AvNA": ours["AvNA"]}, abs=1e-6)

"""Fine-tuning says what it did, and keeps what it cannot better."""

import json

import numpy as np
import pytest

from rcqa_jax.config.recipes import load_config, load_with_given
from rcqa_jax.datasets.examples import Example
from rcqa_jax.errors import InputError
from rcqa_jax.storage.load import load_trained
from rcqa_jax.storage.run import Run
from rcqa_jax.text.vocabulary import Vocabulary
from rcqa_jax.training.setup import Request, check_inputs, prepare
from rcqa_jax.training.verdict import verdict
from tests.helpers import CLEAN, assert_equal, write_json


def test_weights_that_training_made_worse_are_not_the_best_and_the_run_says_so(rcqa, trained, tmp_path):
    parent = tmp_path / "parent"
    rcqa("export", trained, "--out", parent)
    manifest = json.loads((parent / "reader.json").read_bytes())
    manifest["config"]["decode"]["abstain"] = "fitted"
    manifest["evaluation"]["calibration"] = calibration = {
        "no_answer": [1, 0, 0.1],
        "score": [0, 1, 0.2],
        "threshold": 0.6,
    }
    write_json(parent / "reader.json", manifest)
    rows = json.loads(CLEAN.read_bytes())
    for qa in (qa for paragraph in rows["data"][0]["paragraphs"] for qa in paragraph["qas"]):
        qa.update(answers=[], question=qa["question"] + "?")
    settings = {
        "train.init_from": parent,
        "data.train": write_json(tmp_path / "wrong.json", rows),
        "data.eval": CLEAN,
        "optimizer.learning_rate": 0.05,
        "train.max_steps": 40,
        "train.eval_every": 40,
    }
    command = "train", "--config=finetune", f"--workdir={tmp_path / 'run'}"
    for _ in ("trains", "is already finished"):
        result = rcqa(*command, *(f"--config.{key}={value}" for key, value in settings.items()))
        outcome = json.loads(result.out)
        assert outcome["step"] == 0
        assert outcome["fine_tuning"]["after"] < outcome["fine_tuning"]["before"] == pytest.approx(outcome["f1"])
        assert "cannot tell" in result.err and "The starting weights scored best" in result.err
    assert_equal(load_trained(tmp_path / "run").params, load_trained(parent).params)
    latest = load_trained(tmp_path / "run", "latest")
    assert (latest.evaluation["calibration"], latest.config.decode.abstain) == (calibration, "fitted")
    assert "encoder/layer_0" in (tmp_path / "run" / "parameters.txt").read_text()

    rcqa("export", tmp_path / "run", "--out", tmp_path / "child")
    for data in (CLEAN, tmp_path / "wrong.json"):  # its parent's questions, and its own
        assert "trained on 6 of these 6 questions" in rcqa("evaluate", data, "--model", tmp_path / "child").err
    assert rcqa("evaluate", "sample", "--model", tmp_path / "child").err == ""


@pytest.mark.parametrize(
    ("count", "contexts", "gain", "expected"),
    [
        (200, 50, 20, "helped"),
        (200, 50, -20, "made it worse"),
        (200, 50, 0, "no difference"),
        (20, 20, 20, "cannot tell"),
    ],
)
def test_the_verdict_follows_the_interval(count, contexts, gain, expected):
    examples = [Example(str(n), str(n % contexts), "?", ()) for n in range(count)]
    noise = np.random.default_rng(0).normal(0, 30, count)
    before = np.full(count, 50.0)
    assert expected in verdict(examples, before, before + gain + noise - noise.mean(), False)["verdict"]


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_setting_that_equals_its_default_is_not_discarded(tmp_path, in_a_file):
    def request(key, value):
        (tmp_path / "mine.py").write_text(
            "from rcqa_jax.recipes import named_config\ndef get_config():\n"
            f"    config = named_config('finetune', 'sample')\n    config.{key} = {value!r}\n    return config\n"
        )
        spec, overrides = (str(tmp_path / "mine.py"), {}) if in_a_file else ("finetune:sample", {key: value})
        config, given = load_with_given(spec, overrides)
        return Request(config, Run(tmp_path / "run"), given)

    with pytest.raises(InputError, match=r"model\.verifier=False differs from the True"):
        check_inputs(request("model.verifier", False))
    assert prepare(request("decode.abstain", "paper")).manifest.config.decode.abstain == "paper"
    assert prepare(request("seed", 1)).manifest.config.decode.abstain == "fitted"


def test_a_run_of_the_earlier_recipe_resumes_with_its_own_values(tmp_path):
    run, earlier = Run(tmp_path), {"optimizer.learning_rate": 5e-4, "model.dropout": 0.2, "decode.abstain": "paper"}
    job = prepare(Request(load_config("finetune:sample", earlier), run, frozenset(earlier)))
    run.write_manifest(job.manifest)
    run.write_data(job.vocabulary, job.evaluation.corpus, job.seen)
    (run.checkpoints / "1").mkdir(parents=True)
    check_inputs(request := Request(load_config("finetune:sample"), run))
    assert prepare(request).manifest == job.manifest


def test_the_verifier_gets_lemmas_without_the_match_features():
    config = load_config("recommended", {"model.match_features": False})
    assert Vocabulary.build(["ran"], config).lemmas["ran"] == "run"

import json

import pytest

from rcqa_jax.cli import sweep as command
from rcqa_jax.training.sweep import Range, grid, random_search
from tests.helpers import TINY

SPACE = {"rate": Range(1e-4, 1.0, True), "size": Range(50, 100, False), "cell": ["gru", "lstm"]}


def test_a_grid_has_every_combination():
    assert grid({"a": ["1", "2"], "b": ["x"]}) == [{"a": "1", "b": "x"}, {"a": "2", "b": "x"}]


def test_a_random_search_is_seeded_and_can_be_extended():
    trials = random_search(SPACE, 200, seed=0)
    assert trials[:5] == random_search(SPACE, 5, seed=0) != random_search(SPACE, 5, seed=1)
    assert all(50 <= int(trial["size"]) <= 100 and 1e-4 <= float(trial["rate"]) <= 1 for trial in trials)
    assert 80 < sum(float(trial["rate"]) < 0.01 for trial in trials) < 120


def test_a_random_search_repeats_no_trial():
    assert len(random_search({"cell": ["gru", "lstm"]}, 5, seed=0)) == 2


def test_what_a_config_or_a_block_prints_does_not_upset_a_sweep(rcqa, tmp_path):
    (tmp_path / "loud.py").write_text(
        "import os\nfrom rcqa_jax.recipes import named_config\n"
        "def get_config():\n    print('{ hello')\n    os.write(1, b'{ hello\\n')\n    return named_config('bidaf')\n"
    )
    flags = f"--config={tmp_path / 'loud.py'}", *TINY[1:], "--config.train.max_steps=1", f"--workdir={tmp_path / 'all'}"
    result = rcqa("sweep", *flags, "--values", "seed", "1")
    assert (result.status, "hello" in result.out, result.out.split()[-1]) == (0, False, "finished")


def test_a_sweep_goes_on_after_failures_ranks_its_trials_and_resumes(rcqa, tmp_path, monkeypatch):
    fixed = "--config.optimizer.name=adadelta", "--config.train.max_steps=20", f"--workdir={tmp_path}"
    arguments = "sweep", *TINY, *fixed, "--values", "optimizer.learning_rate", "1e38", "0", "3"
    result = rcqa(*arguments)
    assert result.status == 0
    rows = result.out.splitlines()[2:]
    assert [row.split()[:2] for row in rows] == [["trial-003", "3"], ["trial-001", "1e38"], ["trial-002", "0"]]
    assert ["finished" in rows[0], "diverged" in rows[1], "must be above 0" in rows[2]] == [True] * 3
    scores = json.loads(rcqa("train", "--mode=eval", f"--workdir={tmp_path / 'trial-003'}").out)
    assert f"{scores['nll']:.2f}" in rows[0]

    started = []
    monkeypatch.setattr(command, "_run_trial", lambda trial, *_: started.append(trial.name))
    assert rows[0].split() == rcqa(*arguments, "5").out.splitlines()[2].split()
    assert started == ["trial-001", "trial-004"]
    rcqa(*arguments, "5", "--config.seed=1")
    assert "trial-003" in started
    assert "holds a sweep with other trials" in rcqa(*arguments[:-1], "7").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--values model.dropuot 0.1", "did you mean model.dropout"),
        ("--values model.dropout=0.1,0.2", "with the key and its values apart"),
        ("--uniform model.dropout 0.1 0.5", "needs --trials"),
        ("--log-uniform model.dropout 0 0.5 --trials 2", "above 0"),
        ("--values seed 1 --values seed 2", "varied twice"),
    ],
)
def test_a_bad_sweep_is_refused_at_once(rcqa, tmp_path, arguments, message):
    result = rcqa("sweep", *TINY, f"--workdir={tmp_path / 'sweep'}", *arguments.split())
    assert (result.status, message in result.err, (tmp_path / "sweep").exists()) == (2, True, False)

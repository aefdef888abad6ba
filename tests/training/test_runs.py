"""Whole runs of the tiny model, through the command."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import jax
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rcqa_jax.inference.scorer import Scorer
from rcqa_jax.ops import paths
from rcqa_jax.storage.checkpoints import Checkpoints
from rcqa_jax.storage.load import load_trained
from rcqa_jax.storage.run import Run, claimed
from rcqa_jax.storage.selection import selection_error
from rcqa_jax.training.devices import Devices
from tests.helpers import CLEAN, ROOT, TINY, assert_close, assert_equal, write_json
from tests.ops.checks import needs_kernels


def evaluations(workdir):
    return [record for record in Run(workdir).metrics() if record["split"] == "eval"]


def saved_steps(workdir):
    return sorted(int(path.name) for path in Run(workdir).checkpoints.glob("*") if path.name.isdigit())


def assert_same_run(workdir, other):
    assert_equal(*(load_trained(directory, "latest").params for directory in (workdir, other)))
    assert evaluations(workdir) == evaluations(other)
    assert saved_steps(workdir) == saved_steps(other)
    assert [record["step"] for record in Run(workdir).metrics()] == [record["step"] for record in Run(other).metrics()]


def start(workdir, *arguments, devices=2):
    """main.py as a process of its own, in an install without TensorFlow."""
    program = "import sys, runpy; sys.modules['tensorflow'] = None; runpy.run_path('main.py', run_name='__main__')"
    command = [sys.executable, "-c", program, *arguments, f"--workdir={workdir}"]
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    out, err = process.communicate(timeout=400)
    assert process.returncode == 0, err
    return out


def test_a_run_learns_and_logs_and_keeps_its_best_and_latest(trained):
    best = min(reversed(evaluations(trained)), key=selection_error)
    assert best["HasAns_exact"] == 80  # The fifth answer is part of a token.
    assert saved_steps(trained) == sorted({best["step"], 120})
    assert load_trained(trained).step == best["step"]
    training = [record for record in Run(trained).metrics() if record["split"] == "train"]
    assert [record["step"] for record in training] == list(range(5, 121, 5))
    assert training[-1]["learning_rate"] < training[0]["learning_rate"]
    assert {"train/loss", "train/start_loss", "eval/f1"} <= set(
        EventAccumulator(str(Run(trained).events)).Reload().Tags()["tensors"]
    )


def test_a_moved_run_gives_its_logged_scores_in_a_new_process_on_other_devices(trained, tmp_path):
    moved = shutil.copytree(trained, tmp_path / "moved")
    scores = json.loads(finish(start(moved, "--mode=eval", devices=3)))
    (logged,) = (record for record in evaluations(trained) if record["step"] == scores["step"])
    assert {**scores, "split": "eval"} == pytest.approx(logged, abs=1e-5)


def test_resuming_after_kill_9_is_exact(rcqa, trained, tmp_path):
    process, deadline = start(tmp_path, *TINY), time.monotonic() + 400
    # In the middle of a save, if one is caught, and otherwise just after one.
    while not [*tmp_path.glob("checkpoints/[5-9]?.*tmp*"), *tmp_path.glob("checkpoints/[6-9]?")]:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)
    process.kill()
    process.communicate()
    assert 0 < saved_steps(tmp_path)[-1] < 120
    with Run(tmp_path).metrics_file.open("a") as stream:
        stream.write('{"step": 19')
    assert rcqa("train", *TINY, f"--workdir={tmp_path}").status == 0
    assert_same_run(tmp_path, trained)


def on_call(monkeypatch, owner, name, count, action):
    """Runs `action` on the result of one call of a method."""
    original, calls = getattr(owner, name), iter(range(1, 10**6))

    def wrapped(*arguments, **options):
        result = original(*arguments, **options)
        return action(result) or result if next(calls) == count else result

    monkeypatch.setattr(owner, name, wrapped)


def test_signals_save_first_even_during_an_evaluation_and_resuming_is_exact(rcqa, trained, tmp_path, monkeypatch):
    arguments = "train", *TINY, f"--workdir={tmp_path}"
    for owner, name, count, number, saved in (
        (Devices, "shard", 7, signal.SIGINT, 7),
        (Scorer, "stream", 2, signal.SIGTERM, 39),
    ):
        with monkeypatch.context() as patch:
            on_call(patch, owner, name, count, lambda _, number=number: signal.raise_signal(number))
            assert rcqa(*arguments).status == 128 + number
        assert saved_steps(tmp_path)[-1] == saved
    assert rcqa(*arguments, "--config.train.max_minutes=0.00001").status == 0
    assert saved_steps(tmp_path)[-1] == 40
    assert rcqa("train", f"--workdir={tmp_path}", "--config.train.max_minutes=none").status == 0
    assert_same_run(tmp_path, trained)


def test_an_extended_run_keeps_its_first_horizon_and_knows_its_moved_data(rcqa, trained, tmp_path):
    run, data = shutil.copytree(trained, tmp_path / "run"), shutil.copy(CLEAN, tmp_path / "renamed.json")
    result = rcqa("train", *TINY, f"--workdir={run}", "--config.train.max_steps=123", f"--config.data.train={data}")
    assert result.status == 0, result.err
    assert (saved_steps(run)[-1], Run(run).manifest().horizon) == (123, 120)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_its_checkpoints(rcqa, tmp_path, monkeypatch):
    def spoil(batch):
        return batch._replace(targets=batch.targets._replace(weight=batch.targets.weight * jax.numpy.nan))

    on_call(monkeypatch, Devices, "shard", 30, spoil)
    result = rcqa("train", *TINY, f"--workdir={tmp_path}")
    assert result.status == 1
    assert "not finite at step 30" in result.err
    assert saved_steps(tmp_path) == [20]
    assert rcqa("train", "--mode=eval", f"--workdir={tmp_path}").status == 0


@pytest.mark.usefixtures("exact_products")
def test_two_hosts_of_two_devices_give_the_result_of_one_and_eight_devices_resume_it(rcqa, tmp_path):
    arguments = *TINY, "--config.train.batch_size=8", "--config.train.max_steps=6", "--config.optimizer.epsilon=0.001"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        coordinator = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}"
    hosts = [start(tmp_path / "many", *arguments, coordinator, "--hosts=2", f"--host-id={host}") for host in (0, 1)]
    try:
        assert [json.loads(finish(host) or "{}").get("finished") for host in hosts] == [True, None]
    finally:
        for host in hosts:
            host.kill()
    finish(start(tmp_path / "many", *arguments, "--config.train.max_steps=12", devices=8))
    for steps in (6, 12):
        assert (
            rcqa("train", *arguments, f"--workdir={tmp_path / 'one'}", f"--config.train.max_steps={steps}").status == 0
        )
    assert_close(*(load_trained(tmp_path / name, "latest").params for name in ("many", "one")), 1e-4)
    assert [record["step"] for record in evaluations(tmp_path / "many")] == [6, 12]


@needs_kernels
@pytest.mark.usefixtures("exact_products")
def test_a_run_changes_paths_as_it_resumes_and_optimised_code_gives_the_same(rcqa, tmp_path, monkeypatch):
    arguments = *TINY, "--config.optimizer.epsilon=0.001"
    assert rcqa("train", *arguments, "--config.train.max_steps=4", f"--workdir={tmp_path / 'one'}").status == 0
    monkeypatch.delenv("XLA_FLAGS")
    for steps, path, name in ((2, paths.SCAN, "lax.scan"), (4, paths.current(), "native")):
        monkeypatch.setenv(paths.VARIABLE, path)
        process = start(tmp_path / "both", *arguments, f"--config.train.max_steps={steps}")
        assert process.communicate(timeout=400)[1].startswith(f"Kernels: {name}")
        assert process.returncode == 0
    assert_close(*(load_trained(tmp_path / name, "latest").params for name in ("both", "one")), 1e-4)


@pytest.mark.usefixtures("exact_products")
def test_pmap_trains_resumes_and_matches_jit(rcqa, tmp_path):
    for parallelism in ("pmap", "jit"):
        for steps in (6, 12):
            settings = (
                f"train.parallelism={parallelism}",
                f"train.max_steps={steps}",
                "train.batch_size=8",
                "optimizer.epsilon=0.001",
            )
            result = rcqa(
                "train", *TINY, *(f"--config.{each}" for each in settings), f"--workdir={tmp_path / parallelism}"
            )
            assert result.status == 0, result.err
    assert_close(*(load_trained(tmp_path / name, "latest").params for name in ("pmap", "jit")))


def test_a_different_config_or_other_data_is_refused_and_changes_nothing(rcqa, trained, tmp_path):
    before = {path: path.read_bytes() for path in trained.rglob("[!.]*") if path.is_file()}
    other = tmp_path / "clean.json"
    other.write_bytes(CLEAN.read_bytes().replace(b"ferry", b"barge"))
    for change, message in (
        ("seed=1", "seed is 0 there and 1 here"),
        (f"data.train={other}", "data.train has other content"),
    ):
        result = rcqa("train", *TINY, f"--workdir={trained}", f"--config.{change}")
        assert (result.status, message in result.err) == (2, True)
    assert before == {path: path.read_bytes() for path in trained.rglob("[!.]*") if path.is_file()}


def test_a_directory_in_use_or_with_other_files_is_refused(rcqa, tmp_path):
    with claimed(tmp_path):
        assert "in use by another process" in rcqa("train", *TINY, f"--workdir={tmp_path}").err
    (tmp_path / "thesis.tex").touch()
    assert "holds other files (thesis.tex)" in rcqa("train", *TINY, f"--workdir={tmp_path}").err


@pytest.mark.parametrize(
    "setting", ["data.train=no.json", "data.eval=no.json", "data.vectors=no.txt", "train.init_from=no", "no=1"]
)
def test_a_mistake_is_reported_before_anything_is_made(rcqa, tmp_path, setting):
    result = rcqa("train", *TINY, f"--config.{setting}", f"--workdir={tmp_path / 'run'}")
    assert (result.status, setting.partition("=")[0] in result.err) == (2, True)
    assert not (tmp_path / "run").exists()


def test_unlabelled_data_is_refused_by_train(rcqa, tmp_path):
    data = write_json(tmp_path / "data.json", [{"context": "a", "question": "b?"}])
    assert "unlabelled" in rcqa("train", *TINY, f"--config.data.train={data}", f"--workdir={tmp_path / 'run'}").err


@pytest.mark.parametrize("answerable", [True, False])
def test_a_set_of_one_kind_trains_and_scores(rcqa, tmp_path, answerable):
    content = json.loads(CLEAN.read_bytes())
    for paragraph in content["data"][0]["paragraphs"]:
        for qa in paragraph["qas"]:
            qa["answers"] = (qa["answers"] or [{"text": "lamp"}]) if answerable else []
    data = write_json(tmp_path / "data.json", content)
    settings = f"data.train={data}", f"data.eval={data}", "train.eval_every=120", "train.checkpoint_every=120"
    result = rcqa("train", *TINY, *(f"--config.{each}" for each in settings), f"--workdir={tmp_path / 'run'}")
    scores = json.loads(result.out)
    assert (scores["AvNA"], scores["nll"] < 0.5, "span_f1" in scores) == (100, True, answerable)


def test_a_relative_workdir_works_and_a_missing_checkpoint_is_an_error(rcqa, trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    assert json.loads(rcqa("train", "--mode=eval", "--workdir=run", "--checkpoint=latest").out)["step"] == 120
    shutil.rmtree("run/checkpoints")
    result = rcqa("train", "--mode=eval", "--workdir=run")
    assert (result.status, "no checkpoint" in result.err) == (2, True)


def test_the_best_checkpoint_outlives_later_ones_and_a_reopening(tmp_path):
    for errors in ({1: 5.0, 2: 3.0, 3: None}, {4: 4.0, 5: None}):
        checkpoints = Checkpoints(Run(tmp_path), writable=True)
        for step, error in errors.items():
            checkpoints.save(step, {"w": jax.numpy.full(1, step)}, {"s": jax.numpy.ones(1)}, {}, error)
        checkpoints.close()
    assert (saved_steps(tmp_path), Checkpoints(Run(tmp_path)).best_step()) == ([2, 5], 2)

"""What goes wrong around a run loses nothing, and gets one message."""

import argparse
import errno
import os
import shutil
import socket
import subprocess
import sys

import pytest

from rcqa_jax.cli import hosts
from rcqa_jax.storage.checkpoints import Checkpoints
from rcqa_jax.storage.load import load_trained
from rcqa_jax.storage.run import Run
from tests.helpers import CLEAN, ROOT, TINY
from tests.training.test_runs import start


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="module")
def stopped(rcqa, trained, tmp_path_factory):
    """A run whose latest checkpoint is not its best."""
    run = shutil.copytree(trained, tmp_path_factory.mktemp("stopped") / "run")
    assert (
        rcqa(
            "train", *TINY, f"--workdir={run}", "--config.train.max_steps=130", "--config.train.max_minutes=1e-9"
        ).status
        == 0
    )
    return run


@pytest.mark.parametrize("part", ["metrics", "evaluation"])
def test_a_best_checkpoint_that_was_copied_in_part_is_reported_and_kept(rcqa, stopped, tmp_path, part):
    run = Run(shutil.copytree(stopped, tmp_path / "run"))
    best, latest = run.saved_steps()
    (run.checkpoints / str(best) / part).rename(tmp_path / "lost")
    before = contents(run.checkpoints)
    resume = "train", *TINY, f"--workdir={run.directory}", "--config.train.max_steps=130"
    for command in (("export", run.directory, "--out", tmp_path / "export"), resume):
        result = rcqa(*command)
        assert result.status == 2
        assert f"checkpoints/{best} is damaged or incomplete" in result.err and f"from step {latest}" in result.err
    assert contents(run.checkpoints) == before

    shutil.rmtree(run.checkpoints / str(best))
    assert "which scored best" in rcqa("export", run.directory, "--out", tmp_path / "export").err


def test_a_checkpoint_cut_short_gets_one_line_whose_advice_works(rcqa, stopped, tmp_path):
    run = Run(shutil.copytree(stopped, tmp_path / "run"))
    best, latest = run.saved_steps()
    os.truncate(max((run.checkpoints / str(latest)).glob("state/**/d/*"), key=os.path.getsize), 10)
    arguments = *TINY, "--config.train.max_steps=122"
    process = start(run.directory, *arguments)
    *usual, message = process.communicate(timeout=400)[1].splitlines()
    assert (process.returncode, len(usual)) == (2, 3), usual
    assert message.endswith(f"move that folder away to go on from step {best}")
    shutil.rmtree(run.checkpoints / str(latest))
    assert rcqa("train", *arguments, f"--workdir={run.directory}").status == 0


def test_a_full_disk_is_named_with_the_step_that_is_kept(rcqa, tmp_path, monkeypatch):
    def save(self, step, *items, original=Checkpoints.save):
        if step > 20:
            raise ValueError(f"RESOURCE_EXHAUSTED: Failed to write [OS error 28: {os.strerror(errno.ENOSPC)}]")
        original(self, step, *items)

    monkeypatch.setattr(Checkpoints, "save", save)
    result = rcqa("train", *TINY, f"--workdir={tmp_path}")
    assert (result.status, f"{tmp_path}: disk full. Step 20 is kept" in result.err) == (2, True)


def test_a_run_saves_when_its_pipe_closes(tmp_path):
    process = start(tmp_path, *TINY, "--config.train.max_steps=100000", "--config.train.eval_every=100000")
    while not process.stderr.readline().startswith("Step 0"):
        assert process.poll() is None
    process.stderr.close()
    process.stdout.close()
    assert process.wait(timeout=400) > 128
    assert 0 < load_trained(tmp_path).step < 50  # before its first regular checkpoint


def test_an_output_never_lands_on_a_stored_model_and_fails_before_the_work(rcqa, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    rcqa("export", run, "--out", tmp_path / "mine")
    before = contents(tmp_path)
    for out in (
        "mine/reader.json",
        "mine/words.json",
        "run/run.json",
        "run/metrics.jsonl",
        "run/vocabulary/words.json",
    ):
        assert "would overwrite" in rcqa("predict", CLEAN, "--model", tmp_path / "mine", "--out", tmp_path / out).err
    assert "would overwrite" in rcqa("prepare", "--config=rnet:sample", "--out", run).err
    for command, out in ((("predict", CLEAN, "--model"), "p.json"), (("report",), "r.html"), (("export",), "new")):
        assert f"/proc/{out} cannot be written" in rcqa(*command, "missing", "--out", f"/proc/{out}").err
    assert contents(tmp_path) == before
    assert rcqa("predict", CLEAN, "--model", run, "--out", run / "predictions.json").status == 0


def test_a_bucket_is_not_taken_for_a_folder(rcqa, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "is a URL" in rcqa("train", *TINY, "--workdir=gs://bucket/run").err
    assert not list(tmp_path.iterdir())


def test_ask_answers_without_a_writable_cache_and_mends_a_damaged_one(trained, tmp_path):
    def ask(cache):
        command = [sys.executable, "-m", "rcqa_jax", "ask", "Why?", "--context", "So.", "--model", trained]
        done = subprocess.run(command, cwd=ROOT, env={**os.environ, "RCQA_CACHE": str(cache)}, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")

    ask("/proc/cache")
    ask(tmp_path)
    os.truncate(entry := max((tmp_path / "compiled").iterdir(), key=os.path.getsize), 9)
    ask(tmp_path)
    assert entry.stat().st_size > 9


@pytest.mark.parametrize("host_id", [0, 1])
def test_hosts_that_never_come_get_a_message(tmp_path, host_id):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        coordinator = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}"
    process = start(tmp_path, *TINY, coordinator, "--hosts=2", f"--host-id={host_id}", "--join-seconds=1")
    assert process.communicate(timeout=400)[1].splitlines()[-1].startswith("error: could not join the other hosts at")
    assert process.returncode == 2


def initialize_arguments(*words):
    hosts.add_arguments(parser := argparse.ArgumentParser())
    return hosts.initialize_arguments(parser.parse_args(words))


@pytest.mark.parametrize(("address", "bound"), [("node0:8476", None), ("127.0.0.1:8476", "127.0.0.1:8476")])
def test_the_coordinator_binds_to_loopback_only_when_told_to(address, bound):
    given = initialize_arguments(f"--coordinator={address}", "--hosts=2", "--host-id=0")
    assert given["coordinator_bind_address"] == bound


@pytest.mark.parametrize(
    ("environment", "takes_all"),
    [
        ({"SLURM_NTASKS": "2", "SLURM_STEP_NUM_NODES": "2"}, True),
        ({"SLURM_NTASKS": "8", "SLURM_STEP_NUM_NODES": "2"}, False),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, True),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1", "JAX_LOCAL_DEVICE_IDS": "3"}, False),
    ],
)
def test_a_process_alone_on_its_host_takes_all_its_gpus(monkeypatch, environment, takes_all):
    monkeypatch.setattr(os, "environ", environment)
    assert initialize_arguments("--distributed") == ({"local_device_ids": []} if takes_all else {})

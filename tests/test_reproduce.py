import dataclasses
import json

import pytest

from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.datasets.sources import load_examples
from rcqa_jax.training.stopping import Stop
from scripts.papers import dev_half, queue
from scripts.papers.systems import System
from tests.helpers import CLEAN, SQUAD, TINY_SETTINGS, needs_squad, write_json

SYSTEM = System("tiny", "bidaf", published_f1=60)


@pytest.mark.parametrize(
    ("f1s", "nlls", "reason"),
    [
        ([50, 60.0], [4, 3], "reached the published score"),
        ([52, 50, 50, 52], [3, 3, 3, 3], "stalled for three epochs"),
        ([52, 50, 50, 50], [4, 3, 3, 3], None),
        ([52, 53, 50, 50], [3, 3, 3, 3], None),
        ([], [], None),
    ],
)
def test_a_run_ends_at_the_published_score_or_when_neither_score_improves(f1s, nlls, reason):
    epochs = [{"step": 2032 * n, "f1": f1, "nll": nll} for n, (f1, nll) in enumerate(zip(f1s, nlls, strict=True))]
    assert SYSTEM.reason_to_stop(epochs, 64) == reason
    assert dataclasses.replace(SYSTEM, stops_early=False).reason_to_stop(epochs, 64) is None


def test_the_queue_stops_a_run_that_has_its_score_and_leaves_evidence(rcqa, tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "POLL_SECONDS", 0.1)
    overrides = {**TINY_SETTINGS, "train.max_steps": 10_000}
    runs = queue.Queue(tmp_path, tmp_path / "results", overrides, "here", Stop(None))
    assert runs.finish(SYSTEM)
    record = json.loads((tmp_path / "results" / "runs" / "tiny.json").read_bytes())
    assert (record["ended"], record["trained_on"]) == ("reached the published score", ["here"])
    (best,) = (scores for scores in record["evaluations"] if scores["step"] == record["best_step"])
    scored = json.loads(rcqa("score", CLEAN, tmp_path / "results" / "predictions" / "tiny.json.gz").out)
    assert round(scored["f1"], 2) == best["f1"] == record["scores"]["all"]["f1"] >= 60
    assert str(tmp_path) not in json.dumps(record)

    monkeypatch.setattr(queue, "RCQA", ["false"])  # A finished run starts nothing.
    assert runs.finish(SYSTEM)


def test_the_test_half_is_left_out_of_a_whole_dev_set(tmp_path):
    rows = [{"title": title, "context": "a b", "question": "c?", "answer": "b"} for title in ("Normans", "Other")]
    half = dev_half.dev_half(str(write_json(tmp_path / "dev.json", rows)), tmp_path)
    assert [example.title for example in load_examples(half)] == ["Normans"]


def test_the_papers_score_leaves_out_long_contexts():
    corpus = Corpus.from_examples([Example(str(length), "a " * length, "b?", ()) for length in (400, 401)])
    scores = dev_half.scores(corpus, {"400": "", "401": "wrong"})
    assert (scores["all"]["f1"], scores["papers"]["f1"]) == (50, 100)


@needs_squad
def test_the_papers_keep_5951_of_the_6078_questions():
    examples = [example for example in load_examples(str(SQUAD / "dev-v2.0.json")) if example.title in dev_half.TITLES]
    scores = dev_half.scores(Corpus.from_examples(examples), {example.id: "" for example in examples})
    assert (scores["all"]["total"], scores["papers"]["total"]) == (6078, 5951)

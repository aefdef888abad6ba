"""The answering half of the benchmark: against a transformer, from a cold start, over a large index and under load."""

import concurrent.futures
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import requests
from workload import synthetic_corpus

from rcqa_jax import Index, Reader
from rcqa_jax.datasets.sources import load_examples
from rcqa_jax.text import hub
from rcqa_jax.text.teacher import Teacher
from rcqa_jax.text.vectors import load_vectors

PEER = "deepset/tinyroberta-squad2"
RCQA = [sys.executable, "-m", "rcqa_jax"]
QUESTIONS, WARM_UP, CLIENTS, REQUESTS = 40, 150, 8, 400
INDEX_MEGABYTES = 1, 100
# It answers from standard input in a process of its own, and prints each answer's time and its own peak memory.
ASKER = """
import json, re, sys, time
from rcqa_jax import Index, Reader
reader, index, times = Reader.load(), sys.argv[1:] and Index(sys.argv[1]), []
for question, context in json.load(sys.stdin):
    began = time.perf_counter()
    reader.ask(question, index or context)
    times.append(time.perf_counter() - began)
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1] if sys.platform == "linux" else "nan"
print(json.dumps([times, float(peak)]))
"""

Pairs = Sequence[tuple[str, str]]


def measure(data: str | None, rounds: int, scratch: Path) -> dict[str, Any]:
    examples = load_examples(data, "train") if data else synthetic_corpus(REQUESTS, 1).examples
    pairs = [
        (examples[n].question, examples[n].context) for n in np.random.default_rng(0).choice(len(examples), REQUESTS)
    ]
    indexes = [_index(scratch / f"{size}.rcqa", size) for size in INDEX_MEGABYTES]
    askers: dict[str, Callable[[str, str], object]] = {
        "tinyroberta": Teacher(PEER, hub.cores()),
        "builtin": Reader.load().ask,
    }
    seconds, ratios = {name: list[float]() for name in askers}, list[dict[str, float]]()
    for number in range(rounds + 1):
        print(f"answering, round {number} of {rounds}", file=sys.stderr)
        # Each round has new paragraphs, which no cache has seen.
        asked = [pairs[(number * QUESTIONS + n) % len(pairs)] for n in range(QUESTIONS)]
        for name, ask in askers.items():
            seconds[name].append(_seconds(lambda: [ask(*pair) for pair in asked]) / QUESTIONS)  # noqa: B023
        if not number:
            continue
        times, _ = _in_new_process(pairs[: 2 * WARM_UP])
        (small, small_peak), (large, large_peak) = (_in_new_process(questions, path) for path, questions in indexes)
        ratios.append(
            {
                "ask_latency": seconds["tinyroberta"][-1] / seconds["builtin"][-1],
                "first_answer": _first_answer(pairs[0], scratch / f"cache-{number}"),
                "warm_up": sum(times[:WARM_UP]) / sum(times[WARM_UP:]),
                "index_growth": sum(large) / sum(small),
                "index_memory": large_peak / small_peak,
                "server_tail": _server_tail(pairs),
            }
        )
    columns = {key: [each[key] for each in ratios] for key in ratios[0]}
    return {
        "ratios": {key: statistics.median(values) for key, values in columns.items()},
        "spread": {key: [min(values), max(values)] for key, values in columns.items()},
        "examples_per_second": {f"{name} ask": 1 / statistics.median(times[1:]) for name, times in seconds.items()}
        | {
            f"builtin ask, {size} MB index": 1 / statistics.mean(x)
            for size, x in zip(INDEX_MEGABYTES, (small, large), strict=True)
        },
        "setup": {"data": Path(data).name if data else "synthetic", "rounds": rounds},
    }


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _in_new_process(pairs: Pairs, *index: Path) -> tuple[list[float], float]:
    done = subprocess.run(
        [sys.executable, "-c", ASKER, *index], input=json.dumps(pairs).encode(), stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def _first_answer(pair: tuple[str, str], empty_cache: Path) -> float:
    def run(*command: str) -> float:
        environment = {**os.environ, "RCQA_CACHE": str(empty_cache)}
        return _seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))

    imports = min(run(sys.executable, "-c", "import flax, spacy") for _ in range(2))
    return run(*RCQA, "ask", f"--context={pair[1]}", "--", pair[0]) / imports


def _index(path: Path, megabytes: int) -> tuple[Path, Pairs]:
    """Of random text with the word frequencies of English, and questions made of its passages' words."""
    random, words = np.random.default_rng(0), np.array(load_vectors("builtin", [], 0).words[1:], object)
    frequencies, questions = np.cumsum(1 / np.arange(2, len(words) + 2) ** 1.1), []
    print(f"indexing {megabytes} MB", file=sys.stderr)
    with Index(path) as index:
        for number in range(megabytes):
            paragraphs = words[frequencies.searchsorted(random.random((3000, 110)) * frequencies[-1])]
            index.add(f"{number}.txt", "\n\n".join(map(" ".join, paragraphs))[: 10**6])
            questions += [(" ".join(random.choice(each, 8)), "") for each in paragraphs[: -(-100 // megabytes)]]
    return path, questions


def _server_tail(pairs: Pairs) -> float:
    with subprocess.Popen([*RCQA, "serve", "--port=0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr or () if (found := re.search(r"http://\S+", line)))

            def client(share: Pairs) -> list[float]:
                with requests.Session() as session:
                    session.trust_env = False
                    bodies = ({"question": question, "context": context} for question, context in share)
                    return [_seconds(lambda: session.post(f"{address}ask", json=x).raise_for_status()) for x in bodies]  # noqa: B023

            with concurrent.futures.ThreadPoolExecutor(CLIENTS) as clients:
                times = np.concatenate(list(clients.map(client, (pairs[n::CLIENTS] for n in range(CLIENTS)))))
        finally:
            server.terminate()
    return float(np.quantile(times, 0.99) / np.median(times))

"""Times reading, tokenising and saving a dataset and ten distinct copies of it, and measures the peak memory."""

import argparse
import concurrent.futures
import json
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.text.tokens import plain_tokens


def write_copies(source: Path, count: int, path: Path) -> None:
    """Each copy's texts end in its number, so that none is tokenised for free."""
    articles = []
    for copy in range(count):
        for article in json.loads(source.read_bytes())["data"]:
            articles.append(article)
            for paragraph in article["paragraphs"]:
                paragraph["context"] += f" {copy}"
                for qa in paragraph["qas"]:
                    qa.update(id=f"{qa['id']}-{copy}", question=f"{qa['question']} {copy}")
    path.write_text(json.dumps({"data": articles}))


def prepare(path: Path) -> str:
    plain_tokens("Importing spaCy is left out.")
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    corpus = Corpus.from_examples(read_examples(path))
    corpus.save(path.with_suffix(".npz"))
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    arrays = corpus.tokens.nbytes + corpus.offsets.nbytes
    return (
        f"{len(corpus):,} questions, {path.stat().st_size / 1e6:.0f} MB: {seconds:.0f} s, "
        f"{(peak - before) / 1e3:.0f} MB at the peak, {arrays / 1e6:.0f} MB of token arrays"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a file in SQuAD's layout")
    source = parser.parse_args().data
    # A new process for each task, since a process's peak memory never falls.
    processes = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, processes:
        for count in (1, 10):
            processes.submit(write_copies, source, count, Path(scratch, "data.json")).result()
            print(processes.submit(prepare, Path(scratch, "data.json")).result(), flush=True)

"""Times one question about documents of 10,000 and 100,000 words, and measures the memory that it allocates."""

import argparse
import statistics
import tracemalloc

from ours import timed
from workload import synthetic_corpus

from rcqa_jax import Reader
from rcqa_jax.cli.process import configure_jax

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="builtin", help="a run or an export (default: the bundled reader)")
    configure_jax()
    reader, examples = Reader.load(parser.parse_args().model), synthetic_corpus(1000, 1).examples
    words = "\n\n ".join(example.context for example in examples).split(" ")

    def ask(document: str) -> str:
        return reader.ask(examples[0].question, document).text

    for count in (10_000, 100_000):
        document = " ".join(words[:count])
        seconds = statistics.median([timed(ask, [document]) for _ in range(4)][1:])
        tracemalloc.start()
        ask(document)
        print(
            f"{count:,} words: {seconds:.2f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB outside the network"
        )
        tracemalloc.stop()

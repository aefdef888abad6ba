"""Ends `make demo`: restores a run and shows its answers about a passage of the sample that it never trained on."""

import sys
import textwrap

from rcqa_jax import Reader
from rcqa_jax.cli.process import configure_jax, configure_logging
from rcqa_jax.data.sources import load_examples

if __name__ == "__main__":
    configure_logging()
    configure_jax()
    examples = load_examples("sample")
    shown = [example for example in examples if example.context == examples[0].context]
    answers = Reader.load(sys.argv[1]).ask_many((example.question, example.context) for example in shown)
    print(f"\n{textwrap.fill(shown[0].context, 100)}\n")
    for example, answer in zip(shown, answers, strict=True):
        gold = example.answers[0].text if example.answers else "(no answer)"
        print(f"{example.question}\n    reader: {answer.text or '(no answer)':45} gold: {gold}")
    print("\nThis reader has seen only 320 questions. The README shows how to train on SQuAD.")

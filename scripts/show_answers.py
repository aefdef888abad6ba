"""Ends `make demo`: shows a restored run's answers about a passage that it never saw, then the bundled reader's."""

import sys
import textwrap

from rcqa_jax import Reader
from rcqa_jax.cli.process import configure_jax, configure_logging
from rcqa_jax.cli.quoting import show_answers
from rcqa_jax.datasets.sources import load_examples

PASSAGE = (
    "The harbour wall at Skarn was built in 1868 by the engineer Martin Hale, after a storm had wrecked the fishing "
    "fleet. It is 240 metres long, and its granite came from a quarry on the north shore."
)
QUESTIONS = "Who built the harbour wall?", "How much did the lighthouse cost?"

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
    print("\nThat reader has seen only 320 questions. The bundled one was trained on SQuAD 2.0:\n")
    print(textwrap.fill(PASSAGE, 100))
    bundled = Reader.load()
    for question in QUESTIONS:
        print(f"\n{question}")
        show_answers([bundled.ask(question, PASSAGE)])

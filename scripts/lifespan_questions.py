"""Prints questions about the years in "Name (1821-1899)", for a dataset's contexts. SQuAD asks too few to teach them.

python -m scripts.lifespan_questions train-v2.0.json > lifespans.jsonl
"""

import json
import random
import re
import sys

from rcqa_jax.datasets.sources import load_examples

LIFESPAN = re.compile(r"((?:[A-Z][a-z]+ ){2,3})\((\d{4}) ?[–-] ?(\d{4})\)")
BORN = "When was {} born?", "In what year was {} born?", "What is the birth year of {}?"
DIED = "When did {} die?", "In what year did {} die?", "What year did {} pass away?"
YEARS, COPIES = range(25, 100), 10

if __name__ == "__main__":
    seed = random.Random(0)
    for context, title in {each.context: each.title for each in load_examples(sys.argv[1], "train")}.items():
        for match in (each for each in LIFESPAN.finditer(context) if int(each[3]) - int(each[2]) in YEARS):
            for _ in range(COPIES):  # Each has other years, so that none is learnt by heart.
                born = seed.randrange(1400, 1920)
                years = str(born), str(born + seed.choice(YEARS))
                between = context[match.end(2) : match.start(3)]
                text = context[: match.start(2)] + between.join(years) + context[match.end(3) :]
                for forms, year, start in zip((BORN, DIED), years, (match.start(2), match.start(3)), strict=True):
                    asked = {"title": title, "context": text, "question": seed.choice(forms).format(match[1].strip())}
                    print(json.dumps({**asked, "answers": [{"text": year, "answer_start": start}]}))

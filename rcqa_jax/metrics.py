"""SQuAD's scores, by the definitions of its official script, and AvNA."""

import collections
import re
import string
from collections.abc import Mapping, Sequence

from rcqa_jax.datasets.examples import Example

# The scores that summaries show, under the names that the papers use.
LABELS = {"exact": "EM", "f1": "F1", "AvNA": "AvNA", "span_f1": "span F1", "nll": "NLL"}

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def normalized_words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def exact_and_f1(example: Example, prediction: str) -> tuple[float, float]:
    """Each against the gold answer that suits it best. A gold answer with no words is no answer."""
    golds = [
        words for answer in example.answers or () if answer.is_scored and (words := normalized_words(answer.text))
    ] or [[]]
    predicted = normalized_words(prediction)
    return float(predicted in golds), max(_f1(gold, predicted) for gold in golds)


def score(examples: Sequence[Example], predictions: Mapping[str, str]) -> dict[str, float]:
    """Percentages over all the questions, then over those with and without an answer, where there are any."""
    results = [(bool(example.answers), *exact_and_f1(example, predictions[example.id])) for example in examples]
    scores: dict[str, float] = {}
    for prefix, kinds in (("", (True, False)), ("HasAns_", (True,)), ("NoAns_", (False,))):
        if group := [result for result in results if result[0] in kinds]:
            scores[f"{prefix}exact"] = 100 * sum(exact for _, exact, _ in group) / len(group)
            scores[f"{prefix}f1"] = 100 * sum(f1 for _, _, f1 in group) / len(group)
            scores[f"{prefix}total"] = len(group)
    agreements = sum(bool(example.answers) == bool(predictions[example.id]) for example in examples)
    return {**scores, "AvNA": 100 * agreements / len(examples)}


def _f1(gold: list[str], predicted: list[str]) -> float:
    if not gold or not predicted:
        return float(gold == predicted)
    shared = (collections.Counter(gold) & collections.Counter(predicted)).total()
    return 2 * shared / (len(gold) + len(predicted))

"""Makes the word vectors and the lemma table in rcqa_jax/assets. The bundled reader depends on these very vectors.

pip install spacy-lookups-data && python -m spacy download en_core_web_lg
python scripts/make_word_tables.py en_core_web_lg train-v2.0.json
"""

import argparse
import collections
import gzip
import importlib.resources
import json
from pathlib import Path

import numpy as np

from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.files import ASSETS, BUILTIN_READER
from rcqa_jax.text.tokens import plain_tokens
from rcqa_jax.text.vectors import Vectors, spacy_rows

WORDS = 50_000
# The pipeline's word of this rank counts as much as a word that occurs in one article. The pipeline ranks by the
# frequencies of informal text; the articles add the words of reference text.
RANK_OF_ONE_ARTICLE = 20_000


def make_vectors(pipeline: str, articles_file: Path) -> Vectors:
    # The pipeline gives all the cases of a word one vector, so the lower-cased word stands for them all.
    vectors: dict[str, np.ndarray] = {}
    for word, row in zip(*spacy_rows(pipeline), strict=True):
        if not word.isspace():
            vectors.setdefault(word.lower(), row)
    articles: dict[str, set[str]] = collections.defaultdict(set)
    for title, context in {(example.title, example.context) for example in read_examples(articles_file)}:
        articles[title].update(word.lower() for word, *_ in plain_tokens(context))
    counts = collections.Counter(word for words in articles.values() for word in words)
    worth = {word: counts[word] + RANK_OF_ONE_ARTICLE / rank for rank, word in enumerate(vectors, 1)}
    words = sorted(vectors, key=lambda word: -worth[word])[:WORDS]
    return Vectors.from_rows(words, np.stack([vectors[word] for word in words]), np.int8)


def make_lemmas() -> dict[str, str]:
    packed = importlib.resources.files("spacy_lookups_data") / "data" / "en_lemma_lookup.json.gz"
    table = json.loads(gzip.decompress(packed.read_bytes()))
    return {word: lemma.lower() for word, lemma in sorted(table.items()) if word.islower() and word != lemma.lower()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pipeline", help="the name or the folder of en_core_web_lg 3.8.0")
    parser.add_argument("articles", type=Path, help="SQuAD's training set")
    arguments = parser.parse_args()
    make_vectors(arguments.pipeline, arguments.articles).save(BUILTIN_READER)
    (ASSETS / "lemmas" / "en.json.gz").write_bytes(gzip.compress(json.dumps(make_lemmas()).encode(), mtime=0))

import gzip

import numpy as np
import pytest
import spacy

from rcqa_jax import InputError, files
from rcqa_jax.text.vectors import load_vectors
from rcqa_jax.text.vocabulary import english_lemmas

GLOVE = "the 1 2 3\n. . . 4 5 6\nParis 7 8 9\nparis 0 1 0\nNASA 0 0 1\nrare 1 1 1\n"


def vector(vectors, word):
    row = vectors.row(word)
    return pytest.approx((vectors.table[row] * vectors.scales[row]).tolist(), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("fasttext.vec", ("6 3\n" + GLOVE.replace("\n", " \n")).encode()),
        ("windows.txt", GLOVE.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("tabs.txt", GLOVE.replace("the 1 2 3", "the\t1\t2\t3").encode()),
        ("glove.txt.gz", gzip.compress(GLOVE.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_text_file_gives_its_frequent_and_its_needed_words(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    vectors = load_vectors(str(tmp_path / name), ["Paris", "PARIS", "nasa", "new"], frequent=2)
    assert vectors.words == ["", "the", ". . .", "Paris", "paris", "NASA"]
    found = [vector(vectors, word) for word in ("The", ". . .", "Paris", "PARIS", "nasa", "new")]
    assert found == [[1, 2, 3], [4, 5, 6], [7, 8, 9], [0, 1, 0], [0, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("line", ["b 1 2", "b 1 nan 3", "b 1 two 3"])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "v.txt").write_text(f"a 1 2 3\n{line}\n")
    with pytest.raises(InputError, match="line 2"):
        load_vectors(str(tmp_path / "v.txt"), [], frequent=9)


def test_a_spacy_pipeline(tmp_path):
    pipeline = spacy.blank("en")
    for index, word in enumerate(["first", "second", "third"]):
        pipeline.vocab.set_vector(word, np.array([index, 1], np.float32))
    pipeline.to_disk(tmp_path)
    vectors = load_vectors(f"spacy:{tmp_path}", ["Third"], frequent=1)
    assert [vector(vectors, word) for word in ("first", "second", "third")] == [[0, 1], [0, 0], [2, 1]]


def test_the_builtin_table_is_small_and_knows_what_words_mean():
    vectors = load_vectors("builtin", [], 0)
    assert (vectors.table.shape, vectors.table.dtype) == ((50_001, 300), np.int8)
    assert sum((files.BUILTIN_READER / name).stat().st_size for name in ("vectors.safetensors", "words.json")) <= 16e6
    river, stream, opera = (vectors.table[vectors.row(word)].astype(float) for word in ("River", "creek", "opera"))
    assert river @ stream / np.linalg.norm(stream) > 2 * river @ opera / np.linalg.norm(opera)


def test_lemmas():
    assert [english_lemmas()[word] for word in ("built", "mice", "was")] == ["build", "mouse", "be"]

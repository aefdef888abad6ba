"""The ONNX back end is held to JAX's."""

import dataclasses
import subprocess
import sys

import jax
import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rcqa_jax import InputError, Reader
from rcqa_jax.config.recipes import load_config
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example
from rcqa_jax.files import BUILTIN_READER
from rcqa_jax.inference.ensemble import Ensemble
from rcqa_jax.inference.onnx.convert import with_graph
from rcqa_jax.model.network import Network, initial_params
from rcqa_jax.storage import seen
from rcqa_jax.storage.trained import Trained
from tests.helpers import ROOT, Toy, assert_close, assert_same_answers, random_like
from tests.inference.test_builtin import HARBOUR, ORCHARD
from tests.model.test_network import SMALL

SYSTEMS = {
    "reader": {"model.vector_projection": 5},
    "rnet": {},
    "rnet_improved": {},
    "qanet": {},
    "friends": {},
    "bidaf_char": {"model.characters": "lstm"},
}
WORDS = [*f"{HARBOUR} {ORCHARD}".split(), "Ørnvik", "🚢", "?", "supercalifragilisticexpialidocious", "\n\n"]


def untrained(spec, overrides, toy):
    config = load_config(spec, SMALL | overrides)
    network = Network(config.model, toy.vocabulary.alphabet_size)
    params = random_like(jax.eval_shape(lambda: initial_params(network, jax.random.key(0), 6)))
    return Trained(config, toy.vocabulary, params, 0, {}, seen.NOTHING)


@pytest.mark.parametrize("spec", SYSTEMS)
def test_the_graph_equals_the_network(spec):
    toy = Toy()
    trained = with_graph(untrained(spec, SYSTEMS[spec], toy))
    corpus = Corpus.from_examples([*toy.corpus.examples, Example("", "Oslo", "where", None)])
    ours, theirs = (Ensemble([trained], backend=backend).point(corpus)[1] for backend in ("onnx", "jax"))
    assert_close(ours, theirs, 1e-4)


@pytest.fixture(scope="module")
def readers():
    return Reader.load(backend="onnx"), Reader.load(backend="jax")


@settings(max_examples=40)
@given(*(st.lists(st.sampled_from(WORDS), min_size=n, max_size=m) for n, m in ((0, 10), (0, 45))), st.booleans())
def test_both_back_ends_give_the_same_answers(readers, question, context, is_strict):
    asked, rule = (" ".join(["What", *question]), " ".join(context), 3), "strict" if is_strict else "everyday"
    assert_same_answers(*(reader.search(*asked, rule=rule) for reader in readers))


@pytest.mark.parametrize(("spec", "overrides"), [("friends:recursive", {}), ("rnet", {"model.dtype": "bfloat16"})])
def test_what_cannot_be_converted_stays_with_jax(spec, overrides):
    trained = with_graph(dataclasses.replace(untrained(spec, overrides, Toy()), graph=b"old"))
    assert trained.graph is None
    with pytest.raises(InputError, match="no ONNX graph"):
        Ensemble([trained], backend="onnx")


def test_an_exports_graph_finds_its_weights_in_any_onnx_runtime(readers):
    session = onnxruntime.InferenceSession(BUILTIN_READER / "network.onnx")
    given = {
        x.name: np.ones([3, *x.shape[1:]], np.float32 if "float" in x.type else np.int32) for x in session.get_inputs()
    }
    assert_close(session.run(None, given), readers[0]._ensemble.scorers[0]._session.run(None, given))


def test_the_bundled_reader_answers_without_jax_spacy_or_scipy():
    program = (
        "import sys; from rcqa_jax.cli.main import main; main(['ask', 'What is it?', '--file', 'README.md']);"
        "sys.exit(sorted({'jax', 'flax', 'spacy', 'scipy', 'onnx'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr, "README.md:" in done.stdout) == (0, "", True)

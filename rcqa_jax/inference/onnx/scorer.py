"""Runs an export's graph over rows, one at a time, so that nothing is padded and nothing is compiled."""

import functools

import numpy as np
import onnxruntime
from tqdm.auto import tqdm

from rcqa_jax.batch import NULL_WORD, Words
from rcqa_jax.config import settings
from rcqa_jax.datasets.features import row_features
from rcqa_jax.inference.decoding import LogProbabilities
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.storage.trained import Trained
from rcqa_jax.text import hub
from rcqa_jax.text.encoder import open_encoder


class OnnxScorer:
    def __init__(self, trained: Trained) -> None:
        assert trained.graph
        options = hub.session_options(threads=1)
        named = {
            name: weight for name, weight in settings.flatten(trained.params).items() if name.encode() in trained.graph
        }
        self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(np.asarray(weight)) for weight in named.values()]
        options.add_external_initializers(list(named), self._weights)
        self._session = onnxruntime.InferenceSession(trained.graph, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]
        self._vocabulary = trained.vocabulary
        self._encoder = open_encoder(trained.config.model)

    def spans(self, excerpts: Excerpts, progress: bool = False) -> list[LogProbabilities]:
        one = functools.partial(self._row, excerpts, self._vocabulary.describe(excerpts.corpus.words))
        if (count := len(excerpts.rows)) == 1:
            return [one(0)]
        results = hub.threads().map(one, range(count))
        return list(
            tqdm(results, "reading", count, unit=" rows", delay=2, leave=False, disable=None) if progress else results
        )

    def _row(self, excerpts: Excerpts, words: Words, row: int) -> LogProbabilities:
        context, question = excerpts.rows.texts(row)
        if not len(context):
            return LogProbabilities(np.zeros(1, np.float32), np.zeros(1, np.float32))
        used, tokens = np.unique(np.concatenate([[NULL_WORD], context, question]), return_inverse=True)
        vectors, chosen = self._vocabulary.vectors, words.vector[used]
        given = {
            "vectors": vectors.table[chosen] * vectors.scales[chosen, None],
            **{name: getattr(words, name)[used] for name in ("characters", "lower", "lemma")},
            "context": tokens[: len(context) + 1].astype(np.int32),
            "question": tokens[len(context) + 1 :].astype(np.int32),
        }
        if self._encoder:
            features = row_features(self._encoder, excerpts.corpus, excerpts.rows, row)
            given |= {"context_features": np.pad(features[0], ((1, 0), (0, 0))), "question_features": features[1]}
        results = self._session.run(None, {name: given[name] for name in self._inputs})
        return LogProbabilities(**dict(zip(self._outputs, results, strict=True)))

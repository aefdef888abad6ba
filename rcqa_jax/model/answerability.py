"""A classifier for "no answer", in place of the null token's span."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp

from rcqa_jax.model.layer import Dense, Text, dense
from rcqa_jax.model.output import Logits, Spans, Summary, pool
from rcqa_jax.ops.arrays import MASKED, Vectors


class Answerability(nn.Module):
    """Reads the question, the whole context, the likely start and end, and what `verify` finds around those."""

    width: int
    judges_relevance: bool = False

    @nn.compact
    def __call__(
        self, start: Logits, end: Logits, context: Text, question: Text, verify: Callable[[Logits], Vectors] | None
    ) -> Spans:
        is_null = jnp.arange(context.mask.shape[1]) == 0
        is_token = context.mask & ~is_null
        logits = jnp.where(is_token, jnp.stack([start, end]).astype(jnp.float32), MASKED)
        given_an_answer = nn.log_softmax(logits)
        # Pooling must not see padding even where a context is empty and so has no token to point at.
        pointers = jnp.exp(given_an_answer) * is_token

        evidence = [
            Summary(self.width, name="question")(question),
            Summary(self.width, name="context")(context),
            *(pool(pointer, context.features) for pointer in pointers),
            *([verify(pointers.mean(axis=0))] if verify else []),
        ]
        no_answer = dense(1, "logit")(nn.relu(dense(self.width, "hidden")(evidence))).astype(jnp.float32)
        if verify:
            # Set against the spans' own logits, an unanswerable question teaches that its likeliest span is wrong.
            no_answer -= jnp.where(is_token[:, 1], nn.logsumexp(logits, axis=-1).mean(axis=0), 0)[:, None]

        absent, present, doubts = nn.log_sigmoid(no_answer), nn.log_sigmoid(-no_answer), None
        if self.judges_relevance:
            irrelevant = Relevance(self.width, name="relevance")(evidence)
            absent = jnp.logaddexp(nn.log_sigmoid(irrelevant), nn.log_sigmoid(-irrelevant) + absent)
            present += nn.log_sigmoid(-irrelevant)
            doubts = jnp.concatenate([irrelevant, no_answer], axis=-1)

        # Half of the head's log-probability goes to each end, so that these spans read like any other model's.
        start, end = jnp.where(is_null, absent / 2, given_an_answer + present / 2)
        return Spans(start, end, doubts)


class Relevance(nn.Module):
    """The logit that the context is beside the point. It starts low, so that a trained model can gain it."""

    width: int

    @nn.compact
    def __call__(self, evidence: list[Vectors]) -> Vectors:
        logit = Dense(1, True, nn.initializers.zeros, initial_bias=-3.0, name="logit")
        return logit(nn.relu(dense(self.width, "hidden")(evidence))).astype(jnp.float32)

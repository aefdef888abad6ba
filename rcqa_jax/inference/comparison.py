"""How far a difference between two models' scores can be trusted."""

from collections.abc import Sequence

import numpy as np

from rcqa_jax.datasets.examples import Example

RESAMPLES = 10_000
# With fewer documents than this, their contexts are resampled in their place. With fewer of those, nothing is.
MIN_GROUPS = 8
_DRAWS_AT_ONCE = 2**22


def groups_of(examples: Sequence[Example]) -> list[str]:
    """What each question is resampled with, because the questions about one document are alike."""
    documents = [example.title or example.context for example in examples]
    return documents if len(set(documents)) >= MIN_GROUPS else [example.context for example in examples]


def interval(values: np.ndarray, groups: Sequence[str]) -> list[float] | None:
    """The 95% interval of the mean of the values that are not NaN, or None if there are too few groups to tell."""
    counted, numbers = ~np.isnan(values), {group: number for number, group in enumerate(sorted(set(groups)))}
    member = np.unique(np.array([numbers[group] for group in groups])[counted], return_inverse=True)[1]
    sums, counts = np.bincount(member, values[counted]), np.bincount(member)
    if len(sums) < MIN_GROUPS:
        return None
    resamples = min(RESAMPLES, max(_DRAWS_AT_ONCE // len(sums), 200))
    draws = np.random.default_rng(0).integers(len(sums), size=(resamples, len(sums)))
    return np.percentile(sums[draws].sum(axis=1) / counts[draws].sum(axis=1), [2.5, 97.5]).round(3).tolist()

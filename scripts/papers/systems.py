"""The papers' systems that are reproduced, in the order that they train, and when each has trained enough."""

import dataclasses
from collections.abc import Mapping, Sequence

EPOCH_EXAMPLES = 130_000
# A run has stalled when this many examples have brought no better F1 and no better NLL.
PATIENCE_EXAMPLES = 3 * EPOCH_EXAMPLES


@dataclasses.dataclass(frozen=True)
class System:
    name: str
    config: str
    published_f1: float
    stops_early: bool = True
    is_exported: bool = False
    # The system whose best checkpoint it starts from.
    parent: str | None = None

    def reason_to_stop(self, evaluations: Sequence[Mapping[str, float]], batch_size: int) -> str | None:
        if not self.stops_early or not evaluations:
            return None
        best_f1 = max(evaluations, key=lambda scores: scores["f1"])
        best_nll = min(evaluations, key=lambda scores: scores["nll"])
        if best_f1["f1"] >= self.published_f1:
            return "reached the published score"
        idle_steps = evaluations[-1]["step"] - max(best_f1["step"], best_nll["step"])
        return "stalled for three epochs" if idle_steps * batch_size >= PATIENCE_EXAMPLES else None


SYSTEMS = (
    System("rnet", "rnet", 60.04, stops_early=False, is_exported=True),
    System("friends-features", "friends:features", 65.16),
    System("bidaf_char", "bidaf_char", 59.90),
    System("friends-parallel", "friends:parallel", 65.02),
    System("friends-tuned", "friends:tuned", 65.39, parent="friends-parallel"),
    System("bidaf", "bidaf", 60.65),
)
ENSEMBLE_MEMBERS = tuple(system.name for system in SYSTEMS if not system.parent)
ENSEMBLE_PUBLISHED_F1 = 67.60

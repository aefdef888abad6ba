"""Which of two evaluations is the better."""

from collections.abc import Mapping

# How many points of F1 above always abstaining show that a model has learnt to answer.
CLEAR_MARGIN = 2.0


def selection_error(scores: Mapping[str, float]) -> float:
    """What the best checkpoint, the plateau and sweeps go by; less is better.

    A young model's F1 only wanders below that of always abstaining. So F1 counts once it is clearly higher, and until
    then the NLL does. Any such F1 beats any NLL.
    """
    always_abstaining = 100 * scores.get("NoAns_total", 0) / scores["total"]
    if scores["f1"] > always_abstaining + CLEAR_MARGIN:
        return 100 - scores["f1"]
    return 100 + scores.get("nll", 0)

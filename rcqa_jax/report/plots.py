"""The report's figures, as data URIs. An image can run no script, whatever words it shows."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from rcqa_jax.report.analysis import Analysis
from rcqa_jax.report.attention import HeatMap

# Told apart under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
CURVES = {
    "Training loss": ("train", "loss"),
    "Evaluation NLL": ("eval", "nll"),
    "F1": ("eval", "f1"),
    "Span F1": ("eval", "span_f1"),
    "Learning rate": ("train", "learning_rate"),
    "Examples a second": ("train", "examples_per_second"),
}
MAX_POINTS, BINS = 300, 10
# With these, a word such as $x$ is not a formula, and the browser draws the text in its own fonts.
_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


@matplotlib.rc_context(_STYLE)
def curves(analyses: Sequence[Analysis]) -> str:
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    for axes, (title, (split, key)) in zip(figure.subplots(2, 3).flat, CURVES.items(), strict=True):
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.25)
        for index, analysis in enumerate(analyses):
            points = np.array([(r["step"], r[key]) for r in analysis.log if r["split"] == split and key in r])
            if len(points):
                averaged = np.array(
                    [part.mean(axis=0) for part in np.array_split(points, min(len(points), MAX_POINTS))]
                )
                axes.plot(*averaged.T, color=colour(index), marker="." if len(averaged) < 40 else None)
    return _data_uri(figure)


@matplotlib.rc_context(_STYLE)
def calibration(analyses: Sequence[Analysis], unanswerable: np.ndarray, exact: Sequence[np.ndarray]) -> str:
    figure = Figure(figsize=(9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.set(xlabel="no_answer_probability", ylabel="share that is unanswerable")
    right.set(xlabel="score of the answers given", ylabel="share that matches exactly")
    for axes in (left, right):
        axes.plot([0, 1], [0, 1], color="#bbbbbb", linestyle="--")
    for index, analysis in enumerate(analyses):
        no_answer, score, answered = np.array(
            [(a.no_answer_probability, a.score, bool(a.text)) for a in analysis.answers]
        ).T
        for axes, said, happened in (
            (left, no_answer, unanswerable),
            (right, score[answered > 0], exact[index][answered > 0]),
        ):
            bins = np.minimum((said * BINS).astype(int), BINS - 1)
            groups = [bins == each for each in np.unique(bins)]
            x, y = [said[group].mean() for group in groups], [happened[group].mean() for group in groups]
            axes.plot(x, y, color=colour(index), linewidth=1)
            axes.scatter(x, y, [8 + 200 * group.mean() for group in groups], color=colour(index))
    return _data_uri(figure)


@matplotlib.rc_context(_STYLE)
def heat_map(shown: HeatMap) -> str:
    figure = Figure(figsize=(2 + 0.14 * len(shown.context), 1.3 + 0.14 * len(shown.memory)), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shown.weights.T, cmap="Blues", vmin=0, interpolation="none")
    axes.set_xticks(range(len(shown.context)), _labels(shown.context), rotation=90, fontsize=8)
    axes.set_yticks(range(len(shown.memory)), _labels(shown.memory), fontsize=8)
    figure.colorbar(image, shrink=0.6, pad=0.01)
    return _data_uri(figure)


def _labels(words: Sequence[str]) -> list[str]:
    return ["".join(filter(str.isprintable, word))[:16] for word in words]


def _data_uri(figure: Figure) -> str:
    with warnings.catch_warnings(), io.BytesIO() as stream:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="svg", bbox_inches="tight", metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()

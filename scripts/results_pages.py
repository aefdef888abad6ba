"""Writes docs/results.md, its figure and docs/reader.md from the records and the templates in results/."""

import json
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from scripts.papers.systems import EPOCH_EXAMPLES, SYSTEMS

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "results"
NOTICE = "<!-- Made by scripts/results_pages.py from results/templates/{}. Edit that. -->\n"


def _record(name: str) -> Any:
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else None


def _runs() -> dict[str, Any]:
    return {path.stem: _record(f"runs/{path.stem}") for path in (RESULTS / "runs").glob("*.json")}


@matplotlib.rc_context(
    {"svg.hashsalt": "", "svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}
)
def draw_curves(path: Path) -> None:
    """A dashed line is a published score."""
    figure, runs = Figure(figsize=(10, 3.6), layout="constrained"), _runs()
    f1_axes, nll_axes = figure.subplots(1, 2)
    for system in (system for system in SYSTEMS if system.name in runs):
        evaluations = runs[system.name]["evaluations"]
        epochs = [each["step"] * runs[system.name]["batch_size"] / EPOCH_EXAMPLES for each in evaluations]
        (line,) = f1_axes.plot(epochs, [each["f1"] for each in evaluations])
        f1_axes.axhline(system.published_f1, color=line.get_color(), linestyle="--", linewidth=0.8)
        nll_axes.plot(epochs, [each["nll"] for each in evaluations], label=system.name)
    f1_axes.set(xlabel="epoch", ylabel="F1 (dashed: published)")
    nll_axes.set(xlabel="epoch", ylabel="NLL")
    nll_axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def pages() -> dict[Path, str]:
    records = {"runs": _runs(), "ensemble": _record("ensemble"), "quality": _record("quality"), "systems": SYSTEMS}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(RESULTS / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(score="{:.1f}".format, count="{:,.0f}".format)
    return {
        ROOT / "docs" / name: NOTICE.format(name) + templates.get_template(name).render(records)
        for name in templates.list_templates()
    }


if __name__ == "__main__":
    draw_curves(RESULTS / "curves.svg")
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")

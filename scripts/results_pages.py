"""Writes docs/results.md and docs/reader.md from the records and the templates in results/."""

import json
from pathlib import Path
from typing import Any

import jinja2

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "results"
NOTICE = "<!-- Made by scripts/results_pages.py from results/templates/{}. Edit that. -->\n"


def _records(folder: str) -> dict[str, Any]:
    paths = sorted((RESULTS / folder).glob("*.json"), key=lambda path: path.stem)
    return {path.stem: json.loads(path.read_bytes()) for path in paths}


def pages() -> dict[Path, str]:
    reader = json.loads((RESULTS / "reader.json").read_bytes())
    records = {"runs": _records("runs"), "comparisons": _records("comparisons"), "reader": reader}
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
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")

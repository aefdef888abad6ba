"""The manual's examples run as they are written."""

import re
import shlex
from pathlib import Path

import pytest

from rcqa_jax.config.recipes import load_config
from scripts import results_pages
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each fenced block's language, the file that it stands for if any, and its text."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["asking.md", "documents.md", "own-data.md", "api.md", "blocks.md"])
def test_a_pages_examples_run(rcqa, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert blocks(page)
    for language, name, text in blocks(page):
        if name:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
        elif language == "console":  # It needs a download, or hours.
            continue
        elif language == "python":
            exec(text, {})
        else:
            for line in text.splitlines():
                result = rcqa(*shlex.split(line.removeprefix("rcqa ")))
                assert result.status == 0, result.err


def test_the_manuals_config_file_loads(tmp_path):
    (source,) = (text for language, _, text in blocks("training.md") if language == "python")
    (tmp_path / "mine.py").write_text(source)
    assert load_config(f"{tmp_path / 'mine.py'}:sample").optimizer.schedule == "cosine"


def test_the_results_are_those_of_their_records():
    pages = results_pages.pages()
    assert len(pages) == 2
    assert pages == {path: path.read_text(encoding="utf-8") for path in pages}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-").replace("'", "") for heading in headings]

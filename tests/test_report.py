import html
import json
import os
import re
import subprocess

import pytest
from safetensors.numpy import load_file

from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.datasets.formats.records import to_squad
from rcqa_jax.files import ASSETS, BUILTIN_READER
from tests.helpers import BROWSER, CLEAN, needs_browser, write_json

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> $\\frac{$ <!--"
# Filters the predictions as a reader of the page would, then reports on the images.
ACTIONS = """<script>addEventListener("load", () => {
  document.body.dataset.all = byId("count").textContent;
  document.body.dataset.marks = [...document.querySelectorAll("mark")].map((mark) => mark.textContent).join("|");
  document.body.dataset.images = [...document.images].map((image) => image.naturalWidth > 0).join();
  document.body.dataset.last = [...document.querySelectorAll("#questions b")].at(-1).textContent;
  byId("disagree").click();
  document.body.dataset.disagreements = byId("count").textContent;
  byId("disagree").click();
  byId("search").value = "FERRY";
  byId("outcome").value = "error";
  byId("outcome").dispatchEvent(new Event("input"));
  document.body.dataset.errors = document.querySelector("#questions b").textContent + byId("count").textContent;
})</script>"""


@pytest.fixture(scope="module")
def page(rcqa, trained, tmp_path_factory):
    folder, examples = tmp_path_factory.mktemp("report"), read_examples(CLEAN)
    marked_up = examples[0]._replace(id="<b>", question=MARKUP, context=f"{examples[0].context} {MARKUP}")
    data = write_json(folder / "data.json", to_squad([*examples, marked_up]))
    rcqa("export", trained, "--out", folder / "<i>export")
    result = rcqa("report", trained, folder / "<i>export", "--data", data, "--out", folder / "report.html")
    assert result.status == 0, result.err
    return folder / "report.html"


def test_the_page_is_self_contained_and_has_scores_by_group(page):
    text = page.read_text(encoding="utf-8")
    assert all(target.startswith(("data:", "#")) for target in re.findall(r'(?:src|href)="([^"]*)', text))
    assert "<td>when</td><td>2</td><td>50.0</td><td>50.0</td>" in text
    assert "<td>unanswerable</td><td>1</td><td>100.0</td>" in text
    assert "<i>" not in text


def in_browser(page, tmp_path):
    """The page after ACTIONS, and what they noted."""
    (tmp_path / "page.html").write_text(page.read_text(encoding="utf-8") + ACTIONS, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run(
        [*command, (tmp_path / "page.html").as_uri()], capture_output=True, check=True, timeout=120
    ).stdout.decode()
    return dom, {name: html.unescape(value) for name, value in re.findall(r' data-(\w+)="([^"]*)"', dom)}


@needs_browser
def test_in_a_browser_different_runs_are_set_against_each_other(rcqa, trained, tmp_path):
    examples = [*read_examples(CLEAN), *read_examples(ASSETS / "sample" / "dev.json")]
    data, out = write_json(tmp_path / "data.json", to_squad(examples)), tmp_path / "report.html"
    arguments = "report", trained, "builtin", "--data", data, "--out", out
    assert "fits no question" in rcqa(*arguments, "--question", "zebra").err
    assert "give one's id" in rcqa(*arguments, "--question", "when").err
    assert rcqa(*arguments, "--question", "route FIRST run").status == 0
    dom, seen = in_browser(out, tmp_path)

    answers, scores = [], []
    for model in (trained, "builtin"):
        rcqa("predict", data, "--model", model, "--out", tmp_path / "answers.json")
        answers.append(json.loads((tmp_path / "answers.json").read_bytes()).items())
        scores.append(json.loads(rcqa("score", data, tmp_path / "answers.json").out)["f1"])
    assert seen["disagreements"] == f"{len(answers[0] - answers[1])} of {len(examples)}"
    difference, low, high = map(float, re.search(r"<td>([+-][\d.]+)</td><td>(\S+) to (\S+)</td>", dom).groups())
    assert 0 < low < difference == round(scores[1] - scores[0], 2) < high
    assert "<td>model.hidden_size</td><td>8</td><td>64</td>" in dom
    assert "<td>data.language</td>" not in dom
    assert f"<td>{sum(x.size for x in load_file(BUILTIN_READER / 'weights.safetensors').values()):,}</td>" in dom
    assert set(re.findall(r"</b>: (.*?)</figcaption>", dom)) == {"When did the route first run?"}


@needs_browser
def test_in_a_browser_the_predictions_can_be_browsed_and_text_stays_text(page, tmp_path):
    dom, seen = in_browser(page, tmp_path)
    assert seen["all"] == "7 of 7"
    assert seen["marks"].startswith("Ørnvik|31 m tall||07:15|None|1990–95|")
    assert seen["images"] == ",".join(["true"] * 6)
    assert seen["last"] == MARKUP
    assert seen["errors"] == "When did the route first run?1 of 7"
    assert seen["disagreements"] == "0 of 7"
    assert "<title>rcqa report" in dom

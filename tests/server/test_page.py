"""The page, in Chromium."""

import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.documents import samples
from tests.helpers import BROWSER, needs_browser
from tests.inference.test_builtin import HARBOUR
from tests.server.conftest import HOSTILE

pytestmark = needs_browser
expect.set_options(timeout=30_000)
DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture
def opened():
    """Every request must go to the server, and no script may fail."""
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=BROWSER)) as browser,
    ):
        page, troubles = browser.new_page(), []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda each: each.url.startswith("http://127.0.0.1") or troubles.append(each.url))

        def open_at(url):
            page.goto(url)
            expect(page.locator("#reading")).not_to_be_empty()
            return page

        yield open_at
        assert (troubles, page.title()) == ([], "rcqa")


def ask(page, question):
    page.fill("#question", question)
    page.press("#question", "Enter")


def test_asking_and_opening_the_source_by_keyboard_alone(opened, url):
    page = opened(url)
    page.keyboard.type("Who built the harbour wall?\n")
    first = page.locator("#results li").first
    expect(first.locator("mark")).to_have_text("Martin Hale")
    expect(first.locator(".place")).to_have_text("skarn.pdf, page 2")
    expect(first.locator(".guess")).to_be_hidden()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#source mark")).to_be_in_viewport()
    expect(page.locator("#source h3")).to_have_text(["Skarn", "The wall", "Boats"])
    page.keyboard.press("Escape")
    page.keyboard.type("/Who planted the orchard?\n")

    expect(first.locator("mark")).to_have_text("Ines Varga")  # after two characters of two UTF-16 units each
    expect(first.locator(".place")).to_have_text(f"{HOSTILE}.txt:1")
    first.locator(".place").click()
    expect(page.locator("#source-text")).to_contain_text(HOSTILE)
    page.keyboard.press("Escape")

    ask(page, "What is the boiling point of mercury?")
    expect(page.locator("#status")).to_contain_text("No answer found")
    expect(first.locator(".guess")).to_be_visible()


def test_a_token_then_a_pasted_text_then_files(opened, locked_url):
    page = opened(locked_url)
    page.fill("#text", HARBOUR)
    ask(page, "Who built the harbour wall?")
    page.fill("#token", "sesame")
    page.press("#token", "Enter")
    expect(page.locator("#results h2").first).to_have_text("Martin Hale")

    page.evaluate(DROP, ["wall.md", samples.MARKDOWN.replace("Martin Hale", "Gustav Berg")])
    expect(page.locator("#results h2").first).to_have_text("Gustav Berg")
    expect(page.locator("#results .place").first).to_have_text("wall.md:10")
    page.set_input_files("#file", {"name": "a.pdf", "mimeType": "application/pdf", "buffer": samples.pdf(password="x")})
    expect(page.locator("#status")).to_contain_text("a.pdf: encrypted")

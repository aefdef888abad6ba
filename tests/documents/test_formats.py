import gzip
import io
import itertools
import re

import fpdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcqa_jax import Index, Reader
from rcqa_jax.documents import formats
from rcqa_jax.documents.passages import MAX_WORDS, passages
from rcqa_jax.errors import UnreadableError
from rcqa_jax.inference import faq
from tests.documents import samples

FILES = samples.saved_every_way()
TAGS = "<p> </p> <b> </b> <td> <table> <h2> &amp; &#9; <"
MARKUP = f"{TAGS} [ ](x) ![ ** ` \\* # | --- .. :a:`b` :: word Wörd 🚢 ? 1.".split()


@pytest.fixture(scope="module")
def reader():
    return Reader.load()


def passages_of(name, content):
    return passages(formats.read_document(io.BytesIO(content), name))


@pytest.mark.parametrize("name", FILES)
def test_the_network_sees_prose_under_its_headings(name):
    found = passages_of(name, FILES[name])
    (wall,) = (passage for passage in found if "Hale" in passage.text)
    assert (" ".join(wall.text.split()), wall.headings) == (f"The wall {samples.SENTENCE}", ["Skarn", "The wall"])
    assert not any("FURNITURE" in passage.text for passage in found)


@pytest.mark.parametrize("name", FILES)
def test_an_answer_has_its_place_in_the_file(reader, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    answer = reader.ask("Who built the harbour wall?", tmp_path)
    assert (answer.text, answer.file) == ("Martin Hale", str(tmp_path / name))
    assert answer.passage[slice(*answer.highlight)] == "Martin Hale"
    if "pdf" in name.lower() or "docx" in name.lower():
        assert (answer.page, answer.line) == (2 if "pdf" in name.lower() else None, None)
    else:
        text = (gzip.decompress(FILES[name]) if name.endswith(".gz") else FILES[name]).decode("utf-8-sig")
        assert (answer.start, answer.line) == (text.index("Martin Hale"), text[: answer.start].count("\n") + 1)


@pytest.mark.parametrize("name", ["a.md", "a.html", "a.rst", "a.docx"])
def test_a_row_is_read_with_its_column_names_which_are_never_the_answer(name):
    boats = passages_of(name, FILES[name])[-1]
    assert "Boat: Fulmar, Captain: Per Moen." in boats.text
    assert [boats.text[slice(*each)] for each in boats.stretches][-2:] == ["Fulmar", "Per Moen"]


@pytest.mark.parametrize("name", ["a.md", "a.html", "a.rst"])
def test_no_answer_holds_a_tag_or_a_link_target(reader, name):
    with Index() as index:
        index.add(name, samples.TEXTS[name])
        answers = reader.search("When and by whom was the wall built?", index, 20, threshold=1)
    assert len(answers) > 3
    for answer in answers:
        assert samples.TEXTS[name][answer.start : answer.end] == answer.text
        assert not set(answer.text) & set("<>[]")


@pytest.mark.parametrize(
    ("name", "source", "prose"),
    [
        ("a.rst", ".. figure:: a.png\n\n   A wall\n\nIt was built.\n\nSee a wall.", "A wall It was built. See a wall."),
        ("a.rst", ".. |v| replace:: 2.1\n\nVersion |v| is out.", "Version [2.1] is out."),
        ("a.rst", ".. admonition:: Fire\n\n   Run.\n\n.. versionadded:: 3.2", "Fire Run. [New in version] 3.2"),
        ("a.md", "+++\ntitle = 'x'\n+++\nBuilt.[^1] <del>Not.</del>\n\n[^1]: Hale.", "Built. Hale."),
        ("a.md", "> Martin\n> Hale\r\rcame.", "Martin Hale came."),
        ("a.html", "In 1868<sup><a href=#f>1</a></sup> 10<sup>3</sup>", "In 1868 10[^]3"),
        ("a.html", "<p><a href=#top>top<p>Seen.<p hidden>x <b>y<p>Too.", "Seen. Too."),
        ("a.html", "<h3><button>When?</button></h2><p>Now.<p>Go.", "[When?] Now. Go."),
        ("a.html", "<table><tr><td>Name<td>Ada Lund<tr><td>Born<td>1950", "Name[:] Ada Lund[.] Born[:] 1950[.]"),
        (
            "a.html",
            "<table><tr><th>Boat<th>2019<tr><td rowspan=2><a href=#p>Tern</a><td>5<tr><td>7",
            "[Boat:] Tern[, 2019:] 5[. Boat: Tern, 2019:] 7[.]",
        ),
        ("a.txt", "It leaves at 7, so can you come?", "It leaves at 7, so can you come?"),
    ],
)
def test_prose_is_kept_and_placed(name, source, prose):
    """What is in brackets is shown to the network, and has no place in the file."""
    (passage,) = passages(formats.read_text(source, name))
    cuts = [0, *(place for stretch in passage.stretches for place in stretch), len(passage.text)]
    parts = [passage.text[start:end] for start, end in itertools.pairwise(cuts)]
    shown = "".join(part if n % 2 else re.sub(r"(?s)\S(.*\S)?", r"[\g<0>]", part) for n, part in enumerate(parts))
    assert " ".join(shown.split()) == prose


@pytest.mark.parametrize("content", ["Zoë".encode("utf-16"), "<html><meta charset='windows-1252'>Zoë".encode("cp1252")])
def test_a_file_that_declares_its_encoding_is_read_in_it(content):
    assert passages_of("a", content)[0].text == "Zoë"


def test_lines_that_recur_in_a_pdfs_body_are_not_running_headers():
    document = fpdf.FPDF()
    document.set_font("helvetica")
    for number in (1041, 1042):
        document.add_page()
        document.multi_cell(99, 5, f"Invoice {number}\nAcme Ltd\nSoup .......... 1\nPay in 30 days")
    assert len(" ".join(each.text for each in passages_of("a.pdf", document.output())).split()) == 22


@pytest.mark.parametrize("question", ["Is the west gate open on Sunday?", "Is the east gate not open on Sunday?"])
def test_a_heading_that_asks_something_else_does_not_lead(question):
    found = passages_of("a.md", b"## Is the east gate open on Sunday?\n\nYes.")
    assert (faq.matching_entry("east gate open sunday", found), faq.matching_entry(question, found)) == ((0, 1), None)


def test_emphasis_that_an_answer_cuts_is_closed():
    (passage,) = passages_of("a.md", b"Then run `make install` as root.")
    assert passage.place(5, 21).text == "run `make install`"


@pytest.mark.parametrize("name", samples.TEXTS)
@given(st.lists(st.sampled_from([*MARKUP, " ", " ", "\n", "\n\n", "\r\n", "\t"]), max_size=25))
def test_any_markup_is_read_with_true_offsets(name, parts):
    text = "".join(parts)
    for passage in passages(formats.read_text(text, name)):
        for start, end in passage.stretches:
            place = passage.place(start, end)
            assert text[place.start : place.end] == place.text
            assert place.line == text.count("\n", 0, place.start) + 1
            assert all(word in place.text for word in ("word", "Wörd", "🚢") if word in passage.text[start:end])


def test_a_long_paragraph_is_cut_into_passages_that_overlap_and_lose_nothing():
    words = [f"w{number}" for number in range(1000)]
    found = [passage.text.split() for passage in passages_of("a.txt", " ".join(words).encode())]
    assert {word for passage in found for word in passage} == set(words)
    assert {len(passage) for passage in found} == {MAX_WORDS}


@pytest.mark.parametrize(
    "text",
    [
        "# FAQ\n\n## How do I reset my password?\n\nOpen Settings and press Forgot. Wait.\n\n## Is it free?\n\nYes.",
        "Q: How do I reset my password?\nA: Open Settings and press Forgot. Then wait.\n\nQ: Is it free?\nA: Yes.",
        "<html><dl><dt>How do I reset my password?<dd>Open Settings and press Forgot. Wait.<dt>Is it free?<dd>Yes.",
    ],
)
def test_a_heading_that_asks_the_question_leads_to_the_text_under_it(reader, text):
    with Index() as index:
        index.add("faq", text)
        for rule in ("everyday", "strict"):
            answers = reader.search("how can I reset the password", index, rule=rule)
            assert "Settings" in answers[0].text or "Forgot" in answers[0].text
            assert not any("password" in answer.text for answer in answers)
        assert reader.ask("Is it free?", index).text.startswith("Yes")
        assert reader.ask("Who invented the telephone?", index).text == ""


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.pdf", samples.pdf(password="secret"), "encrypted"),
        ("a.pdf", samples.pdf(is_scanned=True), "scanned"),
        ("a.pdf", samples.pdf()[:300], "damaged"),
        ("a.docx", samples.word()[:300], "damaged"),
        ("a.txt.gz", gzip.compress(b"text" * 99)[:-9], "damaged"),
        ("a.txt.gz", gzip.compress(b"a" * (formats.MAX_TEXT_BYTES + 1)), "over the limit"),
        ("a.txt", "café".encode("cp1252"), "not in UTF-8"),
        ("a", b"\x7fELF\0\0", "not a kind of document"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(name, content, reason):
    with pytest.raises(UnreadableError, match=f"^{reason}"):
        passages_of(name, content)

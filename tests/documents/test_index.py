import concurrent.futures
import contextlib
import json
import os
import sqlite3
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcqa_jax import Index, InputError, Reader
from rcqa_jax.documents import formats
from rcqa_jax.documents.index import store_of
from rcqa_jax.text import search
from tests.documents import samples
from tests.inference.test_builtin import HARBOUR, ORCHARD

WALL, TREES = "Who built the harbour wall?", "Who planted the orchard?"


@pytest.fixture(scope="module")
def reader():
    return Reader.load()


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "harbour.txt").write_text(HARBOUR)
    (tmp_path / "notes" / "orchard.md").write_text(f"# Tollen\n\n{ORCHARD}")
    return tmp_path / "notes"


def counts(changes):
    return changes.read, changes.unchanged, changes.forgotten


def test_an_update_reads_only_what_changed_and_forgets_what_is_gone(reader, notes, monkeypatch):
    with Index("docs.rcqa") as index:
        assert counts(index.update(["notes"])) == (2, 0, 0)
        index.add("ticket-41", "The ferry is named Petrel.")
    (notes / "harbour.txt").write_text(HARBOUR.replace("Martin Hale", "Gustav Berg"))
    with Index("docs.rcqa") as index:
        assert counts(index.update("notes")) == (1, 1, 0)
        assert reader.ask(WALL, index).text == "Gustav Berg"
        (notes / "orchard.md").unlink()
        (notes / "harbour.txt").touch()
        monkeypatch.setattr(formats, "read_document", None)
        assert counts(index.update([notes])) == (0, 1, 1)
        assert index.names() == [str(notes / "harbour.txt"), "ticket-41"]
        assert search.best_rows(store_of(index)._database, "orchard Martin", 9) == {}
        assert reader.ask("What is the ferry named?", index).file == "ticket-41"


def test_files_in_two_encodings_stay_in_one_index(reader, notes):
    (notes / "old.txt").write_bytes("The café is owned by Zoë.".encode("cp1252"))
    (notes / "new.txt").write_bytes("The mill is owned by Åse.".encode())
    with Index() as index:
        assert [index.update(notes, encoding=each).read for each in ("utf-8", "cp1252", "utf-8")] == [3, 1, 0]
        assert [reader.ask(f"Who owns the {what}?", index, threshold=1).text for what in ("café", "mill")] == [
            "Zoë",
            "Åse",
        ]


def test_a_link_that_is_removed_takes_its_document_with_it(notes):
    (notes.parent / "elsewhere.txt").write_text("Words.")
    (notes / "link.txt").symlink_to("../elsewhere.txt")
    with Index() as index:
        assert counts(index.update(notes)) == (3, 0, 0)
        (notes / "link.txt").unlink()
        assert counts(index.update(notes)) == (0, 2, 1)


def test_an_open_index_follows_its_file_when_that_is_built_again(notes):
    with Index("docs.rcqa") as first:
        first.update(notes)
        (notes.parent / "docs.rcqa").unlink()
        with Index("docs.rcqa") as second:
            second.add("new", "Words.")
        assert first.names() == ["new"]


def test_a_text_from_memory_is_replaced_and_removed_by_name(reader):
    with Index() as index:
        assert reader.ask(WALL, index).text == ""
        index.add("note", ORCHARD)
        index.add("note", f"\ud800 {HARBOUR}")
        answer = reader.ask(WALL, index)
        assert (answer.text, answer.start, index.names()) == ("Martin Hale", HARBOUR.index("Martin") + 2, ["note"])
        index.remove("note")
        with pytest.raises(InputError, match="nothing named note"):
            index.remove("note")


def test_a_name_leads_to_its_file_from_any_folder(reader, notes, monkeypatch):
    with Index("docs.rcqa") as index:
        index.update(["notes"])
        assert reader.ask(TREES, index).file == "notes/orchard.md"
        monkeypatch.chdir(notes)
        assert reader.ask(TREES, index).file == str(notes.resolve() / "orchard.md")


def test_all_that_is_left_out_is_counted_and_named_every_time(rcqa, notes, monkeypatch):
    for name, content in {
        "secret.pdf": samples.pdf("x"),
        "scan.pdf": samples.pdf(is_scanned=True),
        "cut.docx": b"PK\3\4",
    }.items():
        (notes / name).write_bytes(content)
    for name in ("photo.jpg", ".hidden.txt", "empty.txt", os.fsdecode(b"caf\xe9.txt")):
        (notes / name).write_text("\n" if "empty" in name else "words")
    (notes / "loop").symlink_to(notes)
    (notes / "broken.txt").symlink_to("nowhere")
    os.mkfifo(notes / "pipe")
    (notes / "locked").mkdir()
    scandir = os.scandir

    def refusing(path):  # Permissions do not bind root.
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    for _ in range(2):
        result = rcqa("index", "notes", "--out=docs.rcqa", "--json")
        report = json.loads(result.out)
        assert {reason.split()[0]: [name[6:] for name in names] for reason, names in report["left_out"].items()} == {
            "encrypted": ["secret.pdf"],
            "scanned": ["scan.pdf"],
            "damaged": ["cut.docx"],
            "not": ["photo.jpg", "pipe"],
            "hidden": [".hidden.txt"],
            "without": ["empty.txt"],
            "linked": ["loop"],
            "broken": ["broken.txt"],
            "unreadable": ["locked"],
        }
        assert (report["documents"], result.err.startswith("Skipped 10: ")) == (3, True)


def test_the_command_answers_from_an_index_and_marks_guesses(rcqa, notes):
    assert (
        rcqa("index", "notes", "--out=docs.rcqa").out
        == "docs.rcqa holds 2 documents: 2 read, 0 unchanged, 0 forgotten.\n"
    )
    answer = json.loads(rcqa("ask", TREES, "--index=docs.rcqa", "--json").out)
    assert (answer["text"], answer["line"], answer["passage"]) == ("Ines Varga", 3, f"Tollen\n\n{ORCHARD}")
    assert {"page", "is_guess"}.isdisjoint(answer)
    shown = rcqa("ask", TREES, "--index=docs.rcqa", "--threshold=0").out.splitlines()
    assert shown[0].startswith("No answer found") and shown[1].startswith("Ines Varga  (guess, score")
    assert shown[2].startswith("  notes/orchard.md:3: [[Ines Varga]] planted")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", "Who?", "--index=missing.rcqa"], "there is no index"),
        (["ask", "Who?", "--index=notes/harbour.txt"], "is not an index"),
        (["index", "notes", "--out=notes/harbour.txt"], "is not an index"),
        (["index", "notes", "--out=theirs.db"], "another program's database"),
        (["index", "ntoes", "--out=missing.rcqa"], "ntoes"),
        (["index", "notes", "--out=newer.rcqa"], "newer rcqa_jax"),
        (["ask", "Who?", "--index=cut.rcqa"], "damaged"),
    ],
)
def test_mistakes_are_named_and_harm_no_file(rcqa, notes, arguments, message):
    for name in ("newer.rcqa", "cut.rcqa"):
        rcqa("index", "notes", "--out", name)
    os.truncate("cut.rcqa", 5000)
    for name, statement in (("theirs.db", "CREATE TABLE t(x)"), ("newer.rcqa", "PRAGMA user_version = 99")):
        with contextlib.closing(sqlite3.connect(name)) as database:
            database.execute(statement)

    def files():
        return {path: path.read_bytes() for path in notes.parent.rglob("*.*")}

    before, result = files(), rcqa(*arguments)
    assert (result.status, message in result.err, files() == before) == (2, True, True), result.err


@given(st.lists(st.sampled_from([*"\"'*^:(){}-+\0\ud800", " NOT ", " NEAR(", " OR ", "text:", "東", "ß"]), max_size=6))
def test_a_question_is_never_parsed_as_a_query(marks):
    with Index() as index:
        index.add("one", HARBOUR)
        index.add("two", ORCHARD)
        assert [p.file for p in store_of(index).passages(store_of(index).by_words(f"{''.join(marks)} orchard", 1))] == [
            "two"
        ]


def test_a_passage_is_found_by_its_headings_and_by_a_words_other_forms():
    with Index() as index:
        index.add(
            "a.md", "# Windows\n\n## Setup\n\nRun it.\n\n# Linux\n\n## Setup\n\nRun it.\n\n# Else\n\nCafés 東京都に。"
        )
        for question, heading in (
            ("linux setup", "Linux"),
            ("windows setup", "Windows"),
            ("cafe", "Else"),
            ("京都", "Else"),
        ):
            (best,) = store_of(index).passages(store_of(index).by_words(question, 1))
            assert best.headings[0] == heading


def test_a_search_of_only_common_words_is_bounded_and_still_ranked(monkeypatch):
    monkeypatch.setattr(search, "MAX_CANDIDATES", 3)
    monkeypatch.setattr(search, "COMMON", 8)
    texts = search.Texts(["red"] * 9 + ["blue"] * 9 + ["red blue"] + ["red green"])
    assert [row for row, score in enumerate(texts.scores("red blue")) if score] == [18]
    assert [row for row, score in enumerate(texts.scores("red green")) if score] == [19]


def test_a_killed_update_keeps_what_it_saved_and_can_be_asked_meanwhile(reader, notes):
    """It stops in the middle of a transaction, on its second file."""
    program = (
        "import time, rcqa_jax.documents.index as i; from rcqa_jax.text import search; add = search.add\n"
        "def stalling(database, row, *words):\n"
        "    add(database, row, *words)\n"
        "    if row == 2: print(flush=True); time.sleep(99)\n"
        "search.add, i.SECONDS_BETWEEN_SAVES = stalling, 0; i.Index('docs.rcqa').update(['notes'])"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as update:
        assert update.stdout.readline()
        with Index("docs.rcqa") as index:
            assert reader.ask(WALL, index).text == "Martin Hale"
        update.kill()
    with Index("docs.rcqa") as index:
        assert counts(index.update(["notes"])) == (1, 1, 0)
        assert reader.ask(TREES, index).text == "Ines Varga"


def test_threads_ask_while_another_adds(reader):
    with Index() as index, concurrent.futures.ThreadPoolExecutor(4) as threads:
        index.add("wall", HARBOUR)
        adding = [threads.submit(index.add, "trees", ORCHARD) for _ in range(10)]
        assert set(threads.map(lambda _: reader.ask(WALL, index).text, range(12))) == {"Martin Hale"}
        assert [each.result() for each in adding] == [None] * 10


def test_a_folder_is_read_once_for_many_questions_and_again_when_it_changes(notes, monkeypatch):
    reader, read, names = Reader.load(), formats.read_document, []
    monkeypatch.setattr(
        formats, "read_document", lambda stream, name, *rest: names.append(name) or read(stream, name, *rest)
    )
    assert [reader.ask(question, notes).text for question in (WALL, TREES)] == ["Martin Hale", "Ines Varga"]
    (notes / "harbour.txt").write_text(HARBOUR.replace("Martin Hale", "Gustav Berg"))
    assert (reader.ask(WALL, notes).text, names) == ("Gustav Berg", ["harbour.txt", "orchard.md", "harbour.txt"])

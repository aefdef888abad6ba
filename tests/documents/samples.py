"""One small document, saved in every format, each with the furniture that the format brings."""

import gzip
import io

import docx
import fpdf

SENTENCE = "The harbour wall was built in 1868 by Martin Hale."
TABLE = [("Boat", "Captain"), ("Petrel", "Ada Lund"), ("Fulmar", "Per Moen")]

MARKDOWN = """---
title: FURNITURE
---
# Skarn [![FURNITURE](https://example.org/badge.svg)](https://example.org/FURNITURE)

- [FURNITURE](#the-wall)

## The wall

The **harbour wall** was built in 1868 by [Martin Hale](https://example.org/FURNITURE_(x) "FURNITURE").
<!-- FURNITURE -->

## Boats

| Boat | Captain |
|---|---|
| Petrel | Ada Lund |
| Fulmar | Per Moen |
"""
HTML = """<!DOCTYPE html><html><head><title>FURNITURE</title><style>p { FURNITURE: 1 }</style></head><body>
<nav><a href="/">FURNITURE</a></nav><script>var FURNITURE = "<p>";</script>
<h1>Skarn</h1><h2>The wall<a class="headerlink" href="#w">FURNITURE</a></h2>
<p>The <b>harbour&#32;wall</b> was built in 1868 by <a href="FURNITURE">Martin Hale</a>.
<p hidden>FURNITURE<h2>Boats</h2>
<table><tr><th>Boat<th>Captain<tr><td>Petrel<td>Ada Lund<tr><td>Fulmar<td>Per Moen</table>
<footer>FURNITURE</footer>
"""
RST = """Skarn
=====

.. image:: FURNITURE.png
.. include:: FURNITURE.txt

The wall
--------

.. _FURNITURE:

The :term:`harbour wall <FURNITURE>` was built in 1868 by `Martin Hale <https://example.org/FURNITURE>`_.

Boats
-----

======  ========
Boat    Captain
======  ========
Petrel  Ada Lund
Fulmar  Per Moen
======  ========
"""
PLAIN = f"Skarn\n=====\n\nThe wall\n--------\n\n{SENTENCE}\n\nBoats\n-----\n\nAda Lund is the captain of the Petrel.\n"


def pdf(password=None, is_scanned=False):
    document = fpdf.FPDF()
    if password:
        document.set_encryption(owner_password=password, user_password=password)
    pages = [("Skarn", 24, "It is a small town."), ("The wall", 16, SENTENCE), ("Boats", 16, "There are two boats.")]
    for number, (heading, size, text) in enumerate(pages, 1):
        document.add_page()
        if is_scanned:
            document.rect(10, 10, 50, 50, "F")
            continue
        for line, points, height in ((f"FURNITURE, page {number}", 9, 10), (heading, size, 30), (text, 11, 45)):
            document.set_font("helvetica", size=points)
            document.text(20, height, line)
    return bytes(document.output())


def word():
    document, saved = docx.Document(), io.BytesIO()
    document.sections[0].header.paragraphs[0].text = "FURNITURE"
    document.add_heading("Skarn", 1)
    document.add_heading("The wall", 2)
    document.add_paragraph("The harbour wall was built in 1868 by Mar").add_run("tin Hale.").bold = True
    document.add_heading("Boats", 2)
    for row, texts in zip(document.add_table(3, 2).rows, TABLE, strict=True):
        row.cells[0].text, row.cells[1].text = texts
    document.save(saved)
    return saved.getvalue()


TEXTS = {"a.md": MARKDOWN, "a.html": HTML, "a.rst": RST, "a.txt": PLAIN}


def saved_every_way():
    files = {name: text.encode() for name, text in TEXTS.items()} | {"a.pdf": pdf(), "a.docx": word()}
    return {
        **files,
        **{f"{name.upper()}.gz": gzip.compress(content) for name, content in files.items()},
        **{f"was-{name[2:]}": content for name, content in files.items()},
        **{f"windows-{name}": text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in TEXTS.items()},
    }

"""Word's .docx, by way of the HTML that Mammoth makes of it. That leaves out running headers and deleted text."""

import io

import mammoth

from rcqa_jax.documents.formats import html
from rcqa_jax.documents.prose import Block, Document, Piece

_STYLES = "p[style-name='Title'] => h1:fresh"


def read(content: bytes) -> Document:
    converted = mammoth.convert_to_html(io.BytesIO(content), style_map=_STYLES, convert_image=lambda image: [])
    blocks, position = [], 0
    for block in html.blocks(converted.value):
        pieces = []
        for piece in block.pieces:
            start, position = position, position + len(piece.text)
            pieces.append(piece if piece.start is None else Piece(piece.text, start, position))
        blocks.append(Block(pieces, block.level))
        position += 2
    return Document("\n\n".join(block.text for block in blocks), blocks, counts=None)

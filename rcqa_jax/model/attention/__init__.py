"""Attention blocks. A config names a block by its file here, which defines a `Layer` called `Block`.

A block maps a context and a question, both `Text`, to new features for each token of the context.
"""

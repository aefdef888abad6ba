"""Attention blocks. Each maps a context and a question, both `Text`, to new features for each token of the context."""

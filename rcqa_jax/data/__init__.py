"""From files to batches: examples, tokens, a cached corpus, rows, a batch plan, and the batches themselves."""

"""From a string to what the network sees: tokens, the vocabulary and word vectors."""

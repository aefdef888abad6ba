"""The papers' runs: which they are, how long each trains, and their records."""

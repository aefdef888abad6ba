"""Times the whole `rcqa ask` command, from its second call on, against importing the libraries that it uses."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from ours import timed

ASK = [Path(sys.executable).with_name("rcqa"), "ask", "Who built it?", "--context", "Martin Hale built it in 1868."]
IMPORT = [sys.executable, "-c", "import flax.linen, jax, scipy.special, spacy"]
ROUNDS = 7


def run(command: list[str]) -> None:
    subprocess.run(command, check=True, capture_output=True)


if __name__ == "__main__":
    ask, imports = np.array([[timed(run, [command]) for command in (ASK, IMPORT)] for _ in range(ROUNDS + 1)])[1:].T
    ratios = ask / imports
    print(
        f"rcqa ask takes {np.median(ask):.1f} s, which is {np.median(ratios):.2f} times its imports "
        f"({ratios.min():.2f} to {ratios.max():.2f})."
    )

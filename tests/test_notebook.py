import json

import matplotlib
import pytest

from rcqa_jax import Reader
from rcqa_jax.storage.run import Run
from tests.helpers import ROOT, TINY


def test_the_notebook_trains_resumes_evaluates_and_plots_without_tensorflow(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")
    matplotlib.use("agg")
    cells = json.loads((ROOT / "notebooks" / "colab_tpu.ipynb").read_bytes())["cells"]
    choices, install, train, *rest = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    settings = [word for word in TINY[1:] if not word.startswith("--config.data.")]

    for program, steps in (([install, train], 10), ([install, train, *rest], 20)):
        names = {}  # A disconnect loses every variable.
        exec(choices, names)
        names.update(
            CONFIG="bidaf:sample", RUN=str(tmp_path / "run"), SETTINGS=[*settings, f"--config.train.max_steps={steps}"]
        )
        for cell in program:
            exec(cell, names)

    assert [record["step"] for record in Run(names["RUN"]).metrics() if record["split"] == "eval"] == [10, 20]
    assert names["scores"]["total"] == 64
    assert names["panels"][0].lines[0].get_xdata().tolist() == [5, 10, 15, 20]
    expected = Reader.load(names["RUN"]).ask("Who designed the bridge?", names["context"])
    assert names["answer"] == pytest.approx(expected.as_dict(), abs=1e-4)

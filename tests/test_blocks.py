"""People's own attention blocks."""

import json
import sys

import flax.linen as nn
import jax.numpy as jnp
import pytest

from rcqa_jax import InputError, Reader
from rcqa_jax.blocks import check_block, masked_softmax
from tests.helpers import CLEAN, TINY

SOURCE = """
import flax.linen as nn
from rcqa_jax.blocks import masked_softmax

class Block(nn.Module):
    size: int

    @nn.compact
    def __call__(self, context, question):
        weights = masked_softmax(context.features @ question.features.mT, question.mask[:, None])
        self.sow("intermediates", "attention", weights[:, None].repeat(2, 1))
        return nn.Dense(self.size)(context.features * (weights @ question.features))

class Pair(nn.Module):
    def __call__(self, context, question):
        return context

helper = len
"""
MINE = "--config.model.attention=lab.mine:Block", "--config.model.attention_options.size=5"


def forget():
    for name in ("lab", "lab.mine"):
        sys.modules.pop(name, None)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "mine.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    forget()


def test_a_run_with_ones_own_block_trains_resumes_exports_and_is_opened_only_on_trust(rcqa, folder):
    for steps in (2, 3):
        assert rcqa("train", *TINY, *MINE, "--workdir=run", f"--config.train.max_steps={steps}").status == 0
    assert "size is 5 there and 6 here" in rcqa("train", *TINY, *MINE, "--workdir=run", MINE[1][:-1] + "6").err
    forget()
    assert rcqa("export", "run", "--out", "export").status == 0
    tune = "train", "--config=finetune", f"--config.data.train={CLEAN}", "--config.train.init_from=export"
    commands = [
        ("train", "--workdir=run", "--config.train.max_steps=4"),
        ("train", "--mode=eval", "--workdir=run"),
        (*tune, "--workdir=tuned", "--config.train.max_steps=1", f"--config.data.eval={CLEAN}"),
        ("ask", "Why?", "--context", "So.", "--model", "export"),
        ("evaluate", CLEAN, "--model", "builtin", "--model", "export"),
        ("report", "run", "export"),
    ]
    for command in commands:
        result = rcqa(*command)
        assert (result.status, "the Python module lab.mine." in result.err) == (2, True), command
    with pytest.raises(InputError, match="trust_code=True"):
        Reader.load("export")
    assert "lab" not in sys.modules

    expected = Reader.load("run", trust_code=True).ask("Why?", "So.")
    assert Reader.load("export", trust_code=True).ask("Why?", "So.") == expected
    for command in commands:
        assert rcqa(*command, "--trust-code").status == 0, command
    assert "<b>lab_mine_Block</b>" in (folder / "report.html").read_text(encoding="utf-8")
    assert json.loads((folder / "tuned" / "run.json").read_bytes())["config"]["model"]["attention_options"] == {
        "size": 5
    }
    assert "--trust-code" in rcqa(*commands[2]).err  # on resuming too


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["attention=lab.absent:Block"], "cannot import lab.absent:Block"),
        (["attention=lab.mine:Absent"], "no attribute 'Absent'"),
        (["attention=lab.mine:helper"], "must be a subclass of flax.linen.Module"),
        (["attention=lab.mine:Block"], "set model.attention_options.size"),
        (["attention=lab.mine:Block", "attention_options.sise=1"], "no field of your blocks; choose from size"),
        (["attention=lab.mine:Pair"], "must return one array"),
    ],
)
def test_a_mistake_in_a_block_is_named_before_anything_is_made(rcqa, folder, settings, message):
    result = rcqa("train", *TINY, *(f"--config.model.{each}" for each in settings), "--workdir=run")
    assert (result.status, message in result.err) == (2, True), result.err
    assert not (folder / "run").exists()


class Attends(nn.Module):
    leak: str = ""

    @nn.compact
    def __call__(self, context, question):
        mask = question.mask[:, None] | (self.leak == "question's padding")
        x = masked_softmax(context.features @ question.features.mT, mask) @ question.features
        leaked = {"context's padding": context.features.mean(1, keepdims=True), "other examples": x.mean(0)}
        x += nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros)(leaked.get(self.leak, x))
        return x / context.mask[..., None] if self.leak == "not finite" else jnp.tanh(x)


@pytest.mark.parametrize("leak", ["context's padding", "question's padding", "other examples", "not finite"])
def test_the_check_names_what_leaks(leak):
    check_block(Attends)
    with pytest.raises(InputError, match=leak):
        check_block(Attends, leak=leak)

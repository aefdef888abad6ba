"""The PyTorch side of the benchmark. It runs in its own environment, and answers one JSON request for each line."""

import ctypes
import json
import platform
import resource
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from twin_models import Twin

MEMORY_CAP_BYTES = 12 * 2**30
# The most elements of R-Net's batch x n x n x 2H tensor in one micro-batch. On a CPU that is 0.5 GB.
ATTENTION_ELEMENTS = {"cpu": 2**27, "cuda": 2**31}


def tensors(path: str) -> dict[str, Tensor]:
    with np.load(path) as stored:
        return {name: torch.as_tensor(array) for name, array in stored.items()}


def _allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


class Worker:
    def __init__(self) -> None:
        self.twins: dict[str, tuple[Twin, torch.optim.Optimizer, list[Tensor]]] = {}
        self.device, self.in_bfloat16 = "cpu", dict[str, bool]()

    def start(self, device: str, threads: int) -> str:
        self.device = device
        torch.set_default_device(device)
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        if device == "cpu":
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
        if platform.libc_ver()[0] == "glibc":  # The allocator keeps freed memory here too.
            ctypes.CDLL(None).mallopt(-4, 0)
            ctypes.CDLL(None).mallopt(-1, 2**31 - 1)
        return torch.__version__

    def load(self, model: str, path: str) -> None:
        flat, weights = tensors(path), dict[str, Any]()
        vectors = flat.pop("vectors")
        for key, value in flat.items():
            *parents, name = key.split(".")
            node = weights
            for parent in parents:
                node = node.setdefault(parent, {})
            node[name] = value
        twin = Twin(weights, vectors)
        trained = [weight for weight in twin.parameters() if weight.requires_grad]
        self.twins[model] = (
            twin,
            torch.optim.Adadelta(trained, 0.3, 0.95),
            [weight.detach().clone() for weight in trained],
        )

    @torch.inference_mode()
    def logits(self, model: str, path: str) -> list[Any]:
        twin = self.twins[model][0].eval()
        _allow_tf32(False)
        return [row for part in self._micro_batches(twin, tensors(path)) for row in twin(part).tolist()]

    @torch.inference_mode()
    def infer(self, model: str, paths: list[str]) -> float:
        twin = self.twins[model][0].eval()
        return self._timed(lambda batch: [twin(part) for part in self._micro_batches(twin, batch)], paths)

    def train(self, model: str, paths: list[str]) -> float:
        twin, optimizer, averaged = self.twins[model]
        weights = optimizer.param_groups[0]["params"]

        def step(batch: Mapping[str, Tensor]) -> None:
            optimizer.zero_grad()
            for part in self._micro_batches(twin.train(), batch):
                with torch.autocast(self.device, torch.bfloat16, enabled=self.in_bfloat16.get(model, False)):
                    ends = twin(part).float().gather(2, part["span"].long()[..., None])
                (-ends.sum() / len(batch["span"])).backward()
            torch.nn.utils.clip_grad_norm_(weights, 5.0)
            optimizer.step()
            with torch.no_grad():
                torch._foreach_lerp_(averaged, weights, 0.001)

        return self._timed(step, paths)

    def choose_precision(self, model: str, path: str) -> str:
        """From now on, trains in whichever of float32 and mixed bfloat16 is the faster here."""
        seconds = {}
        for choice in (False, True):
            self.in_bfloat16[model] = choice
            seconds[choice] = min(self.train(model, [path]) for _ in range(3))
        self.in_bfloat16[model] = seconds[True] < seconds[False]
        return "bfloat16" if self.in_bfloat16[model] else "float32"

    def _micro_batches(self, twin: Twin, batch: Mapping[str, Tensor]) -> Iterator[dict[str, Tensor]]:
        rows, time = batch["context"].shape
        count = 1 if twin.is_bidaf else -(-rows * time * time * 128 // ATTENTION_ELEMENTS[self.device])
        for chosen in torch.arange(rows).chunk(count):
            part = {
                name: batch[name][chosen]
                for name in ("context", "context_length", "question", "question_length", "span")
            }
            used, tokens = torch.cat([part["context"], part["question"]], 1).unique(return_inverse=True)
            words = {name: batch[name][used] for name in ("vector", "characters")}
            yield {**part, **words, "context": tokens[:, :time], "question": tokens[:, time:]}

    def _timed(self, work: Callable[[Mapping[str, Tensor]], object], paths: list[str]) -> float:
        batches = list(map(tensors, paths))
        _allow_tf32(True)  # as JAX does on a GPU
        began = time.perf_counter()
        for batch in batches:
            work(batch)
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - began


if __name__ == "__main__":
    worker, replies, sys.stdout = Worker(), sys.stdout, sys.stderr
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), file=replies, flush=True)

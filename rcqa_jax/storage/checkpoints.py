"""Orbax checkpoints of a run: its latest and its best."""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rcqa_jax.errors import InputError
from rcqa_jax.storage import seen
from rcqa_jax.storage.run import Run
from rcqa_jax.storage.selection import selection_error
from rcqa_jax.storage.trained import Trained, reporting_damage

log = logging.getLogger(__name__)


def _merit(metrics: dict[str, float]) -> float:
    return -metrics["error"]


class Checkpoints:
    """Each holds the averaged `weights`, the rest of the training `state`, and its `evaluation`."""

    def __init__(self, run: Run, writable: bool = False) -> None:
        self._run = run
        if writable and run.has_checkpoint():
            Checkpoints(run).close()  # A writer would delete what it takes for unfinished or for second best.
        policies = ocp.checkpoint_managers
        best = policies.BestN(get_metric_fn=_merit, n=1, keep_checkpoints_without_metrics=False)
        options = ocp.CheckpointManagerOptions(
            best_fn=_merit,
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(1), best]),
            cleanup_tmp_directories=writable,
            create=writable,
        )
        with reporting_damage(run.checkpoints):
            self._manager = ocp.CheckpointManager(run.checkpoints, options=options)
        if not writable:
            self._check_whole()

    def close(self) -> None:
        """Waits for the last save, which would otherwise be lost."""
        self._manager.close()

    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def best_step(self) -> int | None:
        """The latest, until one has been evaluated."""
        best = self._manager.best_step()
        return self.latest_step() if best is None else best

    def save(self, step: int, weights: Any, state: Any, evaluation: dict[str, Any], error: float | None) -> None:
        """Returns at once, and writes in the background. The checkpoint with the least `error` is the best."""
        items = ocp.args.Composite(
            weights=ocp.args.StandardSave(weights),
            state=ocp.args.StandardSave(state),
            evaluation=ocp.args.JsonSave(evaluation),
        )
        self._manager.save(step, args=items, metrics=None if error is None else {"error": error})

    def restore(self, step: int, weights: Any, state: Any) -> tuple[Any, Any]:
        """Into the shapes and shardings of the given trees, whichever devices saved it."""
        restored = self._restore(step, weights=ocp.args.StandardRestore(weights), state=ocp.args.StandardRestore(state))
        return restored.weights, restored.state

    def weights(self, step: int) -> Any:
        here = NamedSharding(Mesh(np.array(jax.local_devices()[:1]), ("data",)), PartitionSpec())
        restored = self._restore(step, weights=ocp.args.StandardRestore(fallback_sharding=here))
        return jax.tree.map(np.asarray, restored.weights)

    def evaluation(self, step: int) -> dict[str, Any]:
        return self._restore(step, evaluation=ocp.args.JsonRestore()).evaluation

    def _restore(self, step: int, **items: Any) -> Any:
        self._manager.wait_until_finished()
        with self._reporting_damage(step):
            return self._manager.restore(step, args=ocp.args.Composite(**items))

    def _check_whole(self) -> None:
        """Orbax passes over a checkpoint that lacks its metrics, and so would choose another."""
        best_error, steps = math.inf, self._run.saved_steps()
        for step in steps:
            try:
                scores = self.evaluation(step).get("scores") if step in self._manager.all_steps() else None
                with self._reporting_damage(step):
                    if step not in self._manager.all_steps() or (scores and not self._manager.metrics(step)):
                        raise FileNotFoundError
            except InputError:
                if self._run.saved_steps() == steps:
                    raise
                return self._manager.reload()  # The run is in progress, and has just replaced a checkpoint.
            best_error = min(best_error, selection_error(scores) if scores else math.inf)
        logged = [row for row in self._run.metrics() if row["split"] == "eval" and row["step"] < max(steps, default=0)]
        if logged and selection_error(best := min(logged, key=selection_error)) < best_error - 1e-4:
            log.warning("%s lacks step %d, which scored best.", self._run.checkpoints, best["step"])

    @contextlib.contextmanager
    def _reporting_damage(self, step: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax and TensorStore raise many kinds, a plain Exception among them.
            others = [other for other in self._run.saved_steps() if other != step]
            way_on = f"to go on from step {others[-1]}" if others else "to start again, since there is no other"
            raise InputError(
                f"{self._run.checkpoints / str(step)} is damaged or incomplete, and nothing was changed. Copy it "
                f"again, or move that folder away {way_on}"
            ) from error


def load_run(run: Run, which: str = "best") -> Trained:
    config = run.manifest().config
    if not run.has_checkpoint():
        raise InputError(f"{run.directory} has no checkpoint yet; train it first")
    checkpoints = Checkpoints(run)
    try:
        step = checkpoints.best_step() if which == "best" else checkpoints.latest_step()
        assert step is not None
        weights, evaluation = checkpoints.weights(step), checkpoints.evaluation(step)
        with reporting_damage(run.directory / seen.FILE):
            return Trained(config, run.vocabulary(), weights, step, evaluation, seen.load(run.directory))
    finally:
        checkpoints.close()

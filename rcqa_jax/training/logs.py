"""Where a run reports: a progress bar, metrics.jsonl and, with TensorFlow installed, TensorBoard through CLU."""

import importlib.util
import logging
import time
from collections.abc import Mapping
from typing import Any

from tqdm.auto import tqdm

from rcqa_jax.datasets.pipeline import tensorflow
from rcqa_jax.metrics import LABELS
from rcqa_jax.storage.run import Run
from rcqa_jax.training.step import StepMetrics

# Where stderr is not a terminal, a line takes the bar's place this often.
SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


class Logs:
    """Averages the steps' metrics until they are flushed. Only the lead host's instance writes anything."""

    def __init__(self, run: Run, first_step: int, steps: int, is_lead: bool) -> None:
        self._run, self._steps, self._is_lead = run, steps, is_lead
        self._writer: Any = None
        self._report_progress: Any = None
        if is_lead:
            run.forget_metrics_after(first_step if run.has_checkpoint() else -1)
            if tensorflow() and importlib.util.find_spec("tensorboard"):
                from clu import metric_writers, periodic_actions

                self._writer = metric_writers.AsyncWriter(metric_writers.SummaryWriter(str(run.events)))
                self._report_progress = periodic_actions.ReportProgress(num_train_steps=steps, writer=self._writer)
        layout = "{l_bar}{bar}| {n}/{total} [{elapsed}{postfix}]"
        self._bar = tqdm(
            total=steps, initial=first_step, bar_format=layout, dynamic_ncols=True, disable=None if is_lead else True
        )
        self._pending: StepMetrics | None = None
        self._timed = [0, 0, 0.0]  # steps, examples, seconds
        self._last_line = -float(SECONDS_BETWEEN_LINES)

    def note(self, activity: str) -> None:
        self._bar.set_description_str(activity)

    def add(self, step: int, measured: StepMetrics, examples: int, seconds: float | None) -> None:
        """`seconds` is None for a step that had to be compiled, which says nothing about the rate."""
        self._pending = measured if self._pending is None else self._pending.merge(measured)
        if seconds is not None:
            self._timed = [total + more for total, more in zip(self._timed, (1, examples, seconds), strict=True)]
        self._bar.update()
        if self._report_progress:
            self._report_progress(step)

    def flush(self, step: int) -> None:
        if self._pending is None:
            return
        values = {name: float(value) for name, value in self._pending.compute().items()}
        status = f"loss {values['loss']:.3f}"
        steps, examples, seconds = self._timed
        if seconds:
            values["examples_per_second"] = examples / seconds
            left = tqdm.format_interval((self._steps - step) * seconds / steps)
            status += f", {examples / seconds:.0f} examples/s, {left} left"
        self._pending, self._timed = None, [0, 0, 0.0]
        self._write(step, "train", values)
        self._bar.set_postfix_str(status)
        if self._bar.disable and time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info("step %d/%d: %s", step, self._steps, status)

    def evaluated(self, step: int, scores: Mapping[str, float]) -> None:
        self._write(step, "eval", scores)
        log.info("step %d: %s", step, headline(scores))

    def close(self) -> None:
        self._bar.close()
        if self._writer:
            self._writer.close()

    def _write(self, step: int, split: str, values: Mapping[str, float]) -> None:
        if self._is_lead:
            self._run.append_metrics({"step": step, "split": split, **values})
        if self._writer:
            self._writer.write_scalars(step, {f"{split}/{name}": value for name, value in values.items()})


def headline(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{label} {scores[key]:.2f}" for key, label in LABELS.items() if key in scores)

"""Requests to stop, from a signal or from the clock, which the loop honours once it has saved."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType


class Stop:
    def __init__(self, max_minutes: float | None) -> None:
        self._deadline = time.monotonic() + 60 * (max_minutes or math.inf)
        self.signal = 0

    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Ctrl-C, SIGTERM and a closed terminal only leave a note. A second Ctrl-C interrupts as usual."""

        def note(number: int, _: FrameType | None) -> None:
            if self.signal == number == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = number

        numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
        if numbers and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
            numbers.append(signal.SIGHUP)
        before = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

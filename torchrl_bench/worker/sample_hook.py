"""Samples the call stacks of a process's threads, and of its forks, into a log.

hooks.py has a copy do the same in spawned workers, so this file imports nothing of the tool.
"""

import contextlib
import ctypes
import json
import os
import signal
import struct
import sys
import threading
import time
from types import CodeType, FrameType

_INTERVAL_NS = 2_000_000
_TO_A_THREAD = 4
"""SIGEV_THREAD_ID. Only the main thread runs handlers, so it must be the one that wakes."""
_WAKING = 1e-4
"""Up to so many seconds are the cost of our signal to a thread that sleeps."""
_SIGNAL = signal.SIGURG
"""Few programs use it, and a process without the handler ignores it."""


class Sampler:
    """A timer's signal takes the samples. A thread would see only where others release the GIL."""

    def __init__(self, log: str) -> None:
        self._log = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._clocks, self.is_running = ctypes.CDLL("librt.so.1"), False
        signal.signal(_SIGNAL, self._on_signal)
        os.register_at_fork(after_in_child=self.start)

    def start(self) -> None:
        self.is_running = True
        self._numbers: dict[int, int] = {}
        self._codes: list[CodeType] = []
        self._used = {thread.ident: self._cpu(thread) for thread in self._threads()}
        self._last, self._sampling, timer = time.monotonic(), False, ctypes.c_void_p()
        # A struct sigevent, and a struct itimerspec. Unlike setitimer's, this timer ends at exec.
        event = struct.pack("Piii44x", 0, _SIGNAL, _TO_A_THREAD, threading.get_native_id())
        self._clocks.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer))
        self._clocks.timer_settime(timer, 0, struct.pack("4l", *(0, _INTERVAL_NS) * 2), None)

    def _threads(self) -> list[threading.Thread]:
        """Not `enumerate`, whose lock the interrupted code may hold."""
        return list(threading._active.values())  # type: ignore[attr-defined]

    def _cpu(self, thread: threading.Thread) -> float:
        if thread.ident == threading.get_ident():
            return time.thread_time()
        with contextlib.suppress(OSError):
            return time.clock_gettime(~(thread.native_id or 0) << 3 | 6)  # That thread's clock.
        return 0

    def _write(self, *row: object) -> None:
        os.write(self._log, json.dumps([os.getpid(), *row]).encode() + b"\n")

    def _stack(self, frame: FrameType | None) -> list[tuple[int, int]]:
        found = []
        while frame:
            if id(code := frame.f_code) not in self._numbers:
                self._numbers[id(code)] = len(self._codes)
                self._codes.append(code)
                name = getattr(code, "co_qualname", code.co_name)
                self._write("code", name, code.co_filename, code.co_firstlineno)
            found.append((self._numbers[id(code)], frame.f_lineno or code.co_firstlineno))
            frame = frame.f_back
        return found[::-1]

    def _on_signal(self, _: int, interrupted: FrameType | None) -> None:
        if self._sampling:
            return
        self._sampling, now, frames = True, time.monotonic(), sys._current_frames()
        own = threading.current_thread()
        # Its own thread first, so that this work is not put down to it.
        for thread in sorted(self._threads(), key=lambda thread: thread is not own):
            used = self._cpu(thread)
            cpu = max(0, used - self._used.get(thread.ident, 0))
            cpu *= thread is not own or cpu > _WAKING
            frame = interrupted if thread is own else frames.get(thread.ident or 0)
            if cpu or thread is own:
                name = "" if thread is own else thread.name
                self._write("sample", name, self._last, now, cpu, self._stack(frame))
            self._used[thread.ident] = used
        self._used[own.ident] = self._cpu(own)
        self._last, self._sampling = time.monotonic(), False

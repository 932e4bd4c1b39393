"""Samples the call stacks of a process's threads, and of its forks, into a log.

hooks.py runs a copy of this file in spawned workers, so it imports nothing of the tool.
"""

import contextlib
import ctypes
import functools
import json
import opcode
import os
import signal
import struct
import sys
import threading
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

_INTERVAL_NS = 2_000_000
_TO_A_THREAD = 4
"""SIGEV_THREAD_ID. Only the main thread runs handlers, so it must be the one that wakes."""
_WAKING = 1e-4
"""CPU time up to this many seconds is only the cost of our signal waking a sleeping thread."""
_SIGNAL = signal.SIGURG
"""Few programs use it, and a process without the handler ignores it."""
_RESUME = opcode.opmap.get("RESUME", 0)
"""The instruction that starts a function, from Python 3.11 on."""
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OPERATORS = [
    *(f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r", "i")),
    *(f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "invert", "bool")),
    *("__getitem__", "__setitem__"),
]


def _operator(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def operator(*arguments: Any, **options: Any) -> Any:
        return method(*arguments, **options)

    return operator


_OPERATOR = _operator(len).__code__


@functools.cache
def _make_operators_calls(tensor: type) -> None:
    """Wraps a tensor's operators in functions, so that their samples land on the right line.

    Python handles a signal after a call, but not after `a != b`.
    """
    for name in _OPERATORS:
        if (method := getattr(tensor, name, None)) and not hasattr(method, "__code__"):
            setattr(tensor, name, _operator(method))


class Sampler:
    """Samples on a timer's signal, since a thread would see only where others release the GIL."""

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
        self._started = time.monotonic()
        self._clocks.timer_settime(timer, 0, struct.pack("4l", *(0, _INTERVAL_NS) * 2), None)

    def _threads(self) -> list[threading.Thread]:
        """The live threads. Not `threading.enumerate`: the interrupted code may hold its lock."""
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
        # A function that has only just begun has not spent the time.
        if frame and frame.f_lasti <= frame.f_code.co_code[::2].find(_RESUME) * 2:
            frame = frame.f_back
        while frame:
            if (code := frame.f_code) is _OPERATOR:
                frame = frame.f_back
                continue
            if id(code) not in self._numbers:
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
        # A sample stands for the time up to the timer's tick. Were it up to now, a long
        # operator, after which the signal is handled late, would count for too much.
        own, late = threading.current_thread(), (now - self._started) % (_INTERVAL_NS / 1e9)
        spent = max(0, self._cpu(own) - self._used.get(own.ident, 0))
        carried = min(late, spent)
        cpu = (spent - carried) * (spent - carried > _WAKING)
        # Lateness is unknown if the thread lost its core, which delays the signal too.
        lateness = late if now - self._last - spent < _WAKING else None
        self._write("sample", "", self._last, now - late, cpu, self._stack(interrupted), lateness)
        for thread in self._threads():
            used = self._cpu(thread)
            if thread is not own and (cpu := used - self._used.get(thread.ident, 0)) > 0:
                stack = self._stack(frames.get(thread.ident or 0))
                self._write("sample", thread.name, self._last, now - late, cpu, stack, None)
            self._used[thread.ident] = used
        if tensor := getattr(sys.modules.get("torch._tensor"), "Tensor", None):
            _make_operators_calls(tensor)
        self._used[own.ident] = self._cpu(own) - carried
        self._last, self._sampling = time.monotonic() - late, False

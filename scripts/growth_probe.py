"""Runs in a benchmark's process, for planted_growth.py: which sizes each function can see."""

import inspect
import sys
import time
import timeit
from types import FrameType
from typing import Any

from torchrl_bench.worker.running import paired_case

_TENSORS = ("{}", "{}.get('pixels')", "{}.get('observation')")
_AMOUNTS = (
    *("{}.shape[0]", "{}.shape[-1]", "{}.batch_size[-1]", "{}.max_size", "{}._storage.max_size"),
    *(f"{tensor}.element_size() * {tensor}.numel()" for tensor in _TENSORS),
)
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_MOST_CALLS = 16
"""Later calls of a function are taken to see the same sizes."""

Seen = dict[str, list[dict[str, int]]]
"""By `file:line`, for each call of that function: the value of each expression that has one."""


def sizes_seen(build: str) -> Seen:
    seen: Seen = {}
    compiled: dict[str, Any] = {}

    def note(frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event != "call" or not code.co_filename.startswith(f"{build}/torchrl/"):
            return
        if code.co_flags & _RESUMABLE or not code.co_name.isidentifier():
            return
        calls = seen.setdefault(f"{code.co_filename[len(build) + 1 :]}:{code.co_firstlineno}", [])
        if len(calls) >= _MOST_CALLS:
            return calls.append(calls[-1])
        calls.append({})
        names = code.co_varnames[: min(3, code.co_argcount)]
        for text in (form.replace("{}", name) for name in names for form in _AMOUNTS):
            compiled[text] = compiled.get(text) or compile(text, "<size>", "eval")
            try:
                value = eval(compiled[text], {}, frame.f_locals)
            except Exception:
                continue
            if type(value) is int:
                calls[-1][text] = value

    call = paired_case.next_call()
    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(None)
    return seen


def seconds_of_a_call() -> float:
    times: list[float] = []
    while len(times) < 2 or (sum(times) < 0.05 and len(times) < 50):
        call = paired_case.next_call()
        began = time.thread_time()
        call()
        times.append(time.thread_time() - began)
    return min(times)


def seconds_of(code: str, amount: int) -> float:
    """Of a plant's code, with so much to do."""
    setup = f"import torch as _torch; _amount = {amount}; _tensor = _torch.ones(1).byte()"
    return min(timeit.repeat(code, setup, time.thread_time, repeat=9, number=1))

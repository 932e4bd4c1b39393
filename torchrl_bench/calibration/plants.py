"""Code that makes a function worse in a known way."""

import ast
from dataclasses import dataclass

from ..stats.blocks import CostKind
from .rewriting import Function

# CPU time, so that a share of the call holds however the process is interrupted. The compiler
# skips the plant, or else its graph breaks would fail the gate before anything is timed.
_ABOVE = """from time import thread_time as _clock
from torch.compiler import is_dynamo_compiling as _is_traced

_state = {"calls": 0}"""
_WRAPPED = """
_began = 0 if _is_traced() else _clock()
try:
    pass
finally:
    if _began:
        _took = _clock() - _began
        _state["calls"] += 1
        _extra = 0
        {code}
        while _extra and _clock() < _began + _took + _extra:
            pass
"""
STEPS_TO_START = 12
"""What the statement of `busy_work` costs before its first step."""


def busy_work(function: Function, steps: int | str, above: str = "") -> str:
    """The file's text, with one statement more, which calls no operator and no Python function.

    No count shows the statement. It reads no clock, so it takes longer when the machine is slower.
    """
    return function.with_first(f"sum(range(1000, 1000 + {steps}))", above)


def after_each_call(function: Function, code: str) -> str:
    """The file's text, with a line of code that runs when the function ends.

    The code can read `_took`, the CPU time of the call, and set `_extra`, the seconds to spin for.
    `_state` is a dict that lives as long as the process, in which `calls` counts the calls.
    """
    wrapped = ast.parse(_WRAPPED.format(code=code))
    attempt = wrapped.body[-1]
    assert isinstance(attempt, ast.Try)
    attempt.body = function.body
    return function.replacing(function.body, ast.unparse(wrapped), _ABOVE)


FAULT_TARGETS = (
    "DQNLoss.forward",
    "TensorDictReplayBuffer.sample",
    "TD0Estimator.forward",
    "EnvBase.rollout",
)
"""Functions of four families, with calls so long that reading the clock in them is no slowdown."""


@dataclass(frozen=True)
class Fault:
    description: str
    code: str
    kind: CostKind | None
    """What the report should call it. None for a crash, which should be `broken`."""
    in_constructor: bool = False


def _unlucky(share: float) -> str:
    return f"_state.setdefault('luck', __import__('os').urandom(1)[0] / 256) < {share}"


FAULTS = {
    "minority": Fault(
        "twice as slow in a quarter of processes",
        f"if {_unlucky(0.25)}: _extra = _took",
        CostKind.INTERMITTENT,
    ),
    "crashes": Fault(
        "a crash in a fifth of processes", f"if {_unlucky(0.2)}: __import__('os').abort()", None
    ),
    "garbage": Fault(
        "reference cycles that take the collector 10% of a call",
        "for _cycle in [[] for _ in range(int(_took * 8e5))]: _cycle.append(_cycle)",
        CostKind.GARBAGE,
    ),
    "periodic": Fault(
        "the time of 60 calls, once in 300",
        "if _state['calls'] % 300 == 0: _extra = 60 * _took",
        CostKind.PERIODIC,
    ),
    "growing": Fault(
        "1% slower with every 15 calls", "_extra = _took * _state['calls'] / 1500", CostKind.GROWING
    ),
    "leak": Fault(
        "20 kB kept in each call",
        "_state.setdefault('kept', []).append(bytearray(20_000))",
        CostKind.RETAINED,
    ),
    "descriptor": Fault(
        "a file left open in each call", "__import__('os').open('/dev/null', 0)", CostKind.HANDLES
    ),
    "first-call": Fault(
        "0.1 s more in the first call", "if _state['calls'] == 1: _extra = 0.1", CostKind.SET_UP
    ),
    "constructor": Fault("0.1 s more in the constructor", "_extra = 0.1", CostKind.SET_UP, True),
    "allocation": Fault(
        "a tensor of 40 MB that is new in each call, one page in 16 of it used",
        "__import__('torch').empty(40 << 20, dtype=__import__('torch').uint8)[:: 1 << 16] = 1",
        CostKind.ALLOCATION,
    ),
}

"""Code that makes a function worse in a known way. It runs after each call of that function.

It can read `_took`, the CPU time of the call so far, and set `_extra`, the seconds to spin for.
`_state` is a dict that lives as long as the process, in which `calls` counts the calls.
"""

from dataclasses import dataclass

from ..stats.blocks import Kind


def slower(ratio: float) -> str:
    return f"_extra = _took * {ratio - 1:.6g}"


@dataclass(frozen=True)
class Fault:
    description: str
    code: str
    kind: Kind | None
    """What the report should call it. None for a crash, which should be `broken`."""
    in_constructor: bool = False


def _unlucky(share: float) -> str:
    return f"_state.setdefault('luck', __import__('os').urandom(1)[0] / 256) < {share}"


FAULTS = {
    "minority": Fault(
        "twice as slow in a quarter of processes",
        f"if {_unlucky(0.25)}: _extra = _took",
        Kind.INTERMITTENT,
    ),
    "crashes": Fault(
        "a crash in a fifth of processes", f"if {_unlucky(0.2)}: __import__('os').abort()", None
    ),
    "garbage": Fault(
        "reference cycles that take the collector 10% of a call",
        "for _cycle in [[] for _ in range(int(_took * 8e5))]: _cycle.append(_cycle)",
        Kind.GARBAGE,
    ),
    "periodic": Fault(
        "the time of 60 calls, once in 300",
        "if _state['calls'] % 300 == 0: _extra = 60 * _took",
        Kind.PERIODIC,
    ),
    "growing": Fault(
        "1% slower with every 15 calls", "_extra = _took * _state['calls'] / 1500", Kind.GROWING
    ),
    "leak": Fault(
        "20 kB kept in each call",
        "_state.setdefault('kept', []).append(bytearray(20_000))",
        Kind.RETAINED,
    ),
    "descriptor": Fault(
        "a file left open in each call", "__import__('os').open('/dev/null', 0)", Kind.HANDLES
    ),
    "first-call": Fault(
        "0.1 s more in the first call", "if _state['calls'] == 1: _extra = 0.1", Kind.SET_UP
    ),
    "constructor": Fault("0.1 s more in the constructor", "_extra = 0.1", Kind.SET_UP, True),
    "allocation": Fault(
        "a tensor of 40 MB that is new in each call, one page in 16 of it used",
        "__import__('torch').empty(40 << 20, dtype=__import__('torch').uint8)[:: 1 << 16] = 1",
        Kind.ALLOCATION,
    ),
}

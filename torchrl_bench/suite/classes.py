"""Two indexes of the built-in suite's workloads.

classes.json lists the TorchRL classes that each workload uses, base classes included.
beyond_the_gate.json lists the workloads that run or time more of a function than the gate profile
does. scripts/record_classes.py writes both from traces, so reading them needs no torch.
"""

import functools
import itertools
import json
from collections.abc import Sequence, Set
from pathlib import Path

from .catalog import Case

INDEX = Path(__file__).with_name("classes.json")
BEYOND_THE_GATE = Path(__file__).with_name("beyond_the_gate.json")
_OF_A_CLASS = 3


def key(case: Case) -> str:
    """A workload's name, which is the same on every device."""
    return " ".join(part for part in case.workload if part not in ("'cpu'", "'cuda'"))


@functools.cache
def index() -> dict[str, frozenset[str]]:
    return {name: frozenset(used.split()) for name, used in json.loads(INDEX.read_text()).items()}


def used_by(case: Case) -> frozenset[str]:
    return index().get(key(case), frozenset())


def likely_to_run(cases: Sequence[Case], names: Set[str], most: int) -> list[Case]:
    """Up to `most` cases likely to run these functions or classes, plus all unindexed cases."""
    beyond: dict[str, list[str]] = json.loads(BEYOND_THE_GATE.read_text())
    by_key: dict[str, Case] = {}
    for case in cases:
        by_key.setdefault(key(case), case)
    rows = []
    for name in sorted(names):
        # A new or renamed function is not in the index, so cases that use its class stand in.
        of_class = (k for k in by_key if name.partition(".")[0] in index().get(k, ()))
        rows.append(beyond.get(name, itertools.islice(of_class, _OF_A_CLASS)))
    in_turns = (k for column in itertools.zip_longest(*rows) for k in column if k in by_key)
    likely = [by_key[k] for k in dict.fromkeys(in_turns)][:most]
    return likely + [case for case in cases if key(case) not in index()]


@functools.cache
def known() -> frozenset[str]:
    return frozenset[str]().union(*index().values())

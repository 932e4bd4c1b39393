"""Saving, loading, seeding, resetting and shutting down a collector with a neural policy."""

import copy
from contextlib import ExitStack
from functools import partial
from typing import Any

from .support import absent, collection
from .support.bridges import collector_class
from .support.stateful_env import StatefulEnv
from .support.workload import Call, FreshWorkload, Points, Workload

with absent.tolerated():
    from torchrl import envs

_KINDS = ["single", "sync", "async"]


def _started(kind: str, policy: Any) -> Any:
    """`sync` and `async` have two workers."""
    # A collector saves the state of a batched env, and not that of a plain one.
    make = partial(envs.SerialEnv, 1, StatefulEnv)
    collector = collector_class(kind)(
        make if kind == "single" else [make, make], policy, frames_per_batch=4, total_frames=-1
    )
    collector.set_seed(1)
    return collector


class Operation(Workload):
    """One call before the first batch, since `async` workers would collect beside it afterwards."""

    version = "1"
    param_names = ["collector", "operation"]
    params = [_KINDS, ["state_dict", "load_state_dict", "set_seed", "reset"]]
    gate: Points = []
    multiprocess = [{"collector": _KINDS[1:]}]
    # A worker that never answers should not hold a run up for long.
    timeout = 60

    def build(self, kind: str, operation: str) -> Call:
        self.collector = _started(kind, collection.policy("cpu"))
        self.cleanup.callback(self.collector.shutdown)
        if operation == "load_state_dict":
            # The original shares its memory with the envs and the policy.
            state = copy.deepcopy(self.collector.state_dict())
            return partial(self.collector.load_state_dict, state)
        if operation == "set_seed":
            return partial(self.collector.set_seed, 1)
        return partial(getattr(self.collector, operation))

    def time_call(self, *_: Any) -> None:
        self.call()


class Shutdown(FreshWorkload):
    """Shutting down alone, after one batch. The start is not timed."""

    version = "1"
    param_names = ["collector"]
    params = [_KINDS]
    gate: Points = []
    multiprocess = [{"collector": _KINDS[1:]}]
    warmup_calls = 1
    repeat = (3, 10, 1.0)

    def build(self, kind: str) -> Call:
        policy, last = collection.policy("cpu"), self.cleanup.enter_context(ExitStack())

        def start() -> Any:
            last.close()
            self.collector = _started(kind, policy)
            last.callback(self.collector.shutdown)
            # An iterator that is dropped may shut its collector down.
            self.batches = iter(self.collector)
            next(self.batches)
            return self.collector

        self.fresh = start
        return lambda collector: collector.shutdown()

    def time_shutdown(self, *_: Any) -> None:
        self.call()

"""Saving, loading, seeding, resetting and closing a `SerialEnv` or a `ParallelEnv` of two envs.

A signal that a worker fails to send costs seconds here, and nothing in a rollout.
"""

import copy
from contextlib import ExitStack
from functools import partial
from typing import Any

from .support import absent
from .support.stateful_env import StatefulEnv
from .support.workload import Call, FreshWorkload, Points, Workload

with absent.tolerated():
    from torchrl import envs

# Workers signal through shared memory if they have buffers, and through events or pipes if not.
_KINDS = ["serial", "parallel", "parallel_no_buffers"]


def _started(kind: str, cleanup: ExitStack) -> Any:
    batched = envs.SerialEnv if kind == "serial" else envs.ParallelEnv
    env = batched(2, StatefulEnv, use_buffers=kind != "parallel_no_buffers")
    cleanup.callback(lambda: env.is_closed or env.close())
    env.set_seed(1)
    env.reset()
    return env


class Operation(Workload):
    """One call on envs that have started."""

    version = "1"
    param_names = ["env", "operation"]
    params = [_KINDS, ["state_dict", "load_state_dict", "set_seed", "reset"]]
    gate: Points = []
    multiprocess = [{"env": _KINDS[1:]}]
    # A lost signal takes 10 s a worker, so the warm-up already ends such a case.
    timeout = 30

    def build(self, kind: str, operation: str) -> Call:
        self.env = _started(kind, self.cleanup)
        if operation == "load_state_dict":
            # The original shares its memory with the envs.
            return partial(self.env.load_state_dict, copy.deepcopy(self.env.state_dict()))
        if operation == "set_seed":
            return partial(self.env.set_seed, 1)
        return partial(getattr(self.env, operation))

    def time_call(self, *_: Any) -> None:
        self.call()


class Close(FreshWorkload):
    """Closing alone. The start is not timed."""

    version = "1"
    param_names = ["env"]
    params = [_KINDS]
    gate: Points = []
    multiprocess = [{"env": _KINDS[1:]}]
    warmup_calls = 1
    repeat = (3, 10, 1.0)
    timeout = 60

    def build(self, kind: str) -> Call:
        last = self.cleanup.enter_context(ExitStack())

        def start() -> Any:
            last.close()
            self.env = _started(kind, last)
            return self.env

        self.fresh = start
        return lambda env: env.close()

    def time_close(self, *_: Any) -> None:
        self.call()

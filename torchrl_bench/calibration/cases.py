"""The cases that calibration runs, and the functions in which it plants slowdowns."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..suite import parity
from ..suite.catalog import Case


@dataclass(frozen=True)
class Target:
    """A function that does practically all the work of a case."""

    function: str
    case: str
    constructor: str = ""
    takes_milliseconds: bool = False


TARGETS = (
    Target("DQNLoss.forward", "losses.DQN.time_eager('forward', 'cpu')"),
    Target("TensorDictReplayBuffer.sample", "replay.Sample.time_sample('tensor', 'random', 'cpu')"),
    Target(
        "EnvBase.rollout", "envs.Cheetah.time_rollout('plain', 100, 'cpu')", takes_milliseconds=True
    ),
    Target(
        "vec_generalized_advantage_estimate",
        "estimators.GAEShapes.time_gae('vectorised', 'scalar', 32, 'cpu')",
    ),
    Target("SACLoss.forward", "losses.SAC.time_eager('forward', 'cpu')", takes_milliseconds=True),
    Target(
        "Collector.rollout",
        "collectors.Cheetah.time_batch('single', 'cpu')",
        takes_milliseconds=True,
    ),
    Target(
        "td1_return_estimate",
        "estimators.Returns.time_estimate('td1', 'looped', 'cpu')",
        takes_milliseconds=True,
    ),
    Target("ClipPPOLoss.forward", "losses.ClipPPO.time_eager('forward', 'cpu')"),
    Target("TensorDictReplayBuffer.extend", "replay.Populate.time_extend('list', 'random', 'cpu')"),
    Target("TD3Loss.forward", "losses.TD3.time_eager('forward', 'cpu')"),
)

FAULT_TARGETS = (
    Target("DQNLoss.forward", TARGETS[0].case, "DQNLoss.__init__"),
    Target("TensorDictReplayBuffer.sample", TARGETS[1].case, "TensorDictReplayBuffer.__init__"),
    Target(
        "TD0Estimator.forward",
        "estimators_modules.WithCritic.time_estimate('td0', 8, 'cpu')",
        "TD0Estimator.__init__",
    ),
    Target("EnvBase.step", "envs_overhead.Idle.time_rollout('bare', 'cpu')", "EnvBase.__init__"),
)
"""One of each of four families. A fault is planted in all of them at once."""

FIXED_SET = (
    *(target.case for target in TARGETS),
    "collectors.Cheetah.time_batch('sync', 'cpu')",
    "envs.NonTensor.time_rollout('single', False, 100)",
    "envs.StepMDP.time_step_mdp('flat', 'drop_action', 'keep_done', 'drop_reward', 'keep_other')",
    "envs.StepMDP.time_step_mdp('nested', 'drop_action', 'keep_done', 'drop_reward', 'keep_other')",
    "estimators.GAEShapes.time_gae('looped', 'scalar', 1, 'cpu')",
    "estimators.Returns.time_estimate('td0', 'vectorised', 'cpu')",
    "losses.A2C.time_eager('backward', 'cpu')",
    "losses.DDPG.time_eager('backward', 'cpu')",
    "losses.SAC.peakmem_eager('backward', 'cpu')",
    "replay.ExtendAndSample.time_cycle(100000, 'eager', 'cpu')",
    "replay.Iterate.time_next('tensor', 'prioritized', 'cpu')",
    "replay.Sample.peakmem_sample('tensor', 'random', 'cpu')",
    "replay.Sample.time_sample('list', 'random', 'cpu')",
    "replay.Sample.time_sample('memmap', 'slice', 'cpu')",
    "serialisation.CompressedStorage.time_item('write')",
)

CORE_RELEASE = "0.11.0"
_NOT_IN_CORE = ("collectors.", "llm.", "serialisation.", "NonTensor", "time_compiled", "'parallel'")


def on_device(names: Sequence[str], device: str, cases: Sequence[Case]) -> list[str]:
    """The same cases on another device, where they exist there."""
    known = {case.name for case in cases if case.cuda == (device == "cuda")}
    moved = (name.replace("'cpu'", repr(device)) for name in names)
    return [name for name in moved if name in known]


def upstream_core(cases: Sequence[Case]) -> dict[str, str]:
    """Our case by upstream id, for the 104 ids that need one core and compile no loss."""
    return {
        upstream: case.name.replace(", 1000, ", ", 100, ")
        for case in cases
        for upstream in parity.ids_of_0_11(case)
        if not case.cuda and not any(part in case.name for part in _NOT_IN_CORE)
    }

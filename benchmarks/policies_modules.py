"""The actors and operators that `policies` leaves out, each on 16 rows."""

from functools import partial
from typing import Any

import torch
from tensordict import NonTensorStack, TensorDict
from tensordict.nn import TensorDictModule

from .support import absent, skips
from .support import networks as nets
from .support import world_models as world
from .support.devices import DEVICES
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import data, modules
    from torchrl.envs import ExplorationType, set_exploration_type

_recent = partial(skips.api, "torchrl.modules")
_ROWS = 16


class _Policy(Workload):
    param_names = ["policy", "device"]
    gate: Points = []
    table: dict[str, Call]

    def make_batch(self, name: str) -> Any:
        batch = world.latents(_ROWS).exclude("next", "action")
        return batch.set("is_init", torch.ones(_ROWS, 1, dtype=torch.bool))

    def build(self, name: str) -> Call:
        self.cleanup.enter_context(torch.no_grad())
        self.cleanup.enter_context(set_exploration_type(ExplorationType.RANDOM))
        policy, batch = self.table[name](), self.make_batch(name)
        # Lazy layers get their weights here, the same for each device.
        policy(batch.clone())
        policy, batch = policy.to(self.device), batch.to(self.device)
        return lambda: policy(batch.copy())

    def time_act(self, *_: Any) -> None:
        self.call()


def _linear(outputs: Any = nets.ACTIONS) -> Any:
    return modules.MLP(nets.OBSERVATIONS, outputs, 0)


def _safe() -> Any:
    return modules.Actor(_linear(), spec=data.Bounded(-0.1, 0.1, (nets.ACTIONS,)), safe=True)


def _tanh() -> Any:
    squash = modules.TanhModule(["action"], low=-0.1, high=0.1)
    return modules.SafeSequential(modules.Actor(_linear()), squash)


def _with_dropout() -> Any:
    return modules.SafeSequential(
        modules.Actor(_linear()), modules.ConsistentDropoutModule(0.5, "action")
    )


def _shared_trunk(operator: Any, critic: Any) -> Any:
    return operator(nets.trunk(), nets.head(nets.ACTIONS, "action"), critic)


def _hooked(hook: Any, *outputs: int) -> Any:
    network = _linear((*outputs, nets.ACTIONS))
    if outputs:
        network.append(torch.nn.LogSoftmax(-2))
    network = torch.nn.Sequential(network)
    network.register_forward_hook(hook)
    return modules.Actor(network, out_keys=hook.qvalue_model.out_keys)


def _cross_group() -> Any:
    group = _recent("CrossCriticGroupSpec", "0.13")
    groups = {
        name: group(nets.OBSERVATIONS, 2, obs_key=(name, "observation"), value_key=(name, "value"))
        for name in ("red", "blue")
    }
    return modules.CrossGroupCritic(groups)


class Operator(_Policy):
    """What wraps or joins networks."""

    version = "1"
    table = {
        "safe": _safe,
        "tanh": _tanh,
        "consistent_dropout": _with_dropout,
        "actor_value": lambda: _shared_trunk(
            modules.ActorValueOperator, nets.head(1, "state_value")
        ),
        "actor_critic": lambda: _shared_trunk(modules.ActorCriticOperator, nets.q_head()),
        "actor_and_critic": lambda: modules.ActorCriticWrapper(
            modules.Actor(_linear()), modules.ValueOperator(_linear(1))
        ),
        "q_hook": lambda: _hooked(modules.QValueHook("one_hot")),
        "distributional_q_hook": lambda: _hooked(
            modules.DistributionalQValueHook("one_hot", torch.linspace(-1, 1, 11)), 11
        ),
        "vmap": lambda: modules.VmapModule(modules.Actor(_linear()), 0),
        "multi_step": lambda: modules.MultiStepActorWrapper(
            modules.Actor(_linear((5, nets.ACTIONS))), 5
        ),
        "cross_group": _cross_group,
    }
    params = [list(table), DEVICES]
    # The hook keeps its support outside the module, where `to` does not reach it.
    invalid: Points = [{"policy": "distributional_q_hook", "device": "cuda"}]

    def make_batch(self, name: str) -> Any:
        batch = super().make_batch(name).select("observation", "is_init")
        for group in ("red", "blue") if name == "cross_group" else ():
            batch[group, "observation"] = torch.randn(_ROWS, 2, nets.OBSERVATIONS)
        return batch


def _dreamer_v3() -> Any:
    estimator = _recent("RSSMStateEstimatorV3", "0.14")(*world.categorical_networks())
    actor = modules.DreamerV3DiscreteActor(
        world.STATE + world.BELIEF, nets.ACTIONS, num_cells=nets.WIDTH
    )
    return modules.SafeSequential(estimator, actor)


class _ChunkFromState(torch.nn.Linear):
    def predict_action_chunk(self, batch: Any) -> Any:
        return self(batch["observation.state"]).unflatten(-1, (-1, nets.ACTIONS))


def _le_robot() -> Any:
    network = _ChunkFromState(nets.OBSERVATIONS, 5 * nets.ACTIONS)
    return _recent("LeRobotPolicyWrapper", "0.14")(network, action_dim=nets.ACTIONS, chunk_size=5)


def _skills() -> Any:
    policy = skips.api("torchrl.modules.tensordict_module.zoo", "MicroDuckSkillPolicy", "0.15")
    return policy(64, 2, nets.OBSERVATIONS, nets.ACTIONS)


def _decision_transformer() -> Any:
    network = nets.mlp(nets.OBSERVATIONS + nets.ACTIONS + 1, nets.ACTIONS, 1)
    actor = TensorDictModule(network, ["observation", "action", "return_to_go"], ["action"])
    return modules.DecisionTransformerInferenceWrapper(actor)


class Agent(_Policy):
    """The acting part of one algorithm."""

    version = "1"
    table = {
        "diffusion": lambda: _recent("DiffusionActor", "0.12")(
            nets.ACTIONS, nets.OBSERVATIONS, num_steps=10
        ),
        "dreamer_v3": _dreamer_v3,
        "dreamer_v3_seeded": lambda: _recent("DreamerV3SeededPolicy", "0.14")(
            _dreamer_v3(), seed=0
        ),
        "decision_transformer": _decision_transformer,
        "tiny_vla": lambda: _recent("TinyVLA", "0.14")(action_dim=nets.ACTIONS, chunk_size=5),
        "le_robot": _le_robot,
        "skills": _skills,
    }
    params = [list(table), DEVICES]

    def make_batch(self, name: str) -> Any:
        batch = super().make_batch(name)
        if name == "decision_transformer":
            window = nets.transitions(_ROWS, 20).set("return_to_go", torch.randn(_ROWS, 20, 1))
            return TensorDict(
                window.select("observation", "action", "return_to_go").to_dict(), _ROWS
            )
        if name in ("tiny_vla", "le_robot"):
            seen = {"image": torch.rand(_ROWS, 3, 32, 32), "state": batch["observation"]}
            orders = NonTensorStack(*(f"Pick up block {row}" for row in range(_ROWS)))
            return TensorDict(observation=seen, language_instruction=orders, batch_size=_ROWS)
        batch["previous_action"] = torch.zeros(_ROWS, nets.ACTIONS)
        batch["encoded_latents"] = torch.randn(_ROWS, nets.FEATURES)
        return batch.set("task_id", torch.randint(2, (_ROWS, 1)))

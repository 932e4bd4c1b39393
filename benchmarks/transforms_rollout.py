"""The transforms that `transforms` leaves out, each by itself: a reset and eight steps."""

import itertools
from functools import partial
from typing import Any

import torch
from tensordict.nn import TensorDictModule

from .support import absent, real, skips
from .support import networks as nets
from .support.devices import DEVICES
from .support.options import all_but
from .support.toy_envs import IdleEnv, OnIdleEnv
from .support.workload import Call, Points, Sizes, Workload

with absent.tolerated():
    from torchrl import data
    from torchrl.envs import TransformedEnv, transforms

_recent = partial(skips.api, "torchrl.envs.transforms")
_OBSERVATION = ["observation"]


class _Env(IdleEnv):
    """Envs that also observe `extra`, and remember the last action that they `received`."""

    def __init__(self, rows: int, action_spec: Any = None, extra: Any = (), **options: Any) -> None:
        super().__init__(rows, **options)
        if action_spec is not None:
            self.action_spec = action_spec
        for key, value in dict(extra).items():
            self.observation_spec[key] = data.Unbounded(value.shape, self.device, value.dtype)
            self._observed[key] = value.to(self.device)

    def _step(self, tensordict: Any) -> Any:
        self.received = tensordict["action"]
        return super()._step(tensordict)


class _Rollout(OnIdleEnv, Workload):
    param_names = ["transform", "device"]
    gate: Points = []
    table: dict[str, Call]

    def observing(self, action_spec: Any = None, **extra: Any) -> Any:
        return self.env_maker(_Env)(self.envs, action_spec, extra)

    def make_env(self, name: str) -> Any:
        return self.observing()

    def build(self, name: str) -> Call:
        self.base = self.make_env(name)
        self.env = TransformedEnv(self.base, self.table[name]().to(self.device))
        self.cleanup.enter_context(torch.no_grad())
        return partial(self.env.rollout, self.length, break_when_any_done=False)

    def time_rollout(self, *_: Any) -> None:
        self.call()


def _module() -> Any:
    network = TensorDictModule(
        nets.mlp(nets.OBSERVATIONS, nets.OBSERVATIONS, 1), _OBSERVATION, _OBSERVATION
    )
    return _recent("ModuleTransform", "0.11")(module=network, no_grad=True)


def _mean_action() -> Any:
    skips.require_release("0.15", "Support for plain actions in MeanActionSelector")
    return transforms.MeanActionSelector()


class Observation(_Rollout):
    """The envs also observe `double`, in float64, and `column`, of shape 8 x 1."""

    version = "1"
    table = {
        "double_to_float": lambda: transforms.DoubleToFloat(),
        "squeeze": lambda: transforms.SqueezeTransform(-1, in_keys=["column"]),
        "unsqueeze": lambda: transforms.UnsqueezeTransform(-1, in_keys=_OBSERVATION),
        "sign": lambda: transforms.SignTransform(_OBSERVATION),
        "stack": lambda: transforms.Stack(["observation"] * 2, "pair", dim=-2, del_keys=False),
        "unary": lambda: transforms.UnaryTransform(_OBSERVATION, ["size"], fn=torch.abs),
        "select": lambda: transforms.SelectTransform("observation"),
        "exclude": lambda: transforms.ExcludeTransform("double"),
        "remove_empty_specs": lambda: transforms.RemoveEmptySpecs(),
        "finite_check": lambda: transforms.FiniteTensorDictCheck(),
        "old_vec_norm": lambda: transforms.VecNorm(_OBSERVATION, new_api=False),
        "primer": lambda: transforms.TensorDictPrimer(memory=data.Unbounded(64), default_value=1.0),
        "gsde_noise": lambda: transforms.gSDENoise(nets.OBSERVATIONS, nets.ACTIONS, shape=(4,)),
        "batch_size": lambda: transforms.BatchSizeTransform(
            reshape_fn=lambda step: step.reshape(4, 1)
        ),
        "module": _module,
        "expand_as": lambda: _recent("ExpandAs", "0.13")("done", "column", "column_done"),
        "next_delta": lambda: _recent("NextObservationDelta", "0.13")(_OBSERVATION),
        "mean_action": _mean_action,
    }
    params = [list(table), DEVICES]
    gate: Points = [{"transform": ["double_to_float", "primer"]}]
    sizes: Sizes = _Rollout.sizes | {
        # These transforms are made for one size.
        "envs": (real.ENVS, {"transform": all_but(table, "gsde_noise", "batch_size")}),
        "length": (real.LENGTH, {"transform": all_but(table, "batch_size")}),
        "observations": (real.OBSERVATIONS, {"transform": all_but(table, "gsde_noise", "module")}),
    }

    def make_env(self, name: str) -> Any:
        shape = self.envs, self.observations
        env = self.observing(double=torch.randn(shape).double(), column=torch.randn(*shape, 1))
        if name == "remove_empty_specs":
            empty = data.Composite(shape=(self.envs,), device=self.device)
            env.observation_spec = env.observation_spec.clone().set("empty", empty)
            env._observed["empty"] = {}
        return env


class Image(_Rollout):
    """Images of 3 x 96 x 96, already floats. Resizing and cropping need torchvision."""

    version = "1"
    table = {
        "resize": lambda: transforms.Resize(84, 84, in_keys=["image"]),
        "crop": lambda: transforms.Crop(84, 84, top=2, left=4, in_keys=["image"]),
        "center_crop": lambda: transforms.CenterCrop(84, 84, in_keys=["image"]),
        "permute": lambda: transforms.PermuteTransform((-2, -1, -3), in_keys=["image"]),
        "flatten": lambda: transforms.FlattenObservation(-3, -1, in_keys=["image"]),
        "time_max_pool": lambda: transforms.TimeMaxPool(["image"], ["pooled"], T=2),
    }
    params = [list(table), DEVICES]
    sizes: Sizes = {"envs": real.ENVS_WITH_IMAGES, "length": real.LENGTH, "image_size": real.CAMERA}

    def make_env(self, name: str) -> Any:
        if name in ("resize", "crop", "center_crop"):
            skips.optional("torchvision")
        return self.observing(image=torch.rand(self.envs, 3, self.image_size, self.image_size))


def _novelty() -> Any:
    networks = (nets.mlp(nets.OBSERVATIONS, nets.FEATURES, 1) for _ in range(2))
    return _recent("RNDTransform", "0.14")(*networks)


class Reward(_Rollout):
    """Every reward is 2, or a pair of them. The first two envs always succeed."""

    version = "1"
    table = {
        "clip": lambda: transforms.RewardClipping(-0.5, 0.5),
        "binarize": lambda: transforms.BinarizeReward(),
        "linearise": lambda: transforms.LineariseRewards(["reward"], weights=[1.0, 0.5]),
        "target_return": lambda: transforms.TargetReturn(100.0),
        "success": lambda: _recent("SuccessReward", "0.14")(),
        "rnd": _novelty,
    }
    params = [list(table), DEVICES]
    sizes: Sizes = {"envs": real.ENVS, "length": real.LENGTH, "keys": real.KEYS}

    def make_env(self, name: str) -> Any:
        env = self.observing(success=(torch.arange(self.envs) < 2).view(-1, 1))
        env.reward_spec = data.Unbounded((self.envs, 2 if name == "linearise" else 1))
        env._reward = env.reward_spec.zero() + 2
        return env


def _action_tokens() -> Any:
    transform = _recent("ActionTokenizerTransform", "0.14")
    return transform(
        skips.api("torchrl.data.vla", "UniformActionTokenizer", "0.14")(256, low=-2.0, high=4.0)
    )


class Action(_Rollout):
    """Random actions. The envs take numbers from -2 to 4, or a choice."""

    version = "1"
    table = {
        "discretize": lambda: transforms.ActionDiscretizer(3, out_action_key="choice"),
        "mask": lambda: transforms.ActionMask(),
        "projection": lambda: transforms.DiscreteActionProjection(nets.ACTIONS, 6),
        "scaling": lambda: _recent("ActionScaling", "0.13")(),
        "flatten": lambda: _recent("FlattenAction", "0.13")(),
        "tokens": _action_tokens,
        "last_action": lambda: _recent("LastAction", "0.15")(),
    }
    params = [list(table), DEVICES]
    gate: Points = [{"transform": "mask"}]

    def make_env(self, name: str) -> Any:
        if name in ("mask", "projection"):
            allowed = torch.eye(nets.ACTIONS, dtype=torch.bool)[
                torch.arange(self.envs) % nets.ACTIONS
            ]
            return self.observing(
                data.OneHot(nets.ACTIONS, (self.envs, nets.ACTIONS)), action_mask=allowed
            )
        shape = (self.envs, 2, 2) if name == "flatten" else (self.envs, nets.ACTIONS)
        return self.observing(data.Bounded(-2, 4, shape))


def _after_step_counter(transform: Any) -> Any:
    return transforms.Compose(transforms.StepCounter(), transform)


def _skip_every_other() -> Any:
    skip = itertools.cycle([False, True])
    return transforms.ConditionalSkip(lambda step: torch.full_like(step["done"], next(skip)))


def _policy_switch() -> Any:
    other = TensorDictModule(lambda seen: seen[..., : nets.ACTIONS], _OBSERVATION, ["action"])
    return _after_step_counter(
        transforms.ConditionalPolicySwitch(
            other, lambda step: step["step_count"].squeeze(-1) % 2 == 1
        )
    )


class Episode(_Rollout):
    """Transforms that count, skip, repeat or end steps, on one env."""

    version = "1"
    table = {
        "frame_skip": lambda: transforms.FrameSkipTransform(4),
        "noop_reset": lambda: transforms.NoopResetEnv(8, random=False),
        "trajectory_counter": lambda: transforms.TrajCounter(),
        "timer": lambda: transforms.Timer(),
        "conditional_skip": _skip_every_other,
        "policy_switch": _policy_switch,
        "random_truncation": lambda: _after_step_counter(
            _recent("RandomTruncationTransform", "0.12")(2, 4, prob=1.0)
        ),
        "terminate": lambda: _after_step_counter(
            _recent("TerminateTransform", "0.13")(lambda step: step["step_count"] >= 4)
        ),
        "policy_version": lambda: skips.api("torchrl.envs.llm.transforms", "PolicyVersion", "0.10")(
            int
        ),
    }
    params = [list(table), DEVICES]
    gate: Points = [{"transform": "frame_skip"}]
    sizes: Sizes = {"length": real.LENGTH, "observations": real.OBSERVATIONS, "keys": real.KEYS}

    def make_env(self, name: str) -> Any:
        env = self.env_maker()()
        env._lengths += 100
        return env

    def outputs(self) -> Any:
        """Without `Timer`'s readings of the clock."""
        rollout = super().outputs()
        return rollout.exclude(*(key for key in rollout.keys(True, True) if "time_" in str(key)))

"""Transforms at work on an env that costs next to nothing: a reset and eight steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .support import absent, real
from .support.devices import DEVICES
from .support.toy_envs import OnIdleEnv
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import envs

_VECTOR: dict[str, Callable[[], Any]] = {
    "cast": lambda: envs.DTypeCastTransform(torch.float32, torch.float64, ["observation"]),
    "observation_norm": lambda: envs.ObservationNorm(1.0, 2.0, ["observation"]),
    "vec_norm": lambda: envs.VecNormV2(["observation"], reduce_batch_dims=True),
    "clip": lambda: envs.ClipTransform(["observation"], low=-0.5, high=0.5),
    "cat_frames": lambda: envs.CatFrames(4, -1, ["observation"]),
    "cat_tensors": lambda: envs.CatTensors(["observation"], "vector", del_keys=False),
    "reward_scaling": lambda: envs.RewardScaling(0.0, 0.5),
    "reward_sum": lambda: envs.RewardSum(),
    "step_counter": lambda: envs.StepCounter(),
    "init_tracker": lambda: envs.InitTracker(),
    "rename": lambda: envs.RenameTransform(["observation"], ["state"]),
}
_PIXELS: dict[str, Callable[[], Any]] = {
    "to_tensor_image": lambda: envs.ToTensorImage(in_keys=["pixels"]),
    "gray_scale": lambda: envs.GrayScale(["pixels"]),
    "cat_frames": lambda: envs.CatFrames(4, -3, ["pixels"]),
}


def _transformed(env: Any, transforms: dict[str, Callable[[], Any]], names: list[str]) -> Any:
    return envs.TransformedEnv(env, envs.Compose(*(transforms[name]() for name in names)))


def _after_conversion(name: str) -> list[str]:
    return list(dict.fromkeys(["to_tensor_image", name]))


class Vector(OnIdleEnv, Workload):
    """Four envs. `none` is the baseline, and `chain` holds all the others."""

    version = "1"
    param_names = ["transform", "device"]
    params = [["none", *_VECTOR, "chain"], DEVICES]
    gate = [{"transform": ["vec_norm", "cat_frames", "chain"]}]

    def build(self, name: str) -> Call:
        names = {"none": [], "chain": list(_VECTOR)}.get(name, [name])
        self.env = _transformed(self.endless_env(), _VECTOR, names)
        return partial(self.env.rollout, self.length)

    def time_rollout(self, *_: Any) -> None:
        self.call()


class Pixels(OnIdleEnv, Workload):
    """Four envs with images of 96 x 96. The others need `to_tensor_image` before them."""

    version = "1"
    param_names = ["transform", "device"]
    params = [["none", *_PIXELS, "chain"], DEVICES]
    gate: Points = [{"transform": "chain"}]
    sizes = {"envs": real.ENVS_WITH_IMAGES, "length": real.LENGTH, "image_size": real.CAMERA}

    def build(self, name: str) -> Call:
        names = {"none": [], "chain": list(_PIXELS)}.get(name, _after_conversion(name))
        env = _transformed(self.endless_env(pixels=True), _PIXELS, names)
        return partial(env.rollout, self.length)

    def time_rollout(self, *_: Any) -> None:
        self.call()


class Step(OnIdleEnv, Workload):
    """One transform's part of a step of four envs, without the env, which would dilute it."""

    version = "1"
    param_names = ["transform", "device"]
    params = [[*_VECTOR, "to_tensor_image", "gray_scale"], DEVICES]
    # Vector gates the other two by themselves.
    gate = [{"transform": [name for name in params[0] if name not in ("vec_norm", "cat_frames")]}]
    sizes = {
        "envs": real.ENVS,
        "observations": (real.OBSERVATIONS, {"transform": list(_VECTOR)}),
        "image_size": (real.CAMERA, {"transform": ["to_tensor_image", "gray_scale"]}),
        "keys": real.KEYS,
    }

    def build(self, name: str) -> Call:
        pixels = name not in _VECTOR
        base = self.env_maker(pixels=pixels)(self.envs)
        names = _after_conversion(name) if pixels else [name]
        self.env = _transformed(base, _PIXELS if pixels else _VECTOR, names)
        current = self.env.rand_action(self.env.reset())
        following = base.rand_step(base.reset())["next"]
        *earlier, transform = self.env.transform
        for other in earlier:
            following = other._step(current, following)
        return lambda: transform._step(current, following.copy())

    def time_step(self, *_: Any) -> None:
        self.call()

"""Transforms that work on recorded steps, outside an env."""

from functools import partial
from typing import Any

import torch
from tensordict import NonTensorStack, TensorDict

from .support import absent, real, skips
from .support import networks as nets
from .support.devices import DEVICES
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import modules
    from torchrl.envs import transforms

_recent = partial(skips.api, "torchrl.envs.transforms")


def _burn_in(device: str, observations: int) -> Any:
    keys = {"in_key": "observation", "out_key": "features", "default_recurrent_mode": True}
    return transforms.BurnInTransform([modules.GRUModule(observations, 64, **keys).to(device)], 16)


class Batch(Workload):
    """16 trajectories of 64 steps."""

    version = "1"
    table: dict[str, Call] = {
        "reward_to_go": lambda *_: transforms.Reward2GoTransform(0.99, out_keys=["to_go"]).inv,
        "multi_step": lambda *_: transforms.MultiStepTransform(3, 0.99).inv,
        "random_crop": lambda *_: transforms.RandomCropTensorDict(16),
        "burn_in": _burn_in,
        "device_cast": lambda device, *_: transforms.DeviceCastTransform(device, "cpu"),
        "pin_memory": lambda *_: transforms.PinMemoryTransform(),
        "next_state": lambda *_: _recent("NextStateReconstructor", "0.13")(),
        "policy_age": lambda *_: _recent("PolicyAgeFilter", "0.14")(63, 15),
        "expand_done": lambda *_: _recent("DoneTransform", "0.15")(reward_key=("agents", "reward")),
    }
    param_names = ["transform", "device"]
    params = [list(table), DEVICES]
    gate: Points = [{"transform": "reward_to_go"}]
    invalid: Points = [{"transform": "pin_memory", "device": "cpu"}]
    trajectories, length, observations = 16, 64, nets.OBSERVATIONS
    sizes = {"trajectories": real.ENVS, "length": real.LENGTH, "observations": real.OBSERVATIONS}

    def build(self, name: str) -> Call:
        transform = self.table[name](self.device, self.observations)
        rows, length = self.trajectories, self.length
        self.recorded = batch = nets.trajectories(rows, length, self.observations)
        batch["is_init"] = torch.zeros_like(batch["done"])
        batch["collector", "traj_ids"] = torch.arange(rows).view(rows, 1).repeat(1, length)
        batch["policy_version"] = torch.arange(length).repeat(rows, 1)
        if name == "burn_in":
            batch["recurrent_state"] = torch.zeros(rows, length, 1, 64)
        elif name == "expand_done":
            batch["next", "agents", "reward"] = torch.zeros(rows, length, 4, 1)
        elif name in ("next_state", "policy_age"):
            batch = batch.exclude(("next", "observation")).reshape(-1)
        if name not in ("device_cast", "pin_memory"):
            batch = batch.to(self.device)
        return lambda: transform(batch.copy())

    def time_apply(self, *_: Any) -> None:
        self.call()


class CatFrames(Workload):
    """The function `cat_frames`, on 32 trajectories of 200 steps with 8 features."""

    version = "1"
    param_names = ["frames", "padding", "device"]
    params = [[4, 16], ["same", "constant"], DEVICES]
    gate: Points = []
    trajectories, length, observations = 32, 200, 8
    sizes = Batch.sizes

    def build(self, frames: int, padding: str) -> Call:
        cat_frames = skips.api("torchrl.envs.transforms.functional", "cat_frames", "0.14")
        self.steps = torch.randn(self.trajectories, self.length, self.observations).to(self.device)
        return partial(cat_frames, self.steps, frames, dim=-1, padding=padding, time_dim=-2)

    def time_stack(self, *_: Any) -> None:
        self.call()


class Text(Workload):
    """16 sentences of 12 words."""

    version = "1"
    param_names = ["transform"]
    params = [["hash", "tokenizer"]]
    gate: Points = []

    def build(self, name: str) -> Call:
        self.words = torch.randint(1, 256, (16, 12))
        sentences = (" ".join(map(str, row)) for row in self.words.tolist())
        batch = TensorDict(text=NonTensorStack(*sentences), batch_size=16)
        if name == "hash":
            transform = transforms.Hash(["text"], ["code"])
            return lambda: torch.stack([transform(row)["code"] for row in batch.unbind(0)])
        tokenizers, transformers = skips.optional("tokenizers"), skips.optional("transformers")
        if not transformers.__version__.startswith("4."):
            skips.require_release("0.12", "Support for transformers 5")
        vocabulary = {"[PAD]": 0} | {str(word): word for word in range(1, 256)}
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary))
        words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]")
        transform = transforms.Tokenizer(["text"], ["code"], tokenizer=tokenizer)
        return lambda: transform(batch.copy())["code"]

    def time_encode(self, *_: Any) -> None:
        self.call()


class Preprocess(Workload):
    """OpenVLA's preprocessing: a JPEG round trip, a crop, and resizing to 224 x 224."""

    version = "1"
    param_names = ["backend", "images"]
    params = [
        ["pil", "torchvision", "torch_reference"],
        ["1x224x224", "16x256x256", "4x480x640", "64x224x224"],
    ]
    gate: Points = []

    def build(self, backend: str, images: str) -> Call:
        preprocessor = skips.api("torchrl.data.vla", "OpenVLAImagePreprocessor", "0.14")
        skips.optional("PIL" if backend == "pil" else "torchvision")
        count, height, width = map(int, images.split("x"))
        self.images = torch.randint(256, (count, 3, height, width), dtype=torch.uint8)
        return partial(preprocessor(backend=backend, center_crop=True), self.images)

    def time_preprocess(self, *_: Any) -> None:
        self.call()

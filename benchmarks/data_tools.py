"""The smaller parts of `torchrl.data`: post-processing, maps, schedulers and robot data."""

from functools import partial
from typing import Any

import torch

from .support import absent, real, skips
from .support import networks as nets
from .support.devices import DEVICES
from .support.episodes import LENGTHS, episodes
from .support.workload import Call, Points, Workload

with absent.tolerated():
    from torchrl import data
    from torchrl.collectors.utils import split_trajectories
    from torchrl.data.replay_buffers import scheduler


class Postprocess(Workload):
    """Eight envs by 400 steps, in episodes of 20 to 200 with a reward of one a step."""

    version = "1"
    param_names = ["operation", "device"]
    params = [["multi_step", "densify_reward", "split_trajectories"], DEVICES]
    gate = [{"operation": "split_trajectories"}]
    envs, length, observations = 8, 400, nets.OBSERVATIONS
    sizes = {"envs": real.ENVS, "length": real.LENGTH, "observations": real.OBSERVATIONS}

    def build(self, operation: str) -> Call:
        steps = episodes(self.envs * self.length, LENGTHS, self.observations)
        batch = steps.reshape(self.envs, self.length).refine_names(None, "time").to(self.device)
        if operation == "multi_step":
            process = data.MultiStep(gamma=0.5, n_steps=3).to(self.device)
        elif operation == "densify_reward":
            process = data.DensifyReward(time_dim=1)
        else:
            process = partial(split_trajectories, trajectory_key="trajectory")
        return lambda: process(batch.copy())

    def time_process(self, *_: Any) -> None:
        self.call()


class Hash(Workload):
    """256 rows of 32 bits, of which the second 128 repeat the first."""

    version = "1"
    param_names = ["function"]
    params = [["sip", "random_projection", "binary_to_decimal"]]
    gate: Points = []

    def build(self, function: str) -> Call:
        make = {
            "sip": data.SipHash,
            "random_projection": partial(data.RandomProjectionHash, n_components=16),
            "binary_to_decimal": partial(data.BinaryToDecimal, 32, "cpu", torch.int64),
        }[function]
        return partial(make(), torch.randint(2, (128, 32)).repeat(2, 1))

    def time_hash(self, *_: Any) -> None:
        self.call()


class Map(Workload):
    """64 actions, by their observations, in a `TensorDictMap`."""

    version = "1"
    param_names = ["operation"]
    params = [["set", "get"]]
    gate: Points = []

    def build(self, operation: str) -> Call:
        steps = episodes(64)
        self.keys, self.values = steps.select("observation"), steps.select("action")
        self.map = data.TensorDictMap.from_tensordict_pair(
            self.keys, self.values, in_keys=["observation"], max_size=64
        )
        self.map[self.keys] = self.values
        if operation == "set":
            return partial(self.map.__setitem__, self.keys, self.values)
        return partial(self.map.__getitem__, self.keys)

    def time_map(self, *_: Any) -> None:
        self.call()


class Forest(Workload):
    """Four rollouts of eight steps from one state go into a new search tree, or come out of one."""

    version = "1"
    param_names = ["operation"]
    params = [["extend", "get_tree"]]
    gate: Points = []

    def build(self, operation: str) -> Call:
        entries = ("observation", "action", "next")
        rollouts = [episodes(8).select(*entries) for _ in range(4)]
        self.root = rollouts[0][0].select("observation")
        for rollout in rollouts:
            rollout["observation"][0] = self.root["observation"]

        def plant() -> Any:
            forest = data.MCTSForest()
            for rollout in rollouts:
                forest.extend(rollout.copy())
            return forest

        if operation == "extend":
            return plant
        forest = plant()
        return lambda: forest.get_tree(self.root).num_vertices()

    def time_forest(self, *_: Any) -> None:
        self.call()


class Schedulers(Workload):
    """One step of a linear, a stepped and a custom schedule. Each raises a number of a sampler."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        self.target = target = data.RandomSampler()
        target.linear = target.stepped = target.custom = 1.0
        schedules = [
            scheduler.LinearScheduler(target, "linear", 1e9, 10**9),
            scheduler.StepScheduler(target, "stepped", gamma=1, mode="additive"),
            scheduler.LambdaScheduler(target, "custom", lambda step: 1.0 + step),
        ]
        return partial(scheduler.SchedulerList(schedules).step)

    def time_step(self) -> None:
        self.call()


class ActionTokens(Workload):
    """64 chunks of eight actions with seven dimensions, to 256 bins and back."""

    version = "1"
    param_names = ["tokenizer", "device"]
    params = [["uniform", "vocab_tail"], DEVICES]
    gate: Points = []

    def build(self, tokenizer: str) -> Call:
        bounds = {"action_low": -torch.ones(7), "action_high": torch.ones(7)}
        robot = skips.api("torchrl.data", "RobotDatasetMetadata", "0.14")(
            "arm", action_dim=7, **bounds
        )
        self.actions = robot.make_action_spec(shape_prefix=(64, 8)).rand().to(self.device)
        if tokenizer == "uniform":
            coder = data.UniformActionTokenizer.from_metadata(robot, 256)
        else:
            coder = data.VocabTailActionTokenizer(256, full_vocab_size=32_000)
        coder.to(self.device)
        return lambda: coder.decode(coder.encode(self.actions))

    def time_round_trip(self, *_: Any) -> None:
        self.call()


class VideoReferences(Workload):
    """100 frames spread evenly over a reference to 10,000. Nothing is decoded."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        reference = skips.api("torchrl.data", "VideoClipRef", "0.14")
        return partial(reference.from_file("unread.mp4", num_frames=10_000).rebin, 100)

    def time_rebin(self) -> None:
        self.call()


class JoinedVideos(Workload):
    """One reference to 50 files of 200 frames. None is opened."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        reference = skips.api("torchrl.data", "VideoClipRef", "0.14")
        files = [f"unread-{number}.mp4" for number in range(50)]
        return partial(reference.from_files, files, num_frames_per_file=200)

    def time_join(self) -> None:
        self.call()


class RobotDataset(Workload):
    """A dataset is made from columns of 400 steps in memory, and gives a batch of 64."""

    version = "1"
    gate: Points = []

    def build(self) -> Call:
        dataset = skips.api("torchrl.data.datasets", "LeRobotExperienceReplay", "0.14")
        steps = episodes(400)
        columns = {
            "observation.state": steps["observation"],
            "action": steps["action"],
            "episode_index": steps["trajectory"],
        }
        return lambda: dataset.from_columns(dict(columns), batch_size=64).sample()

    def time_load(self) -> None:
        self.call()

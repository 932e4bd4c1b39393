"""Whole episodes of uneven length, as a collector would store them."""

from typing import Any

import torch
from tensordict import TensorDict

from .networks import ACTIONS, OBSERVATIONS

LENGTHS = (20, 60, 120, 200)


def episodes(
    steps: int, lengths: tuple[int, ...] = LENGTHS, observations: int = OBSERVATIONS
) -> Any:
    """`steps` consecutive steps with a reward of one. `step` numbers them from zero."""
    sizes = torch.tensor(lengths).repeat(steps // sum(lengths) + 1)
    trajectory = torch.repeat_interleave(sizes)[:steps]
    step = torch.arange(steps)
    done = torch.cat([trajectory.diff() > 0, torch.tensor([True])]).view(steps, 1)
    states = torch.randn(steps + len(sizes), observations)
    following = {
        "observation": states[step + trajectory + 1],
        "reward": torch.ones(steps, 1),
        "done": done,
        "terminated": done.clone(),
        "truncated": torch.zeros_like(done),
    }
    entries = {
        "step": step,
        "trajectory": trajectory,
        "step_count": step - (sizes.cumsum(0) - sizes)[trajectory],
        "observation": states[step + trajectory],
        "action": torch.rand(steps, ACTIONS),
        **{flag: torch.zeros_like(done) for flag in ("done", "terminated", "truncated")},
        "next": following,
    }
    return TensorDict(entries, [steps])

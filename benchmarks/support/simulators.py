"""Real simulators. Module-level functions, so that worker processes can import them."""

from typing import Any

from . import absent
from .skips import optional, require_release

with absent.tolerated():
    from torchrl.envs import DMControlEnv, GymEnv, StepCounter, TransformedEnv


def cheetah(device: str) -> Any:
    optional("dm_control.suite")
    return DMControlEnv("cheetah", "run", device=device)


def short_episodes(env: Any) -> Any:
    return TransformedEnv(env, StepCounter(50))


def short_cheetah(device: str) -> Any:
    return short_episodes(cheetah(device))


def _gymnasium() -> Any:
    gymnasium = optional("gymnasium")
    if not gymnasium.__version__.startswith("0."):
        require_release("0.8", "Support for gymnasium 1")
    return gymnasium


def short_pong() -> Any:
    """Stays on the CPU: the collector moves its frames to the device."""
    _gymnasium().register_envs(optional("ale_py"))
    return short_episodes(GymEnv("ALE/Pong-v5"))


def gymnasium_env(name: str, device: str) -> Any:
    _gymnasium()
    return GymEnv(name, device=device)

"""Runs inside the benchmark environment: checks of the suite's base classes."""

import multiprocessing
from unittest import TestCase, mock

import torch
from torchrl.envs import ParallelEnv

from benchmarks.support import skips
from benchmarks.support.toy_envs import CountingMetadataEnv
from benchmarks.support.workload import FreshWorkload, Workload

raises = TestCase().assertRaisesRegex


def workload(build, base=Workload, **attributes):
    return type("Example", (base,), {"build": lambda self: build(), **attributes})()


def cuda_calls_end_with_a_synchronisation():
    events = []
    example = workload(lambda: lambda: events.append("work"))
    with mock.patch.multiple(
        torch.cuda, is_available=lambda: True, synchronize=lambda: events.append("wait")
    ):
        example.setup("cuda")
        events.clear()
        example.call()
    assert example.device == "cuda" and multiprocessing.get_start_method() == "spawn"
    return events == ["work", "wait"]


def a_stray_not_implemented_error_is_no_skip():
    with raises(RuntimeError, "not a skip") as caught:
        workload(mock.Mock(side_effect=NotImplementedError)).setup()
    return not isinstance(caught.exception, NotImplementedError)


def a_used_subject_is_never_timed_again():
    example = workload(lambda: lambda subject: subject, FreshWorkload, fresh=staticmethod(list))
    example.setup()
    first = example.call()
    with raises(RuntimeError, "setup before each call"):
        example.call()
    example.setup()
    return example.call() is not first


def compiling_in_the_timed_region_fails():
    inputs = iter([torch.ones(2), torch.ones(2), torch.ones(2, 2)])
    compiled = torch.compile(lambda tensor: tensor + 1, backend="eager")
    example = workload(lambda: lambda: compiled(next(inputs)))
    example.setup()
    with raises(RuntimeError, "recompile"):
        example.call()
    return True


def only_the_stated_reasons_skip():
    with raises(skips.Skip, "optional package absent_package"):
        skips.optional("absent_package.module")
    with raises(skips.Skip, "newer than this commit"):
        skips.api("torchrl.envs", "Absent", since="99.0")
    with raises(ImportError, "has had since 0.11"):
        skips.api("torchrl.envs", "Absent", since="0.11")
    return True


def pre_releases_come_before_their_release():
    for version in "0.14.0a0", "0.14.0.dev20260801", "0.14.0-nightly", "0.13.2+abc", "0":
        with (
            mock.patch.object(skips.metadata, "version", return_value=version),
            raises(skips.AbsentAPI, "newer than this commit"),
        ):
            skips.api("torchrl.absent_module", "Absent", since="0.14")
    for version in "0.14.0", "0.14.0+abc", "0.14.1a0", "v0.15-nightly":
        with (
            mock.patch.object(skips.metadata, "version", return_value=version),
            raises(ImportError, "has had since"),
        ):
            skips.api("torchrl.envs", "Absent", since="0.14")
    return True


def spawned_workers_import_our_suite():
    """CUDA cases spawn their workers."""
    workload(lambda: lambda: None).setup()
    env = ParallelEnv(1, CountingMetadataEnv, mp_start_method="spawn")
    steps = env.rollout(3).shape
    env.close()
    return steps == (1, 3)

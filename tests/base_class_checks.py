"""Runs inside the benchmark environment: checks of the suite's base classes."""

import contextlib
import ctypes
import multiprocessing
import os
import tempfile
from functools import partial
from pathlib import Path
from unittest import TestCase, mock

import torch
from torch.autograd.profiler_util import FunctionEvent
from torchrl.envs import ParallelEnv

from benchmarks import losses, memory, programs
from benchmarks.support import gpu_activity, gpus, probes, resident, skips
from benchmarks.support.pretend_gpu import pretend_gpu
from benchmarks.support.toy_envs import CountingMetadataEnv
from benchmarks.support.workload import FreshWorkload, Workload, peakmem

raises = TestCase().assertRaisesRegex
EDITABLE_INSTALL = """
import sys
class Finder:
    def find_spec(name, *_):
        assert name != "torchrl", "the editable install was asked"
sys.meta_path.insert(0, Finder)
"""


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
    with raises(skips.AbsentAPI, "torchrl.envs.Absent is not in this commit"):
        skips.api("torchrl.envs", "Absent", since="99.0")
    with raises(skips.AbsentAPI, "Absent is not in this commit"):
        skips.api("torchrl.envs", "Absent", since="0.11")
    return True


def pre_releases_come_before_their_release():
    for version in "0.14.0a0", "0.14.0.dev20260801", "0.14.0-nightly", "0.13.2+abc", "0":
        with (
            mock.patch.object(skips.metadata, "version", return_value=version),
            raises(skips.AbsentAPI, "newer than this commit"),
        ):
            skips.require_release("0.14", "an option")
    for version in "0.14.0", "0.14.0+abc", "0.14.1a0", "v0.15-nightly":
        with mock.patch.object(skips.metadata, "version", return_value=version):
            skips.require_release("0.14", "an option")
            # The version number does not prove that the name exists.
            with raises(skips.AbsentAPI, "Absent is not in this commit"):
                skips.api("torchrl.absent_module", "Absent", since="0.14")
    return True


def an_old_commit_skips_what_it_lacks():
    import torchrl.data

    lacking = [lambda: torchrl.data.ListStorage(1).absent, lambda: torchrl.data.ListStorage(new=1)]
    for build in lacking:
        with raises((AttributeError, TypeError), "absent|new"):
            workload(build).setup()
    with mock.patch.object(skips.metadata, "version", return_value="0.8.0"):
        for build in lacking:
            with raises(skips.AbsentAPI, "newer than this commit"):
                workload(build).setup()
        with raises(AttributeError, "absent"):
            workload(lambda: torch.absent).setup()
    return True


def a_missing_name_skips_on_any_commit():
    import torchrl.data
    from tensordict import TensorDict
    from tensordict.nn import TensorDictModule

    from benchmarks.support import absent

    with absent.tolerated():
        from torchrl.modules import Absent, ProbabilisticActor

    def absent_module():
        import torchrl.absent  # noqa: F401

    def passed_to_torchrl():
        actor = ProbabilisticActor(TensorDictModule(abs, "x", "y"), "y", distribution_class=Absent)
        return lambda: actor(TensorDict(x=torch.ones(1)))

    for build in absent_module, passed_to_torchrl, lambda: torchrl.data.Absent:
        with raises(skips.AbsentAPI, r"torchrl\S*bsent is not in this commit"):
            workload(build).setup()
    return True


def peakmem_is_the_workloads_own():
    from asv_runner.benchmarks.peakmem import PeakMemBenchmark

    def build():
        kept = torch.ones(10_000_000, dtype=torch.uint8)
        return lambda: kept.clone().clone()

    example = workload(build, peakmem_it=peakmem())
    benchmark = PeakMemBenchmark("it", example.peakmem_it, [example.peakmem_it, example])
    benchmark.do_setup()
    assert 29e6 < (size := benchmark.do_run()) < 32e6, size
    return PeakMemBenchmark("plain", lambda: None, []).do_run() > 100e6


def memory_cases_work_on_an_old_glibc():
    class Old(ctypes.CDLL):
        def __getitem__(self, name):
            if name == "mallinfo2":
                raise AttributeError(name)
            return super().__getitem__(name)

    with mock.patch.object(ctypes, "CDLL", Old), resident.metering() as meter:
        before = meter.in_use()
        kept = bytearray(1_000_000)
        return 0.99 < (meter.in_use() - before) / len(kept) < 1.02


def tensors_count_where_malloc_does_not_hold_them():
    """As under torch's mimalloc on aarch64, the C library's statistics see no tensor."""
    with mock.patch.object(ctypes, "CDLL", lambda _: object()):
        heap = probes.heap_reader()
    weight, before = torch.ones(1, requires_grad=True), heap()
    kept = [torch.ones(250_000), torch.ones(250_000).numpy(), (weight * torch.ones(250_000)).sum()]
    return 0.99e6 < (heap() - before) / len(kept) < 1.02e6


def an_objects_size_has_each_storage_once():
    from tensordict import TensorDict
    from torchrl.data import LazyTensorStorage, ListStorage, ReplayBuffer
    from torchrl.data.replay_buffers import PrioritizedSampler

    from torchrl_bench.worker.kinds.object_size import deep_size

    tensor, weight = torch.ones(1000, 1000), torch.ones(500_000, requires_grad=True)
    weight.grad, array = torch.ones(500_000), tensor.numpy().copy()
    buffers = [ReplayBuffer(storage=kind(10)) for kind in (LazyTensorStorage, ListStorage)]
    for buffer in buffers:
        buffer.extend(tensor.view(10, -1))
    each_of_4_megabytes = [
        *(tensor, tensor.numpy(), weight, array, [array[1:], torch.from_numpy(array)], *buffers),
        TensorDict(whole=tensor, nested=TensorDict(view=tensor[0], wide=tensor.expand(9, -1, -1))),
        *(torch.ones(333_333).to_sparse(), torch.jit.script(torch.nn.Linear(1000, 1000))),
        [lambda: tensor, torch.empty(10**9, device="meta")],
    ]
    sizes = list(map(deep_size, each_of_4_megabytes))
    assert all(3.99e6 < size < 4.2e6 for size in sizes), sizes
    return deep_size(PrioritizedSampler(500_000, 1, 1)) > 4e6


def memory_cases_skip_where_the_kernel_cannot_measure():
    with (
        mock.patch.object(Path, "write_text", side_effect=FileNotFoundError("clear_refs")),
        raises(skips.Skip, "cannot measure memory: clear_refs"),
    ):
        memory.Peak().setup("sample", "cpu")
    return True


def the_gpu_memory_of_workers_counts():
    """The allocator is simulated: each worker's holds 1 GB, and has held 3 GB."""

    def allocator(size):
        return lambda _: size if multiprocessing.parent_process() else 0

    sizes = {"memory_allocated": allocator(10**9), "max_memory_allocated": allocator(3 * 10**9)}
    workload(lambda: lambda: None).setup()
    with (
        mock.patch.object(gpus, "all_devices", lambda: range(1)),
        mock.patch.multiple(torch.cuda, **sizes),
        resident.metering() as meter,
    ):
        env = ParallelEnv(2, partial(memory._ReportingEnv, meter.notes), mp_start_method="fork")
        env.rollout(2)
        found = meter.in_use() // 10**9, meter.peak() // 10**9
        env.close()
    return found == (2, 6)


def memory_cases_run_on_the_pretend_gpu():
    """The allocator is simulated: it held 1 GB before the case, which adds 2 GB at most."""
    sizes = {"memory_allocated": lambda _: 10**9, "max_memory_allocated": lambda _: 3 * 10**9}
    allocator = mock.patch.multiple(torch.cuda, reset_peak_memory_stats=lambda _: None, **sizes)
    with pretend_gpu(strict=True), allocator:
        for work in "rollout", "collect", "sample", "train_ppo":
            peak = memory.Peak()
            peak.setup(work, "cuda")
            assert 1.9e9 < peak.track_own_peak() < 2.2e9
            peak.cleanup.close()
    return True


def cuda_graphs_start_a_step_with_each_call():
    with (
        mock.patch.object(torch, "compile", lambda function, **_: function),
        mock.patch.object(torch.compiler, "cudagraph_mark_step_begin") as mark,
        mock.patch("benchmarks.support.loss.require_compiler"),
    ):
        dqn = losses.DQN()
        dqn.setup("forward", "reduce-overhead", "cpu")
    return mark.call_count == dqn.warmup_calls == 3


def gpu_activity_is_read_from_the_profile():
    """The profiler's events are simulated."""

    def event(name, start, end, device="CUDA", annotation=False):
        found = FunctionEvent(0, name, 0, start, end, is_user_annotation=annotation)
        found.device_type = getattr(torch.autograd.DeviceType, device)
        return found

    events = [
        *(event("gemm", 0, 10), event("on another stream", 5, 12), event("Memcpy DtoD", 20, 23)),
        *(event("cudaLaunchKernel", 0, 50, "CPU"), event("step", 0, 50, annotation=True)),
    ]
    launched, lost = [], 0

    @contextlib.contextmanager
    def profile(**_):
        launched.clear()
        yield mock.Mock(events=lambda: launched[lost:])

    def call():
        launched.extend(events)

    def sleep(_):
        launched.append(idle)

    idle = event("at::cuda::spin_kernel(long)", -9, -1)
    with (
        mock.patch.object(torch.profiler, "profile", profile),
        mock.patch.object(torch.cuda, "_sleep", sleep),
        pretend_gpu(),
    ):
        for lost in 0, 3, 700:  # noqa: B007
            assert gpu_activity.kernel_launches(call) == 2
            assert gpu_activity.busy_seconds(call) == 15e-6
        lost = 10**6
        with raises(RuntimeError, "lost kernels"):
            gpu_activity.busy_seconds(call)
        with raises(skips.Skip, "CUPTI"):
            gpu_activity.require_profiler()
    return True


def kernels_count_once_under_the_profilers_overhead():
    from torchrl_bench.worker.profiling.operators import kernel_microseconds

    names = "label", "aten::add", "Activity Buffer Request"
    label, add, overhead = (FunctionEvent(min(n, 1), name, 0, 0, 9) for n, name in enumerate(names))
    for parent, child in (label, add), (add, overhead):
        parent.append_cpu_child(child)
        child.append_kernel("add", 0, 8)
    return kernel_microseconds(label) == 8


def backward_is_counted_on_the_calling_thread():
    class Asks(Workload):
        def build(self):
            return torch.autograd.is_multithreading_enabled

    (workload := Asks()).setup()
    return workload.call() and not workload._observed(lambda call: call())


def the_import_case_counts_waiting_and_takes_the_commit():
    """Another TorchRL is installed in editable mode, and the commit's waits for a subprocess."""
    folder = Path(tempfile.mkdtemp())
    files = {
        "commit/torchrl/__init__.py": "import subprocess; subprocess.run(['sleep', '0.5'])",
        "commit/tensordict/__init__.py": "",
        "site/torch.py": "",
        "site/sitecustomize.py": EDITABLE_INSTALL,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with (
        mock.patch("torchrl.__file__", str(folder / "commit/torchrl/__init__.py")),
        mock.patch("tensordict.__file__", str(folder / "commit/tensordict/__init__.py")),
        mock.patch.dict(os.environ, PYTHONPATH=str(folder / "site")),
    ):
        return programs.Import().track_import_time("torchrl") > 0.45


def spawned_workers_import_our_suite():
    """CUDA cases spawn their workers."""
    workload(lambda: lambda: None).setup()
    env = ParallelEnv(1, CountingMetadataEnv, mp_start_method="spawn")
    steps = env.rollout(3).shape
    env.close()
    return steps == (1, 3)

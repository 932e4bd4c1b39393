"""The base classes of the benchmarks. They build a workload once and warm it up."""

import atexit
import math
import random
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch

from . import absent, counting, devices, figures, gpu_activity, host_syncs, resident, second_size
from .skips import Skip, explain_old_commit

_Figure = TypeVar("_Figure")
Call = Callable[..., Any]
Points = list[dict[str, Any]]
"""Parts of a grid. Each maps some parameter names to a value, or to a list of values."""
Sizes = dict[str, Any]


def rounded_up(size: int, multiple: int) -> int:
    """For a size that must divide evenly, since an axis can be asked for any."""
    return math.ceil(size / multiple) * multiple


def _seed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


class SteadyState(ABC):
    quick: Points = []
    gate: Points = [{}]
    invalid: Points = []
    multiprocess: Points = []
    sizes: Sizes = {}
    """The axes along which the input can grow, and the size that users reach on each.

    In `{"length": 4096}`, `length` is an integer parameter, or an integer attribute that `build`
    reads. It must work at any value from its own up. `(4096, {"mode": ["sequence"]})` gives the
    axis only to those values of a parameter.
    """

    warmup_calls = 2
    sample_time = 0.02
    repeat = (3, 8, 2.0)
    timeout = 120

    call: Callable[[], Any]
    _built_for: tuple[Any, ...] | None = None

    @abstractmethod
    def build(self, *params: Any, **_: Any) -> Call:
        """Returns the call to measure. Gets every parameter but the device: see `self.device`."""

    def setup(self, *params: Any) -> None:
        # asv repeats setup before each sample. Building again would time cold objects.
        if self._built_for == params:
            return
        self.device = next((value for value in params if value in devices.DEVICES), "cpu")
        devices.prepare(self.device)
        self.cleanup = ExitStack()
        atexit.register(self.cleanup.close)
        self.cleanup.callback(self._forget, set(vars(self)))
        _seed()
        try:
            point = second_size.applied(self, params)
            work = self.build(*(value for value in point if value not in devices.DEVICES))
            self._work = self._bind(work)
            self.call = devices.synchronised(self._work, self.device)
            for _ in range(self.warmup_calls):
                self.renew()
                self.call()
        except Skip:
            raise
        except NotImplementedError as error:
            raise RuntimeError("NotImplementedError is a failure, not a skip") from error
        except Exception as error:
            absent.skip_for(error)
            explain_old_commit(error)
            raise
        devices.fix_threads()
        self.cleanup.enter_context(torch.compiler.set_stance("fail_on_recompile"))
        self._built_for = params

    def _forget(self, kept: set[str]) -> None:
        """Drops what set-up made, so that another case can follow in this process."""
        for name in vars(self).keys() - kept:
            delattr(self, name)

    def compile(self, function: Call, **options: Any) -> Call:
        """`torch.compile`, whose caches and CUDA graphs go when the case ends."""
        self.cleanup.callback(torch.compiler.reset)
        compiled: Call = torch.compile(function, **options)
        return compiled

    def _bind(self, work: Call) -> Callable[[], Any]:
        return work

    def renew(self) -> None:  # noqa: B027
        """Restores, outside the timing, whatever a call uses up."""

    def own_peak(self) -> int:
        """Bytes that building the workload keeps, plus the most that a call adds.

        It builds again, so that what only a process's first build loads does not count.
        """
        params = self._built_for or ()
        self.cleanup.close()
        with resident.metering() as meter:
            self.setup(*params)
            meter.forget_peaks()
            self.renew()
            self.call()
            return meter.peak()


def peakmem() -> Call:
    """A `peakmem_` method that reports `own_peak`. asv's own figure is mostly torch's import."""

    @figures.attributes(version="2", floor=1_000_000, setup=resident.require_support)
    def method(self: SteadyState, *_: Any) -> None:
        figures.report_as_peak_memory(self.own_peak())

    return method


def _count(unit: str, **judged: Any) -> Any:
    """Declares a count. It exists only where the gate profile times a single process."""
    return figures.attributes(unit=unit, follows_timing=True, **judged)


_GPU_ONLY = ("track_kernel_launches", "track_gpu_busy_time", "track_gpu_peak_bytes")
_AT_A_SECOND_SIZE = ("track_calls_at_size", "track_bytes_at_size")


class Workload(SteadyState):
    """A timed call. Its work is counted too, and the gate compares what it returns."""

    without_sync_count: Points = []
    """Points without `track_host_syncs`: it would be random, or needs a real GPU."""

    def __init_subclass__(cls) -> None:
        """Gives the figures of a GPU only to the points that can run on one."""
        no_twin = [p | {"device": "cpu"} for p in cls.invalid if p.get("device") == "cuda"]
        figures.restrict(cls, Workload.track_host_syncs, [*no_twin, *cls.without_sync_count])
        for method in _GPU_ONLY:
            figures.restrict(cls, vars(Workload)[method], [{"device": "cpu"}])
        for method in _AT_A_SECOND_SIZE:
            second_size.declare(cls, vars(Workload)[method])

    def outputs(self) -> Any:
        """The result of one call, from a known seed."""
        self.renew()
        _seed()
        return self.call()

    def _observed(self, observe: Callable[[Call], _Figure]) -> _Figure:
        self.renew()
        _seed()
        # On CUDA, the backward pass would run on a thread of autograd's, out of sight.
        with figures.no_collection(), torch.autograd.set_multithreading_enabled(False):
            return observe(self.call)

    @cached_property
    def _counts(self) -> tuple[int, counting.Operators]:
        """Python calls and operators, always counted together so that their order is fixed."""
        calls, operators = self._observed(counting.python_calls), counting.Operators()
        self._observed(operators.watch)
        return calls, operators

    @_count("calls")
    def track_python_calls(self, *_: Any) -> int:
        """The Python functions that one call runs."""
        return self._counts[0]

    @_count("calls")
    def track_operator_calls(self, *_: Any) -> int:
        """The torch operators that one call runs."""
        return self._counts[1].calls

    @_count("bytes")
    def track_allocated_bytes(self, *_: Any) -> int:
        """The bytes of all tensors that one call allocates."""
        return self._counts[1].allocated

    @_count("bytes", judged="exact", floor=1000)
    def track_peak_tensor_bytes(self, *_: Any) -> int:
        """The most that the call's own tensors hold at one time."""
        return self._counts[1].peak

    @figures.attributes(unit="calls", judged="exact", floor=100)
    def track_calls_at_size(self, *_: Any) -> int:
        """The Python functions and torch operators that one call runs, with one axis larger."""
        return self._counts[0] + self._counts[1].calls

    @figures.attributes(unit="bytes", judged="exact", floor=10_000)
    def track_bytes_at_size(self, *_: Any) -> int:
        """The bytes of all tensors that one call allocates, with one axis larger."""
        return self._counts[1].allocated

    @_count("syncs", judged="limit")
    def track_host_syncs(self, *_: Any) -> float:
        """How often one call makes the host wait for the GPU.

        A CPU case counts that without a GPU, by running its CUDA twin on a pretend one.
        """
        try:
            return sum(site["calls"] for site in self.host_sync_sites())
        except Skip as reason:
            print(f"track_host_syncs: {reason}")
            return math.nan

    @_count("launches")
    def track_kernel_launches(self, *_: Any) -> float:
        """The kernels that one call launches. NaN where torch's profiler sees no kernels."""
        if not gpu_activity.has_profiler():
            return math.nan
        return self._observed(gpu_activity.kernel_launches)

    @_count("seconds", judged="sampled", floor=1e-5, setup=gpu_activity.require_profiler)
    def track_gpu_busy_time(self, *_: Any) -> float:
        """The time in which the GPU runs the kernels and copies of one call: a median of five."""
        return statistics.median(self._observed(gpu_activity.busy_seconds) for _call in range(5))

    @_count("bytes", judged="exact", floor=1000)
    def track_gpu_peak_bytes(self, *_: Any) -> float:
        """The most that one call adds in torch's CUDA allocator, which leaves out the context."""
        return self._observed(gpu_activity.peak_bytes)

    def host_sync_sites(self) -> host_syncs.Sites:
        """The `name`, `function`, `file`, `line` and `calls` of each wait, most frequent first.

        A CPU case builds its CUDA twin on the pretend GPU, and raises Skip if that fails.
        """
        if self.device == "cuda":
            return self._observed(lambda _: host_syncs.on_gpu(self._work))
        return host_syncs.on_pretend_gpu(self._cuda_twin)

    @contextmanager
    def _cuda_twin(self) -> Iterator[Callable[[], Any]]:
        twin = type(self)()
        vars(twin).update({k: v for k, v in vars(self).items() if k in second_size.axes(self)})
        twin.setup(*("cuda" if value == "cpu" else value for value in self._built_for or ()))
        with twin.cleanup, torch.compiler.set_stance("force_eager"):
            twin.renew()
            _seed()
            yield twin._work


class FreshWorkload(Workload):
    """For a call that uses up its subject. `build` returns a function of one `fresh()` object."""

    number = 1
    # asv's own warm-up would call twice without a setup in between.
    warmup_time = 0
    repeat = (10, 40, 1.0)

    fresh: Callable[[], Any]

    def setup(self, *params: Any) -> None:
        super().setup(*params)
        self.renew()

    def renew(self) -> None:
        # Holding the subject until here keeps its destruction out of the timing too.
        self._subject = None
        self._subject = self.fresh()
        self._used = False
        devices.synchronise(self.device)

    def _bind(self, work: Call) -> Callable[[], Any]:
        def once() -> Any:
            if self._used:
                raise RuntimeError("This case needs a setup before each call: keep number at 1")
            self._used = True
            return work(self._subject)

        return once

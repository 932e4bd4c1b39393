"""A pretend CUDA device, which computes on the CPU and knows which tensors would be on the GPU.

A storage that is asked for on CUDA is made on the CPU and marked. Operators hand the mark on to
their results, and a marked tensor reports `cuda:0`, so TorchRL takes its CUDA paths with real
values. The rules below are facts about torch's operators: none is about a benchmark.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch
from torch._C import _functorch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .counting import memmaps_under_dispatch
from .dispatch import tensors_in

_MARK = "_on_pretend_gpu"
_PROPERTIES = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False}
_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
_TO_PYTHON = {"tolist", "numpy", "__array__"}
# torch.nn.utils.rnn keeps lengths on the host: they are the second result of these.
_PACKING = {"_pack_padded_sequence", "_pad_packed_sequence"}
_MOVES = {"to", "cuda", "cpu", "type_as"}
_SPECIAL = {
    *(*_PROPERTIES, *_FROM_DATA, *_TO_PYTHON, *_PACKING, *_MOVES),
    *("_parse_to", "pin_memory", "one_hot"),
}
"""Any other function without options runs as it is."""
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index_put"}
# Their CUDA kernels read an argument or a status on the host, and torch has no tag for that.
_READ_ON_HOST = {
    *("masked_fill.Tensor", "masked_fill_.Tensor"),
    *("index_fill.int_Tensor", "index_fill_.int_Tensor"),
    *("normal.Tensor_Tensor", "normal.float_Tensor"),
    "_linalg_check_errors.default",
}


class MixedDevices(RuntimeError):
    """Code that a real GPU would refuse."""


def _storage(tensor: Any) -> Any:
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    if type(tensor) is torch.Tensor:
        return tensor.untyped_storage() if tensor.layout is torch.strided else None
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.layout is torch.strided else None


def _on_gpu(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and getattr(_storage(tensor), _MARK, False)


def _mark(storage: Any, on_gpu: bool) -> None:
    if storage is not None and storage.device.type == "cpu":
        setattr(storage, _MARK, on_gpu)


def _is_gpu(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type == "cuda"


class NamingMode(TorchFunctionMode):
    """Knows the name of the torch function that is running, such as `item` or `__bool__`."""

    running = ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for kind in types:
            if not issubclass(kind, torch.Tensor):
                # A tensordict handles it, and the functions that it calls come back here.
                return NotImplemented
        name = getattr(func, "__name__", "")
        self.running = func.__self__.__name__ if name == "__get__" else name
        return self.run(func, args, kwargs or {})

    def run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)


class _Functions(NamingMode):
    """Turns requests for CUDA into requests for the CPU, and handles copies between the two."""

    def __init__(self, on_sync: Callable[[str], None], strict: bool) -> None:
        super().__init__()
        self._on_sync, self._strict = on_sync, strict
        self.asked_for_gpu: bool | None = None
        """What the running function's `device` argument says, if it has one."""
        self._given: Any = ()

    @property
    def given_gpu(self) -> bool:
        """Whether any of the running function's tensors is on the GPU. Few need to know."""
        return any(map(_on_gpu, tensors_in(self._given)))

    def sync(self) -> None:
        self._on_sync(self.running)

    def refuse(self, reason: str) -> None:
        if self._strict:
            raise MixedDevices(reason)

    def run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = self.running
        if name not in _SPECIAL and not kwargs:
            self._given, self.asked_for_gpu = args, None
            return func(*args)
        if name in _PROPERTIES:
            on_gpu = args and _on_gpu(args[0])
            return _PROPERTIES[name] if on_gpu else func(*args, **kwargs)
        if name in _MOVES:
            return self._move(func, args, kwargs)
        if name == "_parse_to":
            return func(*args, **kwargs)
        if name == "pin_memory":
            return args[0]
        self._given, self.asked_for_gpu = (args, kwargs), None
        if kwargs.get("device") is not None:
            self.asked_for_gpu = _is_gpu(kwargs["device"])
            kwargs = kwargs | {"device": "cpu"} if self.asked_for_gpu else kwargs
        if kwargs.get("pin_memory"):
            kwargs = kwargs | {"pin_memory": False}
        if name in _FROM_DATA:
            return self._from_data(func, args, kwargs)
        if name in _TO_PYTHON and self.given_gpu:
            if name != "tolist" and not kwargs.get("force"):
                self.refuse("A CUDA tensor cannot be converted to numpy")
            self.sync()
        if name == "one_hot" and self.given_gpu:
            return self._one_hot(*args, **kwargs)
        result = func(*args, **kwargs)
        if name in _PACKING:
            _mark(_storage(result[1]), False)
        return result

    def _one_hot(self, tensor: Any, num_classes: int = -1) -> Any:
        """As on CUDA, without the CPU's checks of the range."""
        classes = int(tensor.max()) + 1 if num_classes == -1 else num_classes
        return tensor.new_zeros(*tensor.shape, classes).scatter_(-1, tensor.unsqueeze(-1), 1)

    def _move(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tensor, name = args[0], self.running
        options = {key: kwargs[key] for key in ("copy", "memory_format") if key in kwargs}
        if name in ("cuda", "cpu"):
            to_gpu, dtype, non_blocking = name == "cuda", None, kwargs.get("non_blocking", False)
        else:
            rest = {key: value for key, value in kwargs.items() if key not in options}
            device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args[1:4], **rest)
            if device is not None and device.type == "meta":
                return func(*args, **kwargs)
            like = tensors_in(args[1:], kwargs) or ([tensor] if device is None else [])
            to_gpu = _on_gpu(like[0]) if like else _is_gpu(device)
        crosses = to_gpu != _on_gpu(tensor)
        if crosses and not non_blocking and all(tensor.size()):
            self.sync()
        self.asked_for_gpu = to_gpu
        options["copy"] = crosses or options.get("copy", False)
        return torch.Tensor.to(tensor, "cpu", dtype or tensor.dtype, **options)

    def _from_data(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        method = self.running == "new_tensor"
        data = args[method] if len(args) > method else kwargs.get("data", kwargs.get("obj"))
        from_gpu = _on_gpu(data)
        to_gpu = self.asked_for_gpu
        if to_gpu is None:
            to_gpu = _on_gpu(args[0]) if method else from_gpu
        if not isinstance(data, torch.Tensor):
            for _ in filter(_on_gpu, tensors_in(data)):
                self.sync()
        self.asked_for_gpu = from_gpu
        result = func(*args, **kwargs)
        if to_gpu == from_gpu:
            return result
        if result.numel():
            self.sync()
        self.asked_for_gpu = to_gpu
        # The result may share the memory of an array or a tensor.
        return result.detach().clone().requires_grad_() if _is_leaf(result) else result.clone()


def _is_leaf(tensor: Any) -> bool:
    return bool(tensor.requires_grad and tensor.is_leaf)


@functools.cache
def _writes(operator: Any) -> bool:
    return bool(operator._schema.is_mutable)


@functools.cache
def _may_wait(operator: Any) -> bool:
    """Whether the operator can wait for the GPU even if all its tensors are there."""
    tags = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
    name = operator.__name__
    return (
        name.partition(".")[0] in _INDEXING
        or name in _READ_ON_HOST
        or bool(tags & {*operator.tags})
    )


class _Operators(TorchDispatchMode):
    """Marks results, refuses mixed devices, and finds the operators that wait for the GPU."""

    def __init__(self, functions: _Functions) -> None:
        super().__init__()
        self._functions = functions

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, so torch need not turn its compiler off for each operator."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Some C++ entry points reach an operator without leaving the function mode.
        with torch._C.DisableTorchFunction():
            return self._run(func, args, kwargs or {})

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        functions, inputs = self._functions, tensors_in(*args, *kwargs.values())
        storages = list(map(_storage, inputs))
        marks = [getattr(storage, _MARK, False) for storage in storages]
        to_gpu = any(marks)
        if to_gpu and (_may_wait(func) or not all(marks)):
            for _ in range(self._syncs(func, args, kwargs, inputs)):
                functions.sync()
        if functions.asked_for_gpu is not None:
            to_gpu = functions.asked_for_gpu
        elif not inputs:
            # A composite operator makes its temporaries where its arguments are.
            to_gpu = functions.given_gpu
        result = func(*args, **kwargs)
        # Taken again: an operator may give its argument another storage.
        given = set(map(id, map(_storage, inputs) if _writes(func) else storages))
        for storage in map(_storage, tensors_in(result)):
            if id(storage) not in given:
                _mark(storage, to_gpu)
        return result

    def _syncs(self, func: Any, args: Any, kwargs: dict[str, Any], inputs: list[Any]) -> int:
        """How often an operator with an argument on the GPU waits for it."""
        name = func.__name__.partition(".")[0]
        if name in ("copy_", "_foreach_copy_"):
            non_blocking = args[2] if len(args) > 2 else kwargs.get("non_blocking", False)
            pairs = zip(tree_leaves(args[0]), tree_leaves(args[1]), strict=True)
            crossing = sum(_on_gpu(to) != _on_gpu(source) for to, source in pairs if to.numel())
            return 0 if non_blocking else crossing
        if name in _INDEXING:
            return self._indexing_syncs(name, *args[:3])
        on_host = [tensor for tensor in inputs if not _on_gpu(tensor) and not tensor.is_meta]
        # A host tensor without dimensions passes as a number, unless it is written to.
        written = tensors_in(args[0]) if _writes(func) else []
        mixed = any(t.dim() and t.numel() for t in on_host) or not all(map(_on_gpu, written))
        if mixed and not name.startswith("_pack_padded_sequence"):
            self._functions.refuse(f"{func} got tensors on both cuda:0 and the CPU")
        if func.__name__ in _READ_ON_HOST:
            return _on_gpu(inputs[-1])
        if torch.Tag.dynamic_output_shape in func.tags:
            return kwargs.get("output_size") is None
        return torch.Tag.data_dependent_output in func.tags

    def _indexing_syncs(self, name: str, tensor: Any, indices: Any, value: Any = None) -> int:
        """A mask's `nonzero` waits, and so does the upload of each host index or value."""
        indices = tensors_in(indices)
        if not _on_gpu(tensor):
            # Only an assignment fetches its indices, and a single value, from the GPU.
            if value is None or (_on_gpu(value) and value.dim()):
                self._functions.refuse(f"{name} of a CPU tensor got indices or values on cuda:0")
            return sum(map(_on_gpu, [*indices, value]))
        masks = [index for index in indices if index.dtype in (torch.bool, torch.uint8)]
        uploads = [index for index in indices if not _on_gpu(index) and index.numel()]
        host_value = value is not None and not _on_gpu(value)
        if host_value and value.numel() == 1 and len(masks) == len(indices) == 1 and not uploads:
            return 0  # torch turns this into masked_fill.
        if host_value and value.dim():
            self._functions.refuse(f"{name} of a CUDA tensor got values on the CPU")
        return sum(map(_on_gpu, masks)) + len(uploads) + host_value


def _cuda_functions(on_sync: Callable[[str], None]) -> dict[str, Any]:
    """What stands in for `torch.cuda`."""

    def nothing(*_: Any, **__: Any) -> None:
        pass

    class Event:
        __init__ = record = wait = nothing

        def elapsed_time(self, end: Any) -> float:
            return 0

        def query(self) -> bool:
            return True

        def synchronize(self) -> None:
            on_sync(f"cuda.{type(self).__name__}.synchronize")

    class Stream(Event):
        wait_event = wait_stream = nothing

        def record_event(self, event: Any = None) -> Any:
            return event or Event()

    return {
        "Event": Event,
        "Stream": Stream,
        "synchronize": lambda device=None: on_sync("cuda.synchronize"),
        **dict.fromkeys(["current_stream", "default_stream"], lambda device=None: Stream()),
        "stream": nullcontext,
        "device": nullcontext,
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        **dict.fromkeys(["set_rng_state", "set_rng_state_all", "manual_seed_all"], nothing),
        **dict.fromkeys(["set_device", "empty_cache"], nothing),
    }


def _accelerator_functions(cuda: dict[str, Any]) -> dict[str, Any]:
    """What stands in for `torch.accelerator`. torch itself sees none, or it would call a driver."""

    def is_for_torch() -> bool:
        return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0] == "torch"

    return {
        "is_available": lambda: not is_for_torch(),
        "current_accelerator": lambda *_, **__: None if is_for_torch() else torch.device("cuda"),
        "current_device_index": cuda["current_device"],
        **{name: cuda[name] for name in ("device_count", "current_stream", "synchronize")},
    }


@contextmanager
def pretend_gpu(
    on_sync: Callable[[str], None] = lambda name: None, strict: bool = False
) -> Iterator[None]:
    """Makes "cuda" usable on this thread. Compiled code runs eagerly.

    `on_sync` gets the name of each function that would wait for the GPU. With `strict`, what a GPU
    would refuse raises MixedDevices. TorchRL caches tensors, so use a process of its own.
    """
    functions = _Functions(on_sync, strict)
    with ExitStack() as stack:
        cuda = _cuda_functions(on_sync)
        stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        stack.enter_context(mock.patch.multiple(torch.accelerator, **_accelerator_functions(cuda)))
        stack.enter_context(mock.patch("torch.Tensor.record_stream", lambda *_: None))
        # A CUDA build of torch would otherwise turn to cuDNN.
        stack.enter_context(mock.patch("torch.backends.cudnn.is_acceptable", lambda _: False))
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(memmaps_under_dispatch())
        stack.enter_context(functions)
        stack.enter_context(_Operators(functions))
        yield

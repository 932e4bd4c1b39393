"""Runs compiled code eagerly under a trace: compiling would hide its calls, and takes long."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .trace_hook import CALLS, COMPILER, SET_UP, Hook


def install(hook: Hook) -> None:
    torch: Any = sys.modules["torch"]
    real_compile, set_stance = torch.compile, torch.compiler.set_stance

    def compile_(function: Any = None, **options: Any) -> Any:
        # Operators such as `scan` need the compiler even in eager code, to find their closures.
        if sys._getframe(1).f_globals["__name__"].startswith("torch._higher_order_ops"):
            return set_stance("default")(real_compile(function, **options))
        wrap = functools.partial(_as_if_compiled, hook)
        return wrap if function is None else wrap(function)

    set_stance("force_eager")
    torch.compiler.set_stance = lambda *_, **__: contextlib.nullcontext()
    torch.compile = compile_


def _as_if_compiled(hook: Hook, function: Callable[..., Any]) -> Callable[..., Any]:
    """Has the first call of each phase take the branches that only the compiler takes."""
    is_module, phases = hasattr(function, "forward"), set[int]()
    run = function.forward if is_module else function  # type: ignore[attr-defined]

    @functools.wraps(run)
    def call(*args: Any, **options: Any) -> Any:
        is_timed = (phase := hook.phase) == CALLS
        if phase not in phases:
            phases.add(phase)
            # Such a branch need not work outside the compiler.
            traced = hook.in_phase(CALLS if is_timed else COMPILER)
            with contextlib.suppress(Exception), traced, _compiling():
                return run(*args, **options)
        # The eager branches are not in the compiled code, so its timing leaves them out.
        with hook.in_phase(SET_UP if is_timed else phase):
            return run(*args, **options)

    if is_module:
        vars(function)["forward"] = call
    return function if is_module else call


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    compiler = sys.modules["torch"].compiler
    tests = [getattr(compiler, name) for name in ("is_compiling", "is_dynamo_compiling")]
    codes = [test.__code__ for test in tests]
    try:
        for test in tests:
            test.__code__ = (lambda: True).__code__
        yield
    finally:
        for test, code in zip(tests, codes, strict=True):
            test.__code__ = code

"""Runs a call's lazy result to its end: a coroutine, a generator or an asynchronous generator."""

import asyncio
import functools
import inspect
import itertools
from collections import deque
from collections.abc import AsyncIterator, Callable
from types import GeneratorType
from typing import Any

_ITERATORS = GeneratorType, map, filter, zip, enumerate, itertools.starmap, itertools.islice


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """The process's one event loop. A set-up's queues and tasks work only in their own loop."""
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop


async def _exhaust(items: AsyncIterator[object]) -> None:
    async for _ in items:
        pass


def _is_lazy(result: object) -> bool:
    return (
        inspect.isawaitable(result) or isinstance(result, _ITERATORS) or inspect.isasyncgen(result)
    )


def _finish(result: Any) -> Any:
    if isinstance(result, _ITERATORS):
        return deque(result, maxlen=0)
    if inspect.isasyncgen(result):
        result = _exhaust(result)
    if not inspect.isawaitable(result):
        return result
    if asyncio.events._get_running_loop():
        raise RuntimeError("A coroutine cannot be timed inside a running loop. Use a plain test.")
    loop = result.get_loop() if asyncio.isfuture(result) else _loop()
    return loop.run_until_complete(result)


def awaited(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function to await its result. A generator is returned as it is, not exhausted."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        return _finish(result) if inspect.isawaitable(result) else result

    return call


class Finisher:
    """Wraps one benchmark's calls to finish lazy results, until a call returns a plain result."""

    def __init__(self) -> None:
        self._needed = True

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            result = function(*arguments)
            self._needed = _is_lazy(result)
            return _finish(result)

        return call if self._needed else function

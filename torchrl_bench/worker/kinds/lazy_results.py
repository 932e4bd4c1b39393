"""Runs what a call only promises: a coroutine, a generator or an asynchronous one."""

import asyncio
import functools
import inspect
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the process, since a set-up's queues and tasks belong to the loop that made them."""
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop


async def _exhaust(items: AsyncIterator[object]) -> None:
    async for _ in items:
        pass


def _is_lazy(result: object) -> bool:
    return inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result)


def _finish(result: Any) -> Any:
    if inspect.isgenerator(result):
        return deque(result, maxlen=0)
    if inspect.isasyncgen(result):
        result = _exhaust(result)
    if not inspect.isawaitable(result):
        return result
    loop = result.get_loop() if asyncio.isfuture(result) else _loop()
    return loop.run_until_complete(result)


def awaited(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose result counts, and may be a generator."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        return _finish(result) if inspect.isawaitable(result) else result

    return call


class Finisher:
    """Wraps the calls of one benchmark, until the first has shown that it needs no wrapper."""

    def __init__(self) -> None:
        self._needed = True

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            result = function(*arguments)
            self._needed = _is_lazy(result)
            return _finish(result)

        return call if self._needed else function

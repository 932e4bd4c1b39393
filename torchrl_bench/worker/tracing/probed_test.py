"""Runs one of the repository's tests, to see how long it takes and which lines it runs."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import pytest

from ..instruments.clock import Stopwatch
from ..kinds import held_session
from . import recording

__tracebackhide__ = True
COMPILES = "It compiles, which takes too long. To time it, use --suite FILE."


class Probe(NamedTuple):
    seconds: float
    """About what one call takes."""
    concurrent: bool
    """Whether it works on other threads or in children."""
    trace: recording.Trace | None


class _Probed(held_session.Collected):
    """Traces a second call, since a timing leaves out the fixtures and the first call too."""

    found: Probe

    def __init__(self, request: recording.Request) -> None:
        super().__init__(request.asv_id)
        self.request = request
        # Only the error is shown, and a traceback would parse each file that it passes through.
        self._item.config.option.tbstyle = "line"

    def _take_turns(self, next_round: Callable[[], Callable[[], Any]], *_: int, **__: int) -> None:
        if self._called:
            return
        first = Stopwatch(False).time(lambda: self._finishing(next_round()), 1)
        trace = recording.of_call(self._finishing(next_round()), self.request)
        seconds = min(first.seconds, trace.seconds[1]) if trace else first.seconds
        self.found = Probe(seconds, first.elsewhere > first.seconds / 100, trace)
        self._called = True


def listing() -> held_session.Listing:
    """Asked of the template, which thus imports the tracer once for all its forks."""
    return held_session.listing()


def probe(request: recording.Request, may_compile: bool) -> Probe:
    """Raises if the test skips or fails."""
    test = _Probed(request)
    if not may_compile:
        _skip_at_compiling()
    test._run_test()
    return test.found


def _skip_at_compiling() -> None:
    """Makes the test skip as soon as it starts to compile.

    The compiler's own callbacks would not do: a reset drops them, and an export calls none.
    """
    # These are torch's internals. If they have moved, the test runs into its time limit.
    with contextlib.suppress(KeyError, AttributeError):
        graph, own = sys.modules["torch._dynamo.output_graph"].OutputGraph, os.getpid()
        begin = graph.__init__

        def skipping(*arguments: Any, **options: Any) -> None:
            if os.getpid() == own:
                pytest.skip(COMPILES)
            begin(*arguments, **options)

        graph.__init__ = skipping

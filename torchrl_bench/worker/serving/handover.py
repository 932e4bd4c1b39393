"""Answers the tool's requests from inside a user's code, or in a fork."""

import contextlib
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Callable
from typing import Any, NoReturn

from ..support.probes import descendants
from . import server

Request = Callable[[], Any]
Finish = Callable[[Request], NoReturn]
"""Ends a fork from anywhere, with the request's result or error."""


def serve_here(answer: object, until: object, run: Callable[[Request], Any] | None = None) -> None:
    """Answers the pending request, and all later ones up to a call of the function `until`.

    The caller's stack stays as it is, and with it each `no_grad` or other thread-local mode.
    The tool reads the pending request's eventual result as the reply to `until`.
    """
    try:
        server.answer(lambda: answer)
        while (request := server.receive()).func is not until:
            server.answer((lambda: run(request)) if run else request)
    except (EOFError, ConnectionError):
        os._exit(0)


def in_fork(work: Callable[[Finish], object]) -> Any:
    """The result of `work` in a copy of this process, or of what it gives to its `Finish`."""
    with tempfile.TemporaryFile() as file:

        def finish(request: Request) -> NoReturn:
            try:
                file.write(server.pickled_reply(request))
                for stream in file, sys.stdout, sys.stderr:
                    stream.flush()
                for pid in descendants(os.getpid()):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGTERM)
            finally:
                os._exit(0)

        sys.stdout.flush()
        if (child := os.fork()) == 0:
            finish(lambda: work(finish))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        file.seek(0)
        try:
            reply: server.Reply = pickle.load(file)
        except EOFError:
            how = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
            raise server.Failure(f"The process died ({how}).") from None
    if reply.error:
        raise server.Failure(reply.error)
    return reply.value

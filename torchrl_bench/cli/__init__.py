"""The `torchrl-bench` command."""

import argparse
import contextlib
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace

from ..base import garbage, limits, settings
from ..base.errors import ERROR, INTERRUPTED, BenchError, explain
from ..base.settings import Settings
from .commands import Commands

_OVERRIDES = ("repo", "profile", "python", "offline", "suite", "script")
_NEVER_BLANK = (
    *("profile", "python", "offline", "suite", "script"),
    *("head", "accept", "bench", "budget", "report"),
)
_ON_ANY_SYSTEM = ("list", "show", "export", "publish", "merge", "lock", "releases", "clean", "asv")
"""The commands that do not need Linux. For `asv`, the plugin checks each of asv's commands."""


def _parser() -> argparse.ArgumentParser:
    from . import (
        bisect,
        calibrate,
        coverage,
        figures,
        gate,
        github,
        history,
        machine,
        merge,
        prepare,
        profile,
        suite,
    )

    commands = Commands()
    for module in (
        gate,
        history,
        bisect,
        figures,
        profile,
        merge,
        suite,
        coverage,
        machine,
        prepare,
        calibrate,
        github,
    ):
        module.register(commands)
    return commands.parser()


def _refuse_blanks(args: argparse.Namespace) -> None:
    """A blank is most likely an unset shell variable, and would measure or accept other cases."""
    for name in _NEVER_BLANK:
        given = getattr(args, name, None)
        texts = [given] if isinstance(given, str) else given or ()
        if not all(map(str.strip, texts)):
            shown = "HEAD" if name == "head" else f"--{name}"
            raise BenchError(f"{shown} is empty. Give it a value, or leave it out.")


def _run(argv: Sequence[str] | None, inherited: Settings | None) -> int:
    from ..environments import variant
    from ..process.processes import ProcessFailure
    from ..project import variants
    from . import suite

    args = _parser().parse_args(argv)
    if args.command not in _ON_ANY_SYSTEM:
        limits.check_linux()
    if args.run not in (suite.run_asv, suite.publish):
        logging.basicConfig(level=logging.WARNING, format="%(message)s")
        logging.getLogger("torchrl_bench").setLevel(logging.INFO)
    typed = {name: value for name, value in vars(args).items() if name in _OVERRIDES}
    _refuse_blanks(args)
    if "jobs" in args:
        typed["jobs"] = settings.jobs(args.jobs, "--jobs")
    args.settings = replace(inherited or settings.current(), **typed)
    if getattr(args, "requirements", None):
        args.settings = variants.applied(
            args.settings, variant.parse("", None, args.requirements), ""
        )
    try:
        return int(args.run(args))
    except ProcessFailure as failure:
        raise BenchError(str(failure)) from None


def _complain(message: str) -> None:
    """Writes to stderr unbuffered, so that a closed pipe cannot change the exit code."""
    with contextlib.suppress(BrokenPipeError):
        os.write(2, f"{message}\n".encode(errors="replace"))


def main(argv: Sequence[str] | None = None, inherited: Settings | None = None) -> int:
    """Flags override the inherited settings, which by default are the environment's.

    The commands are imported inside the `try`, so that a broken install exits 2 as well.
    """
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    garbage.collect_rarely()
    try:
        if argv is None and sys.platform == "linux" and sys.argv[1:2] == ["gate"]:
            from ..process import head_start

            head_start.guess()
        return _run(argv, inherited)
    except (BenchError, OSError) as error:
        _complain(f"torchrl-bench: {explain(error)}")
        return ERROR
    except KeyboardInterrupt:
        _complain("torchrl-bench: interrupted")
        return INTERRUPTED
    except Exception:
        # Python would exit 1, which here means a result such as a regression.
        _complain(f"A bug in torchrl-bench:\n{traceback.format_exc()}")
        return ERROR

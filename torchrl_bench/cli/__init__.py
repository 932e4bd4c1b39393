"""The `torchrl-bench` command."""

import argparse
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace

from ..base import settings
from ..base.errors import ERROR, INTERRUPTED, BenchError, explain
from ..base.settings import Settings
from ..process.processes import ProcessFailure
from . import calibrate, gate, github, history, machine, merge, prepare, suite

_OVERRIDES = ("repo", "profile", "python", "offline")


def _parser() -> argparse.ArgumentParser:
    # Accepted before the command and after it.
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument(
        "--repo", metavar="PATH_OR_URL", help="a TorchRL clone or fork, or `releases`"
    )
    shared.add_argument("--profile", choices=settings.PROFILES, help="which cases (default: gate)")
    shared.add_argument("--python", metavar="PATH", help="use this environment's torch")
    shared.add_argument("--offline", metavar="DIR", help="install from what `prepare` filled")
    parser = argparse.ArgumentParser(
        "torchrl-bench", description="Continuous benchmarks for TorchRL.", parents=[shared]
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=[shared])

    for module in gate, history, merge, suite, machine, prepare, calibrate, github:
        module.register(add)
    return parser


def main(argv: Sequence[str] | None = None, inherited: Settings | None = None) -> int:
    """Flags override the inherited settings, which by default are the environment's."""
    args = _parser().parse_args(argv)
    if args.run not in (suite.run_asv, suite.publish):
        logging.basicConfig(level=logging.WARNING, format="%(message)s")
        logging.getLogger("torchrl_bench").setLevel(logging.INFO)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    try:
        typed = {name: value for name, value in vars(args).items() if name in _OVERRIDES}
        args.settings = replace(inherited or settings.current(), **typed)
        return int(args.run(args))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (BenchError, OSError, ProcessFailure) as error:
        print(f"torchrl-bench: {explain(error)}", file=sys.stderr)
        return ERROR
    except KeyboardInterrupt:
        print("torchrl-bench: interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception:
        # Python would exit 1, which here means a finding.
        print(f"A bug in torchrl-bench:\n{traceback.format_exc()}", file=sys.stderr)
        return ERROR

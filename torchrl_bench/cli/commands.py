"""What the commands have in common: their groups in `--help`, and the options that they share."""

import argparse
from collections.abc import Collection
from typing import Any

from ..base import settings

MEASURE, READ, SET_UP, FOR_CI = GROUPS = "measure", "read results", "set up", "for CI"

_SHARED: dict[str, dict[str, Any]] = {
    "repo": {"metavar": "PATH_OR_URL", "help": "a TorchRL clone or fork, or `releases`"},
    "profile": {"choices": settings.PROFILES, "help": "which cases"},
    "python": {"metavar": "PATH", "help": "use this environment's torch"},
    "offline": {"metavar": "DIR", "help": "install from what `prepare` filled"},
    "suite": {"metavar": "PATH", "help": "your asv or pytest-benchmark benchmarks"},
    "script": {"metavar": "'FILE ARGS'", "help": "your script, in place of the cases"},
    "jobs": {"metavar": "N", "help": "cases at once (default: one for each core)"},
}
ALL = tuple(_SHARED)
OF_RESULTS = ("repo", "suite", "script")
"""The options that say whose stored results are meant."""


def _add_shared(parser: argparse.ArgumentParser, shown: Collection[str]) -> None:
    """Adds the shared options. All are accepted everywhere, but `--help` lists only `shown`."""
    for name, how in _SHARED.items():
        hidden: dict[str, Any] = {} if name in shown else {"help": argparse.SUPPRESS}
        parser.add_argument(f"--{name}", default=argparse.SUPPRESS, **how | hidden)


class Commands:
    def __init__(self) -> None:
        self._parser = argparse.ArgumentParser(
            "torchrl-bench",
            usage="%(prog)s COMMAND [options]",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            epilog="`torchrl-bench COMMAND --help` gives a command's options and exit codes.",
        )
        _add_shared(self._parser, ())
        self._subparsers = self._parser.add_subparsers(
            required=True, metavar="COMMAND", help=argparse.SUPPRESS, prog="torchrl-bench"
        )
        self._groups: dict[str, list[str]] = {group: [] for group in GROUPS}

    def add(
        self,
        name: str,
        group: str,
        summary: str,
        shared: Collection[str] = (),
        exits: str = "0: done. 2: an error.",
    ) -> argparse.ArgumentParser:
        """`shared` names the shared options that apply to the command."""
        self._groups[group].append(f"  {name:11}{summary}")
        parser = self._subparsers.add_parser(
            name, description=summary, epilog=f"Exit codes. {exits} 130: interrupted."
        )
        parser.set_defaults(command=name)
        _add_shared(parser, shared)
        return parser

    def parser(self) -> argparse.ArgumentParser:
        groups = ("\n".join([f"{group}:", *lines]) for group, lines in self._groups.items())
        self._parser.description = "\n\n".join(["Continuous benchmarks for TorchRL.", *groups])
        return self._parser


def add_bench_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        *("-b", "--bench"),
        action="append",
        default=[],
        metavar="REGEX",
        help="only matching cases; takes a pasted name, a TorchRL class or test; may be repeated",
    )


def add_with_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--with",
        dest="requirements",
        action="append",
        default=[],
        metavar="REQ",
        help="torch==2.12.0, tensordict@PATH, 'numpy<2', ...; may be repeated",
    )


def profile_or_all(args: argparse.Namespace) -> str:
    """The profile that --profile names, or else "full", which has every case."""
    return str(args.settings.profile) if "profile" in args else "full"

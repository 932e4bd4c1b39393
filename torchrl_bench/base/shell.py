"""Runs other programs and turns their failures into errors that a user can read."""

import os
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from .errors import DISK_FULL, OUT_OF_SPACE, BenchError

# Failures that say nothing about the commit being built.
_MACHINE_FAULTS = {
    OUT_OF_SPACE: DISK_FULL,
    r"NewConnectionError|ProxyError|ConnectTimeoutError|ReadTimeoutError|SSLError": (
        "The package index is unreachable. Check the network and pip's configuration. Without "
        "a network, name a TorchRL clone with --repo and an environment that has torch with "
        "--python, or give --offline a folder that `torchrl-bench prepare` filled."
    ),
    r"Python\.h: No such file": "Python's headers are missing. Install them (python3-dev).",
    r"Killed signal terminated program": "The compiler was killed, probably for lack of memory.",
}
# Colour codes, control characters, and the marks that reverse the direction of text.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

# Reads a process group's id, and kills that group if its input ends before the line "done".
# SIGTERM comes first, so that ninja can end its compilers, which have groups of their own.
_WATCHDOG = """
read group && ! read done || exit
kill -TERM -$group
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 -$group || exit; sleep 0.1; done
kill -KILL -$group
"""


def printable(text: str) -> str:
    return _INVISIBLE.sub("", text)


def without_credentials(text: str) -> str:
    """Removes the user name and password, or token, from each HTTP URL in the text."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


def clean_environment() -> dict[str, str]:
    """The user's environment, without the variables that would redirect Python's imports or git."""
    of_python = ("PYTHONPATH", "PYTHONHOME", "PYTHONPYCACHEPREFIX")
    leaking = (*of_python, "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    return {name: value for name, value in os.environ.items() if name not in leaking}


def python_code(python: str | Path, code: str) -> list[str | Path]:
    """A command that runs code without the current folder on its path. `-P` needs Python 3.11."""
    return [python, "-c", f"import sys; sys.path[:] = filter(None, sys.path); {code}"]


def python_module(python: str | Path, module: str) -> list[str | Path]:
    """As `python -P -m module`."""
    run = "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
    return [*python_code(python, f"import runpy; {run}"), module]


def python_script(python: str | Path, script: Path) -> list[str | Path]:
    """As `python -P script`."""
    run = "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    return [*python_code(python, f"import runpy; {run}"), script]


def tail(text: str, lines: int = 25) -> str:
    return "\n".join(text.strip().splitlines()[-lines:])


def tethered(
    command: Sequence[str | Path],
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdout: IO[bytes] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Runs a command. If this process dies in any way, the command and its children are killed."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        bufsize=0,
        stdin=pipe,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        assert watchdog.stdin
        try:
            process = subprocess.Popen(
                command,
                stdin=pipe,
                stdout=stdout or pipe,
                stderr=pipe,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        except FileNotFoundError:
            message = f"{command[0]} was not found. Install it and put it on PATH."
            raise BenchError(message) from None
        try:
            watchdog.stdin.write(b"%d\n" % process.pid)
            output, errors = process.communicate(stdin)
            watchdog.stdin.write(b"done\n")
        finally:
            watchdog.stdin.close()
            process.wait()
    return subprocess.CompletedProcess(command, process.returncode, output or b"", errors)


def run(
    *command: str | Path,
    failure: str,
    error: type[BenchError] = BenchError,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdout: IO[bytes] | None = None,
) -> bytes:
    """Runs a command and returns its output, unless `stdout` is a file to write that to.

    If the command fails, the error's message begins with `failure`.
    """
    environment = clean_environment() | dict(env or {})
    done = tethered(command, stdin, environment, cwd, stdout)
    if done.returncode == 0:
        return done.stdout
    # The output may end up in a report, and git prints a URL's token when it asks for a password.
    output = without_credentials((done.stdout + done.stderr).decode(errors="replace"))
    if done.returncode == -signal.SIGKILL:
        raise BenchError(f"{failure}\nIt was killed, probably for lack of memory.")
    for pattern, remedy in _MACHINE_FAULTS.items():
        if re.search(pattern, output):
            raise BenchError(f"{remedy}\n{tail(output, 3)}")
    raise error(f"{failure}\n{tail(output)}")


def quoted_name(name: str) -> str:
    """Quotes a case's name for the shell, in the more readable double quotes if they are safe."""
    return f'"{name}"' if re.fullmatch(r"[\w.,()' =-]+", name) else shlex.quote(name)

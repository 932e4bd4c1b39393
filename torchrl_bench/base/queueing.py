"""A first come, first served queue of processes, with an estimate of the wait.

Each process has a ticket: a file named by its arrival time, and locked while the process lives. A
status file beside the ticket says how long such a command usually takes, and its current step.
"""

import fcntl
import json
import logging
import os
import shlex
import statistics
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from .shell import printable, without_credentials

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LINES = 0.2, 60
_RUNS_REMEMBERED = 9
_LONG = 30
"""A command that usually takes at least this many seconds prints its usual time when it starts."""


@dataclass
class Status:
    usual: float | None = None
    """The median duration, in seconds, of the latest similar commands on this machine."""
    started: float | None = None
    """The `time.monotonic()` at which its turn came."""
    step: str = ""


_own: dict[Path, Status] = {}
"""This process's tickets."""
_keeping: list[ExitStack] = []


def duration(seconds: float) -> str:
    """A rounded duration for an estimate, such as "45 s" or "3 min"."""
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def estimate(ahead: Sequence[Status], now: float) -> str:
    """A sentence on how long these commands will take. Only the first may have started."""
    left = [s.usual - (now - (s.started or now)) for s in ahead if s.usual is not None]
    known = [seconds for seconds in left if seconds > 0]
    if not known:
        return (
            "It is taking longer than usual."
            if left
            else "There is no earlier run to estimate the wait from."
        )
    least = "about" if len(known) == len(ahead) else "at least"
    return f"Going by earlier runs, the wait is {least} {duration(sum(known))}."


def tell(step: str) -> None:
    """Publishes this process's current step to the processes that wait for it."""
    for ticket, status in list(_own.items()):
        status.step = step
        _publish(ticket, status)


@contextmanager
def keeping_place() -> Iterator[None]:
    """Holds any turn taken in this block until it ends, so restarted work need not queue again."""
    with ExitStack() as turns:
        _keeping.append(turns)
        try:
            yield
        finally:
            _keeping.pop()


@contextmanager
def turn(folder: Path, activity: str) -> Iterator[None]:
    """Waits until all earlier processes have finished or died, and logs which one is first."""
    with ExitStack() as own:
        if not any(ticket.parent == folder for ticket in _own):
            (_keeping[0] if _keeping else own).enter_context(_turn(folder, activity))
        yield


@contextmanager
def _turn(folder: Path, activity: str) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    ticket = folder / f"{time.monotonic_ns():020}-{os.getpid()}.ticket"
    draft, record = ticket.with_suffix(".draft"), folder.with_name("durations") / _kind_of_command()
    earlier = _durations(record)
    with draft.open("w", encoding="utf-8", errors="replace") as stream:
        try:
            # Lock the ticket before it appears, or another process would remove it as stale.
            fcntl.flock(stream, fcntl.LOCK_EX)
            print(_description(), end="", file=stream, flush=True)
            status = _own[ticket] = Status(statistics.median(earlier) if earlier else None)
            _publish(ticket, status)
            draft.rename(ticket)
            _wait(ticket, activity)
            status.started = time.monotonic()
            _publish(ticket, status)
            if status.usual and status.usual >= _LONG:
                log.info("Commands like this one have taken about %s here", duration(status.usual))
            yield
            took = time.monotonic() - status.started
            with suppress(OSError):
                record.parent.mkdir(exist_ok=True)
                record.write_text(json.dumps([*_durations(record), took][-_RUNS_REMEMBERED:]))
        finally:
            _own.pop(ticket, None)
            _remove(ticket)


def _wait(ticket: Path, activity: str) -> None:
    told, last = None, 0.0
    while ahead := _ahead_of(ticket):
        first, holder = next(iter(ahead.items()))
        if first != told or time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            told, last, statuses = first, time.monotonic(), list(map(_status, ahead))
            more = f", and for {len(ahead) - 1} more in the queue" * (len(ahead) > 1)
            step = f" It is at: {printable(statuses[0].step)}." * bool(statuses[0].step)
            log.info(
                "Waiting for another process that is %s: %s%s.%s %s",
                *(activity, holder, more, step, estimate(statuses, last)),
            )
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _description() -> str:
    # The command is only displayed, so the quotes in a case's name need no escaping.
    words = (f'"{word}"' if "'" in word else shlex.quote(word) for word in sys.argv[1:])
    command = without_credentials(" ".join([Path(sys.argv[0]).name, *words]))
    return f"`{command}` (pid {os.getpid()}, since {time.strftime('%b %d %H:%M')})"


def _kind_of_command() -> str:
    """A key that is equal for commands that differ only in their commits, patterns and paths."""
    options = {word.partition("=")[0] for word in sys.argv[1:] if word.startswith("-")}
    name = next((word for word in sys.argv[1:] if word.isalpha()), "")
    return f"{zlib.crc32(os.fsencode(' '.join([name, *sorted(options)]))):08x}"


def _durations(record: Path) -> list[float]:
    with suppress(OSError, ValueError, TypeError):
        return list(map(float, json.loads(record.read_text())))
    return []


def _publish(ticket: Path, status: Status) -> None:
    with suppress(OSError):
        ticket.with_suffix(".status").write_text(json.dumps(asdict(status)))


def _status(ticket: Path) -> Status:
    """The ticket's status, or an empty status while its file is being written."""
    with suppress(OSError, ValueError, TypeError):
        return Status(**json.loads(ticket.with_suffix(".status").read_text()))
    return Status()


def _remove(ticket: Path) -> None:
    for file in ticket.with_suffix(".status"), ticket:
        file.unlink(missing_ok=True)


def _ahead_of(own: Path) -> dict[Path, str]:
    """The description on each earlier ticket, oldest first. Removes those of dead processes."""
    ahead = {}
    for ticket in sorted(file for file in own.parent.glob("*.ticket") if file < own):
        with suppress(FileNotFoundError), ticket.open(encoding="utf-8") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                ahead[ticket] = printable(stream.read())
            else:
                _remove(ticket)
    return ahead

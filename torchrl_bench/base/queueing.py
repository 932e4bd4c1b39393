"""A first come, first served queue of processes, which tells those that wait what to expect.

Each has a ticket: a file that is named by its time of arrival, and locked while the process lives.
A second file beside it says how long such a command usually takes, and how far it has come.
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
"""A command that usually takes so many seconds says so when it starts."""


@dataclass
class Status:
    usual: float | None = None
    """The median seconds of the last such commands on this machine."""
    started: float | None = None
    """The `time.monotonic()` at which its turn came."""
    step: str = ""


_own: dict[Path, Status] = {}
"""This process's tickets."""
_keeping: list[ExitStack] = []


def duration(seconds: float) -> str:
    """As roughly as an estimate deserves."""
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def estimate(ahead: Sequence[Status], now: float) -> str:
    """A sentence on how long these commands will take. Only the first may have started."""
    left = [s.usual - (now - (s.started or now)) for s in ahead if s.usual is not None]
    known = [seconds for seconds in left if seconds > 0]
    if not known:
        return "It is taking longer than usual." if left else "No earlier run says for how long."
    least = "about" if len(known) == len(ahead) else "at least"
    return f"Going by earlier runs, the wait is {least} {duration(sum(known))}."


def tell(step: str) -> None:
    """Lets those that wait for this process see what it is doing."""
    for ticket, status in list(_own.items()):
        status.step = step
        _publish(ticket, status)


@contextmanager
def keeping_place() -> Iterator[None]:
    """A turn that is taken within it lasts to its end, so work that starts again need not queue."""
    with ExitStack() as turns:
        _keeping.append(turns)
        try:
            yield
        finally:
            _keeping.pop()


@contextmanager
def turn(folder: Path, activity: str) -> Iterator[None]:
    """Waits until each process that came earlier has left or died, and names the first of them."""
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
            # Locked before it appears, or another process would remove it as a dead one's.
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
    # It is only read, so a case's name keeps its own quotes.
    words = (f'"{word}"' if "'" in word else shlex.quote(word) for word in sys.argv[1:])
    command = without_credentials(" ".join([Path(sys.argv[0]).name, *words]))
    return f"`{command}` (pid {os.getpid()}, since {time.strftime('%b %d %H:%M')})"


def _kind_of_command() -> str:
    """The same for commands that differ only in their commits, patterns and paths."""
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
    """An empty one if the file is just being written."""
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

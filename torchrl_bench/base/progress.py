"""Progress on standard error: a line for each step, and a bar or further lines with an estimate."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from . import queueing
from .shell import printable

_SECONDS_BETWEEN_LINES = 30


def counted(text: str, number: int) -> str:
    """Puts the number in place of `{}`. For 1, the next word that ends in "s" becomes singular."""
    return (re.sub(r"(\{\}.*?)s\b", r"\1", text) if number == 1 else text).format(number)


class Terminal(Console):
    def on_broken_pipe(self) -> None:
        """Discards further output. rich would exit with 1, the gate's code for a regression."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())

    def say(self, *lines: str) -> None:
        """Prints plain text. A closed pipe does not change the exit code."""
        self.out(printable("\n".join(lines)), highlight=False)


class Progress:
    def __init__(self) -> None:
        self._console = Terminal(stderr=True, highlight=False)
        self._started = time.monotonic()
        self._bar = rich.progress.Progress(
            console=self._console,
            transient=True,
            auto_refresh=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("")
        self._title, self._began, self._said = "", self._started, self._started

    def say(self, text: str) -> None:
        self._said = time.monotonic()
        queueing.tell(text)
        self._console.out(f"[{self._said - self._started:4.0f} s] {printable(text)}")

    @contextmanager
    def step(self, title: str, total: int) -> Iterator[None]:
        self.say(title)
        self._title = title
        self.start_again(total)
        if self._bar.disable:
            yield
        else:
            with self._bar:
                yield

    def start_again(self, total: int) -> None:
        """Resets the current step's count and time estimate, as when it has to repeat work."""
        self._began = time.monotonic()
        self._bar.reset(self._task, total=total)

    def advance(self) -> None:
        self._bar.update(self._task, advance=1, refresh=True)
        task, now = self._bar.tasks[0], time.monotonic()
        if now - self._said > _SECONDS_BETWEEN_LINES and task.remaining and task.remaining > 0:
            left = queueing.duration((now - self._began) * task.remaining / task.completed)
            self.say(
                f"{self._title}: {task.completed / (task.total or 1):.0%} done, about {left} left"
            )

"""What happens around every asv command: the settings apply, and our errors become asv's."""

import logging
from collections.abc import Callable
from typing import Any

from asv import util
from asv.commands import Command
from asv.machine import Machine
from asv.repo import NoSuchNameError

from ..base.errors import INTERRUPTED, BenchError, explain
from ..gate.outcome import EXIT_CODES
from ..process.processes import ProcessFailure
from . import continuous
from .environment import project_of
from .patching import wrap

log = logging.getLogger(__name__)

_WITHOUT_HISTORY = {"Machine", "Preview", "Quickstart", "Setup"}
_FETCHING = {"Continuous", "Find", "Profile", "Publish", "Run"}


def _fill_in(record: logging.LogRecord) -> bool:
    """asv's handler prints a message's template, not the message."""
    record.msg, record.args = record.getMessage(), None
    return True


def install() -> None:
    for handler in logging.getLogger().handlers:
        handler.addFilter(_fill_in)
    # asv silences its log while it builds, which is when a first run most needs to speak.
    logging.getLogger("torchrl_bench").setLevel(logging.INFO)
    for command in set(util.iter_subclasses(Command)):
        wrap(command, "run_from_conf_args", _around(command.__name__))


def _around(command: str) -> Callable[..., Any]:
    def run(original: Callable[..., Any], conf: Any, args: Any) -> Any:
        try:
            project = project_of(conf)
            if command == "Continuous" and not project.settings.stock_continuous:
                return continuous.run(conf, args)
            Machine.hardcoded_machine_name = project.settings.machine
            if command not in _WITHOUT_HISTORY:
                project.fetch = command in _FETCHING and not getattr(args, "no_pull", False)
                _ = project.history
            return original(conf, args)
        except (BenchError, OSError, ProcessFailure) as error:
            if command == "Continuous":
                # A UserError exits 1, which from the gate means a regression.
                log.error("%s", explain(error))
                return EXIT_CODES["error"]
            raise util.UserError(explain(error)) from None
        except KeyboardInterrupt:
            log.error("Interrupted")
            return INTERRUPTED
        except NoSuchNameError as error:
            raise util.UserError(f"{conf.repo} has no commit {error}.") from None

    return run

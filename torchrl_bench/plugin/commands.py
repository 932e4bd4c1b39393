"""Runs each asv command: applies the settings, and turns our errors into asv's."""

import functools
import logging
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from asv import util
from asv.commands import Command
from asv.machine import Machine
from asv.repo import NoSuchNameError

from ..base import limits
from ..base.errors import ERROR, INTERRUPTED, BenchError, explain
from ..process.processes import ProcessFailure
from . import continuous, find, machine, publish, reading, removing, run, stock
from .asv_environments import project_of
from .patching import wrap
from .repository import Clone

log = logging.getLogger(__name__)

_Handler = Callable[[Callable[[Any, Any], Any], Any, Any], Any]
"""Takes asv's own command, the config and the arguments. Returns the exit code, or None for 0."""
_HANDLERS: dict[str, _Handler] = {
    "Compare": reading.compare,
    "Continuous": stock.continuous,
    "Find": find.find,
    "Preview": publish.preview,
    "Profile": stock.profile,
    "Publish": publish.publish,
    "Rm": removing.rm,
    "Run": run.run,
    "Show": reading.show,
}
_WITHOUT_HISTORY = {"Machine", "Preview", "Quickstart", "Setup"}
_ON_ANY_SYSTEM = {"Compare", "GithubPages", "Machine", "Preview", "Publish", "Rm", "Show", "Update"}
_FETCHING = {"Continuous", "Find", "Profile", "Publish", "Run"}
_FOLLOWING_BRANCHES = {"GithubPages", "Publish", "Run"}
_NEEDING_A_MACHINE = {"Continuous", "Run", "Update"}


def install() -> None:
    for handler in logging.getLogger().handlers:
        handler.addFilter(_format_message)
    # asv silences its log while it builds, which would hide the progress of a first run.
    logging.getLogger("torchrl_bench").setLevel(logging.INFO)
    for command in Command.__subclasses__():
        wrap(command, "run_from_conf_args", functools.partial(_with_exit_code, command.__name__))


def _format_message(record: logging.LogRecord) -> bool:
    """Fills in a message's arguments, since asv's handler would print only the template."""
    record.msg, record.args = record.getMessage(), None
    return True


def _dispatch(command: str, original: Callable[..., Any], conf: Any, args: Any) -> Any:
    if command not in _ON_ANY_SYSTEM:
        limits.check_linux()
    project = project_of(conf, args.config)
    if command == "Continuous" and not project.settings.stock_continuous:
        return continuous.run(conf, args)
    if command in _NEEDING_A_MACHINE and (typed := getattr(args, "machine", None)):
        project.settings = replace(project.settings, machine=typed)
    Machine.hardcoded_machine_name = project.machine_name
    if command not in _WITHOUT_HISTORY:
        project.fetch = command in _FETCHING and not getattr(args, "no_pull", False)
        # A clone that lacks a configured branch still serves the other commands.
        _ = project.branches if command in _FOLLOWING_BRANCHES else project.history
        conf.dvcs = Clone.dvcs
    if command in _NEEDING_A_MACHINE:
        machine.describe(project.machine_name)
    if handler := _HANDLERS.get(command):
        return handler(original, conf, args)
    return original(conf, args)


def _with_exit_code(command: str, original: Callable[..., Any], conf: Any, args: Any) -> Any:
    try:
        return _dispatch(command, original, conf, args)
    except KeyboardInterrupt:
        log.error("Interrupted")
        return INTERRUPTED
    except (BenchError, OSError, ProcessFailure, util.UserError) as error:
        message = explain(error)
    except NoSuchNameError as error:
        message = f"{conf.repo} has no commit {error}."
    except Exception:
        if command != "Continuous":
            raise
        message = f"A bug in torchrl-bench:\n{traceback.format_exc()}"
    if command != "Continuous":
        raise util.UserError(message)
    # A UserError or a traceback exits 1, which from this command means a regression.
    log.error("%s", message)
    return ERROR

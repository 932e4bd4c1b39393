"""Describes the machine without asking questions, and picks the one that `asv compare` means."""

from collections.abc import Callable
from typing import Any

from asv import util
from asv.commands.compare import Compare
from asv.machine import Machine, MachineCollection
from asv.results import iter_results

from ..base.errors import BenchError
from ..project.project import checked_machine_name
from .patching import wrap


def _load(original: Callable[..., Any], **options: Any) -> Any:
    if options.get("interactive") and not options.get("force_interactive"):
        name = options.get("machine_name") or Machine.get_unique_machine_name()
        checked_machine_name(name)
        try:
            MachineCollection.load(name, _path=options.get("_path"))
        except util.UserError:
            description = {**Machine.get_defaults(), "machine": name}
            MachineCollection.save(name, description, _path=options.get("_path"))
        options["machine_name"] = name
    return original(**options)


def _compare(original: Callable[..., Any], conf: Any, **options: Any) -> Any:
    """A clone holds the committed machine's results beside the user's own."""
    if options["machine"] is None:
        repo = conf.history.repository
        wanted = {repo.commit(options["hash_1"]), repo.commit(options["hash_2"])}
        measured: dict[str, set[str]] = {}
        for result in iter_results(conf.results_dir):
            measured.setdefault(result.params["machine"], set()).add(result.commit_hash)
        able = [name for name, commits in measured.items() if wanted <= commits]
        if Machine.get_unique_machine_name() in able:
            options["machine"] = Machine.get_unique_machine_name()
        elif len(able) == 1:
            options["machine"] = able[0]
        elif not able:
            raise BenchError("No machine has results for both commits. Run them first.")
    return original(conf, **options)


def install() -> None:
    wrap(Machine, "load", _load)
    wrap(Compare, "run", _compare)

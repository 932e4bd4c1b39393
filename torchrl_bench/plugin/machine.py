"""Describes the machine to asv, which would otherwise ask questions at the terminal."""

from asv import util
from asv.machine import Machine, MachineCollection

from ..project.project import checked_machine_name


def describe(name: str | None) -> None:
    """Adds this machine to ~/.asv-machine.json, unless it is there."""
    name = checked_machine_name(name or Machine.get_unique_machine_name())
    try:
        MachineCollection.load(name)
    except util.UserError:
        MachineCollection.save(name, {**Machine.get_defaults(), "machine": name})

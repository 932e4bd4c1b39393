"""What a report says about two sides whose environments differ."""

from collections.abc import Iterator

from ..environments import differences
from ..environments.builds import Subject
from ..measure.workbench import Workbench


def notes(bench: Workbench, base: Subject, head: Subject) -> Iterator[str]:
    if bench.base_builder and base.content == head.content:
        yield "These options give both sides the same install."
    chosen = any(builder.own_tensordict for builder in bench.builders)
    if base.runtime.path == head.runtime.path:
        if base.tensordict != head.tensordict and not (bench.base_builder and chosen):
            yield (
                f"No tensordict suits both commits: base ran with {base.tensordict} and head "
                f"with {head.tensordict}."
            )
    elif not differences.between(base, head):
        yield "The sides ran in two installs of the same versions."
    if bool(base.runtime.torch["cuda"]) != bool(head.runtime.torch["cuda"]):
        yield (
            "One torch is a CUDA build and the other a CPU build. A change may come from that, "
            "and not from the version."
        )


def caveat(base: Subject, head: Subject) -> Iterator[str]:
    """The note for a changed case that was not attributed to TorchRL or to a dependency."""
    if base.tensordict != head.tensordict and base.tree != head.tree:
        yield "Where no culprit is named, tensordict may have caused the change."

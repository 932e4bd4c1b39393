"""Records which code a case runs, in its set-up and its call, on every thread and in forks."""

import json
import os
import sys
import threading
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from . import paired_case
from .places import qualified_name, relative


class Trace(NamedTuple):
    functions: frozenset[tuple[str, str]]
    """The file and qualified name of each function of TorchRL that ran."""
    names: frozenset[str]
    """The names that those functions mention, and the name of every function that ran."""
    not_called: frozenset[str]
    """The names that they mention, of which no function ran. A later call may get there."""


def record(suite: str, asv_id: str) -> Trace:
    """Traces the set-up and call of a timing. If the case skips, the trace ends there."""
    # A file, because forked workers inherit the hook and are killed without notice.
    log, seen = Path("trace.jsonl").resolve(), dict[int, CodeType]()
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def on_call(frame: FrameType, *_: object) -> None:
        code = frame.f_code
        if id(code) not in seen:
            seen[id(code)] = code
            file, function, names = relative(code.co_filename), None, [code.co_name]
            if file.startswith("torchrl/"):
                function = [file, qualified_name(code)]
                strings = [c for c in code.co_consts if isinstance(c, str) and c.isidentifier()]
                names += [*code.co_names, *strings]
            os.write(descriptor, json.dumps([function, names]).encode() + b"\n")

    threading.settrace(on_call)
    sys.settrace(on_call)
    try:
        if isinstance(paired_case.setup(suite, asv_id, paired_case.Options()), paired_case.Ready):
            paired_case.next_call()()
    finally:
        sys.settrace(None)
    # The last line is empty, or one that a worker is still writing.
    rows = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
    names = frozenset(name for _, names in rows for name in names)
    return Trace(
        frozenset((function[0], function[1]) for function, _ in rows if function),
        names,
        names - {own for _, (own, *_) in rows},
    )

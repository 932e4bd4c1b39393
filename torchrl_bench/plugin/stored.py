"""How asv reads and writes its result files."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from asv import results as asv_results
from asv import util
from asv.commands import rm

from ..base import schema, store
from ..history.stored import LABEL
from .patching import wrap

_stock_save = asv_results.Results.save


def _save(results: Any, result_dir: str) -> None:
    """Writes what `asv rm` leaves. asv would round a paired file, and drop its `paired` block."""
    if not LABEL.items() <= results.params.items():
        _stock_save(results, result_dir)
        return
    path = Path(result_dir, results._filename)
    data, kept = json.loads(schema.read_text(path)), results.get_all_result_keys()
    own = data.get("paired", {})
    for by_name in data["results"], own.get("causes", {}), own.get("carried", {}):
        for name in [name for name in by_name if name.partition("(")[0] not in kept]:
            del by_name[name]
    store.write(path, json.dumps(data, separators=(",", ":")))


@contextmanager
def _open(path: str, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """Opens each JSON file of asv's: writes are atomic, and a byte order mark is ignored."""
    if mode == "r":
        yield io.StringIO(schema.read_text(Path(path)))
    else:
        with store.replacing(Path(path)) as partial, partial.open(mode, **options) as stream:
            yield stream


def install() -> None:
    util.long_path_open = _open
    asv_results.Results.save = _save
    wrap(rm, "fnmatchcase", lambda matches, value, glob: value is not None and matches(value, glob))

"""How asv reads and writes its result files."""

import functools
import io
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from asv import results as asv_results
from asv import util

from ..base import schema, store
from ..base.errors import BenchError
from ..history import absolute, results_folder
from ..history.result_file import ResultFile
from ..history.stored import LABEL

_stock_save = asv_results.Results.save


def _save(results: Any, result_dir: str) -> None:
    """Writes what `asv rm` leaves. asv would round a paired file, and drop its `paired` block."""
    if not LABEL.items() <= results.params.items():
        _stock_save(results, result_dir)
        return
    path = Path(result_dir, results._filename)
    data = json.loads(schema.read_text(path))
    removed = data["results"].keys() - results.get_all_result_keys()
    own = data.get("paired", {})
    blocks = (own.get(key, {}) for key in ("absent", "causes", "carried", "observed"))
    for by_name in data["results"], *blocks:
        for name in [name for name in by_name if name.partition("(")[0] in removed]:
            del by_name[name]
    store.write(path, json.dumps(data, separators=(",", ":")))


@functools.lru_cache(1)
def _corrected(folder: Path, changed_at: int) -> dict[str, str]:
    """The corrected text of each file in a machine's folder whose times change, by file name."""
    series = defaultdict[str, list[ResultFile]](list)
    for path in folder.glob("*-paired-*.json"):
        # `asv rm` must be able to remove what the other commands refuse.
        with suppress(BenchError):
            file = ResultFile.read(path)
            series[file.env_name].append(file)
    return {
        stored.name: shown.as_text()
        for files in series.values()
        for stored, shown in zip(files, absolute.corrected(files), strict=True)
        if shown != stored
    }


@contextmanager
def _open(path: str, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """Opens each JSON file of asv's: writes are atomic, and reads get the corrected times."""
    if mode == "r":
        file = Path(path)
        is_paired = "-paired-" in file.name and file.with_name(results_folder.MACHINE).exists()
        shown = _corrected(file.parent, file.parent.stat().st_mtime_ns) if is_paired else {}
        yield io.StringIO(shown.get(file.name) or schema.read_text(file))
    else:
        with store.replacing(Path(path)) as partial, partial.open(mode, **options) as stream:
            yield stream


def install() -> None:
    util.long_path_open = _open
    asv_results.Results.save = _save

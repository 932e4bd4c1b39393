"""`asv rm`. asv's own matching crashes on `python=`, and misses `tensordict=` and the like."""

import fnmatch
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv.commands import rm as asv_rm
from asv.results import iter_results

from ..base.errors import BenchError, did_you_mean


def rm(original: Callable[..., Any], conf: Any, args: Any) -> Any:
    results = list(iter_results(conf.results_dir))
    known = sorted({"benchmark", "commit_hash"}.union(*map(_properties, results)))
    left_to_asv = []
    for pattern in args.patterns:
        name, has_value, glob = pattern.partition("=")
        if not has_value or name in ("benchmark", "commit_hash"):
            left_to_asv.append(pattern)
        elif name in known:
            results = [r for r in results if fnmatch.filter(_properties(r).get(name, ()), glob)]
        else:
            hint = did_you_mean(name, known) or f" They have {', '.join(known)}."
            raise BenchError(f"No result in {Path(conf.results_dir)} has a {name}.{hint}")
    args.patterns, asv_rm.iter_results = left_to_asv, lambda _: results
    return original(conf, args)


def _properties(result: Any) -> dict[str, list[str]]:
    """Each property's requested and loaded value, such as 2.13.0 and 2.13.0+cpu for torch."""
    sources = result.params, result._requirements
    return {
        name: [str(source[name]) for source in sources if source.get(name) is not None]
        for name in result.params | result._requirements
    }

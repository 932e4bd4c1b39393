"""One spelling for each thing that TorchRL renamed or moved."""

import importlib
from typing import Any

_COLLECTORS = {
    "single": ("Collector", "SyncDataCollector"),
    "sync": ("MultiSyncCollector", "MultiSyncDataCollector"),
    "async": ("MultiAsyncCollector", "MultiaSyncDataCollector"),
}


def collector_class(kind: str) -> Any:
    module = importlib.import_module("torchrl.collectors")
    current, before_0_11 = _COLLECTORS[kind]
    only_old = not hasattr(module, current) and hasattr(module, before_0_11)
    return getattr(module, before_0_11 if only_old else current)

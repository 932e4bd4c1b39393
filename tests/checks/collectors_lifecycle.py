import multiprocessing

from . import checks
from .envs_lifecycle import check_operation


@checks("collectors_lifecycle.Operation")
def _(result, workload, kind, operation):
    check_operation(result, workload, workload.collector, operation, 1 if kind == "single" else 2)


@checks("collectors_lifecycle.Shutdown")
def _(result, workload, kind):
    workload.renew()
    assert len(multiprocessing.active_children()) >= (0 if kind == "single" else 2)
    assert not workload.collector.closed
    workload.call()
    assert workload.collector.closed and not multiprocessing.active_children()

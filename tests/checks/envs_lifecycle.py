import multiprocessing

from . import checks


def entries(state, name):
    """That entry of each env's state, however deep it lies."""
    inner = (entries(value, name) for value in state.values() if isinstance(value, dict))
    return [int(state[name])] if name in state else [n for found in inner for n in found]


def check_operation(result, workload, subject, operation, envs):
    def now(name):
        return entries(subject.state_dict(), name)

    seeds = now("last_seed")
    assert len(set(seeds)) == envs and seeds[0] == 1
    if operation == "state_dict":
        assert entries(result, "last_seed") == seeds
    elif operation == "reset":
        before = now("resets")
        workload.call()
        assert now("resets") == [count + 1 for count in before]
    else:
        subject.set_seed(2)
        assert now("last_seed") != seeds
        workload.call()
        assert now("last_seed") == seeds


@checks("envs_lifecycle.Operation")
def _(result, workload, kind, operation):
    assert len(multiprocessing.active_children()) == (0 if kind == "serial" else 2)
    check_operation(result, workload, workload.env, operation, 2)


@checks("envs_lifecycle.Close")
def _(result, workload, kind):
    workload.renew()
    assert len(multiprocessing.active_children()) == (0 if kind == "serial" else 2)
    assert not workload.env.is_closed
    workload.call()
    assert workload.env.is_closed and not multiprocessing.active_children()

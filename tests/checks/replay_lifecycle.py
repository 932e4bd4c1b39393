import shutil
from pathlib import Path

from . import checks


def _holds_its_content(workload):
    held, content = workload.buffer[:]["observation"], workload.content["observation"]
    # A writer of the largest values chooses its own order.
    return held.flatten().sort().values.equal(content.flatten().sort().values)


@checks("replay_lifecycle.Operation")
def _(result, workload, part, operation):
    buffer = workload.buffer
    if operation == "shutdown":
        buffer._service_shutdown = False
        assert buffer.is_alive
        workload.call()
        assert not buffer.is_alive
        return
    if operation == "set_rng":
        buffer.set_rng(None)
        workload.call()
        drawn = []
        for _ in range(2):
            workload.generator.manual_seed(1)
            drawn.append(buffer.sample()["index"])
        assert drawn[0].equal(drawn[1])
        return
    if operation == "dumps":
        shutil.rmtree(workload.folder)
        workload.call()
        assert Path(workload.folder, "storage").is_dir()
    buffer.empty()
    assert len(buffer) == 0
    if operation == "state_dict":
        assert result["_storage"] and result["_batch_size"] == 8
        buffer.load_state_dict(result)
    elif operation == "dumps":
        buffer.loads(workload.folder)
    else:
        workload.call()
    assert len(buffer) == 256 and _holds_its_content(workload)


@checks("replay_lifecycle.Empty")
def _(result, workload, part):
    workload.renew()
    assert len(workload.buffer) == 256
    workload.call()
    assert len(workload.buffer) == 0

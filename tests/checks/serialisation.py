import io
import pickle

import torch

from . import checks


@checks("serialisation.TensorToBytes")
def _(data, workload, method):
    if method == "safetensors":
        from safetensors.torch import load

        frames = load(data)["frames"]
    elif method in ("pickle", "torch_save"):
        frames = pickle.loads(data) if method == "pickle" else torch.load(io.BytesIO(data))
    else:
        frames = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    assert frames.numel() == 4 * 84 * 84 and frames.unique().tolist() == [0, 200]


@checks("serialisation.CompressedStorage")
def _(result, workload, operation):
    if operation == "write":
        workload.frames.copy_(workload.frames.roll(1, -1))
        workload.call()
    frames = workload.storage.get(0) if operation == "write" else result
    assert frames.equal(workload.frames)
    assert frames.shape == (1, 4, 84, 84) and frames.unique().tolist() == [0, 200]

"""Runs inside the benchmark environment: the rules of the pretend GPU, and the count on them."""

import math
import warnings
from unittest import TestCase, mock

import torch
from torch.nn import functional

from benchmarks.support import host_syncs, skips
from benchmarks.support.pretend_gpu import MixedDevices, pretend_gpu
from benchmarks.support.workload import Workload

raises = TestCase().assertRaisesRegex

# `x` and `mask` are on the GPU, and `host` is not.
SYNCS = {
    "x.sum().item()": 1,
    "bool(mask.any())": 1,
    "x.tolist()": 1,
    "x.cpu().numpy()": 1,
    "x.nonzero()": 1,
    "x[mask]": 1,
    "x[[0, 1]]": 1,
    "x[host.long()]": 1,
    "x.equal(x)": 1,
    "x.repeat_interleave(x.long())": 1,
    "host.to(x.device)": 1,
    "host.to(x)": 1,
    "x.copy_(host)": 1,
    "x.new_tensor(0.99)": 1,
    "torch.tensor(0.99, device='cuda')": 1,
    "torch.tensor([x[0], x[1]])": 2,
    "torch.cuda.synchronize()": 1,
    "torch.accelerator.is_available() and torch.accelerator.synchronize()": 1,
    "host.to(torch.accelerator.current_accelerator().type)": 1,
    "x.record_stream(torch.cuda.default_stream())": 0,
    "torch.tensor(0.99).item()": 0,
    "host[host > 0].tolist()": 0,
    "host.to('cuda', non_blocking=True)": 0,
    "x * torch.tensor(0.99)": 0,
    "x.to('cuda').double()": 0,
    "x[x.long()]": 0,
    "x.__setitem__(mask, 1)": 0,
    "x.repeat_interleave(x.long(), output_size=3)": 0,
    "torch.full((2,), 0.99, device='cuda')": 0,
    "torch.where(mask, x, 0.0)": 0,
    "functional.one_hot(x.long(), 4)": 0,
}
REFUSED = ["x + host", "torch.cat([x, host])", "host[x.long()]", "x.numpy()", "host[0].add_(x[0])"]


def operands():
    x = torch.ones(3, device="cuda")
    return {"x": x, "mask": x > 0, "host": torch.ones(3), "torch": torch, "functional": functional}


def operations_wait_as_on_a_gpu():
    seen, found = [], {}
    with pretend_gpu(seen.append, strict=True):
        for code in SYNCS:
            eval(code, operands())
            found[code] = len(seen)
            seen.clear()
    assert found == SYNCS, {code: count for code, count in found.items() if count != SYNCS[code]}
    return True


def mixed_devices_are_refused():
    with pretend_gpu(strict=True):
        for code in REFUSED:
            with raises(MixedDevices, "CUDA|cuda"):
                eval(code, operands())
        layer = torch.nn.Linear(3, 1).to(device="cuda")
        layer(operands()["x"]).sum().backward()
        assert layer.weight.grad.is_cuda and not layer.weight.cpu().is_cuda
    return not layer.weight.is_cuda


class Reads(Workload):
    param_names = ["device"]
    params = ["cpu", "cuda"]

    def build(self):
        numbers = torch.ones(2, device=self.device)

        def read():
            return [numbers.sum().item() for _ in range(2)], torch.tensor(0.99).item()

        return read


def a_site_names_its_line():
    workload = Reads()
    workload.setup("cpu")
    (site,) = workload.host_sync_sites()
    line = workload.call.__code__.co_firstlineno + 1
    assert site.pop("function").endswith(("read", "<listcomp>"))
    assert site == {"name": "item", "file": __file__, "line": line, "calls": 2}
    return workload.track_host_syncs() == 2


def a_case_that_cannot_pretend_has_no_count():
    class Native(Reads):
        def build(self):
            assert self.device == "cpu", "a kernel of its own"
            return super().build()

    workload = Native()
    workload.setup("cpu")
    with raises(skips.Skip, "a kernel of its own"):
        workload.host_sync_sites()
    return math.isnan(workload.track_host_syncs())


def torchs_own_reports_are_counted():
    """torch's side is simulated: it warns from inside the function that waited."""

    def warn(tensor):
        warnings.warn("called a synchronizing CUDA operation", stacklevel=1)

    def call():
        torch.ones(2).apply_(lambda number: warn(number) or number)
        warnings.warn("another warning", stacklevel=1)

    with mock.patch.object(torch.cuda, "set_sync_debug_mode") as mode:
        sites = host_syncs.on_gpu(call)
    assert [call.args for call in mode.call_args_list] == [("warn",), ("default",)]
    return [(site["name"], site["file"], site["calls"]) for site in sites] == [
        ("apply_", __file__, 2)
    ]

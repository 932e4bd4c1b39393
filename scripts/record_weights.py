"""Writes the index of suite/weights.py, from profiles of the newest release."""

from contextlib import suppress
from dataclasses import replace

from torchrl_bench.base import settings
from torchrl_bench.process import launcher
from torchrl_bench.process.processes import ProcessFailure
from torchrl_bench.project import Project
from torchrl_bench.suite import weights
from torchrl_bench.worker.profiling import function_shares

bench = Project.open(replace(settings.current(), repo="releases")).workbench()
subject = bench.builder.build(bench.repo.commit("HEAD"))
found = {}
with launcher.launch(subject, bench.suite, bench.variables) as loaded:
    loaded.prepare(bench.suite)
    for case in bench.select("full", []):
        if case.measure == "time" and not (case.cuda or case.compiles):
            with suppress(ProcessFailure), loaded.worker(cuda=False) as worker:
                request = str(subject.path), str(bench.suite), case.asv_id
                if shares := worker.call(function_shares.of, *request, timeout=case.timeout):
                    found[case] = shares
weights.write(found)

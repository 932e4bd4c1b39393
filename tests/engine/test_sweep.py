"""`time --sweep`, on a user's benchmarks."""

import re

import pytest

SUITE = """
from torchrl.work import spin

class Table:
    params, param_names = [[2]], ["rows"]
    columns = 1
    sizes = {"rows": 8, "columns": 4}
    throughput = "cells", lambda rows: 10 * rows

    def setup(self, rows):
        self.kept = bytearray(10**11 * (self.columns > 2))

    def time_it(self, rows):
        spin(rows * rows / 4000)
"""
FROM_SET_UP = """
class Table:
    columns, sizes = 1, {"columns": 2}
    def setup(self): self.throughput = "cells", self.columns
    def time_it(self): pass
"""


def test_a_throughput_that_the_set_up_assigns_is_shown(clone, project):
    clone.write("mine.py", FROM_SET_UP)
    own = "--repo", clone.path, "--suite", clone.path / "mine.py"
    assert "cells/s" in project.bench("time", "--quick", "--sweep", *own)


def test_a_sweep_fits_the_growth_and_stops_at_the_cap(clone, project):
    clone.write("mine.py", SUITE)
    own = "time", "--quick", "--repo", clone.path, "--suite", clone.path / "mine.py"
    output = project.bench(*own, "--sweep", "--plot", "plot.html", "--csv", "sweep.csv")
    _, by_rows, by_columns = output.split("mine.Table.time_it(2)\n")
    assert "grows with the square of `rows`" in by_rows
    rates = re.findall(r"^  (\d) .* ([\d,]+) cells/s", by_rows, re.M)
    assert [rows for rows, _ in rates] == ["2", "4", "8"]
    for rows, rate in rates:
        assert int(rate.replace(",", "")) == pytest.approx(40_000 / int(rows), rel=0.25)
    # The stated throughput may not hold along an attribute.
    assert "From 4 up, it exceeds the cap" in by_columns and "cells/s" not in by_columns
    assert (project.root / "plot.html").read_text().count("<svg") == 2
    assert "time_it(2) at rows=8" in (project.root / "sweep.csv").read_text()

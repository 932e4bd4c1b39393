"""Checks `profile` against lines of known cost. It fails if one is off by a tenth of the call.

Each line's cost is its CPU time between two readings of the clock, in a run without a profiler.
The arguments, such as --repo, are passed on.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

_LAST = "def last(): return big[1:] != big[:-1]"
SET_UP = f"""
import json, time, numpy, torch
from tensordict import TensorDict
big, small, square = torch.rand(2_000_000), torch.rand(8), torch.rand(256, 256)
index, array, items = torch.randint(2_000_000, (50_000,)), numpy.ones(500_000), [*range(50_000)]
steps = TensorDict(dict.fromkeys("abcdefgh", small), [8])
def first(value): return value
{_LAST}
"""
PROGRAMS = {
    "tensor operators": [
        "mask = big[1:] != big[:-1]",
        "joined = torch.cat([small, small])",
        "product = square @ square",
        "first(product)",
        "chosen = big[index]",
        "for _ in range(20_000): pass",
        "last()",
    ],
    "small operators": [
        "for _ in range(300): x = small * small + small",
        "for _ in range(20): steps.clone()",
        "for _ in range(20_000): pass",
    ],
    "NumPy and Python": [
        "mask = array[1:] != array[:-1]",
        "for _ in range(20_000): pass",
        "found = -1 in items",
        "first(found)",
        "power = 3 ** (30_000 + found)",
    ],
}
_CALLS = 200
_UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


def _source(lines: list[str]) -> str:
    """A suite with the lines as its call, which writes their costs if it is told where."""
    clocked = "".join(
        f"        t = time.thread_time()\n        {line}  # clocked\n"
        f"        costs[{n}] += time.thread_time() - t\n"
        for n, line in enumerate(lines)
    )
    plain = "".join(f"    {line}\n" for line in lines)
    return (
        f"{SET_UP}def setup():\n    if done: return\n    done.append(costs := [0] * {len(lines)})\n"
        f"    for _ in range({_CALLS}):\n{clocked}"
        "    with open(COSTS, 'a') as file: print(json.dumps(costs), file=file)\n"
        f"done = []\ndef time_lines():\n{plain}"
    )


def _profile(lines: list[str], folder: Path) -> subprocess.Popen[str]:
    costs, suite = folder / "costs", folder / "suite" / "known.py"
    suite.parent.mkdir(parents=True)
    suite.write_text(f"COSTS = {str(costs)!r}\n{_source(lines)}")
    command = [str(Path(sys.executable).with_name("torchrl-bench")), "profile", *sys.argv[1:]]
    command += ["--suite", str(suite), "-o", str(folder)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def _errors(lines: list[str], costs: Path, output: str) -> list[float]:
    table = output.partition("\nLines:\n")[2].partition("\n\n")[0]
    rows = re.findall(r"([\d.]+) (\S+) .*known\.py:\d+ +(.*)", table)
    charged = {text: float(number) * _UNITS[unit] for number, unit, text in rows}
    charged["last()"] = charged.get("last()", 0) + charged.pop(_LAST, 0)
    known = [float(cost) for cost in costs.read_text().splitlines()[0].strip("[]").split(",")]
    errors = []
    for line, cost in zip(lines, known, strict=True):
        share, true = charged.get(line, 0) / sum(charged.values()), cost / sum(known)
        print(f"  {true:5.1%} known, {share:5.1%} charged   {line}")
        errors.append(abs(share - true))
    return errors


def main() -> int:
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        runs = {name: _profile(lines, Path(folder, name)) for name, lines in PROGRAMS.items()}
        for name, run in runs.items():
            output = run.communicate()[0]
            if run.returncode:
                return run.returncode
            print(f"{name}:")
            errors += _errors(PROGRAMS[name], Path(folder, name, "costs"), output)
    print(f"The largest error is {max(errors):.1%} of the call.")
    return int(max(errors) > 0.1)


if __name__ == "__main__":
    sys.exit(main())

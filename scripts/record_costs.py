"""Writes the table that balances shards. Argument: the report.json of a gate on a no-op change."""

import json
import sys
from pathlib import Path

from torchrl_bench.gate.report import from_json
from torchrl_bench.suite import costs

if __name__ == "__main__":
    results = from_json.read(Path(sys.argv[1])).results
    table = {result.case.name: round(result.seconds, 1) for result in results if result.seconds}
    costs.TABLE.write_text(json.dumps(table, indent=0) + "\n")

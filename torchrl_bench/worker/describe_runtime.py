"""Writes what a new environment holds to the file named as the argument."""

import json
import sys
from importlib import metadata
from pathlib import Path

import torch
from packaging.markers import default_environment
from packaging.utils import canonicalize_name

if __name__ == "__main__":
    facts = {
        "installed": {canonicalize_name(d.name): d.version for d in metadata.distributions()},
        "markers": default_environment(),
        "torch": {
            "version": str(torch.__version__),
            "revision": torch.version.git_version,
            "cuda": torch.version.cuda or "",
        },
    }
    Path(sys.argv[1]).write_text(json.dumps(facts))

"""A folder made by `torchrl-bench prepare`, which stands in for the index and the repository."""

import json
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import BenchError

MANIFEST, WHEELS, BUNDLE = "prepared.json", "wheels", "repository.bundle"
PREPARE_AGAIN = "On a connected machine, run `torchrl-bench prepare` for these commits."


@dataclass(frozen=True)
class Prepared:
    folder: Path
    location: str
    """The repository that it was prepared from: a path, a URL or "releases"."""
    origin: str
    """That repository's remote, for links to commits."""

    @classmethod
    def open(cls, folder: Path) -> "Prepared":
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            return cls(folder, str(manifest["location"]), str(manifest["origin"]))
        except (OSError, ValueError, KeyError, TypeError):
            raise BenchError(
                f"{folder} holds no readable {MANIFEST}. Give --offline a whole copy of the folder "
                "that `torchrl-bench prepare` filled."
            ) from None

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that keep pip and Hugging Face's client off the network."""
        # A URL, because pip splits this variable at spaces.
        links = (self.folder / WHEELS).as_uri()
        return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": links, "HF_HUB_OFFLINE": "1"}

    @property
    def torch_wheels(self) -> list[str]:
        return sorted(file.name for file in (self.folder / WHEELS).glob("torch-*.whl"))

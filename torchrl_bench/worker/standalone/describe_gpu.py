"""Uses the GPU once, and prints its model or the error as JSON.

With the argument `twice`, a second process tries the same while this one holds the GPU.
"""

import json
import subprocess
import sys


def describe(twice: bool) -> dict[str, str]:
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
        answer = {"model": torch.cuda.get_device_name()}
    except Exception as error:
        return {"error": str(error).strip()}
    if twice:
        second = subprocess.check_output(sys.orig_argv[:-1], executable=sys.executable)
        answer["second_error"] = json.loads(second.splitlines()[-1]).get("error", "")
    return answer


if __name__ == "__main__":
    print(json.dumps(describe(sys.argv[1:] == ["twice"])))

"""The script that starts a worker.

Arguments: a connected socket's descriptor, a scratch folder, and a folder for bytecode.
"""

import importlib
import os
import sys

if __name__ == "__main__":
    folder = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    # Makes this package importable without exposing the tool's dependencies beside it.
    package = sys.modules["torchrl_bench"] = type(sys)("torchrl_bench")
    package.__path__ = [os.path.dirname(folder)]  # noqa: PTH120
    # A spawned process would otherwise run this script again.
    del sys.modules["__main__"].__file__
    bytecode = importlib.import_module("torchrl_bench.worker.serving.bytecode")
    bytecode.keep_in(sys.argv[3])
    bytecode.keep_of(folder)
    importlib.import_module("torchrl_bench.worker.serving.server").main(
        int(sys.argv[1]), sys.argv[2]
    )

name: Benchmarks
on:
  pull_request:
    # Any new label runs the gate again, so `accept-slowdown` takes effect at once.
    types: [opened, synchronize, reopened, labeled]
    paths: ["torchrl/**", "benchmarks/**", setup.py, pyproject.toml, torchrl-bench.toml]
  push:
    branches: [main]
    paths: ["torchrl/**", setup.py, pyproject.toml]
permissions: {contents: read, pull-requests: read}
concurrency:
  group: torchrl-bench-${{ github.ref }}
  # A run on main saves the traces that pull requests start from.
  cancel-in-progress: ${{ github.event_name != 'push' }}
env:
  TORCHRL_BENCH_TENSORDICT: git+https://github.com/pytorch/tensordict@main
jobs:
  cpu:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/torchrl-bench/.github/actions/gate@COMMIT

  gpu:
    if: ${{ contains(github.event.pull_request.labels.*.name, 'benchmarks/gpu') }}
    # One A10G. It succeeds linux.g5.4xlarge.nvidia.gpu, and the job suits either.
    runs-on: mt-l-x86aavx2-11-41-a10g
    # These runners have no Python and no compiler. setup-python needs an Ubuntu.
    container:
      image: nvidia/cuda:12.6.3-cudnn-devel-ubuntu22.04
      options: --gpus all --shm-size=8g
    env:
      # torch's CUDA version must be nvcc's, or the extension gets no CUDA part.
      TORCHRL_BENCH_TORCH_INDEX: cu126
    steps:
      # Without git, the checkout would have no history.
      - run: apt-get update && apt-get install -y ca-certificates g++ git libsqlite3-0 make zstd
        env: {DEBIAN_FRONTEND: noninteractive}
      - uses: OWNER/torchrl-bench/.github/actions/gate@COMMIT
        with:
          options: --affected -b cuda

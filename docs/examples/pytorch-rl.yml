name: Benchmarks
on:
  pull_request:
  push: {branches: [main]}
permissions: {contents: read, pull-requests: read}
jobs:
  gate:
    strategy:
      fail-fast: false
      matrix:
        include:
          - torch: cpu
            image: ubuntu:22.04
            docker: --shm-size=8g
            options: ""
          # torch's CUDA version must be nvcc's, or the extension gets no CUDA part.
          - torch: cu126
            image: nvidia/cuda:12.6.3-cudnn-devel-ubuntu22.04
            docker: --gpus all --shm-size=8g
            options: --affected -b cuda
    concurrency:
      group: torchrl-bench-${{ github.ref }}-${{ matrix.torch }}
      # A run on main saves the traces that pull requests start from.
      cancel-in-progress: ${{ github.event_name != 'push' }}
    runs-on: linux.g5.4xlarge.nvidia.gpu
    # The runner has Amazon Linux, for which setup-python has no Python.
    container:
      image: ${{ matrix.image }}
      options: ${{ matrix.docker }}
    env:
      TORCHRL_BENCH_TORCH_INDEX: ${{ matrix.torch }}
      TORCHRL_BENCH_TENSORDICT: git+https://github.com/pytorch/tensordict@main
    steps:
      # Without git, the checkout would have no history.
      - run: apt-get update && apt-get install -y ca-certificates g++ git libsqlite3-0 make zstd
        env: {DEBIAN_FRONTEND: noninteractive}
      - uses: OWNER/torchrl-bench/.github/actions/gate@COMMIT
        with:
          options: ${{ matrix.options }}

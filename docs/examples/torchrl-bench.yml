name: Benchmarks
on:
  pull_request:
  merge_group:
  push: {branches: [main]}
permissions: {contents: read, pull-requests: read}
jobs:
  gate:
    concurrency:
      group: torchrl-bench-${{ github.ref }}-${{ strategy.job-index }}
      cancel-in-progress: true
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/torchrl-bench/.github/actions/gate@COMMIT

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
      # A run on main saves the traces that pull requests start from.
      cancel-in-progress: ${{ github.event_name != 'push' }}
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/torchrl-bench/.github/actions/gate@COMMIT

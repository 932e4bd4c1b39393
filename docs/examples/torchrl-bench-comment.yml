name: Benchmarks comment
on:
  workflow_run: {workflows: [Benchmarks], types: [completed]}
permissions: {actions: read, pull-requests: write}
jobs:
  comment:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/torchrl-bench/.github/actions/comment@COMMIT

name: Nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly
env:
  TORCHRL_REPO: ${{ vars.TORCHRL_REPO || 'https://github.com/pytorch/rl' }}
  TORCHRL_BENCH_MACHINE: nightly
  TORCHRL_BENCH_RESULTS: results-nightly
jobs:
  # TorchRL's code runs only here, where the token cannot write.
  measure:
    if: ${{ vars.NIGHTLY_SINCE }}
    runs-on: ${{ vars.NIGHTLY_RUNNER || 'ubuntu-latest' }}
    # Without an image, the job runs on the runner itself.
    container:
      image: ${{ vars.NIGHTLY_GPU_IMAGE }}
      options: --gpus all --shm-size=8g
    env:
      TORCHRL_BENCH_TENSORDICT: ${{ vars.NIGHTLY_TENSORDICT || 'git+https://github.com/pytorch/tensordict@main' }}
      TORCHRL_BENCH_TORCH: ${{ vars.NIGHTLY_TORCH || 'newest' }}
      TORCHRL_BENCH_TORCH_INDEX: ${{ vars.NIGHTLY_TORCH_INDEX }}
    outputs:
      commit: ${{ steps.checkout.outputs.commit }}
    steps:
      - if: ${{ vars.NIGHTLY_GPU_IMAGE }}
        run: |
          apt-get update && apt-get install -y ca-certificates g++ git libsqlite3-0 make zstd
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
        env:
          DEBIAN_FRONTEND: noninteractive
      - uses: actions/checkout@v5
        id: checkout
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make setup
      - id: cache
        run: .venv/bin/torchrl-bench github cache
      - uses: actions/cache/restore@v5
        id: restore
        with:
          # `!` leaves out only what another pattern names itself, hence the `*`.
          path: |
            ${{ steps.cache.outputs.path }}/*
            !${{ steps.cache.outputs.path }}/traces
          key: ${{ steps.cache.outputs.key }}
      # A cache cannot be replaced, so each night saves its traces under a new key.
      - uses: actions/cache/restore@v5
        with:
          path: ${{ steps.cache.outputs.path }}/traces
          key: ${{ steps.cache.outputs.traces-key }}
          restore-keys: ${{ steps.cache.outputs.traces-prefix }}
      - run: touch "$RUNNER_TEMP/began"
      # Ends before the job's six hours do, so that the finished cases are kept.
      # A time-out signals only the step's first process, hence `exec`.
      - run: exec .venv/bin/torchrl-bench run NEW --steps 12 --since "$SINCE"
        timeout-minutes: 300
        env:
          SINCE: ${{ vars.NIGHTLY_SINCE }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: results
          path: results-nightly
          include-hidden-files: true
          overwrite: true
      - if: ${{ !cancelled() }}
        run: exec .venv/bin/torchrl-bench github steps steps.json
        timeout-minutes: 40
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: steps
          path: steps.json
          overwrite: true
      # Only new results show that the installation worked.
      # A failed case fails the measuring, and is no reason to install everything again.
      - id: stored
        if: ${{ !cancelled() }}
        run: |
          if find results-nightly -name '*-*.json' -newer "$RUNNER_TEMP/began" | grep -q .; then
            echo new=true >> "$GITHUB_OUTPUT"
            find "$TRACES" -type f -mtime +7 -delete || true
          fi
        env:
          TRACES: ${{ steps.cache.outputs.path }}/traces
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && steps.stored.outputs.new }}
        with:
          path: ${{ steps.cache.outputs.path }}/traces
          key: ${{ steps.cache.outputs.traces-key }}
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && steps.stored.outputs.new && steps.restore.outputs.cache-hit != 'true' }}
        with:
          path: |
            ${{ steps.cache.outputs.path }}/*
            !${{ steps.cache.outputs.path }}/traces
          key: ${{ steps.cache.outputs.key }}

  store:
    needs: measure
    if: ${{ !cancelled() && needs.measure.result != 'skipped' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      # Where the measuring began, so that only this run's changes are put on the branch.
      - uses: actions/checkout@v5
        with:
          ref: ${{ needs.measure.outputs.commit }}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make setup
      - uses: actions/download-artifact@v7
        with:
          name: results
          path: results-nightly
      - run: .venv/bin/torchrl-bench github push-results results-nightly "$GITHUB_REF_NAME"
      - run: .venv/bin/torchrl-bench publish
      - uses: actions/upload-pages-artifact@v5
        with:
          path: html

  tell:
    needs: measure
    if: ${{ !cancelled() && needs.measure.result != 'skipped' }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      issues: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make setup
      - uses: actions/download-artifact@v7
        with:
          name: steps
          path: ${{ runner.temp }}/untrusted
      - run: .venv/bin/torchrl-bench github issue "$RUNNER_TEMP/untrusted/steps.json" --mention="$MENTION"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          MENTION: ${{ vars.NIGHTLY_MENTION }}

  deploy:
    needs: store
    if: ${{ !cancelled() && needs.store.result == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5

name: TorchRL benchmark gate
description: Fails a pull request that makes TorchRL slower. Needs only a read token.
inputs:
  options:
    description: More options of `torchrl-bench gate`, such as `--shard 2/4`.
    default: ""
  accept-label:
    description: The label that accepts a pull request's slowdowns.
    default: accept-slowdown
runs:
  using: composite
  steps:
    - uses: actions/checkout@v5
      with:
        path: torchrl-under-test
        fetch-depth: 0
        persist-credentials: false
    - uses: actions/setup-python@v6
      id: python
      with:
        python-version: "3.11"
    - name: Install torchrl-bench
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -P -m venv "$RUNNER_TEMP/torchrl-bench"
        "$RUNNER_TEMP/torchrl-bench/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../.."
    - name: Name the cache
      id: cache
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
      run: >-
        "$RUNNER_TEMP/torchrl-bench/bin/torchrl-bench" --repo torchrl-under-test
        github cache --options="$OPTIONS"
    - uses: actions/cache/restore@v5
      id: restore
      with:
        # `!` leaves out only what another pattern names itself, hence the `*`.
        path: |
          ${{ steps.cache.outputs.path }}/*
          !${{ steps.cache.outputs.path }}/traces
        key: ${{ steps.cache.outputs.key }}
        restore-keys: ${{ steps.cache.outputs.prefix }}
    # No cache has this run's key, so the newest is restored.
    - uses: actions/cache/restore@v5
      with:
        path: ${{ steps.cache.outputs.path }}/traces
        key: ${{ steps.cache.outputs.traces-key }}
        restore-keys: ${{ steps.cache.outputs.traces-prefix }}
    # A job that is run again gets its first event, with the labels of that time.
    - name: Read the labels
      id: labels
      if: ${{ github.event.pull_request }}
      continue-on-error: true
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
        NUMBER: ${{ github.event.pull_request.number }}
      run: '"$RUNNER_TEMP/torchrl-bench/bin/torchrl-bench" github labels "$NUMBER"'
    - name: Gate
      id: gate
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
        LABEL: ${{ inputs.accept-label }}
        LABELS: ${{ steps.labels.outputs.labels }}
      run: >-
        exec "$RUNNER_TEMP/torchrl-bench/bin/torchrl-bench" --repo torchrl-under-test
        github gate torchrl-bench-report --options="$OPTIONS" --accept-label="$LABEL"
        --labels="$LABELS"
    - uses: actions/upload-artifact@v6
      if: ${{ !cancelled() }}
      with:
        name: torchrl-bench-report-${{ github.job }}-${{ strategy.job-index }}
        # In the workspace: on Kubernetes runners, `runner.temp` is not the container's path.
        path: torchrl-bench-report
        overwrite: true
    # Only on a push: a pull request would prefer its own, older traces to those of its base.
    - name: Trace for pull requests
      id: trace
      if: ${{ !cancelled() && github.event_name == 'push' }}
      continue-on-error: true
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
      run: >-
        exec "$RUNNER_TEMP/torchrl-bench/bin/torchrl-bench" --repo torchrl-under-test
        github trace --options="$OPTIONS"
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() && steps.trace.outcome == 'success' }}
      with:
        path: ${{ steps.cache.outputs.path }}/traces
        key: ${{ steps.cache.outputs.traces-key }}
    # A cache cannot be replaced, so one from a run that could not install must not be saved.
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() && (steps.gate.outputs.compared == 'true' || steps.trace.outcome == 'success') && steps.restore.outputs.cache-hit != 'true' }}
      with:
        path: |
          ${{ steps.cache.outputs.path }}/*
          !${{ steps.cache.outputs.path }}/traces
        key: ${{ steps.cache.outputs.key }}

name: CockroachDB

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: cockroachdb-${{ github.ref }}
  cancel-in-progress: true

jobs:
  three-nodes:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        # The oldest series that we aim at, and one in which tables start locked and crdb_internal is closed.
        version: [v25.4.11, v26.2.2]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Take cockroach from the vendor's image
        run: |
          mkdir "$RUNNER_TEMP/bin"
          container=$(docker create "cockroachdb/cockroach:${{ matrix.version }}")
          docker cp "$container:/cockroach/cockroach" "$RUNNER_TEMP/bin/"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - name: Make room for PyTorch, and install what the tests call
        run: |
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet
          sudo apt-get update -qq
          sudo apt-get install -y -qq pgbouncer strace
      - run: make test-cockroach
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: loadtest-${{ matrix.version }}
          path: loadtest-report.html
          if-no-files-found: ignore

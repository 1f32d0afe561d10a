# Builds wheels and binaries for a version's tag, and puts them in a draft release.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - name: Build the binary
        run: |
          cargo build --release --locked --target-dir "$RUNNER_TEMP/target"
          mkdir dist
          tar -czf "dist/datapalate-$TARGET.tar.gz" LICENSE-APACHE LICENSE-MIT \
            -C "$PWD/crates/tasks/builtin" NOTICE.md -C "$RUNNER_TEMP/target/release" datapalate
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out dist
      - name: Try the wheel
        working-directory: ${{ runner.temp }}
        run: |
          pip install --no-index "$GITHUB_WORKSPACE"/dist/*.whl
          datapalate run intent-labels --agent rules
          python -c "import datapalate; print(datapalate.report())"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}

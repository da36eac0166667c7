# Builds every wheel for each push, and releases them for a tag that starts with v.
# On PyPI, add this workflow and the environment "release" as a trusted publisher.
name: wheels
on:
  push:
  pull_request:

permissions:
  contents: read

env:
  # wheelkiln's URL, if build-system.requires does not give it.
  WHEELKILN_SOURCE: ${{ vars.WHEELKILN_SOURCE }}

jobs:
  matrix:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.list.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - run: sh ci/install.sh
      - id: list
        run: |
          matrix=$(python -m wheelkiln matrix)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  build:
    needs: matrix
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.matrix.outputs.matrix) }}
    env:
      VARIANT: ${{ matrix.variant }}
      PYTHON: ${{ matrix.python }}
      WHEELKILN_TOOLCHAINS: cuda-12.9 # `wheelkiln toolchain list` shows the others
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v6
        with: {python-version: "${{ matrix.python }}"}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/wheelkiln/toolchains
          key: toolchains-${{ env.WHEELKILN_TOOLCHAINS }}-${{ hashFiles('pyproject.toml') }}
      # It fills in a project that sets launcher: sccache.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/sccache
          key: objects-${{ matrix.variant }}-${{ matrix.python }}-${{ github.sha }}
          restore-keys: objects-${{ matrix.variant }}-${{ matrix.python }}-
      - run: sh ci/install.sh
      - run: sh ci/build.sh
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.variant }}-${{ matrix.python }}
          path: dist/wheels
          include-hidden-files: true # each wheel's build record

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    concurrency: release
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: actions/download-artifact@v5
        with: {pattern: wheel-*, path: dist/wheels, merge-multiple: true}
      - run: sh ci/install.sh
      - run: sh ci/release.sh
        env:
          ZENODO_TOKEN: ${{ secrets.ZENODO_TOKEN }}

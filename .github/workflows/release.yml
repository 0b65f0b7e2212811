# This workflow has not been run yet. The make targets that it calls have.
name: Release

on:
  push:
    tags: ['v[0-9]*']

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      # The runner's conda fetches crane and Helm. An image's name must be in lower case.
      - run: |
          echo "$CONDA/condabin" >> "$GITHUB_PATH"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
          sudo apt-get install -qq squashfs-tools
      - run: make release
      # crane and Helm both read Docker's credentials.
      - name: Push the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "${IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          make push
      - name: Attach the files to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: >-
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file CHANGELOG.md
          --prerelease=${{ contains(github.ref_name, '-') }}

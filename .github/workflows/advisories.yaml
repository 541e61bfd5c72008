name: Security advisories

# An advisory can appear without any commit, so this also runs every day.
on:
  pull_request:
    paths: [Cargo.lock, deny.toml]
  schedule:
    - cron: "17 5 * * *"
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories
          arguments: --locked

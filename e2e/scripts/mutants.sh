#!/bin/bash
# Shows that the tests can fail: each patch in e2e/mutants removes one safety mechanism from a copy
# of the last commit. A patch's first line is what the tests must then say. A line `Test: FILTER`
# picks other tests than the soak.
set -euo pipefail
cd "$(dirname "$0")/../.."

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
copy=$(mktemp -d)
# The copy shares the build folder, where Cargo would take its mutated crates for the checkout's own.
trap 'rm -rf "$copy"; cargo clean --quiet --workspace' EXIT
git clone --quiet . "$copy"

for patch in "$PWD"/e2e/mutants/${ONLY:-*}.patch; do
  git -C "$copy" reset --quiet --hard
  git -C "$copy" apply "$patch"
  log=$CARGO_TARGET_DIR/$(basename "$patch" .patch).log
  filter=$(sed -n 's/^Test: //p' "$patch")
  PAIRINGS=2 FAULTS=60 PENSTOCK_PATIENCE=40 env -C "$copy" \
    cargo test --locked --workspace --bin penstock --test e2e "${filter:-soak::}" >"$log" 2>&1 || true
  if ! grep --only-matching --max-count=1 --extended-regexp "$(head -n 1 "$patch")" "$log"; then
    echo "The tests did not notice $(basename "$patch"). See $log." >&2
    exit 1
  fi
  echo "The tests noticed $(basename "$patch")."
done

#!/bin/bash
# Shows that the soak can fail: each patch in e2e/mutants removes one safety mechanism from a copy
# of the last commit. A patch's first line is what the soak must then say. A line `Focus: FAULT`
# makes that fault frequent, for a mechanism that only a narrow race can expose.
set -euo pipefail
cd "$(dirname "$0")/../.."

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git clone --quiet . "$copy"

for patch in "$PWD"/e2e/mutants/${ONLY:-*}.patch; do
  git -C "$copy" reset --quiet --hard
  git -C "$copy" apply "$patch"
  log=$CARGO_TARGET_DIR/$(basename "$patch" .patch).log
  FOCUS=$(sed -n 's/^Focus: //p' "$patch") PAIRINGS=2 FAULTS=60 PENSTOCK_PATIENCE=40 env -C "$copy" \
    cargo test --locked --workspace --test e2e soak:: -- --nocapture >"$log" 2>&1 || true
  if ! grep --only-matching --max-count=1 --extended-regexp "$(head -n 1 "$patch")" "$log"; then
    echo "The soak did not notice $(basename "$patch"). See $log." >&2
    exit 1
  fi
  echo "The soak noticed $(basename "$patch")."
done

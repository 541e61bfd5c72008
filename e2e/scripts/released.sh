#!/bin/bash
# Builds a program of the first release from this repository's history, for the upgrade tests, and
# prints its path. It shares the target folder, so that only Penstock's own crates are compiled.
#   released.sh [worker | operator]
set -euo pipefail
cd "$(dirname "$0")/../.."
commit=cacc0b4372efb12668317ebed12c08fef02154bf
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
crate=${1:-worker}
program=$CARGO_TARGET_DIR/debug/$crate-v1

if [ ! -x "$program" ]; then
  if ! git cat-file -e "$commit" 2>/dev/null; then
    echo "NOT TESTED: the upgrade, because this clone lacks commit $commit. Run git fetch --unshallow." >&2
    exit 0
  fi
  sources=$(mktemp -d)
  trap 'rm -rf "$sources"' EXIT
  git archive "$commit" | tar -x -C "$sources"
  # These two turn on features of crates that most others depend on. Without them, all of those would be compiled again.
  grep -E '^(jsonwebtoken|rskafka) ' worker/Cargo.toml >>"$sources/worker/Cargo.toml"
  cp Cargo.lock "$sources"
  # The same holds for the profiles, with which both files end.
  sed -i '/^\[profile/,$d' "$sources/Cargo.toml"
  sed -n '/^\[profile/,$p' Cargo.toml >>"$sources/Cargo.toml"
  cd "$sources"
  # Another version and name keep what is built apart from today's crates and program.
  sed -i 's/^version = "0.1.0"/version = "0.1.0+v1"/' Cargo.toml
  printf '[[bin]]\nname = "%s-v1"\npath = "src/main.rs"\n' "$crate" >>"$crate/Cargo.toml"
  # Naming a test gives the dependencies the features that today's tests build them with.
  cargo build --quiet --workspace --bin "$crate-v1" --test stored
fi
echo "$program"

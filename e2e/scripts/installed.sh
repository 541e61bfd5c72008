#!/bin/bash
# Installs the last commit in the ways that users do, away from the checkout, and tests each result.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools=${PENSTOCK_TOOLS:-/var/tmp/penstock-tools-$(id -u)}
builds=$(realpath -m "${CARGO_TARGET_DIR:-target}")
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT

# check FOLDER TEST...: with the programs in that folder.
check() { PENSTOCK_PROGRAMS=$1 cargo test --quiet --locked --workspace --test e2e -- "${@:2}"; }

echo "From git"
cargo install --quiet --locked --target-dir "$builds" --root "$away/git" --git "file://$PWD" penstock penstock-operator
check "$away/git/bin" rows_are_copied_and_then_follow_the_filter

echo "From the crates, which stand in for each other's releases, with the packaged chart"
cargo package --quiet --locked --workspace --exclude penstock-e2e --no-verify --target-dir "$away"
for crate in "$away"/package/*.crate; do tar -xf "$crate" -C "$away"; done
version=$("$away/git/bin/penstock" --version | cut -d ' ' -f 2)
for name in penstock penstock-operator; do
  cargo install --quiet --target-dir "$builds" --root "$away/crates" --path "$away/$name-$version" \
    --config "patch.crates-io.penstock-crds.path='$away/penstock-crds-$version'" \
    --config "patch.crates-io.penstock-telemetry.path='$away/penstock-telemetry-$version'"
done
"$tools/conda/bin/helm" package charts/penstock --destination "$away"
PENSTOCK_CHART=$away/penstock-$version.tgz check "$away/crates/bin" a_pipeline_survives_killed_pods

#!/bin/bash
# Runs the tests that every version must pass. Each round also has MariaDB at either end.
set -euo pipefail
cd "$(dirname "$0")/../.."

suites=(
  consistency::across_engines::
  consistency::convergence::postgres_to_postgres::
  consistency::random_writes::
  mysql::cascades::
  stream::row_changes::
  values::mysql_types::
  values::postgres_types::
)
failed=0
echo "The pairings that make test leaves out"
cargo test --quiet --locked --workspace --features every-pairing --test e2e -- --test-threads="${RUST_TEST_THREADS:-8}" ::also_ || failed=1
for round in ${ROUNDS:-14,8.0 15,8.4 16,9 17,8.4 18,9}; do
  export POSTGRES=${round%,*} MYSQL=${round#*,}
  e2e/scripts/tools.sh
  echo "PostgreSQL $POSTGRES and MySQL $MYSQL"
  cargo test --quiet --locked --workspace --test e2e -- --test-threads="${RUST_TEST_THREADS:-8}" "${suites[@]}" || failed=1
done
exit $failed

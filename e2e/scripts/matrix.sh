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
run() {
  cargo test --quiet --locked --workspace --features every-pairing --test e2e -- --test-threads="${RUST_TEST_THREADS:-8}" "$@" || failed=1
}

MATRIX=1 e2e/scripts/tools.sh
echo "The pairings and the servers that make test leaves out"
run ::also_
echo "MySQL and MariaDB without column names in the binlog, and MySQL without GTIDs"
PLAIN_BINLOG=1 run {history::recording,independence::cheap_changes}::also_from_m mysql::cascades:: values::mysql_types::
for round in ${ROUNDS:-12,5.7 13,8.0 14,8.0 15,8.4 16,9 17,8.4 18,9}; do
  export POSTGRES=${round%,*} MYSQL=${round#*,}
  e2e/scripts/tools.sh
  echo "PostgreSQL $POSTGRES and MySQL $MYSQL"
  run --skip ::also_ "${suites[@]}"
done
exit $failed

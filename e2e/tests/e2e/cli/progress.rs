//! How `penstock run` shows progress, on a terminal and elsewhere.

use std::process::Command;

use penstock_e2e::{Pair, Worker, program};

const SCHEMA: &str = "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders SELECT generate_series(1, 1500); ANALYZE orders";
const SPEC: &str = "tables: [{name: orders}], copy: {maxRowsPerSecond: 1000}";

#[test]
fn a_terminal_shows_a_bar_for_each_table_and_then_the_rate_and_lag() {
    let pair = Pair::new(SCHEMA, SPEC);
    let run = format!("{} run --until-synced -f pipeline.yaml", program("penstock").display());
    let mut terminal = Command::new("script");
    terminal
        .args(["--quiet", "--return", "--command", &run, "/dev/null"])
        .current_dir(pair.path(""))
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    Worker::start(&mut terminal).finish().expect(
        0,
        &["public.orders ", "█", "% Copying", "100% Synced, 1,500 rows", "changes/s, lag"],
    );
}

#[test]
fn elsewhere_it_logs_plain_lines() {
    let finished = Pair::new(SCHEMA, SPEC)
        .sync()
        .expect(0, &["Copying table=public.orders", "Synced table=public.orders rows_copied=1500"]);
    assert!(!finished.printed.contains(['\x1b', '\r']), "{}", finished.printed);
}

//! A table that changes, waits or fails does not disturb the others, and is not read again without need.

mod cheap_changes;
mod keyless;
mod locks;
mod new_tables;
mod online_schema_change;
mod open_chunks;
mod partitions;
mod rejected_rows;

use penstock_e2e::{Link, Store, Worker, await_value};

/// A row that differs only on the target. Any resync would repair it, so it shows that there was none.
const MARKED: i64 = 7;

/// Creates `t` with 200 rows, and a second table `other` that nothing ever happens to.
fn fill(source: &dyn Store) {
    source.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, name varchar(20)); CREATE TABLE other (id int PRIMARY KEY);
         INSERT INTO t SELECT n, n, concat('name ', n) FROM {}",
        source.series(1, 200)
    ));
}

fn mark(target: &dyn Store, table: &str) {
    target.run(&format!("UPDATE {table} SET n = -1 WHERE id = {MARKED}"));
}

/// Waits until the target has the source's columns and rows, apart from the marked row, which it asserts
/// to be still marked.
#[track_caller]
fn await_followed<S: Store, T: Store>(pair: &Link<S, T>, table: &str) {
    await_value("the change", || {
        let wanted = pair.source.columns(table);
        let found = pair.target.columns(table);
        if wanted != found {
            return Err(format!("the columns are {found}, not {wanted}"));
        }
        let marked = format!("CASE id WHEN {MARKED} THEN -1 ELSE n END");
        let columns = wanted.split(' ').map(|name| if name == "n" { &marked } else { name });
        pair.difference(table, &Vec::from_iter(columns).join(", "), "true")?;
        pair.is_synced().then_some(()).ok_or("a table is not synced".into())
    });
    let sql = format!("SELECT n FROM {table} WHERE id = {MARKED}");
    assert_eq!(pair.target.value(&sql), "-1", "{table} was read again");
}

/// Waits for a new row of the table `other` to arrive.
#[track_caller]
fn assert_others_flow<S: Store, T: Store>(pair: &Link<S, T>) {
    pair.source.run("INSERT INTO other SELECT coalesce(max(id), 0) + 1 FROM other");
    await_value("the other table", || pair.difference("other", "id", "true"));
}

/// Stops the worker, and asserts that it has had one stream and has said all of `said`.
#[track_caller]
fn assert_never_reconnected(worker: Worker, said: &[&str]) {
    let printed = worker.terminate().expect(0, said).printed;
    assert_eq!(printed.matches(" encoding=").count(), 1, "{printed}");
}

/// Waits for the status of a source table to have this phase, and returns its message.
#[track_caller]
fn await_phase<S: Store, T: Store>(pair: &Link<S, T>, table: &str, phase: &str) -> String {
    await_value(phase, || {
        let report = pair.report();
        let is_it = |status: &&serde_json::Value| {
            status["name"].as_str().is_some_and(|name| name.ends_with(&format!(".{table}")))
        };
        match report["tables"].as_array().and_then(|tables| tables.iter().find(is_it)) {
            Some(status) if status["phase"] == phase => Ok(status["message"].to_string()),
            other => Err(other.cloned()),
        }
    })
}

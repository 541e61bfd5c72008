//! Behaviour that is specific to MySQL and MariaDB, as a source or as a target.

mod binlog;
mod cascades;
mod column_names;
mod destination;
mod source;
mod stock;

use penstock_e2e::{Store, await_that};

/// Leaves only a new, empty file. PURGE keeps a file that the dump thread of a stopped worker still has open.
fn purge_binlog(source: &dyn Store) {
    source.run("FLUSH LOGS");
    await_that("one binlog file", || {
        let newest = source.try_rows("SHOW BINARY LOGS").unwrap().pop().unwrap();
        source.run(&format!("PURGE BINARY LOGS TO '{}'", newest.split('|').next().unwrap()));
        source.try_rows("SHOW BINARY LOGS").unwrap().len() == 1
    });
}

//! Chooses a source table's key, and checks that its replica identity puts that key in the WAL.
//!
//! Publishing a table without a usable replica identity makes the application's updates and deletes
//! fail. So the table and every one of its partitions are checked before they are published.

use penstock_crds::{Problem, Reason};

use crate::model::{Result, Side};
use crate::postgres::catalog::{Attribute, Index, Relation, Table};
use crate::postgres::sql::{identifier, join, qualified};
use crate::postgres::version::PUBLISHES_GENERATED;

// These are the values of `pg_class.relreplident`, other than the default.
const FULL: u8 = b'f';
const USING_INDEX: u8 = b'i';
const NOTHING: u8 = b'n';

/// Returns the columns of the replica identity index or the primary key. Under `REPLICA IDENTITY FULL`,
/// any unique index on NOT NULL columns can serve instead, and the table may also have no key at all.
pub fn choose_key(table: &Table, version: i32) -> Result<&[String]> {
    let relation = &table.relation;
    if let Some(key) = identity_index(relation).and_then(|index| usable_key(relation, index)) {
        return Ok(key);
    }
    let logs_whole_rows = !table.leaves().is_empty() && partial_leaves(table).next().is_none();
    if logs_whole_rows {
        let key = relation.unique_indexes.iter().find_map(|index| usable_key(relation, index));
        return Ok(key.unwrap_or_default());
    }
    Err(explain_missing_key(table, version))
}

fn explain_missing_key(table: &Table, version: i32) -> Problem {
    let relation = &table.relation;
    let name = qualified(&relation.name);
    let no_key = |detail: &str, fix: &str| {
        let problem = Reason::NoUsableKey.at(&relation.name, detail).fix(fix);
        offer_identity_full(problem, table, version)
    };
    if let Some(index) = identity_index(relation) {
        let Some(key) = &index.key else {
            let fix = format!("Make the primary key of {name} NOT DEFERRABLE.");
            return no_key("the source table's primary key is deferrable", &fix);
        };
        let column = nullable_column(relation, key).unwrap_or_default();
        let detail = format!(
            "key column {column} may contain NULL on the source, because its NOT NULL constraint is NOT VALID"
        );
        return no_key(&detail, "Correct any rows with NULL, then validate the constraint.");
    }
    if relation.has_temporal_key {
        let detail = "the source table's primary key is WITHOUT OVERLAPS, and rows cannot be matched by such a key";
        return no_key(detail, "Leave the table out.");
    }
    if relation.identity == USING_INDEX {
        return suggest_default_identity(
            relation,
            "the index that was the source table's replica identity is gone",
        );
    }
    match relation.unique_indexes.iter().find(|index| usable_key(relation, index).is_some()) {
        Some(index) => {
            let detail = "the source table has no primary key, and its unique index is not its replica identity";
            let sql = format!(
                "ALTER TABLE {name} REPLICA IDENTITY USING INDEX {};",
                identifier(&index.name)
            );
            Reason::NoUsableKey
                .at(&relation.name, detail)
                .fix_sql(Side::Source, with_lock_timeout(&sql))
        }
        None => no_key(
            "the source table has no primary key",
            "Give the table a primary key with ADD PRIMARY KEY, or leave it out.",
        ),
    }
}

/// Checks that the WAL carries every column of `key` for this table or partition.
pub fn check(
    leaf: &Relation,
    key: &[String],
    version: i32,
    is_logged: impl Fn(&Attribute) -> bool,
) -> Result<()> {
    for name in key {
        if leaf.attribute(name).is_some_and(|attribute| !is_logged(attribute)) {
            let detail = format!(
                "key column {name} is generated, and the source does not write it to the WAL"
            );
            return Err(Reason::NoUsableKey
                .at(&leaf.name, detail)
                .fix("Give the table a key of ordinary columns."));
        }
    }
    match leaf.identity {
        NOTHING => {
            Err(suggest_default_identity(leaf, "the source table's replica identity is NOTHING"))
        }
        FULL if version >= PUBLISHES_GENERATED && !leaf.attributes.iter().all(is_logged) => {
            let detail =
                "the source table's replica identity is FULL, which covers a virtual column";
            if has_usable_primary_key(leaf) {
                return Err(suggest_default_identity(leaf, detail));
            }
            let fix = "Leave the table out, make the column STORED, or give the table a primary key and REPLICA IDENTITY DEFAULT.";
            Err(Reason::NoUsableKey.at(&leaf.name, detail).fix(fix))
        }
        FULL => Ok(()),
        _ => {
            let logged_key =
                identity_index(leaf).and_then(|index| index.key.as_deref()).unwrap_or_default();
            if key.iter().all(|name| logged_key.contains(name)) {
                return Ok(());
            }
            Err(suggest_default_identity(
                leaf,
                "the source table's replica identity lacks a part of the key",
            ))
        }
    }
}

/// A new partition is published at once, and the only replica identity that it inherits is the primary key.
pub fn check_future_partitions(table: &Table) -> Result<()> {
    if !table.is_partitioned() || has_usable_primary_key(&table.relation) {
        return Ok(());
    }
    let detail = "the partitioned source table has no usable primary key, so publishing it would make updates of a new partition fail";
    let fix = "Add a primary key, list the partitions one by one, or publish the table yourself and set source.publication.";
    Err(Reason::NoUsableKey.at(&table.relation.name, detail).fix(fix))
}

/// Returns the problem that a history of this table would have, if the WAL lacks whole old rows.
pub fn partial_rows_problem(table: &Table, version: i32) -> Option<Problem> {
    let leaf = partial_leaves(table).next()?;
    let detail =
        "a history needs whole old rows, and the source table's replica identity is not FULL";
    let problem = Reason::NoUsableKey.at(&leaf.name, detail).fix("Remove the history entry.");
    Some(offer_identity_full(problem, table, version))
}

/// Returns the index whose columns the WAL carries for an updated or deleted row.
fn identity_index(relation: &Relation) -> Option<&Index> {
    relation.unique_indexes.iter().find(|index| {
        if relation.identity == USING_INDEX { index.replica_identity } else { index.primary }
    })
}

fn usable_key<'a>(relation: &Relation, index: &'a Index) -> Option<&'a [String]> {
    index.key.as_deref().filter(|key| nullable_column(relation, key).is_none())
}

fn nullable_column<'a>(relation: &Relation, key: &'a [String]) -> Option<&'a str> {
    let is_never_null =
        |name: &str| relation.attribute(name).is_some_and(|column| column.never_null);
    key.iter().map(String::as_str).find(|name| !is_never_null(name))
}

fn has_usable_primary_key(relation: &Relation) -> bool {
    relation.unique_indexes.iter().any(|index| index.primary && index.key.is_some())
}

/// Returns the partitions, or the table itself, whose old rows are not whole in the WAL.
fn partial_leaves(table: &Table) -> impl Iterator<Item = &Relation> {
    table.leaves().iter().filter(|leaf| leaf.identity != FULL)
}

/// Adds `REPLICA IDENTITY FULL` to the fix, unless that would make a published table's updates fail.
fn offer_identity_full(problem: Problem, table: &Table, version: i32) -> Problem {
    let is_virtual =
        |attribute: &Attribute| version >= PUBLISHES_GENERATED && attribute.generated == b'v';
    let would_break_updates = table
        .relations()
        .any(|relation| relation.is_partly_published || relation.attributes.iter().any(is_virtual));
    if would_break_updates {
        let fix = format!(
            "{} Do not set REPLICA IDENTITY FULL: with a virtual or unpublished column, that makes the table's updates fail.",
            problem.fix
        );
        return problem.fix(fix);
    }
    let alter =
        |leaf: &Relation| format!("ALTER TABLE {} REPLICA IDENTITY FULL;", qualified(&leaf.name));
    let statements = join(partial_leaves(table).map(alter), " ");
    if statements.is_empty() {
        return problem;
    }
    problem.or_sql(Side::Source, with_lock_timeout(&statements))
}

fn suggest_default_identity(relation: &Relation, detail: &str) -> Problem {
    let sql = format!("ALTER TABLE {} REPLICA IDENTITY DEFAULT;", qualified(&relation.name));
    let problem = Reason::NoUsableKey.at(&relation.name, detail).fix("Leave the table out.");
    if relation.identity == FULL {
        let risk = "other readers of the WAL then lose the table's old rows";
        problem.or_risky_sql(Side::Source, risk, with_lock_timeout(&sql))
    } else {
        problem.fix_sql(Side::Source, with_lock_timeout(&sql))
    }
}

/// Changing a replica identity takes a lock that the application's queries would queue behind.
fn with_lock_timeout(statements: &str) -> String {
    format!("SET lock_timeout = '1s'; {statements}")
}

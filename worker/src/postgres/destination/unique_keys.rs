//! A target table's unique indexes: the one that rows are matched by, and the others, on which an
//! incoming row can collide with an existing row.

use std::collections::HashMap;

use tokio_postgres::Row;

use super::alter::alter_column;
use crate::model::schema::{MatchedColumns, find_key_order, is_source_key};
use crate::model::{Plan, Problems, Result, Side, UniqueKey};
use crate::postgres::catalog::{Index, Relation, Table};
use crate::postgres::connect::Session;
use crate::postgres::sql::{key_names, qualified};

/// Reads an index's expressions with their collations, its predicate, and every column that it reads.
const DEFINITIONS: &str = "
    SELECT indexrelid, pg_get_expr(indpred, indrelid) AS predicate,
           coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::bool, false) AS nulls_collide,
           ARRAY(SELECT concat('(', pg_get_indexdef(indexrelid, at, false), ')',
                               (SELECT format(' COLLATE %s.%I', collnamespace::regnamespace, collname)
                                FROM pg_collation WHERE oid = indcollation[at - 1]))
                 FROM generate_series(1, indnkeyatts) AS at) AS expressions,
           ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND (
                     attnum = ANY (indkey[0:indnkeyatts - 1]) OR attnum IN (
                         SELECT refobjsubid FROM pg_depend
                         WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid))) AS columns
    FROM pg_index i WHERE indexrelid = ANY ($1)";

/// The definitions of unique indexes, by index id.
pub struct IndexDefinitions(HashMap<u32, Row>);

impl IndexDefinitions {
    /// Skips a table with a single unique index, which can only be the one that rows are matched by.
    pub async fn load(session: &Session, tables: &[Option<Table>]) -> Result<Self> {
        let mut ids: Vec<u32> = Vec::new();
        for table in tables.iter().flatten() {
            let indexes = &table.relation.unique_indexes;
            if indexes.len() > 1 || table.relation.awaits_key {
                ids.extend(indexes.iter().map(|index| index.id));
            }
        }
        if ids.is_empty() {
            return Ok(Self(HashMap::new()));
        }
        let rows = session.rows(DEFINITIONS, &[&ids]).await?;
        Ok(Self(rows.into_iter().map(|row| (row.get("indexrelid"), row)).collect()))
    }

    /// The table's unique keys other than the source's key.
    ///
    /// This leaves out a key that reads a column which is not replicated, because a collision on
    /// it cannot be foreseen. If such a key is violated, the pipeline stalls.
    pub fn other_keys(
        &self,
        plan: &Plan,
        table: &Relation,
        matched: &MatchedColumns,
    ) -> Vec<UniqueKey> {
        if plan.is_keyless() {
            return Vec::new();
        }
        let mut keys = Vec::new();
        for index in &table.unique_indexes {
            if positions(index, matched).is_some_and(|columns| is_source_key(plan, &columns)) {
                continue;
            }
            let Some(row) = self.0.get(&index.id) else { continue };
            let names: Vec<&str> = row.get("columns");
            let Some(columns) = matched.positions(names) else { continue };
            keys.push(UniqueKey {
                columns,
                expressions: row.get("expressions"),
                predicate: row.get("predicate"),
                nulls_collide: row.get("nulls_collide"),
            });
        }
        keys
    }
}

/// The order of the key's columns in the index that rows are matched by, if the table has one.
/// Whatever is wrong with the key is added to `problems`.
pub fn check_key(
    plan: &Plan,
    table: &Relation,
    matched: &MatchedColumns,
    problems: &mut Problems,
) -> Option<Vec<usize>> {
    if matched.needs_key(plan) {
        return Some((0..plan.key_width).collect());
    }
    let future_key = table.awaits_key.then(|| (0..plan.key_width).collect());
    let key_order = find_key(plan, table, matched).or(future_key);
    if key_order.is_none() {
        let name = qualified(&table.name);
        let sql = format!("ALTER TABLE {name} ADD UNIQUE ({});", key_names(plan));
        problems.push(plan.missing_key(sql));
    }
    // A row with a NULL in its key could be neither matched nor pruned.
    for name in (0..plan.key_width).filter_map(|position| matched.target_name(position)) {
        if table.attribute(name).is_some_and(|attribute| !attribute.not_null) {
            let detail = "the column is part of the key, but the target allows NULL in it";
            let sql = format!("{} SET NOT NULL;", alter_column(plan, name));
            problems.push(plan.incompatible(name, detail).fix_sql(Side::Target, sql));
        }
    }
    key_order
}

/// The order of the key's columns in the first unique index that has just those columns.
pub fn find_key(plan: &Plan, table: &Relation, matched: &MatchedColumns) -> Option<Vec<usize>> {
    find_key_order(plan, table.unique_indexes.iter().filter_map(|index| positions(index, matched)))
}

/// The positions of an index's columns in the plan, if the index is a plain key of replicated columns.
fn positions(index: &Index, matched: &MatchedColumns) -> Option<Vec<usize>> {
    matched.positions(index.key.as_ref()?.iter().map(String::as_str))
}

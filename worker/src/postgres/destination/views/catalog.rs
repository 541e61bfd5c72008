//! Asks the target for the columns of a table or a query, and for what identifies a table's contents.

use std::collections::HashMap;

use super::stage::{Column, numbered};
use super::syntax::{FromItem, from_clause};
use crate::model::{Name, Result};
use crate::postgres::connect::{Reply, Session};
use crate::postgres::sql::qualified;

/// A type's name is the same under any search path. A B-tree entry has room for 2,704 bytes, so text of any length gets another kind of index.
const COLUMNS: &str = "
    WITH RECURSIVE base (attnum, id, modifier) AS (
        SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT attnum, typbasetype, typtypmod FROM base JOIN pg_type t ON t.oid = id AND typtype = 'd')
    SELECT attname::text,
           CASE WHEN pg_type_is_visible(id) AND typnamespace <> 'pg_catalog'::regnamespace THEN typnamespace::regnamespace || '.' ELSE '' END
               || format_type(id, modifier) AS type_name,
           collnamespace::regnamespace || '.' || quote_ident(collname) AS collation,
           'hash' = ANY (methods) AS is_hashable,
           CASE WHEN 'btree' = ANY (methods) AND (typlen > 0 OR typname = 'numeric' OR modifier BETWEEN 0 AND 600) THEN 'btree'
                WHEN typname IN ('text', 'varchar') AND collisdeterministic THEN 'spgist'
                WHEN 'hash' = ANY (methods) THEN 'hash' END AS index_method
    FROM base JOIN pg_type t ON t.oid = id AND typtype <> 'd'
    JOIN pg_attribute a ON attrelid = to_regclass($1) AND a.attnum = base.attnum
    LEFT JOIN pg_collation c ON c.oid = attcollation,
    LATERAL (SELECT ARRAY(
        SELECT amname::text FROM pg_opclass JOIN pg_am m ON m.oid = opcmethod
        WHERE opcdefault AND (amname <> 'hash' OR EXISTS (SELECT FROM pg_amproc WHERE amprocfamily = opcfamily AND amprocnum = 2))
          AND opcintype = CASE WHEN typtype = 'e' THEN 'anyenum'::regtype WHEN typname = 'varchar' THEN 'text'::regtype ELSE id END
    ) AS methods) AS supported
    ORDER BY a.attnum";

const STAMPS: &str = "
    SELECT concat_ws(' ', id::oid, pg_relation_filenode(id),
               (SELECT array_agg(pg_relation_filenode(relid) ORDER BY relid) FROM pg_partition_tree(id) WHERE level > 0),
               (SELECT indexrelid FROM pg_index WHERE indrelid = id AND indisprimary)) AS storage,
           EXISTS (SELECT FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhparent = id AND NOT relispartition) AS has_heirs,
           coalesce(names, '{}') AS names, coalesce(types, '{}') AS types
    FROM unnest($1::text[]) WITH ORDINALITY AS given (name, place), to_regclass(name) AS id,
    LATERAL (SELECT array_agg(attname::text ORDER BY attnum) AS names,
                    array_agg(concat_ws(' ', attnum, atttypid, atttypmod, attcollation) ORDER BY attnum) AS types
             FROM pg_attribute WHERE attrelid = id AND attnum > 0 AND NOT attisdropped) AS columns
    ORDER BY place";

/// Changes whenever a table's rows may have changed by anything but the pipeline's own row writes.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Stamp {
    /// Its id, its files and its key. It is empty if the table does not exist.
    pub storage: String,
    /// Each column's name, with its number and type.
    pub columns: Vec<(String, String)>,
    /// Whether other tables inherit from it, so that a query reads their rows too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_heirs: bool,
}

pub async fn stamps(session: &Session, tables: &[&Name]) -> Result<HashMap<Name, Stamp>> {
    let names = Vec::from_iter(tables.iter().map(|table| qualified(table)));
    let mut stamps = HashMap::new();
    for (&table, row) in tables.iter().zip(session.rows(STAMPS, &[&names]).await?) {
        let names: Vec<String> = row.get("names");
        let columns = names.into_iter().zip(row.get::<_, Vec<String>>("types")).collect();
        stamps.insert(
            table.clone(),
            Stamp { storage: row.get("storage"), columns, has_heirs: row.get("has_heirs") },
        );
    }
    Ok(stamps)
}

/// `table` is quoted. There are no columns if it does not exist.
pub async fn columns(session: &Session, table: &str) -> Reply<Vec<Column>> {
    let column = |row: &tokio_postgres::Row| Column {
        name: row.get("attname"),
        type_name: row.get("type_name"),
        collation: row.get("collation"),
        is_hashable: row.get("is_hashable"),
        index_method: row.get("index_method"),
    };
    Ok(session.query(COLUMNS, &[&table]).await?.iter().map(column).collect())
}

/// Finds the types of queries, in a transaction that will be rolled back.
pub struct Describer<'a> {
    pub session: &'a Session,
    /// The table of another view may not exist yet. This has the temporary view to read instead, by the table's quoted name.
    pub stand_ins: HashMap<String, String>,
}

impl Describer<'_> {
    /// Creates a temporary view of a query that has `width` columns, and returns those.
    pub async fn declare(&self, name: &str, query: &str, width: usize) -> Reply<Vec<Column>> {
        let mut query = query.to_owned();
        for (table, stand_in) in &self.stand_ins {
            query = query.replace(&format!("{table} AS "), &format!("{stand_in} AS "));
        }
        let names = numbered(width).join(", ");
        self.session
            .query_once(&format!("CREATE TEMPORARY VIEW {name} ({names}) AS {query}"))
            .await?;
        columns(self.session, name).await
    }

    /// Returns the types that expressions have over the given FROM clause.
    pub async fn types(&self, exprs: &[String], from: &[FromItem]) -> Reply<Vec<Column>> {
        if exprs.is_empty() {
            return Ok(Vec::new());
        }
        self.session.execute("SAVEPOINT types").await?;
        let query = format!("SELECT {} {}", exprs.join(", "), from_clause(from));
        let columns = self.declare("_penstock_types", &query, exprs.len()).await?;
        self.session.execute("ROLLBACK TO types; RELEASE types").await?;
        Ok(columns)
    }
}

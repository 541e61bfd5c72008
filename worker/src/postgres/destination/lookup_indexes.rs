//! Creates the indexes that find the rows of a cascade or of a table without a key, and finds the best
//! index that such a table has.

use std::collections::HashMap;

use penstock_crds::Problem;

use super::connection::Target;
use super::control::Fence;
use crate::model::schema::MatchedColumns;
use crate::model::{Column, LookupIndex, Plan, Result, RowIndex, Side};
use crate::postgres::catalog::Table;
use crate::postgres::connect::Session;
use crate::postgres::error::explain;
use crate::postgres::sql::{identifier, join, qualified};

const HASH_FUNCTION: &str = "hash_record_extended";

/// Lists the indexes that start with a plain column or a hash of the row, the most selective first.
const CANDIDATES: &str = "
    SELECT indrelid, pg_get_indexdef(indexrelid, 1, false) AS expression, indkey[0] = 0 AS is_expression,
           ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND CASE indkey[0]
                     WHEN 0 THEN attnum IN (SELECT refobjsubid FROM pg_depend
                                            WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid)
                     ELSE attnum = indkey[0] END) AS columns
    FROM pg_index JOIN pg_opclass o ON o.oid = indclass[0] AND opcdefault JOIN pg_am ON pg_am.oid = opcmethod AND amname = 'btree'
    JOIN pg_type t ON t.oid = opcintype AND typnamespace = 'pg_catalog'::regnamespace AND typtype = 'b'
    WHERE indrelid = ANY ($1) AND indisvalid AND indpred IS NULL
    ORDER BY is_expression DESC, indisunique DESC, indexrelid";

/// The expression under which text is looked up as MySQL's plain collations compare it. All text that is not
/// printable ASCII has the empty string.
pub fn folded(column: &Column) -> String {
    let name = identifier(&column.name);
    format!(
        r#"(CASE WHEN {name}::text COLLATE "C" ~ '^[ -~]*$' THEN lower(rtrim({name}::text) COLLATE "C") ELSE '' END)"#
    )
}

pub async fn create(target: &Target, fence: &Fence, plans: &[&Plan]) -> Result<Vec<Problem>> {
    let mut wanted = Vec::new();
    for plan in plans {
        wanted.extend(plan.lookup_indexes().into_iter().map(|index| (*plan, index)));
    }
    let names = Vec::from_iter(wanted.iter().map(|(_, index)| &index.name));
    let sql = "SELECT ARRAY(SELECT relname::text FROM pg_class WHERE relname = ANY ($1))";
    let existing: Vec<String> = target.session.row(sql, &[&names]).await?.get(0);
    wanted.retain(|(_, index)| !existing.contains(&index.name));
    let mut problems = Vec::new();
    if wanted.is_empty() {
        return Ok(problems);
    }
    let session = target.side_session().await?;
    session.batch("SET lock_timeout = '1200ms'").await?;
    for (plan, index) in wanted {
        fence.check(&session).await?;
        if let Err(error) = session.execute(&statement(plan, &index)).await {
            problems.push(explain(Side::Target, plan.target_table(), &error));
        }
    }
    Ok(problems)
}

fn statement(plan: &Plan, index: &LookupIndex) -> String {
    let part = |&position: &usize| {
        let column = &plan.written()[position];
        let is_text_cascade = !index.finds_whole_rows && column.collation.is_some();
        if is_text_cascade { folded(column) } else { identifier(&column.name) }
    };
    let mut parts = join(index.columns.iter().map(part), ", ");
    if index.finds_whole_rows {
        // A hash has room for text of any length, and is never NULL.
        parts = format!("{HASH_FUNCTION}(ROW({parts}), 0)");
    }
    format!("CREATE INDEX {} ON {} ({parts})", identifier(&index.name), qualified(&plan.target))
}

/// The indexes of the tables without a key, by table id.
pub struct RowIndexes(HashMap<u32, Vec<tokio_postgres::Row>>);

impl RowIndexes {
    pub async fn load(
        session: &Session,
        plans: &[&Plan],
        tables: &[Option<Table>],
    ) -> Result<Self> {
        let keyless = plans.iter().zip(tables).filter(|(plan, _)| plan.is_keyless());
        let ids =
            Vec::from_iter(keyless.filter_map(|(_, table)| Some(table.as_ref()?.relation.id)));
        let mut indexes = HashMap::<u32, Vec<_>>::new();
        if !ids.is_empty() {
            for row in session.rows(CANDIDATES, &[&ids]).await? {
                indexes.entry(row.get("indrelid")).or_default().push(row);
            }
        }
        Ok(Self(indexes))
    }

    pub fn best(&self, table: &Table, matched: &MatchedColumns) -> Option<RowIndex> {
        self.0.get(&table.relation.id)?.iter().find_map(|row| {
            let expression = row.get::<_, Option<String>>("expression")?;
            let is_hash = expression.starts_with(HASH_FUNCTION);
            matched.positions(row.get::<_, Vec<&str>>("columns"))?;
            (is_hash || !row.get::<_, bool>("is_expression"))
                .then_some(RowIndex { expression, is_hash })
        })
    }
}

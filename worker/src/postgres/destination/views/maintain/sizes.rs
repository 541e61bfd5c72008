//! How large the tables are that views read.

use foldhash::HashMap;

use crate::model::Name;
use crate::postgres::connect::{Reply, Session};
use crate::postgres::destination::views::syntax::table_sql;

/// A table that has never been analyzed is taken to have 50 rows in a page.
const SIZES: &str = "
    SELECT coalesce(sum(pages), 0)::float8,
           coalesce(sum(pages * CASE WHEN relpages > 0 AND reltuples > 0 THEN reltuples / relpages ELSE 50 END), 0)::float8
    FROM unnest($1::text[]) WITH ORDINALITY AS given (name, place), to_regclass(name) AS id
    LEFT JOIN LATERAL (
        SELECT relpages, reltuples, pg_relation_size(oid) / current_setting('block_size')::int AS pages FROM pg_class
        WHERE oid = ANY (id::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(id)))) AS parts ON true
    GROUP BY place ORDER BY place";

/// Any plan is quick on a table of this many pages.
const FEW_PAGES: f64 = 8.0;

#[derive(Default)]
pub struct Sizes {
    rows: HashMap<Name, f64>,
    /// The fewest pages that each table has had since the plans were last discarded.
    planned_pages: HashMap<Name, f64>,
}

impl Sizes {
    /// Returns whether some table has outgrown the plans that were made for it. The server would keep those until
    /// the table is analyzed, and one that scans an empty table for each row could take hours by then.
    pub async fn measure(&mut self, session: &Session, tables: &[&Name]) -> Reply<bool> {
        let names = Vec::from_iter(tables.iter().map(|table| table_sql(table)));
        let mut has_outgrown = false;
        for (&table, row) in tables.iter().zip(session.query(SIZES, &[&names]).await?) {
            let pages = row.get::<_, f64>(0).max(FEW_PAGES);
            let planned = self.planned_pages.entry(table.clone()).or_insert(pages);
            let has_doubled = pages > 2.0 * *planned;
            *planned = if has_doubled { pages } else { planned.min(pages) };
            has_outgrown |= has_doubled;
            self.rows.insert(table.clone(), row.get(1));
        }
        Ok(has_outgrown)
    }

    /// An estimate, from the last measurement.
    pub fn rows(&self, table: &Name) -> f64 {
        self.rows.get(table).copied().unwrap_or_default()
    }
}

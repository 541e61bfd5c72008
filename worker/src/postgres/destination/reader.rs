//! Reads the target's tables, for a resync or to verify them against the source.

use futures::TryStreamExt;
use penstock_crds::Problem;
use penstock_crds::state::{KeyPart, KeyRange};

use super::lookup_indexes::folded;
use crate::connector::{self, Rows};
use crate::model::{
    Buckets, Checksums, Column, Encoding, Hashing, Result, Row, Side, Table, Window,
};
use crate::postgres::arrays::{Array, unnest};
use crate::postgres::checksums::{self, in_buckets};
use crate::postgres::connect::Session;
use crate::postgres::error::{Failure, explain};
use crate::postgres::keys::{self, among, in_partition, within};
use crate::postgres::sql::{ago, cells, identifier, in_scope, join, own_rows};

/// Rows on the same page tend to be alike, so a sample takes only about one row in this many from a page.
const THINNING: f64 = 25.0;

pub struct Reader {
    pub session: Session,
}

/// Explains an error of a statement on this table.
pub fn failure(table: &Table, error: &Failure) -> Problem {
    explain(Side::Target, table.plan.target_table(), error)
}

/// The rows that the pipeline owns, as an item of a FROM clause.
fn from_clause(table: &Table) -> String {
    sampled_rows(table, "")
}

fn sampled_rows(table: &Table, sampling: &str) -> String {
    let rows = own_rows(&table.plan.target, table.target.partitioned) + sampling;
    match table.plan.target_scope() {
        Some(scope) => format!("(SELECT * FROM {rows} WHERE {}) AS scoped", in_scope(scope)),
        None => rows,
    }
}

fn in_range(table: &Table, range: &KeyRange) -> Result<String> {
    within(&table.target_index(), range, &table.plan.target)
}

fn in_range_and_partition(table: &Table, range: &KeyRange) -> Result<String> {
    Ok(format!("{} AND {}", in_range(table, range)?, in_partition(table.target_key(), range)))
}

impl Reader {
    async fn keys_where<'a>(
        &'a self,
        table: &'a Table,
        condition: &str,
        params: Vec<Array>,
    ) -> Result<Rows<'a>> {
        let key = table.target_key();
        let list = cells(key, table.encoding);
        let sql = format!("SELECT {list} FROM {} WHERE {condition}", from_clause(table));
        keys::select_aggregated(&self.session, &sql, params, key.len(), move |error| {
            failure(table, &error)
        })
        .await
    }

    /// Selects `columns`. `from` is the rest of the query, after the word FROM.
    async fn select<'a>(
        &'a self,
        table: &'a Table,
        columns: &[Column],
        from: String,
        params: Vec<Array>,
    ) -> Result<Rows<'a>> {
        let sql = format!("SELECT {} FROM {from}", cells(columns, table.encoding));
        keys::select(&self.session, &sql, params, columns.len(), move |error| {
            failure(table, &error)
        })
        .await
    }
}

impl connector::TargetReader for Reader {
    async fn chunk_end(
        &mut self,
        table: &Table,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        let index = table.target_index();
        let condition = in_range(table, range)?;
        let boundary =
            keys::boundary(&self.session, &from_clause(table), &index, &condition, rows).await;
        boundary.map_err(|error| failure(table, &error))
    }

    async fn keys_in<'a>(&'a mut self, table: &'a Table, range: &KeyRange) -> Result<Rows<'a>> {
        self.keys_where(table, &in_range_and_partition(table, range)?, Vec::new()).await
    }

    async fn checksums(
        &mut self,
        table: &Table,
        range: &KeyRange,
        hashing: Hashing,
        limit: usize,
    ) -> Result<Option<Checksums>> {
        let condition = in_range_and_partition(table, range)?;
        let from = format!("{} WHERE {condition} LIMIT {limit}", from_clause(table));
        let computed = checksums::compute(&self.session, &table.target.columns, &from, hashing);
        computed.await.map(Some).map_err(|error| failure(table, &error))
    }

    async fn keys_in_buckets<'a>(
        &'a mut self,
        table: &'a Table,
        range: &KeyRange,
        buckets: &Buckets,
    ) -> Result<Rows<'a>> {
        let in_buckets = in_buckets(&table.target.columns, buckets);
        let condition = format!("{} AND {in_buckets}", in_range_and_partition(table, range)?);
        self.keys_where(table, &condition, Vec::new()).await
    }

    async fn rows_by_key<'a>(&'a mut self, table: &'a Table, keys: &[Row]) -> Result<Rows<'a>> {
        let key = table.target_key();
        let from = format!("{} WHERE {}", from_clause(table), among(key, table.encoding));
        self.select(table, &table.target.columns, from, Array::columns(keys, key.len())).await
    }

    async fn existing_keys<'a>(&'a mut self, table: &'a Table, keys: &[Row]) -> Result<Rows<'a>> {
        let key = table.target_key();
        self.keys_where(table, &among(key, table.encoding), Array::columns(keys, key.len())).await
    }

    async fn expired_keys<'a>(
        &'a mut self,
        table: &'a Table,
        window: Window,
        limit: usize,
    ) -> Result<Rows<'a>> {
        let column = identifier(&table.target.columns[window.column].name);
        let condition =
            format!("{column} < {} ORDER BY {column} LIMIT {limit}", ago(window.length));
        self.keys_where(table, &condition, Vec::new()).await
    }

    async fn all_rows<'a>(&'a mut self, table: &'a Table) -> Result<Rows<'a>> {
        self.select(table, &table.target.columns, from_clause(table), Vec::new()).await
    }

    async fn keys_referring_to<'a>(
        &'a mut self,
        table: &'a Table,
        columns: &[usize],
        values: &[Row],
        limit: usize,
    ) -> Result<Rows<'a>> {
        let is_text = matches!(columns, [only] if table.plan.carried[*only].collation.is_some());
        let columns = table.target_columns(columns);
        let condition = if is_text {
            let wanted = join(unnest(&columns, table.encoding), ", ");
            format!(
                "{0} = ANY (ARRAY(SELECT {0} FROM (SELECT {wanted}) AS wanted) || ''::text)",
                folded(&columns[0])
            )
        } else {
            among(&columns, table.encoding)
        };
        let from = format!("{} WHERE {condition} LIMIT {limit}", from_clause(table));
        self.select(table, table.target_key(), from, Array::columns(values, columns.len())).await
    }

    async fn sample_keys<'a>(&'a mut self, table: &'a Table, share: f64) -> Result<Rows<'a>> {
        let page_share = (share * THINNING).min(1.0);
        let row_share = share / page_share;
        let percent = page_share * 100.0;
        let pages = sampled_rows(table, &format!(" TABLESAMPLE SYSTEM ({percent})"));
        let from = format!("{pages} WHERE random() < {row_share}");
        self.select(table, table.target_key(), from, Vec::new()).await
    }

    async fn keys_as_text(&mut self, table: &Table, keys: &[Row]) -> Result<Vec<Row>> {
        if table.encoding == Encoding::Text {
            return Ok(keys.into());
        }
        let key = table.target_key();
        let incoming = join(unnest(key, table.encoding), ", ");
        let sql =
            format!("SELECT {} FROM (SELECT {incoming}) AS given", cells(key, Encoding::Text));
        let params = Array::columns(keys, key.len());
        let rows = keys::select(&self.session, &sql, params, key.len(), move |error| {
            failure(table, &error)
        })
        .await?;
        rows.try_collect().await
    }
}

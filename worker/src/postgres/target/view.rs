//! Reads the target's tables, for a resync or to verify them against the source.

use std::rc::Rc;

use futures::TryStreamExt;
use penstock_crds::Problem;
use penstock_crds::state::{KeyPart, KeyRange};

use crate::engine::{self, Rows};
use crate::model::{Column, Encoding, Mirror, Result, Row, Side};
use crate::postgres::arrays::{Array, unnest};
use crate::postgres::connect::Session;
use crate::postgres::error::{Failure, explain};
use crate::postgres::keys::{self, among, within};
use crate::postgres::sql::{cells, join, own_rows};

/// Rows on the same page tend to be alike, so a sample takes only about one row in this many from a page.
const THINNING: f64 = 25.0;

pub struct View {
    pub session: Session,
    pub mirrors: Rc<[Mirror]>,
    pub encoding: Encoding,
}

impl View {
    pub fn failure(&self, table: usize, error: &Failure) -> Problem {
        explain(Side::Target, self.mirrors[table].plan.target_table(), error)
    }

    fn table(&self, table: usize) -> String {
        own_rows(&self.mirrors[table].plan.target, self.mirrors[table].target.partitioned)
    }

    fn key(&self, table: usize) -> &[Column] {
        self.mirrors[table].target_key()
    }

    /// Selects `columns`. `from` is the rest of the query, after the word FROM.
    async fn select(
        &self,
        table: usize,
        columns: &[Column],
        from: String,
        params: Vec<Array>,
    ) -> Result<Rows<'_>> {
        let sql = format!("SELECT {} FROM {from}", cells(columns, self.encoding));
        keys::select(&self.session, &sql, params, columns.len(), move |error| {
            self.failure(table, &error)
        })
        .await
    }

    fn within(&self, table: usize, range: &KeyRange) -> Result<String> {
        within(&self.mirrors[table].target_index(), range, &self.mirrors[table].plan.target)
    }
}

impl engine::View for View {
    async fn boundary(
        &mut self,
        table: usize,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        let index = self.mirrors[table].target_index();
        let condition = self.within(table, range)?;
        let boundary =
            keys::boundary(&self.session, &self.table(table), &index, &condition, rows).await;
        boundary.map_err(|error| self.failure(table, &error))
    }

    async fn keys_in(&mut self, table: usize, range: &KeyRange) -> Result<Rows<'_>> {
        let key = self.key(table);
        let list = cells(key, self.encoding);
        let sql = format!(
            "SELECT {list} FROM {} WHERE {}",
            self.table(table),
            self.within(table, range)?
        );
        keys::select_aggregated(&self.session, &sql, Vec::new(), key.len(), |error| {
            self.failure(table, &error)
        })
        .await
    }

    async fn rows_at(&mut self, table: usize, keys: &[Row]) -> Result<Rows<'_>> {
        let key = self.key(table);
        let from = format!("{} WHERE {}", self.table(table), among(key, self.encoding));
        self.select(
            table,
            &self.mirrors[table].target.columns,
            from,
            Array::columns(keys, key.len()),
        )
        .await
    }

    async fn all_rows(&mut self, table: usize) -> Result<Rows<'_>> {
        self.select(table, &self.mirrors[table].target.columns, self.table(table), Vec::new()).await
    }

    async fn keys_with(
        &mut self,
        table: usize,
        columns: &[usize],
        values: &[Row],
        limit: usize,
    ) -> Result<Rows<'_>> {
        let columns = self.mirrors[table].target_columns(columns);
        let from =
            format!("{} WHERE {} LIMIT {limit}", self.table(table), among(&columns, self.encoding));
        self.select(table, self.key(table), from, Array::columns(values, columns.len())).await
    }

    async fn sample(&mut self, table: usize, share: f64) -> Result<Rows<'_>> {
        let page_share = (share * THINNING).min(1.0);
        let row_share = share / page_share;
        let percent = page_share * 100.0;
        let from = format!(
            "{} TABLESAMPLE SYSTEM ({percent}) WHERE random() < {row_share}",
            self.table(table)
        );
        self.select(table, self.key(table), from, Vec::new()).await
    }

    async fn spell(&mut self, table: usize, keys: &[Row]) -> Result<Vec<Row>> {
        if self.encoding == Encoding::Text {
            return Ok(keys.into());
        }
        let key = self.key(table);
        let incoming = join(unnest(key, self.encoding), ", ");
        let sql =
            format!("SELECT {} FROM (SELECT {incoming}) AS given", cells(key, Encoding::Text));
        let params = Array::columns(keys, key.len());
        let explain = |error| self.failure(table, &error);
        let rows = keys::select(&self.session, &sql, params, key.len(), explain).await?;
        rows.try_collect().await
    }
}

//! Reads target tables, for a sweep or a comparison.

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

/// Neighbours tend to be alike, so a sample takes only about one row in this many of each page.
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

    /// `from` is all that follows that word.
    async fn select(
        &self,
        table: usize,
        columns: &[Column],
        from: String,
        params: Vec<Array>,
    ) -> Result<Rows<'_>> {
        let sql = format!("SELECT {} FROM {from}", cells(columns, self.encoding));
        keys::select(&self.session, (&sql, params), columns.len(), move |error| {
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
        let (index, condition) = (self.mirrors[table].target_index(), self.within(table, range)?);
        let boundary =
            keys::boundary(&self.session, &self.table(table), &index, &condition, rows).await;
        boundary.map_err(|error| self.failure(table, &error))
    }

    async fn keys_in(&mut self, table: usize, range: &KeyRange) -> Result<Rows<'_>> {
        let (key, name) = (self.key(table), self.table(table));
        let sql = format!(
            "SELECT {} FROM {name} WHERE {}",
            cells(key, self.encoding),
            self.within(table, range)?
        );
        keys::gather(&self.session, (&sql, Vec::new()), key.len(), |error| {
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
        let pages = (share * THINNING).min(1.0);
        let (name, percent, rows) = (self.table(table), pages * 100.0, share / pages);
        let from = format!("{name} TABLESAMPLE SYSTEM ({percent}) WHERE random() < {rows}");
        self.select(table, self.key(table), from, Vec::new()).await
    }

    async fn spell(&mut self, table: usize, keys: &[Row]) -> Result<Vec<Row>> {
        if self.encoding == Encoding::Text {
            return Ok(keys.into());
        }
        let key = self.key(table);
        let given = join(unnest(key, self.encoding), ", ");
        let sql = format!("SELECT {} FROM (SELECT {given}) AS given", cells(key, Encoding::Text));
        let query = (&*sql, Array::columns(keys, key.len()));
        keys::select(&self.session, query, key.len(), |error| self.failure(table, &error))
            .await?
            .try_collect()
            .await
    }
}

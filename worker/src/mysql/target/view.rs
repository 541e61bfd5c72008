//! Reads target tables, for a resync or a verification.

use std::rc::Rc;

use mysql_async::Value;
use penstock_crds::state::{KeyPart, KeyRange};

use crate::engine::{self, Rows};
use crate::model::{Mirror, Result, Row, Side};
use crate::mysql::error::explain;
use crate::mysql::ranges::Key;
use crate::mysql::session::Session;
use crate::mysql::sql::qualified;
use crate::mysql::values::Codec;

pub struct View {
    pub session: Session,
    pub mirrors: Rc<[Mirror]>,
}

impl View {
    /// Reads the first `width` columns of the rows that meet `condition`.
    async fn select(
        &mut self,
        table: usize,
        width: usize,
        condition: &str,
        values: Vec<Value>,
    ) -> Result<Rows<'_>> {
        let Mirror { plan, target } = &self.mirrors[table];
        let from = format!("{} WHERE {condition}", qualified(&plan.target));
        let failure = move |error| explain(Side::Target, plan.target_table(), &error);
        Codec::new(&target.columns[..width]).select(&mut self.session, from, values, failure).await
    }

    async fn keys(
        &mut self,
        table: usize,
        condition: &str,
        values: Vec<Value>,
    ) -> Result<Rows<'_>> {
        self.select(table, self.mirrors[table].plan.key_width, condition, values).await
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
        let name = &self.mirrors[table].plan.target;
        Key::new(&index, name).boundary(&mut self.session, &qualified(name), range, rows).await
    }

    async fn keys_in(&mut self, table: usize, range: &KeyRange) -> Result<Rows<'_>> {
        let mirror = &self.mirrors[table];
        let (condition, values) =
            Key::new(&mirror.target_index(), &mirror.plan.target).within(range)?;
        self.keys(table, &condition, values).await
    }

    async fn rows_at(&mut self, table: usize, keys: &[Row]) -> Result<Rows<'_>> {
        let mirror = &self.mirrors[table];
        let (condition, values) = Codec::new(mirror.target_key()).any_of(keys);
        self.select(table, mirror.plan.width, &condition, values).await
    }

    async fn all_rows(&mut self, table: usize) -> Result<Rows<'_>> {
        self.select(table, self.mirrors[table].plan.width, "TRUE", Vec::new()).await
    }

    async fn keys_with(
        &mut self,
        table: usize,
        columns: &[usize],
        values: &[Row],
        limit: usize,
    ) -> Result<Rows<'_>> {
        let (condition, values) =
            Codec::new(&self.mirrors[table].target_columns(columns)).any_of(values);
        self.keys(table, &format!("{condition} LIMIT {limit}"), values).await
    }

    /// MySQL has no TABLESAMPLE, so the server reads every key.
    async fn sample(&mut self, table: usize, share: f64) -> Result<Rows<'_>> {
        self.keys(table, "RAND() < ?", vec![share.into()]).await
    }

    async fn spell(&mut self, _: usize, keys: &[Row]) -> Result<Vec<Row>> {
        Ok(keys.into())
    }
}

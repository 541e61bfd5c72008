//! Reads target tables, for a resync or a verification.

use mysql_async::Value;
use penstock_crds::state::{KeyPart, KeyRange, PartitionBounds};

use crate::connector::{self, Rows};
use crate::model::{Result, Row, Side, Table, Window};
use crate::mysql::error::explain;
use crate::mysql::ranges::Key;
use crate::mysql::session::Session;
use crate::mysql::sql::{ago, identifier, in_scope, names, qualified};
use crate::mysql::values::Codec;

pub struct Reader {
    pub session: Session,
}

impl Reader {
    /// Reads the first `width` columns of the rows that meet `condition`.
    async fn select<'a>(
        &'a mut self,
        table: &'a Table,
        width: usize,
        condition: &str,
        values: Vec<Value>,
    ) -> Result<Rows<'a>> {
        let Table { plan, target, .. } = table;
        let from = format!("{} WHERE {condition}", own_rows(table));
        let failure = move |error| explain(Side::Target, plan.target_table(), &error);
        Codec::new(&target.columns[..width]).select(&mut self.session, from, values, failure).await
    }

    async fn keys<'a>(
        &'a mut self,
        table: &'a Table,
        condition: &str,
        values: Vec<Value>,
    ) -> Result<Rows<'a>> {
        self.select(table, table.plan.key_width, condition, values).await
    }
}

/// The rows that the pipeline owns, as an item of a FROM clause.
fn own_rows(Table { plan, target, .. }: &Table) -> String {
    let table = qualified(&plan.target);
    match plan.target_scope() {
        // A star would leave out invisible columns.
        Some(scope) => format!(
            "(SELECT {} FROM {table} WHERE {}) AS scoped",
            names(&target.columns),
            in_scope(scope)
        ),
        None => table,
    }
}

/// Builds the condition that a key is in a source's partition, and adds its parameters to `values`.
fn in_partition(table: &Table, bounds: &PartitionBounds, values: &mut Vec<Value>) -> String {
    let codec = Codec::new(table.target_key());
    let mut compare = |column: usize, operator: &str, text: &String| {
        values.push(Value::Bytes(codec.encode(column, text.as_bytes()).into_owned()));
        format!("{} {operator} {}", codec.name(column), codec.typed(column, "?"))
    };
    match bounds {
        PartitionBounds::Range { column, from, to } => {
            let mut terms = vec!["TRUE".to_owned()];
            terms.extend(from.as_ref().map(|from| compare(*column, ">=", from)));
            terms.extend(to.as_ref().map(|to| compare(*column, "<", to)));
            terms.join(" AND ")
        }
        PartitionBounds::List { column, values } => {
            let terms = Vec::from_iter(values.iter().map(|value| compare(*column, "=", value)));
            format!("({})", terms.join(" OR "))
        }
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
        let name = &table.plan.target;
        Key::new(&index, name).boundary(&mut self.session, &own_rows(table), range, rows).await
    }

    async fn keys_in<'a>(&'a mut self, table: &'a Table, range: &KeyRange) -> Result<Rows<'a>> {
        let (mut condition, mut values) =
            Key::new(&table.target_index(), &table.plan.target).within(range)?;
        if let Some(bounds) = &range.partition {
            condition = format!("{condition} AND {}", in_partition(table, bounds, &mut values));
        }
        self.keys(table, &condition, values).await
    }

    async fn rows_by_key<'a>(&'a mut self, table: &'a Table, keys: &[Row]) -> Result<Rows<'a>> {
        let (condition, values) = Codec::new(table.target_key()).any_of(keys);
        self.select(table, table.plan.width, &condition, values).await
    }

    async fn existing_keys<'a>(&'a mut self, table: &'a Table, keys: &[Row]) -> Result<Rows<'a>> {
        let (condition, values) = Codec::new(table.target_key()).any_of(keys);
        self.keys(table, &condition, values).await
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
        self.keys(table, &condition, Vec::new()).await
    }

    async fn all_rows<'a>(&'a mut self, table: &'a Table) -> Result<Rows<'a>> {
        self.select(table, table.plan.width, "TRUE", Vec::new()).await
    }

    async fn keys_referring_to<'a>(
        &'a mut self,
        table: &'a Table,
        columns: &[usize],
        values: &[Row],
        limit: usize,
    ) -> Result<Rows<'a>> {
        let (condition, values) = Codec::new(&table.target_columns(columns)).any_of(values);
        self.keys(table, &format!("{condition} LIMIT {limit}"), values).await
    }

    /// MySQL has no TABLESAMPLE, so the server reads every key.
    async fn sample_keys<'a>(&'a mut self, table: &'a Table, share: f64) -> Result<Rows<'a>> {
        self.keys(table, "RAND() < ?", vec![share.into()]).await
    }

    async fn keys_as_text(&mut self, _: &Table, keys: &[Row]) -> Result<Vec<Row>> {
        Ok(keys.into())
    }
}

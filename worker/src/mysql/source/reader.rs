//! Reads source rows in short snapshots: by key range for a copy, and by key to read single rows again.

use std::rc::Rc;

use mysql_async::Value;
use penstock_crds::Reason;
use penstock_crds::state::{KeyPart, KeyRange};

use super::binlog_status;
use super::connection::Connection;
use super::filter::failure;
use super::position::Position;
use crate::connector::{self, Rows};
use crate::model::{Cell, Filter, Plan, Reference, Result, Row};
use crate::mysql::catalog;
use crate::mysql::ranges::Key;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, names, qualified};
use crate::mysql::values::Codec;

/// The application's writes queue behind a table lock. So the worker waits only briefly for the lock,
/// and the server soon disconnects a frozen worker that holds it.
const SHORT_TIMEOUTS: &str = "SET lock_wait_timeout = 1, wait_timeout = 2";

/// Reading a whole table in one statement can take any length of time.
const NO_TIME_LIMIT: &str =
    "SET wait_timeout = 60 /*!50708 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */";
const NORMAL_TIMEOUTS: &str = "SET wait_timeout = 86400 /*!50708 , max_execution_time = 60000 */ /*M! , max_statement_time = 60 */";

pub struct Reader {
    connection: Rc<Connection>,
    session: Session,
    /// The end of the binlog when the last snapshot closed. No row that was read is newer.
    horizon: Option<Position>,
}

impl Reader {
    pub async fn open(connection: Rc<Connection>) -> Result<Self> {
        Ok(Self { session: connection.new_session().await?, connection, horizon: None })
    }
}

/// Names the table with an index hint, so that neither a filter nor stale statistics can turn a chunk
/// into a scan of the whole table.
fn table_with_hint(plan: &Plan) -> String {
    let table = qualified(&plan.source.name);
    if plan.key_width == 0 {
        return table;
    }
    format!("{table} FORCE INDEX ({})", identifier(&plan.source.key_index))
}

impl connector::SourceReader for Reader {
    type Position = Position;
    type Snapshot<'a> = Snapshot<'a>;

    async fn chunk_end(
        &mut self,
        plan: &Plan,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        Key::new(plan.key(), &plan.target)
            .boundary(&mut self.session, &table_with_hint(plan), range, rows)
            .await
    }

    // The empty SELECT takes the table's metadata lock, and the snapshot starts only with the first row
    // that is read. The timeout disconnects a frozen worker, whose lock would block an ALTER TABLE and
    // every query behind that ALTER.
    async fn snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<Snapshot<'a>> {
        let table = &plan.source;
        let begin = format!(
            "SET wait_timeout = 60; BEGIN; SELECT 1 FROM {} LIMIT 0",
            qualified(&table.name)
        );
        self.session.command(&begin).await?;
        let columns = catalog::columns(&mut self.session, &[&table.name]).await?;
        let current = columns.iter().flatten().map(|c| (&c.name, &c.declaration, &c.collation));
        let planned =
            table.columns.iter().map(|c| (&c.name, &c.value_type.declaration, &c.collation));
        if !current.eq(planned) {
            return Err(
                Reason::CatalogChanged.at(&table.name, "the source table's columns changed")
            );
        }
        Ok(Snapshot { reader: self, plan })
    }

    // MySQL cannot say which transactions a snapshot sees. But a snapshot that starts while the table
    // is locked sees exactly those writes to the table that are in the binlog.
    async fn exact_snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<(Snapshot<'a>, String)> {
        let table = qualified(&plan.source.name);
        let mut lock = self.connection.new_session().await?;
        lock.command(&format!("{SHORT_TIMEOUTS}; LOCK TABLES {table} READ")).await?;
        let snapshot = self.snapshot(plan).await?;
        snapshot.reader.session.command(&format!("SELECT 1 FROM {table} LIMIT 1")).await?;
        let cut = Position::from(binlog_status::head(&mut snapshot.reader.session).await?);
        // This fails if the session timed out, so success proves that the lock was held throughout.
        lock.command("UNLOCK TABLES").await?;
        Ok((snapshot, cut.to_string()))
    }

    fn horizon(&self) -> Option<Position> {
        self.horizon.clone()
    }
}

pub struct Snapshot<'a> {
    reader: &'a mut Reader,
    plan: &'a Plan,
}

impl Snapshot<'_> {
    async fn select(
        &mut self,
        width: usize,
        condition: &str,
        values: Vec<Value>,
    ) -> Result<Rows<'_>> {
        self.select_from(width, table_with_hint(self.plan), condition, "", values).await
    }

    /// `end` is the text after the WHERE clause.
    async fn select_from(
        &mut self,
        width: usize,
        table: String,
        condition: &str,
        end: &str,
        values: Vec<Value>,
    ) -> Result<Rows<'_>> {
        let plan = self.plan;
        let columns = &plan.carried[..width];
        let filter = plan.filter.as_ref().map_or("TRUE".into(), Filter::condition);
        let from = format!("{table} WHERE {condition} AND {filter}{end}");
        Codec::new(columns)
            .select(&mut self.reader.session, from, values, move |error| failure(plan, &error))
            .await
    }

    /// Reads the first `width` columns of the rows that have these keys.
    async fn select_by_keys(&mut self, keys: &[Row], width: usize) -> Result<Rows<'_>> {
        let codec = Codec::new(self.plan.key());
        let (whole, partial): (Vec<Row>, Vec<Row>) = keys.iter().cloned().partition(Row::is_whole);
        let (condition, mut values) = codec.any_of(&whole);
        let mut conditions = vec![condition];
        for key in &partial {
            let mut terms = Vec::new();
            for (column, cell) in key.cells().enumerate() {
                if cell == Cell::Absent {
                    // A minimal row image leaves out a key column that took its default.
                    terms.push(format!("{0} = DEFAULT({0})", codec.name(column)));
                } else {
                    terms.push(codec.among(&[column], 1));
                    values.extend(codec.values(&[column], std::slice::from_ref(key)));
                }
            }
            conditions.push(terms.join(" AND "));
        }
        self.select(width, &format!("({})", conditions.join(" OR ")), values).await
    }
}

impl connector::Snapshot for Snapshot<'_> {
    async fn rows_in(&mut self, range: &KeyRange) -> Result<Rows<'_>> {
        let (condition, values) = Key::new(self.plan.key(), &self.plan.target).within(range)?;
        self.select(self.plan.read_width, &condition, values).await
    }

    async fn all_rows(&mut self) -> Result<Rows<'_>> {
        self.reader.session.command(NO_TIME_LIMIT).await?;
        self.select(self.plan.read_width, "TRUE", Vec::new()).await
    }

    async fn rows_by_key(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        self.select_by_keys(keys, self.plan.read_width).await
    }

    async fn rows_referring_to(
        &mut self,
        reference: &Reference,
        parents: &[Row],
        limit: usize,
    ) -> Result<Rows<'_>> {
        let (plan, parent) = (self.plan, &reference.parent);
        let (condition, values) = match reference.columns_as_key(plan) {
            Some(columns) => Codec::new(&columns).any_of(parents),
            None => {
                let (is_moved, values) = Codec::new(parent.key()).any_of(parents);
                let (own, referenced) =
                    (names(&plan.columns_of(reference)), names(&reference.referenced));
                let parent = qualified(&parent.source.name);
                (format!("({own}) IN (SELECT {referenced} FROM {parent} WHERE {is_moved})"), values)
            }
        };
        let (table, end) = (qualified(&plan.source.name), format!(" LIMIT {limit}"));
        self.select_from(plan.read_width, table, &condition, &end, values).await
    }

    async fn existing_keys(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        self.select_by_keys(keys, self.plan.key_width).await
    }

    async fn close(self) -> Result<()> {
        let Reader { session, horizon, .. } = self.reader;
        session.command(&format!("COMMIT; {NORMAL_TIMEOUTS}")).await?;
        *horizon = Some(binlog_status::head(session).await?.into());
        Ok(())
    }
}

//! Reads rows from short snapshots: key ranges for the copy, and single keys for re-reads.

use std::rc::Rc;

use mysql_async::Value;
use penstock_crds::Reason;
use penstock_crds::state::{KeyPart, KeyRange};

use super::filter::failure;
use super::position::Position;
use super::{Link, log};
use crate::engine::{self, Rows};
use crate::model::{Cell, Plan, Result, Row};
use crate::mysql::catalog;
use crate::mysql::ranges::Key;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, qualified};
use crate::mysql::values::Codec;

/// The application's writes queue behind a lock, so it is asked for only briefly, and a frozen
/// worker soon loses it.
const BRIEFLY: &str = "SET lock_wait_timeout = 1, wait_timeout = 2";

/// Lifts the limits on a statement's time.
const UNHURRIED: &str =
    "SET wait_timeout = 60 /*!80000 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */";
const AS_BEFORE: &str = "SET wait_timeout = 86400 /*!80000 , max_execution_time = 60000 */ /*M! , max_statement_time = 60 */";

pub struct Reader {
    link: Rc<Link>,
    session: Session,
    horizon: Option<Position>,
}

impl Reader {
    pub async fn open(link: Rc<Link>) -> Result<Self> {
        Ok(Self { session: link.new_session().await?, link, horizon: None })
    }
}

/// No filter, and no stale statistic, may turn a chunk into a scan of the whole table.
fn by_key(plan: &Plan) -> String {
    let hint = (plan.key_width > 0)
        .then(|| format!(" FORCE INDEX ({})", identifier(&plan.source.key_index)));
    qualified(&plan.source.name) + &hint.unwrap_or_default()
}

impl engine::Reader for Reader {
    type Position = Position;
    type Snapshot<'a> = Snapshot<'a>;

    async fn boundary(
        &mut self,
        plan: &Plan,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        Key::new(plan.key(), &plan.target)
            .boundary(&mut self.session, &by_key(plan), range, rows)
            .await
    }

    // The table's lock comes first, and the snapshot with the first row that is read. The timeout
    // ends the session of a frozen worker, which would hold up any ALTER and all that follows it.
    async fn snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<Snapshot<'a>> {
        let table = &plan.source;
        let begin = format!(
            "SET wait_timeout = 60; BEGIN; SELECT 1 FROM {} LIMIT 0",
            qualified(&table.name)
        );
        self.session.command(&begin).await?;
        let now = catalog::columns(&mut self.session, &[&table.name]).await?;
        let now = now.iter().flatten().map(|c| (&c.name, &c.declaration, &c.collation));
        if !now.eq(table.columns.iter().map(|c| (&c.name, &c.value_type.declaration, &c.collation)))
        {
            return Err(Reason::CatalogChanged.at(&table.name, "its columns changed"));
        }
        Ok(Snapshot { reader: self, plan })
    }

    // MySQL cannot say which transactions a snapshot sees. While the table is locked, it sees all
    // that have written it.
    async fn cut<'a>(&'a mut self, plan: &'a Plan) -> Result<(Snapshot<'a>, String)> {
        let (table, mut lock) = (qualified(&plan.source.name), self.link.new_session().await?);
        lock.command(&format!("{BRIEFLY}; LOCK TABLES {table} READ")).await?;
        let snapshot = self.snapshot(plan).await?;
        snapshot.reader.session.command(&format!("SELECT 1 FROM {table} LIMIT 1")).await?;
        let cut = Position::from(log::head(&mut snapshot.reader.session).await?);
        // This also shows that the lock was held throughout.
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
        let (plan, columns) = (self.plan, &self.plan.carried[..width]);
        let filter = plan.filter.as_ref().map_or("TRUE", |filter| &filter.text);
        let from = format!("{} WHERE {condition} AND ({filter})", by_key(plan));
        Codec::own(columns)
            .select(&mut self.reader.session, (from, values), move |error| failure(plan, &error))
            .await
    }

    async fn at(&mut self, keys: &[Row], width: usize) -> Result<Rows<'_>> {
        let codec = Codec::own(self.plan.key());
        let (whole, partial): (Vec<Row>, Vec<Row>) = keys.iter().cloned().partition(Row::is_whole);
        let (condition, mut values) = codec.any_of(&whole);
        let mut conditions = vec![condition];
        for row in partial.chunks(1) {
            let equal = |(at, cell)| match cell {
                Cell::Absent => format!("{0} = DEFAULT({0})", codec.name(at)),
                _ => {
                    values.extend(codec.values(&[at], row));
                    codec.among(&[at], 1)
                }
            };
            conditions.push(Vec::from_iter(row[0].cells().enumerate().map(equal)).join(" AND "));
        }
        self.select(width, &format!("({})", conditions.join(" OR ")), values).await
    }
}

impl engine::Snapshot for Snapshot<'_> {
    async fn rows_in(&mut self, range: &KeyRange) -> Result<Rows<'_>> {
        let (condition, values) = Key::new(self.plan.key(), &self.plan.target).within(range)?;
        self.select(self.plan.width, &condition, values).await
    }

    async fn all_rows(&mut self) -> Result<Rows<'_>> {
        self.reader.session.command(UNHURRIED).await?;
        self.select(self.plan.width, "TRUE", Vec::new()).await
    }

    async fn rows_at(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        self.at(keys, self.plan.width).await
    }

    async fn keys_at(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        self.at(keys, self.plan.key_width).await
    }

    async fn close(self) -> Result<()> {
        let Reader { session, horizon, .. } = self.reader;
        session.command(&format!("COMMIT; {AS_BEFORE}")).await?;
        *horizon = Some(log::head(session).await?.into());
        Ok(())
    }
}

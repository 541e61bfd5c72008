//! Reads rows from short snapshots: key ranges for the copy, and single keys for re-reads.

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use penstock_crds::state::{KeyPart, KeyRange};
use penstock_crds::{Problem, Reason};

use super::position::{History, Lsn, Position};
use super::{SETTINGS, filter, visibility};
use crate::engine::{self, Rows};
use crate::model::{Column, Encoding, Plan, Result, Row, RowBuffer, Side};
use crate::postgres::arrays::{self, Array};
use crate::postgres::connect::{Server, Session, Settings};
use crate::postgres::error::explain;
use crate::postgres::sql::{cells, join, literal, names, own_rows, qualified};

/// Stale statistics must not turn every chunk into a scan of the whole table.
const BY_KEY: Settings = &[
    ("enable_seqscan", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("plan_cache_mode", "force_custom_plan"),
    ("random_page_cost", "1.1"),
];

/// No statement timeout ends a backend that is blocked on sending to a frozen worker.
const UNSTUCK: Settings = &[("tcp_user_timeout", "60s"), ("transaction_timeout", "120s")];

/// The signature, flags and extension length that open a binary COPY.
const COPY_HEADER: usize = 19;

pub struct Reader {
    session: Session,
    history: History,
    encoding: Encoding,
    horizon: Option<Lsn>,
}

impl Reader {
    pub async fn open(
        server: &Server,
        tag: &str,
        history: History,
        encoding: Encoding,
    ) -> Result<Self> {
        let session = server.session(tag, &[SETTINGS, BY_KEY, UNSTUCK].concat()).await?;
        Ok(Self { session, history, encoding, horizon: None })
    }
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
        let (key, table) =
            (names(plan.key()), own_rows(&plan.source.name, plan.source.partitioned));
        let sql = format!(
            "SELECT {} FROM (SELECT {key} FROM {table} WHERE {} ORDER BY {key} OFFSET {} LIMIT 1) AS boundary",
            cells(plan.key(), Encoding::Text),
            within(plan, range)?,
            rows - 1,
        );
        let row = self
            .session
            .client
            .query_typed_opt(&sql, &[])
            .await
            .map_err(|error| unreadable(plan, &error))?;
        let part = |row: &tokio_postgres::Row, at, column| KeyPart {
            type_name: type_tag(column),
            text: row.get(at),
        };
        Ok(row.map(|row| {
            plan.key().iter().enumerate().map(|(at, column)| part(&row, at, column)).collect()
        }))
    }

    // The lock comes before the snapshot: to an older snapshot, a rewritten table looks empty.
    async fn snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<Snapshot<'a>> {
        let table = &plan.source;
        let lock = own_rows(&table.name, table.partitioned);
        let begin = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; LOCK {lock} IN ACCESS SHARE MODE"
        );
        self.session
            .client
            .batch_execute(&begin)
            .await
            .map_err(|error| unreadable(plan, &error))?;

        let sql = "SELECT attnum, attname, atttypid, atttypmod, pg_current_wal_insert_lsn() FROM pg_attribute
                   WHERE attrelid = $1 AND attrelid = $2::text::regclass AND attnum > 0";
        let now = self.session.rows(sql, &[&table.id, &qualified(&table.name)]).await?;
        let unchanged = |column: &Column| {
            let planned =
                (column.id, column.name.as_str(), column.value_type.id, column.value_type.modifier);
            now.iter().any(|row| (row.get(0), row.get(1), row.get(2), row.get(3)) == planned)
        };
        if !plan.carried.iter().all(unchanged) {
            return Err(Reason::CatalogChanged.at(&table.name, "its columns changed"));
        }
        let (session, horizon) = (&self.session, &mut self.horizon);
        Ok(Snapshot {
            session,
            encoding: self.encoding,
            plan,
            taken_before: now[0].get(4),
            horizon,
        })
    }

    fn horizon(&self) -> Option<Position> {
        self.horizon.map(|lsn| self.history.at(lsn))
    }
}

pub struct Snapshot<'a> {
    session: &'a Session,
    encoding: Encoding,
    plan: &'a Plan,
    taken_before: Lsn,
    horizon: &'a mut Option<Lsn>,
}

impl Snapshot<'_> {
    fn select(&self, width: usize, condition: &str) -> String {
        let Plan { source, filter, carried, .. } = self.plan;
        let (list, table) =
            (cells(&carried[..width], self.encoding), own_rows(&source.name, source.partitioned));
        let filter = filter.as_ref().map_or("true", |filter| &filter.text);
        format!("SELECT {list} FROM {table} WHERE {condition} AND ({filter})")
    }

    async fn at(&self, keys: &[Row], width: usize) -> Result<Rows<'_>> {
        let plan = self.plan;
        let wanted = arrays::unnest(
            plan.key().iter().map(|c| (&*c.name, &c.value_type, c.collation.as_ref())),
            self.encoding,
        );
        let sql = self
            .select(width, &format!("({}) IN (SELECT {})", names(plan.key()), join(wanted, ", ")));
        let results = async {
            let statement = self.session.prepared(&sql).await?;
            self.session.client.query_raw(&statement, Array::columns(keys, plan.key_width)).await
        };
        let mut buffer = RowBuffer::default();
        let results = results.await.map_err(|error| unreadable(plan, &error))?;
        let rows = results.map_ok(move |result| arrays::result_row(&result, width, &mut buffer));
        Ok(rows.map_err(|error| unreadable(plan, &error)).boxed_local())
    }
}

impl engine::Snapshot for Snapshot<'_> {
    async fn rows_in(&mut self, range: &KeyRange) -> Result<Rows<'_>> {
        let plan = self.plan;
        let sql = format!(
            "COPY ({}) TO STDOUT (FORMAT binary)",
            self.select(plan.width, &within(plan, range)?)
        );
        let messages =
            self.session.client.copy_out(&sql).await.map_err(|error| unreadable(plan, &error))?;
        // The server sends one message for each row, and the row is already packed as ours are.
        let mut skip = COPY_HEADER;
        let unwrap = move |message: std::result::Result<Bytes, _>| {
            let mut message = message.map_err(|error| unreadable(plan, &error))?;
            message.advance(std::mem::take(&mut skip).min(message.len()));
            match message.try_get_i16() {
                Ok(-1) => Ok(None),
                count => (count.ok().and_then(|_| Row::from_packed(message, plan.width)).map(Some))
                    .ok_or_else(|| {
                        Reason::UnexpectedError.at(&plan.source.name, "COPY sent a malformed row")
                    }),
            }
        };
        Ok(messages.map(unwrap).flat_map(|row| stream::iter(row.transpose())).boxed_local())
    }

    async fn rows_at(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        self.at(keys, self.plan.width).await
    }

    async fn keys_at(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        self.at(keys, self.plan.key_width).await
    }

    async fn close(self) -> Result<()> {
        self.session.batch("COMMIT").await?;
        visibility::await_flush(self.session, self.taken_before).await?;
        *self.horizon = Some(self.taken_before);
        Ok(())
    }
}

fn type_tag(column: &Column) -> String {
    column.value_type.base().name.to_string()
}

/// The condition for a range. Each part is compared in its column's own type and collation.
fn within(plan: &Plan, range: &KeyRange) -> Result<String> {
    let mut conditions = vec!["true".to_owned()];
    for (operator, bound) in [(">", &range.after), ("<=", &range.until)] {
        let Some(parts) = bound else { continue };
        if !parts.iter().map(|part| part.type_name.clone()).eq(plan.key().iter().map(type_tag)) {
            let problem = Reason::StateUnreadable
                .at(format!("cursor of {}", plan.target), "its types are not those of the key");
            return Err(problem.fix(plan.recopy()));
        }
        let value = |(part, column): (&KeyPart, &Column)| {
            format!("{}::{}", literal(&part.text), qualified(&column.value_type.base().name))
        };
        let values = join(parts.iter().zip(plan.key()).map(value), ", ");
        conditions.push(format!("({}) {operator} ({values})", names(plan.key())));
    }
    Ok(join(conditions, " AND "))
}

fn unreadable(plan: &Plan, error: &tokio_postgres::Error) -> Problem {
    match plan.filter {
        Some(_) => filter::failure(&plan.source, error),
        None => explain(Side::Source, format!("source table {}", plan.source.name), error),
    }
}

//! Reads rows from short snapshots: key ranges for the copy, and single keys for re-reads.

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use penstock_crds::state::{KeyPart, KeyRange};
use penstock_crds::{Problem, Reason};

use super::position::{History, Lsn, Position};
use super::{SETTINGS, filter, visibility};
use crate::engine::{self, Rows};
use crate::model::{Column, Encoding, Plan, Result, Row, Side};
use crate::postgres::arrays::Array;
use crate::postgres::connect::{Server, Session, Settings};
use crate::postgres::error::{Failure, explain};
use crate::postgres::keys::{self, BY_KEY, within};
use crate::postgres::sql::{cells, own_rows, qualified};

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
        let table = own_rows(&plan.source.name, plan.source.partitioned);
        let condition = within(plan.key(), range, &plan.target)?;
        let boundary = keys::boundary(&self.session, &table, plan.key(), &condition, rows).await;
        boundary.map_err(|error| unreadable(plan, &error))
    }

    // The lock comes before the snapshot: to an older snapshot, a rewritten table looks empty.
    async fn snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<Snapshot<'a>> {
        let table = &plan.source;
        let lock = own_rows(&table.name, table.partitioned);
        let begin = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; LOCK {lock} IN ACCESS SHARE MODE"
        );
        self.session.execute(&begin).await.map_err(|error| unreadable(plan, &error))?;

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

    async fn cut<'a>(&'a mut self, plan: &'a Plan) -> Result<(Snapshot<'a>, String)> {
        let snapshot = self.snapshot(plan).await?;
        let cut = visibility::current_snapshot(snapshot.session).await?;
        Ok((snapshot, cut))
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

    fn at(&self, keys: &[Row], width: usize) -> (String, Vec<Array>) {
        (
            self.select(width, &keys::among(self.plan.key(), self.encoding)),
            Array::columns(keys, self.plan.key_width),
        )
    }
}

impl engine::Snapshot for Snapshot<'_> {
    async fn rows_in(&mut self, range: &KeyRange) -> Result<Rows<'_>> {
        let plan = self.plan;
        let sql = format!(
            "COPY ({}) TO STDOUT (FORMAT binary)",
            self.select(plan.width, &within(plan.key(), range, &plan.target)?)
        );
        let messages = self.session.call(async |client| client.copy_out(&sql).await).await;
        let messages = self.session.receive(messages.map_err(|error| unreadable(plan, &error))?);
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

    async fn all_rows(&mut self) -> Result<Rows<'_>> {
        let sql = "SELECT set_config(name, '0', true) FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout')";
        self.session.batch(sql).await?;
        self.rows_in(&KeyRange::default()).await
    }

    async fn rows_at(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        let (plan, (sql, params)) = (self.plan, self.at(keys, self.plan.width));
        keys::select(self.session, (&sql, params), plan.width, move |error| {
            unreadable(plan, &error)
        })
        .await
    }

    async fn keys_at(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        let (plan, (sql, params)) = (self.plan, self.at(keys, self.plan.key_width));
        keys::gather(self.session, (&sql, params), plan.key_width, |error| unreadable(plan, &error))
            .await
    }

    async fn close(self) -> Result<()> {
        self.session.batch("COMMIT").await?;
        visibility::await_flush(self.session, self.taken_before).await?;
        *self.horizon = Some(self.taken_before);
        Ok(())
    }
}

fn unreadable(plan: &Plan, error: &Failure) -> Problem {
    match plan.filter {
        Some(_) => filter::failure(&plan.source, error),
        None => explain(Side::Source, format!("source table {}", plan.source.name), error),
    }
}

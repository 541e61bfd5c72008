//! A read-only connection to a change log, and to the tables that it logs.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use penstock_crds::{Problem, Reason};
use tokio_postgres::types::ToSql;

use super::chunk::{Chunk, Held};
use super::grants::check_grant;
use super::lookup::Lookup;
use super::records::{CHANNEL, LogRecord, Records, object};
use super::table::{self, SETTINGS, STAMP, stream};
use crate::config::Endpoint;
use crate::model::changelog::{LogAction, LogEntry, LogPosition, LogRow, LoggedTable, PageSize};
use crate::model::{Name, Result, Row, RowBuffer, Side};
use crate::postgres::arrays;
use crate::postgres::connect::{Server, Session};
use crate::postgres::error::explain;
use crate::postgres::sql::{identifier, join, literal, qualified};

const STALE_AGE: Duration = Duration::from_mins(1);

pub struct LogReader {
    session: Session,
    server: Server,
    log: Name,
    records: Records,
}

/// The log at one moment.
pub struct Overview {
    pub head: LogPosition,
    pub tables: BTreeMap<String, LoggedTable>,
}

pub enum EntryFilter<'a> {
    /// Every marker, and at least the changes of the tables with these names, in whatever schema.
    Named(&'a [String]),
    /// The changes of these tables whose row has, or had, all the values of one of the JSON objects.
    Matching { tables: &'a [String], values: &'a [String] },
}

impl LogReader {
    /// `is_wanted` picks the log, which the user has called `name`.
    pub async fn open(
        endpoint: &Endpoint,
        name: &str,
        is_wanted: impl Fn(&Name) -> bool,
    ) -> Result<Self> {
        let (server, session) = Server::find(endpoint, SETTINGS).await?;
        let mut kept = Records::list(&session).await?;
        kept.retain(|record| record.pipeline.is_some());
        let wanted = Vec::from_iter(kept.iter().filter(|record| is_wanted(&record.log)));
        let object = format!("change log {name}");
        let names = |records: &[&LogRecord]| {
            join(records.iter().map(|record| record.log.to_string()), ", ")
        };
        let record = match wanted[..] {
            [record] => record,
            [] if kept.is_empty() => {
                let detail = format!(
                    "no pipeline keeps a change log in {}, in any schema that the user may use",
                    server.label()
                );
                return Err(Reason::LogMissing.at(object, detail));
            }
            [] => {
                let detail = format!(
                    "no pipeline keeps a log of this name. The database has {}",
                    names(&Vec::from_iter(&kept))
                );
                return Err(Reason::LogMissing.at(object, detail));
            }
            _ => {
                return Err(Reason::InvalidSpec
                    .at(object, format!("the name fits {}", names(&wanted)))
                    .fix("Write it as schema.name."));
            }
        };
        record.check_version()?;
        Ok(Self { log: record.log.clone(), records: record.records.clone(), session, server })
    }

    pub async fn check_own_grant(&self) -> Result<()> {
        self.check_grant(&self.log).await
    }

    /// Warns if the log has not been current for a while.
    pub async fn check_age(&self) -> Result<Option<Problem>> {
        let is_stale = self.head().await?.1 > STALE_AGE;
        Ok(is_stale.then(|| {
            Reason::LogStale.at(
                object(&self.log),
                "its Pipeline is stopped, or is more than a minute behind the source",
            )
        }))
    }

    pub fn name(&self) -> &Name {
        &self.log
    }

    pub fn is_closed(&self) -> bool {
        self.session.is_closed()
    }

    pub fn tls_warning(&self) -> Option<Problem> {
        self.server.tls_warning()
    }

    pub async fn listen(&self) -> Result<()> {
        self.session.batch(&format!("LISTEN {CHANNEL}")).await
    }

    /// Returns once some log in the database has grown since the last call.
    pub async fn notified(&self) {
        self.session.notified().await;
    }

    fn own_record(&self) -> String {
        format!(
            "FROM {} WHERE log = {} AND pipeline IS NOT NULL",
            self.records.logs,
            literal(&self.log.to_string())
        )
    }

    async fn record_row(
        &self,
        sql: &str,
        params: &[&(dyn ToSql + Sync)],
    ) -> Result<tokio_postgres::Row> {
        let row = self.session.rows(sql, params).await?.pop();
        row.ok_or_else(|| {
            Reason::LogMissing.at(object(&self.log), "its pipeline no longer keeps it")
        })
    }

    /// Returns where the log ends, and how long ago it was last known to have all of the source's changes.
    pub async fn head(&self) -> Result<(LogPosition, Duration)> {
        let sql = format!(
            "SELECT head, stamp, extract(epoch FROM now() - current_at)::float8 {}",
            self.own_record()
        );
        let row = self.record_row(&sql, &[]).await?;
        let age = Duration::try_from_secs_f64(row.get(2)).unwrap_or_default();
        Ok((LogPosition { seq: row.get(0), stamp: row.get(1) }, age))
    }

    pub async fn overview(&self) -> Result<Overview> {
        let (head, tables) = self.records.read(&self.session, &self.log).await?;
        Ok(Overview { head, tables })
    }

    /// The `seq` after which the log still has every row, or at most `count` of them.
    pub async fn start_of_last(&self, count: i64, head: i64) -> Result<i64> {
        let sql = format!(
            "SELECT CASE WHEN count(*) = $2::bigint - min(seq) + 1 THEN min(seq) - 1 ELSE $2 END FROM {} WHERE seq > $2 - $1::bigint AND seq <= $2",
            qualified(&self.log)
        );
        Ok(self.session.row(&sql, &[&count, &head]).await?.get(0))
    }

    /// Whether the position is one of this log's, and has not expired.
    pub async fn has(&self, position: LogPosition) -> Result<bool> {
        let sql = format!(
            "SELECT (head, stamp) = ($1, $2) OR $1 <= head AND EXISTS (SELECT FROM {} WHERE seq = $1 AND {STAMP} = $2) {}",
            qualified(&self.log),
            self.own_record()
        );
        Ok(self.record_row(&sql, &[&position.seq, &position.stamp]).await?.get(0))
    }

    /// Reads the rows after `after`, up to `until`, in order. Returns `None` if some have expired.
    pub async fn entries(
        &self,
        after: i64,
        until: i64,
        filter: EntryFilter<'_>,
    ) -> Result<Option<impl Stream<Item = Result<LogEntry>> + use<'_>>> {
        let (condition, tables, values) = match filter {
            EntryFilter::Named(names) => (
                r#"split_part(source_table, '.', 2) = ANY ($3) OR source_table LIKE '%"%' OR key IS NULL OR $4::text[] IS NULL"#,
                names,
                &[][..],
            ),
            EntryFilter::Matching { tables, values } => (
                "source_table = ANY ($3) AND key IS NOT NULL AND (record || coalesce(changes, '{}') @> ANY ((SELECT $4::text[]::jsonb[])::jsonb[]) OR record @> ANY ((SELECT $4::text[]::jsonb[])::jsonb[]))",
                tables,
                values,
            ),
        };
        // The very next row is always read, to show that it is still there.
        let sql = format!(
            "SELECT seq, {STAMP}, action, source_table, record::text, changes::text FROM {}
             WHERE seq > $1 AND seq <= $2 AND (seq = $1 + 1 OR {condition}) ORDER BY seq",
            qualified(&self.log)
        );
        let mut entries = stream(&self.session, &sql, &[&after, &until, &tables, &values])
            .await?
            .and_then(async |row| self.entry(&row))
            .boxed_local();
        let first = entries.try_next().await?.filter(|first| first.position.seq == after + 1);
        Ok(first.map(|first| futures::stream::iter([Ok(first)]).chain(entries)))
    }

    fn entry(&self, row: &tokio_postgres::Row) -> Result<LogEntry> {
        let read = || {
            Some(LogEntry {
                position: LogPosition { seq: row.get(0), stamp: row.try_get(1).ok()? },
                action: LogAction::named(row.try_get(2).ok()?)?,
                table: row.try_get(3).ok()?,
                record: row.try_get(4).ok()?,
                changes: row.get(5),
            })
        };
        read().ok_or_else(|| {
            Reason::StateUnreadable.at(
                object(&self.log),
                format!(
                    "row {} is not one that this release of Penstock writes",
                    row.get::<_, i64>(0)
                ),
            )
        })
    }

    /// Reads every row after `after`, as it is stored.
    pub async fn page(&self, after: i64, size: PageSize) -> Result<Vec<LogRow>> {
        table::rows(&self.session, &self.log, after, size).await
    }

    /// How long ago the first row after `seq` was committed, if there is one, and how long the log keeps a row, once that is known.
    pub async fn backlog(&self, seq: i64) -> Result<(Option<Duration>, Option<Duration>)> {
        let retention: i64 =
            self.record_row(&format!("SELECT retention {}", self.own_record()), &[]).await?.get(0);
        Ok((
            table::age_after(&self.session, &self.log, seq).await?,
            (retention > 0).then(|| Duration::from_secs(retention as u64)),
        ))
    }

    /// Has the server keep up to `rows` rows of a logged table, whose keys follow `after`. It holds no snapshot or lock for them.
    ///
    /// Also returns the position at which they were read. The reader has passed the log's rows up to `seq`.
    pub async fn hold_chunk(
        &self,
        name: &str,
        seq: i64,
        after: Option<&[String]>,
        rows: i64,
    ) -> Result<(LogPosition, Held<'_>)> {
        let table = Name::parse(name, "")?;
        // A table that has left the log may have been dropped, too.
        let (position, logged) = self.records.read_table(&self.session, &self.log, name).await?;
        if !logged.is_logged() {
            return Ok((position, Held::Paused));
        }
        self.check_grant(&table).await?;
        self.session.batch("CLOSE ALL").await?;
        self.begin_snapshot([&table].into_iter()).await?;
        let (position, logged) = self.records.read_table(&self.session, &self.log, name).await?;
        let held = match logged {
            logged if !logged.is_logged() => Held::Paused,
            logged if logged.since > seq => Held::Marked,
            logged => Held::Rows(Chunk::declare(&self.session, &table, logged, after, rows).await?),
        };
        self.session.batch("COMMIT").await?;
        Ok((position, held))
    }

    /// When the row `seq` was committed, if the log has it.
    pub async fn stamp_at(&self, seq: i64) -> Result<Option<i64>> {
        let sql = format!("SELECT {STAMP} FROM {} WHERE seq = $1", qualified(&self.log));
        Ok(self.session.rows(&sql, &[&seq]).await?.pop().and_then(|row| row.get(0)))
    }

    /// Returns each value as its column would hold it, or `None` if some value is not of its column's type.
    pub async fn normalise(
        &self,
        lookup: &Lookup,
        values: &[String],
    ) -> Result<Option<Vec<String>>> {
        match self.session.query(&lookup.normalise, &[&values]).await {
            Ok(rows) if rows[0].get(1) => Ok(Some(rows[0].get(0))),
            Ok(_) => Err(Reason::MissingPrivilege.at(&lookup.table, "the user may not read it")),
            Err(error) if error.code().is_some_and(|code| code.code().starts_with("22")) => {
                Ok(None)
            }
            Err(error) => Err(explain(Side::Target, &lookup.table, &error)),
        }
    }

    /// Returns whether a row has these values, and the `seq` at which the log ended then.
    pub async fn exists(&self, lookup: &Lookup, values: &[String]) -> Result<(bool, i64)> {
        let row = self
            .record_row(
                &format!("SELECT {}, head {}", lookup.exists, self.own_record()),
                &[&values],
            )
            .await?;
        Ok((row.get(0), row.get(1)))
    }

    /// Has every query see the tables as they are at the returned position, until [`Self::end_snapshot`].
    pub async fn begin_snapshot(&self, tables: impl Iterator<Item = &Name>) -> Result<LogPosition> {
        // A table that was rewritten after the snapshot began would seem empty.
        let tables = join(tables.map(qualified), ", ");
        self.session
            .batch(&format!(
                "BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK {tables} IN ACCESS SHARE MODE"
            ))
            .await?;
        Ok(self.head().await?.0)
    }

    pub async fn end_snapshot(&self) -> Result<()> {
        self.session.batch("ROLLBACK").await
    }

    pub async fn rows(
        &self,
        lookup: &Lookup,
        values: &[String],
    ) -> Result<impl Stream<Item = Result<Row>> + use<'_>> {
        let mut buffer = RowBuffer::default();
        Ok(stream(&self.session, &lookup.rows, &[&values])
            .await?
            .map_ok(move |row| arrays::result_row(&row, row.len(), &mut buffer)))
    }

    pub async fn check_grant(&self, table: &Name) -> Result<()> {
        check_grant(&self.session, self.server.user(), table).await
    }

    /// Warns if no index starts with any of the compared columns.
    pub async fn check_index(&self, lookup: &Lookup) -> Result<Option<Problem>> {
        let Lookup { table, compared, .. } = lookup;
        let names = Vec::from_iter(compared.iter().map(|column| &column.name));
        let sql = "SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
                   WHERE indrelid = to_regclass($1) AND attname = ANY ($2) AND indisvalid AND indpred IS NULL";
        if names.is_empty()
            || !self.session.rows(sql, &[&qualified(table), &names]).await?.is_empty()
        {
            return Ok(None);
        }
        let columns = join(names.iter().map(|name| identifier(name)), ", ");
        let warning = Reason::IndexMissing.at(
            format!("target table {table}"),
            format!(
                "no index serves a lookup by {columns}, so each new subscription scans the table"
            ),
        );
        Ok(Some(warning.fix_sql(
            Side::Target,
            format!("CREATE INDEX CONCURRENTLY ON {} ({columns});", qualified(table)),
        )))
    }
}

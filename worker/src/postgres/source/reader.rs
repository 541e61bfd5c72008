//! Reads source rows in short-lived snapshots: by key range for a copy, and by key for a refetch.

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use penstock_crds::state::{KeyPart, KeyRange};
use penstock_crds::{Problem, Reason};

use super::connection::SESSION_SETTINGS;
use super::position::{Lsn, Position, Timeline};
use super::{expressions, filter, snapshot_lock, stored_order, visibility};
use crate::connector::{self, Rows};
use crate::model::{
    Buckets, Checksums, Column, Encoding, Filter, Hashing, Plan, Reference, Result, Row, Side,
    SourceTable,
};
use crate::postgres::arrays::Array;
use crate::postgres::checksums::{self, in_buckets};
use crate::postgres::connect::{Server, Session, Settings};
use crate::postgres::error::{Failure, explain};
use crate::postgres::keys::{self, BY_KEY, in_partition, within};
use crate::postgres::sql::{cells, own_rows, qualified};

/// `statement_timeout` does not end a server process that is blocked sending to a frozen worker. These do.
const FROZEN_WORKER_TIMEOUTS: Settings =
    &[("tcp_user_timeout", "60s"), ("transaction_timeout", "120s")];

/// The length of the signature, flags and extension length that start a binary COPY.
const COPY_HEADER: usize = 19;

pub struct Reader {
    session: Session,
    timeline: Timeline,
    encoding: Encoding,
    /// The end of the WAL when the last closed snapshot was taken. No row that was read is newer.
    horizon: Option<Lsn>,
}

impl Reader {
    pub async fn open(
        server: &Server,
        application_name: &str,
        timeline: Timeline,
        encoding: Encoding,
    ) -> Result<Self> {
        let session = server
            .session(application_name, &[SESSION_SETTINGS, BY_KEY, FROZEN_WORKER_TIMEOUTS].concat())
            .await?;
        Ok(Self { session, timeline, encoding, horizon: None })
    }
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
        if range.file.is_some() {
            return stored_order::chunk_end(&self.session, &plan.source, range, rows).await;
        }
        let table = own_rows(&plan.source.name, plan.source.partitioned);
        let condition = in_range(plan, range)?;
        let boundary = keys::boundary(&self.session, &table, plan.key(), &condition, rows).await;
        boundary.map_err(|error| read_failure(plan, &error))
    }

    async fn snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<Snapshot<'a>> {
        let table = &plan.source;
        let is_locked_in_time = snapshot_lock::begin(&self.session, &plan.tables_read()).await;
        if !is_locked_in_time.map_err(|error| read_failure(plan, &error))? {
            return Err(Reason::CatalogChanged.at(&table.name, "the source table was altered"));
        }

        let sql = "SELECT attnum, attname, atttypid, atttypmod, pg_current_wal_insert_lsn() FROM pg_attribute
                   WHERE attrelid = $1 AND attrelid = $2::text::regclass AND attnum > 0 AND NOT attisdropped
                   ORDER BY attnum";
        let attributes = self.session.rows(sql, &[&table.id, &qualified(&table.name)]).await?;
        let mut pairs = attributes.iter().zip(&table.columns);
        let has_same_columns = attributes.len() == table.columns.len()
            && pairs.all(|(attribute, column)| is_same_column(attribute, column));
        if !has_same_columns || !has_same_partitions(&self.session, table).await? {
            let detail = "the source table's columns or partitions changed";
            return Err(Reason::CatalogChanged.at(&table.name, detail));
        }
        Ok(Snapshot {
            session: &self.session,
            encoding: self.encoding,
            plan,
            taken_before: attributes[0].get("pg_current_wal_insert_lsn"),
            horizon: &mut self.horizon,
        })
    }

    async fn exact_snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<(Snapshot<'a>, String)> {
        let snapshot = self.snapshot(plan).await?;
        let cut = visibility::current_snapshot(snapshot.session).await?;
        Ok((snapshot, cut))
    }

    fn horizon(&self) -> Option<Position> {
        self.horizon.map(|lsn| self.timeline.at(lsn))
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
    /// The rest of a query, after the word FROM.
    fn rows_where(&self, condition: &str) -> String {
        let Plan { source, filter, .. } = self.plan;
        let table = own_rows(&source.name, source.partitioned);
        let filter = filter.as_ref().map_or("true".into(), Filter::condition);
        format!("{table} WHERE {condition} AND {filter}")
    }

    fn select(&self, width: usize, condition: &str) -> String {
        let list = cells(&self.plan.carried[..width], self.encoding);
        format!("SELECT {list} FROM {}", self.rows_where(condition))
    }

    async fn copy(&self, condition: &str) -> Result<Rows<'_>> {
        let plan = self.plan;
        let sql =
            format!("COPY ({}) TO STDOUT (FORMAT binary)", self.select(plan.read_width, condition));
        let messages = self.session.call(async |client| client.copy_out(&sql).await).await;
        let messages = self.session.receive(messages.map_err(|error| read_failure(plan, &error))?);
        // Only the first message starts with the header.
        let mut header = COPY_HEADER;
        let rows = messages.map(move |message| {
            let mut message = message.map_err(|error| read_failure(plan, &error))?;
            message.advance(header.min(message.len()));
            header = 0;
            copied_row(plan, message)
        });
        Ok(rows.flat_map(|row| stream::iter(row.transpose())).boxed_local())
    }

    /// Returns the query for the first `width` columns of the rows with these keys, and its parameters.
    fn select_by_keys(&self, keys: &[Row], width: usize) -> (String, Vec<Array>) {
        let sql = self.select(width, &keys::among(self.plan.key(), self.encoding));
        (sql, Array::columns(keys, self.plan.key_width))
    }
}

impl connector::Snapshot for Snapshot<'_> {
    async fn rows_in(&mut self, range: &KeyRange) -> Result<Rows<'_>> {
        let Some(file) = range.file else { return self.copy(&in_range(self.plan, range)?).await };
        stored_order::check_file(self.session, &self.plan.source, file).await?;
        self.copy(&stored_order::within(&self.plan.source, range)?).await
    }

    async fn checksums(&mut self, range: &KeyRange, hashing: Hashing) -> Result<Option<Checksums>> {
        let plan = self.plan;
        let from = self.rows_where(&in_range(plan, range)?);
        let computed = checksums::compute(self.session, plan.replicated(), &from, hashing).await;
        computed.map(Some).map_err(|error| read_failure(plan, &error))
    }

    async fn rows_in_buckets(&mut self, range: &KeyRange, buckets: &Buckets) -> Result<Rows<'_>> {
        let in_buckets = in_buckets(self.plan.replicated(), buckets);
        self.copy(&format!("{} AND {in_buckets}", in_range(self.plan, range)?)).await
    }

    async fn all_rows(&mut self) -> Result<Rows<'_>> {
        let sql = "SELECT set_config(name, '0', true) FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout')";
        self.session.batch(sql).await?;
        self.rows_in(&KeyRange::default()).await
    }

    async fn rows_by_key(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        let plan = self.plan;
        let (sql, params) = self.select_by_keys(keys, plan.read_width);
        keys::select(self.session, &sql, params, plan.read_width, move |error| {
            read_failure(plan, &error)
        })
        .await
    }

    async fn rows_referring_to(
        &mut self,
        reference: &Reference,
        parents: &[Row],
        limit: usize,
    ) -> Result<Rows<'_>> {
        let (plan, parent) = (self.plan, &reference.parent);
        let condition = match reference.columns_as_key(plan) {
            Some(columns) => keys::among(&columns, self.encoding),
            None => {
                let columns = plan.columns_of(reference);
                let pairs = Vec::from_iter(columns.iter().zip(&reference.referenced));
                format!(
                    r#"EXISTS (SELECT FROM {} AS "penstock parent" WHERE {} AND {})"#,
                    own_rows(&parent.source.name, parent.source.partitioned),
                    keys::among(parent.key(), self.encoding),
                    expressions::is_parent(&plan.source, &pairs),
                )
            }
        };
        let sql = format!("{} LIMIT {limit}", self.select(plan.read_width, &condition));
        let params = Array::columns(parents, parent.key_width);
        keys::select(self.session, &sql, params, plan.read_width, move |error| {
            read_failure(plan, &error)
        })
        .await
    }

    async fn existing_keys(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        let plan = self.plan;
        let (sql, params) = self.select_by_keys(keys, plan.key_width);
        keys::select_aggregated(self.session, &sql, params, plan.key_width, |error| {
            read_failure(plan, &error)
        })
        .await
    }

    async fn close(self) -> Result<()> {
        self.session.batch("COMMIT").await?;
        visibility::await_flush(self.session, self.taken_before).await?;
        *self.horizon = Some(self.taken_before);
        Ok(())
    }
}

fn in_range(plan: &Plan, range: &KeyRange) -> Result<String> {
    Ok(format!(
        "{} AND {}",
        within(plan.key(), range, &plan.target)?,
        in_partition(plan.key(), range)
    ))
}

/// The rows of a partition that no plan knows would never be deleted with it.
async fn has_same_partitions(session: &Session, table: &SourceTable) -> Result<bool> {
    if !table.partitioned {
        return Ok(true);
    }
    let sql =
        "SELECT ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid) WHERE isleaf ORDER BY 1)";
    let leaves: Vec<u32> = session.row(sql, &[&table.id]).await?.get(0);
    Ok(leaves.into_iter().eq(table.parts.iter().map(|part| part.id)))
}

fn is_same_column(attribute: &tokio_postgres::Row, column: &Column) -> bool {
    attribute.get::<_, i16>("attnum") == column.id
        && attribute.get::<_, &str>("attname") == column.name
        && attribute.get::<_, u32>("atttypid") == column.value_type.id
        && attribute.get::<_, i32>("atttypmod") == column.value_type.modifier
}

/// Returns the row in one message of a binary COPY, or `None` for the trailer. After the column count,
/// the message has the same layout as a [`Row`], so nothing is copied.
fn copied_row(plan: &Plan, mut message: Bytes) -> Result<Option<Row>> {
    let malformed =
        || Reason::UnexpectedError.at(&plan.source.name, "the source's COPY sent a malformed row");
    let column_count = message.try_get_i16().map_err(|_| malformed())?;
    if column_count == -1 {
        return Ok(None);
    }
    Row::from_packed(message, plan.read_width).map(Some).ok_or_else(malformed)
}

fn read_failure(plan: &Plan, error: &Failure) -> Problem {
    if plan.has_users_sql() {
        filter::explain_failure(&plan.source, error)
    } else {
        explain(Side::Source, format!("source table {}", plan.source.name), error)
    }
}

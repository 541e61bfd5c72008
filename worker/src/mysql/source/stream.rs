//! Streams changes from the binlog. A transaction is passed on only once new snapshots can see it.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;

use super::binlog::{self, Decoder, Dump, Output, PlannedTables, Received};
use super::connection::Connection;
use super::position::Position;
use super::transactions::TransactionSet;
use super::visibility;
use crate::connector::{self, StreamRequest, StreamedTable, TableUpdates};
use crate::model::{Result, Segment, random_token};

/// One read decodes the events that have already arrived, up to this many bytes. Meanwhile the target waits for
/// its next statement, because the writer shares this thread.
const MAX_READ_BYTES: usize = 32 << 10;

pub struct Stream {
    connection: Rc<Connection>,
    server_id: u32,
    dump: Dump,
    decoder: Decoder,
    tables: Vec<StreamedTable<Position>>,
    updates: TableUpdates<Position>,
    planned: Rc<PlannedTables>,
    /// A second read of one transaction. Its changes go before all that `decoder` has yet to pass on.
    replay: Option<(Dump, Decoder)>,
    /// The transactions that new snapshots are known to see.
    visible: TransactionSet,
}

impl Stream {
    pub async fn start(
        connection: Rc<Connection>,
        request: StreamRequest<'_, Position>,
    ) -> Result<Self> {
        // A dry run uses a random server id, so that it cannot disconnect a worker that starts meanwhile.
        let name = if request.durable.is_some() { request.capture.into() } else { random_token() };
        let server_id = Dump::server_id(&name);
        let planned =
            PlannedTables::load(&connection, &request.tables, &Default::default()).await?;
        let planned = Rc::new(planned);
        let copies_wait_for_xa = visibility::prepared_ids(&connection).await?.is_some();
        connection.streamed.replace(Some(request.from.seen.clone()));
        Ok(Self {
            dump: Dump::open(connection.new_session().await?, server_id, request.from.start())
                .await?,
            decoder: Decoder::new(planned.clone(), request.from.clone(), copies_wait_for_xa),
            tables: request.tables,
            updates: request.updates,
            planned,
            replay: None,
            visible: request.from.seen,
            server_id,
            connection,
        })
    }

    /// Leaves no update waiting, so that the events which are decoded next miss no table.
    async fn update_tables(&mut self) -> Result<()> {
        while self.updates.apply_to(&mut self.tables) {
            let planned =
                PlannedTables::load(&self.connection, &self.tables, &self.planned).await?;
            self.planned = planned.into();
            self.decoder.replace_tables(self.planned.clone());
        }
        Ok(())
    }

    /// Waits until snapshots see every decoded transaction. While the stream catches up on a backlog,
    /// the last answer usually covers them, so no query is needed.
    async fn wait_until_visible(&mut self) -> Result<()> {
        let unconfirmed = self.decoder.take_unconfirmed();
        if let Some(streamed) = &mut *self.connection.streamed.borrow_mut() {
            unconfirmed.begun.iter().for_each(|id| streamed.insert(id));
        }
        let is_visible =
            |visible: &TransactionSet| unconfirmed.ids.iter().all(|id| visible.contains(id));
        if is_visible(&self.visible) {
            return Ok(());
        }
        visibility::poll_until(async || {
            self.visible = visibility::visible(&self.connection).await?;
            Ok(is_visible(&self.visible))
        })
        .await?;
        if unconfirmed.xa_ids.is_empty() {
            return Ok(());
        }
        // MariaDB logs an XA COMMIT a moment before the commit takes effect. An id that is still listed
        // after a second belongs to a new transaction.
        for _ in 0..100 {
            let prepared = visibility::prepared_ids(&self.connection).await?.unwrap_or_default();
            if !prepared.iter().any(|id| unconfirmed.xa_ids.contains(id)) {
                break;
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

async fn read(dump: &mut Dump) -> Result<Received> {
    // During a backlog a read never waits, and would starve the writer, which shares this thread.
    tokio::task::yield_now().await;
    dump.next().await
}

/// Decodes an event together with the events that have arrived behind it.
fn decode(first: Received, dump: &mut Dump, decoder: &mut Decoder) -> Result<()> {
    let mut next = Some(first);
    let mut bytes = 0;
    while let Some(event) = next {
        bytes += event.raw.data().len();
        if !decoder.push(&event)? {
            dump.put_back(event);
            break;
        }
        if bytes >= MAX_READ_BYTES || decoder.needs_flush() || decoder.has_finished() {
            break;
        }
        next = dump.try_next()?;
    }
    decoder.flush(dump.clock());
    Ok(())
}

impl connector::ChangeStream for Stream {
    type Position = Position;

    async fn next(&mut self) -> Result<Segment<Position>> {
        loop {
            if let Some((dump, decoder)) = &mut self.replay {
                match decoder.pop() {
                    Some(Output::Segment(segment)) => return Ok(segment),
                    Some(Output::Names(request)) => {
                        decoder
                            .learn_names(binlog::column_names(&self.connection, &request).await?);
                    }
                    _ if decoder.has_finished() => self.replay = None,
                    _ => decode(read(dump).await?, dump, decoder)?,
                }
                continue;
            }
            match self.decoder.pop() {
                Some(Output::Segment(segment)) => return Ok(segment),
                Some(Output::Replay { id, from }) => {
                    let session = self.connection.new_session().await?;
                    let dump = Dump::open(session, self.server_id + 1, &from).await?;
                    self.replay = Some((dump, self.decoder.for_replay(id, from)));
                }
                Some(Output::Names(request)) => {
                    self.decoder
                        .learn_names(binlog::column_names(&self.connection, &request).await?);
                }
                None => {
                    let event = read(&mut self.dump).await?;
                    self.update_tables().await?;
                    decode(event, &mut self.dump, &mut self.decoder)?;
                    self.wait_until_visible().await?;
                }
            }
        }
    }
}

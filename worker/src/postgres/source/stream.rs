//! Streams changes from the replication slot, and acknowledges those that the target has committed.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use penstock_crds::Reason;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep, sleep_until};

use super::connection::Connection;
use super::decoder::Decoder;
use super::external_publication::ExternalPublication;
use super::lineage::{self, Lineage};
use super::pacing::Pacer;
use super::position::Position;
use super::visibility::Visibility;
use super::{continuity, pgoutput};
use crate::connector::{self, DurableReceiver, StreamRequest};
use crate::model::{Encoding, Result, Segment};
use crate::postgres::connect::{Frame, Frames, Replication, Session, Settings, Task};
use crate::postgres::sql::{identifier, literal};
use crate::postgres::version::BINARY_STREAM;

const SETTINGS: Settings = &[
    ("wal_sender_timeout", "60s"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
];

const ACKNOWLEDGE_INTERVAL: Duration = Duration::from_millis(500);

/// After a shorter read, the WAL sender has little to send, and gains nothing from a pause.
const BUSY_READ_BYTES: usize = 2 << 10;
const TIMER_TICK: Duration = Duration::from_millis(1);
/// When a publication is missing, PostgreSQL 18 skips its changes and only warns, with this SQLSTATE.
const PUBLICATION_SKIPPED: &str = "55000";
/// This server function warns with the same SQLSTATE while it waits for a standby, and skips nothing.
const AWAITS_STANDBY: &str = "StandbySlotsHaveCaughtup";

pub struct Stream {
    frames: Frames,
    decoder: Decoder,
    visibility: Visibility,
    session: Rc<Session>,
    publication: String,
    /// The tables and partitions in an external publication, whether or not the pipeline replicates them.
    published: HashSet<u32>,
    ready: VecDeque<Segment<Position>>,
    last_read: usize,
    pacer: Pacer,
    _acknowledger: Task,
}

impl Stream {
    pub async fn start(source: &Connection, request: StreamRequest<'_, Position>) -> Result<Self> {
        let name = identifier(request.capture);
        let is_binary =
            request.encoding == Encoding::Native && source.server.version >= BINARY_STREAM;
        let binary = if is_binary { ", binary 'true'" } else { "" };
        let publication = source.external_publication.as_deref().unwrap_or(request.capture);
        let command = format!(
            "START_REPLICATION SLOT {name} LOGICAL {} (proto_version '1', publication_names {}{binary})",
            request.from.lsn,
            literal(&identifier(publication)),
        );
        let published = match &source.external_publication {
            Some(name) => {
                ExternalPublication::load(&source.session, source.server.version, name)
                    .await?
                    .leaves
            }
            None => Default::default(),
        };
        let connection = Replication::open(&source.server, request.capture, SETTINGS).await?;
        let (frames, writer) = connection.start(&command).await?;
        // The stream now holds the slot, so nothing can move it between this check and the first change.
        continuity::check(source, request.capture, &request.from, &request.from).await?;
        Ok(Self {
            frames,
            decoder: Decoder::new(source.timeline, &request),
            session: source.session.clone(),
            publication: publication.into(),
            published,
            visibility: Visibility::new(source.session.clone()),
            ready: VecDeque::new(),
            last_read: 0,
            pacer: Pacer::default(),
            _acknowledger: Task::spawn(acknowledge(writer, request.durable)),
        })
    }

    async fn read(&mut self) -> Result<()> {
        if self.last_read >= BUSY_READ_BYTES
            && let Some(time) = self.pacer.next_read(self.decoder.lag())
            // The timer would round even a wait that is over up to its next tick.
            && time > Instant::now() + TIMER_TICK
        {
            sleep_until(time).await;
        }
        self.last_read = self.frames.read().await?;
        Ok(())
    }

    async fn lineage_of(&self, relation: u32) -> Result<Lineage> {
        let mut lineage = lineage::look_up(&self.session, &self.publication, relation).await?;
        lineage.is_published |= self.published.contains(&relation);
        Ok(lineage)
    }

    /// Returns whether there was any frame to decode.
    async fn decode(&mut self) -> Result<bool> {
        let (mut any, mut sent_at) = (false, None);
        while let Some(frame) = self.frames.buffered()? {
            any = true;
            match frame {
                Frame::CopyData(bytes) => {
                    sent_at = pgoutput::sent_at(&bytes).or(sent_at);
                    let message = pgoutput::parse(&bytes).map_err(|error| {
                        Reason::UnexpectedError.at("the source's replication stream", error)
                    })?;
                    if let Some(relation) = self.decoder.stranger_in(&message) {
                        let lineage = self.lineage_of(relation).await?;
                        self.decoder.introduce(relation, lineage);
                    }
                    self.decoder.push(message)?;
                }
                Frame::Warning(warning)
                    if warning.code == PUBLICATION_SKIPPED && warning.routine != AWAITS_STANDBY =>
                {
                    return Err(
                        Reason::PositionLost.at("the source's publication", warning.message)
                    );
                }
                // The server ends a stream by closing the connection, which the next read sees.
                Frame::Warning(_) | Frame::CopyBoth | Frame::Other(_) => {}
            }
        }
        if let Some(sent_at) = sent_at {
            self.pacer.note_message(sent_at, Instant::now());
        }
        Ok(any)
    }
}

impl connector::ChangeStream for Stream {
    type Position = Position;

    async fn next(&mut self) -> Result<Segment<Position>> {
        loop {
            if let Some(segment) = self.ready.pop_front() {
                return Ok(segment);
            }
            // The read that started the stream may have brought its first frames, or its error.
            while !self.decode().await? {
                self.read().await?;
            }
            let transactions = self.decoder.drain_into(&mut self.ready);
            self.visibility.wait_for(transactions).await?;
        }
    }
}

/// Acknowledges the durable position on a timer of its own. If acknowledgements waited for a blocked
/// target, the server would disconnect, and the same transaction would be resent and time out for ever.
async fn acknowledge(
    mut writer: impl AsyncWrite + Unpin,
    durable: Option<DurableReceiver<Position>>,
) {
    for tick in 0u64.. {
        // The server ignores an acknowledgement of position 0.
        let lsn = durable.as_ref().map_or(0.into(), |durable| durable.get().lsn);
        let wants_keepalive = tick % 10 == 0;
        let frame = pgoutput::status_update(lsn, wants_keepalive);
        // The reading half meets the same failure, and reports it.
        if writer.write_all(&frame).await.is_err() || writer.flush().await.is_err() {
            return;
        }
        sleep(ACKNOWLEDGE_INTERVAL).await;
    }
}

//! Reads the slot, and acknowledges what the target has made durable.

use std::collections::VecDeque;
use std::time::Duration;

use penstock_crds::Reason;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::sleep;

use super::decoder::Decoder;
use super::given::Given;
use super::position::Position;
use super::visibility::Visibility;
use super::{Source, pgoutput, slot};
use crate::engine::{self, Durable, StreamRequest};
use crate::model::{Encoding, Result, Segment};
use crate::postgres::connect::{Frame, Frames, Replication, Settings, Task};
use crate::postgres::sql::{identifier, literal};

const SETTINGS: Settings = &[
    ("wal_sender_timeout", "60s"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
];

const ACKNOWLEDGE: Duration = Duration::from_millis(500);

/// The sender writes each message by itself. While its reader keeps pace each one is a packet, and
/// that halves its speed. So a busy read is followed by a pause: a small share of the lag that there
/// is already, which leaves a live stream as quick as it was.
const BUSY: usize = 2 << 10;
const PAUSE_SHARE: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// `object_not_in_prerequisite_state`: PostgreSQL 18 only warns that it skips changes.
const PUBLICATION_SKIPPED: &str = "55000";
/// It warns with the same code while it waits for a standby, and skips nothing.
const AWAITS_STANDBY: &str = "StandbySlotsHaveCaughtup";

pub struct Stream {
    frames: Frames,
    decoder: Decoder,
    visibility: Visibility,
    ready: VecDeque<Segment<Position>>,
    last_read: usize,
    _acknowledger: Task,
}

impl Stream {
    pub async fn start(source: &Source, request: StreamRequest<'_, Position>) -> Result<Self> {
        let (name, binary) = (identifier(request.slot), request.encoding == Encoding::Native);
        let command = format!(
            "START_REPLICATION SLOT {name} LOGICAL {} (proto_version '1', publication_names {}, binary '{binary}')",
            request.from.lsn,
            literal(&identifier(source.given.as_deref().unwrap_or(request.slot))),
        );
        let published = match &source.given {
            Some(name) => Given::load(&source.session, source.server.version, name).await?.leaves,
            None => Default::default(),
        };
        let connection = Replication::open(&source.server, request.slot, SETTINGS).await?;
        let (frames, writer) = connection.start(&command).await?;
        // Now that the slot is held, nobody can move it between this check and the first change.
        slot::check_continuity(source, request.slot, &request.from, &request.from).await?;
        Ok(Self {
            frames,
            decoder: Decoder::new(source.history, published, &request),
            visibility: Visibility::new(source.session.clone()),
            ready: VecDeque::new(),
            last_read: 0,
            _acknowledger: Task::spawn(acknowledge(writer, request.durable)),
        })
    }

    async fn read(&mut self) -> Result<()> {
        if (BUSY..Frames::GULP).contains(&self.last_read) {
            sleep(LONGEST_PAUSE.min(self.decoder.lag() / PAUSE_SHARE)).await;
        }
        self.last_read = self.frames.read().await?;
        Ok(())
    }

    /// Returns whether there was any frame to decode.
    fn decode(&mut self) -> Result<bool> {
        let mut any = false;
        while let Some(frame) = self.frames.buffered()? {
            any = true;
            match frame {
                Frame::CopyData(bytes) => {
                    let message = pgoutput::parse(&bytes).map_err(|error| {
                        Reason::UnexpectedError.at("the replication stream", error)
                    })?;
                    self.decoder.push(message)?;
                }
                Frame::Warning(warning)
                    if warning.code == PUBLICATION_SKIPPED && warning.routine != AWAITS_STANDBY =>
                {
                    return Err(Reason::PositionLost.at("the publication", warning.message));
                }
                // The server ends a stream by closing the connection, which the next read sees.
                Frame::Warning(_) | Frame::CopyBoth | Frame::Other(_) => {}
            }
        }
        Ok(any)
    }
}

impl engine::Stream for Stream {
    type Position = Position;

    async fn next(&mut self) -> Result<Segment<Position>> {
        loop {
            if let Some(segment) = self.ready.pop_front() {
                return Ok(segment);
            }
            // The read that started the stream may have brought its first frames, or its error.
            while !self.decode()? {
                self.read().await?;
            }
            let transactions = self.decoder.drain_into(&mut self.ready);
            self.visibility.wait_for(transactions).await?;
        }
    }
}

/// Runs on its own timer: if it waited for a blocked target, the server would hang up, and the
/// same transaction would be sent and time out again for ever.
async fn acknowledge(
    mut writer: impl AsyncWrite + Unpin,
    durable: Option<watch::Receiver<Durable<Position>>>,
) {
    for tick in 0u64.. {
        // The server takes position 0 for no news.
        let lsn = durable.as_ref().map_or(0.into(), |durable| durable.borrow().position().lsn);
        let frame = pgoutput::status_update(lsn, tick % 10 == 0);
        // The reading half meets the same failure, and reports it.
        if writer.write_all(&frame).await.is_err() || writer.flush().await.is_err() {
            return;
        }
        sleep(ACKNOWLEDGE).await;
    }
}

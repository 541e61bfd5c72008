//! The connection on which the server sends its log.

use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use mysql_async::binlog::BinlogChecksumAlg;
use mysql_async::binlog::events::Event;
use mysql_async::{BinlogStream, BinlogStreamRequest, Error};
use penstock_crds::Reason;
use tokio::time::timeout;

use super::{event, malformed};
use crate::model::{Result, Side, digest};
use crate::mysql::error::{CANNOT_SEND_LOG, explain};
use crate::mysql::session::Session;
use crate::mysql::source::gtid::{Gtids, intervals_of};

const NAME: &str = "the binary log";

/// The server sends a heartbeat each idle second, so this much silence means that it is gone.
const SILENCE: Duration = Duration::from_secs(30);

/// A blocked target stops the reading, and that is no reason for the server to hang up.
const SETTINGS: &str = "SET @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, net_write_timeout = 3600";

pub struct Dump {
    events: BinlogStream,
    /// Whether the server has found the starting position.
    started: bool,
    /// The server's time, in microseconds, at an instant of ours.
    clock: (u64, Instant),
}

impl Dump {
    /// Two readers with one id evict each other. It is even, so that an errand can take the next.
    pub fn server_id(name: &str) -> u32 {
        u32::from_str_radix(&digest(&name)[..7], 16).unwrap_or(0) << 1 | 1 << 30
    }

    pub async fn open(mut session: Session, server_id: u32, from: &Gtids) -> Result<Self> {
        session.command(SETTINGS).await?;
        let now = session.one("SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS UNSIGNED)").await?;
        let (clock, request) = ((now, Instant::now()), BinlogStreamRequest::new(server_id));
        let request = match from {
            Gtids::Mysql(origins) => {
                let sids = origins
                    .iter()
                    .map(|(origin, intervals)| intervals_of(origin, intervals).parse());
                let sids: Vec<_> =
                    sids.collect::<std::io::Result<_>>().map_err(|_| malformed("a GTID set"))?;
                request.with_gtid().with_gtid_set(sids)
            }
            Gtids::Mariadb(_) => {
                let sql = "SET @mariadb_slave_capability = 4, @slave_gtid_strict_mode = 1, @slave_connect_state = ?, max_statement_time = 0";
                session.count(sql, (from.to_string(),)).await?;
                request
            }
        };
        let silent = session.unavailable("it did not start to send its log");
        let events = timeout(SILENCE, session.connection.get_binlog_stream(request)).await;
        let events =
            events.map_err(|_| silent)?.map_err(|error| explain(Side::Source, NAME, &error))?;
        Ok(Self { events, started: false, clock })
    }

    pub async fn next(&mut self) -> Result<Event> {
        // Finding the starting position can mean opening many files.
        let patience = if self.started { SILENCE } else { SILENCE * 4 };
        let next = timeout(patience, self.events.next()).await;
        self.accept(
            next.map_err(|_| Reason::SourceUnavailable.at(NAME, "its connection has gone silent"))?,
        )
    }

    /// The next event, if it is here already.
    pub fn arrived(&mut self) -> Result<Option<Event>> {
        self.events.next().now_or_never().map(|next| self.accept(next)).transpose()
    }

    /// Turns a time of the server, in microseconds, into an instant of ours.
    pub fn clock(&self) -> impl Fn(u64) -> Instant + use<> {
        let (then, instant) = self.clock;
        move |micros| {
            let at = match micros.checked_sub(then) {
                Some(later) => instant.checked_add(Duration::from_micros(later)),
                None => instant.checked_sub(Duration::from_micros(then - micros)),
            };
            at.unwrap_or(instant).min(Instant::now())
        }
    }

    fn accept(&mut self, next: Option<mysql_async::Result<Event>>) -> Result<Event> {
        let event = match next {
            Some(Ok(event)) => event,
            // Later on it can mean that a successor has connected.
            Some(Err(Error::Server(error))) if error.code == CANNOT_SEND_LOG && !self.started => {
                return Err(Reason::PositionLost.at(NAME, error.message));
            }
            Some(Err(error)) => return Err(explain(Side::Source, NAME, &error)),
            None => return Err(Reason::SourceUnavailable.at(NAME, "the server stopped sending it")),
        };
        self.started |= event::shows_progress(&event);
        let crc = BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
        let summed = event.footer().get_checksum_enabled()
            && event.footer().get_checksum_alg() == Ok(Some(crc));
        if self.started
            && summed
            && event.checksum() != Some(event.calc_checksum(crc).to_le_bytes())
        {
            return Err(malformed("an event's checksum"));
        }
        Ok(event)
    }
}

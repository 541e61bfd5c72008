//! The replication connection, on which the source sends its binlog.

use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use mysql_async::binlog::BinlogChecksumAlg;
use mysql_async::binlog::events::Event;
use mysql_async::{BinlogStream, BinlogStreamRequest, Error};
use penstock_crds::Reason;
use tokio::time::timeout;

use super::error::{BINLOG, malformed};
use super::event::{self, Received};
use super::offsets::{Header, Offsets};
use crate::model::{Result, Side, digest};
use crate::mysql::error::{CANNOT_SEND_LOG, explain};
use crate::mysql::session::Session;
use crate::mysql::source::binlog_status;
use crate::mysql::source::gtid::{Gtids, intervals_of};
use crate::mysql::source::place::Place;
use crate::mysql::source::transactions::TransactionSet;

/// An idle server sends a heartbeat every second, so this much silence means that the server is gone.
const SILENCE: Duration = Duration::from_secs(30);

/// The write timeout is long because the worker stops reading while the target is blocked.
const SETTINGS: &str = "SET @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, net_write_timeout = 3600";

/// Under `gtid_mode = ON`, the server refuses to send a transaction that it logged without a GTID.
const STEP_BACK: &str = "GTIDs were turned on before the pipeline had read the last transaction without one. Set gtid_mode back to ON_PERMISSIVE until the pipeline has caught up, or request a resync.";

pub struct Dump {
    events: BinlogStream,
    /// Whether the server has found the starting position.
    started: bool,
    /// The server's time in microseconds, and the worker's time at the same moment.
    clock: (u64, Instant),
    /// This is present for as long as the binlog may have anonymous transactions.
    offsets: Option<Offsets>,
    /// If GTIDs have been turned on, a place after which no transaction is anonymous.
    end_of_anonymous: Option<Place>,
    put_back: Option<Received>,
}

impl Dump {
    /// Derives a replica's server id from a name. The source disconnects a reader when another connects
    /// with the same id. The id is even, so that a refetch can use the next number.
    pub fn server_id(name: &str) -> u32 {
        u32::from_str_radix(&digest(&name)[..7], 16).unwrap_or(0) << 1 | 1 << 30
    }

    pub async fn open(mut session: Session, server_id: u32, from: &TransactionSet) -> Result<Self> {
        session.command(SETTINGS).await?;
        let now = session.one("SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS UNSIGNED)").await?;
        let clock = (now, Instant::now());
        let request = BinlogStreamRequest::new(server_id);
        let offsets = from.anonymous_before.clone().map(Offsets::new);
        let mut end_of_anonymous = None;
        let request = match (offsets.as_ref().map(Offsets::reached), &from.gtids) {
            (Some(place), _) => {
                if session.server.has_gtids {
                    end_of_anonymous = Some(binlog_status::end(&mut session).await?);
                }
                request.with_filename(place.file.name.as_bytes()).with_pos(place.offset)
            }
            (None, Gtids::Mysql(origins)) => {
                let sids = origins
                    .iter()
                    .map(|(origin, intervals)| intervals_of(origin, intervals).parse());
                let sids: Vec<_> =
                    sids.collect::<std::io::Result<_>>().map_err(|_| malformed("a GTID set"))?;
                request.with_gtid().with_gtid_set(sids)
            }
            (None, Gtids::Mariadb(_)) => {
                let sql = "SET @mariadb_slave_capability = 4, @slave_gtid_strict_mode = 1, @slave_connect_state = ?, max_statement_time = 0";
                session.count(sql, (from.to_string(),)).await?;
                request
            }
        };
        let silent = session.unavailable("the server did not start to send its binlog");
        let events = timeout(SILENCE, session.connection.get_binlog_stream(request)).await;
        let events =
            events.map_err(|_| silent)?.map_err(|error| explain(Side::Source, BINLOG, &error))?;
        Ok(Self { events, started: false, clock, offsets, end_of_anonymous, put_back: None })
    }

    pub async fn next(&mut self) -> Result<Received> {
        if let Some(event) = self.put_back.take() {
            return Ok(event);
        }
        // Finding the starting position can mean opening many files.
        let limit = if self.started { SILENCE } else { SILENCE * 4 };
        let next = timeout(limit, self.events.next()).await;
        let silent = |_| {
            Reason::SourceUnavailable
                .at(BINLOG, "the source has stopped sending events and heartbeats")
        };
        self.accept(next.map_err(silent)?)
    }

    /// Returns the next event if it has already arrived.
    pub fn try_next(&mut self) -> Result<Option<Received>> {
        self.events.next().now_or_never().map(|next| self.accept(next)).transpose()
    }

    /// Has [`Self::next`] return this event once more.
    pub fn put_back(&mut self, event: Received) {
        self.put_back = Some(event);
    }

    /// Returns a function that converts the server's time, in microseconds, to the worker's clock.
    pub fn clock(&self) -> impl Fn(u64) -> Instant + use<> {
        let (then, instant) = self.clock;
        move |micros| {
            let converted = match micros.checked_sub(then) {
                Some(later) => instant.checked_add(Duration::from_micros(later)),
                None => instant.checked_sub(Duration::from_micros(then - micros)),
            };
            converted.unwrap_or(instant).min(Instant::now())
        }
    }

    fn accept(&mut self, next: Option<mysql_async::Result<Event>>) -> Result<Received> {
        let event = match next {
            Some(Ok(event)) => event,
            // After the start, the same error can mean that another worker has connected.
            Some(Err(Error::Server(error))) if error.code == CANNOT_SEND_LOG && !self.started => {
                let lost = Reason::PositionLost.at(BINLOG, error.message);
                let may_be_for_gtid_mode =
                    self.offsets.is_some() && self.end_of_anonymous.is_some();
                return Err(if may_be_for_gtid_mode { lost.fix(STEP_BACK) } else { lost });
            }
            Some(Err(error)) => return Err(explain(Side::Source, BINLOG, &error)),
            None => return Err(Reason::SourceUnavailable.at(BINLOG, "the source ended the stream")),
        };
        self.started |= event::shows_progress(&event);
        let crc = BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
        let has_checksum = event.footer().get_checksum_enabled()
            && event.footer().get_checksum_alg() == Ok(Some(crc));
        if self.started
            && has_checksum
            && event.checksum() != Some(event.calc_checksum(crc).to_le_bytes())
        {
            return Err(malformed("an event's checksum"));
        }
        self.locate(event)
    }

    fn locate(&mut self, raw: Event) -> Result<Received> {
        let Some(offsets) = &mut self.offsets else {
            return Ok(Received { raw, end: None, is_early: false });
        };
        let header = raw.header();
        let code = header.event_type_raw();
        offsets.pass(&Header {
            code,
            timestamp: header.timestamp(),
            end: header.log_pos(),
            data: raw.data(),
        })?;
        let is_early = offsets.is_early();
        // The file has to be checked before the position may do without it.
        let is_past_anonymous = self.started
            && self.end_of_anonymous.as_ref().is_some_and(|end| offsets.reached().reaches(end));
        if is_past_anonymous {
            self.offsets = None;
        }
        let end = self.offsets.as_ref().map(|offsets| offsets.reached().clone());
        Ok(Received { raw, end, is_early })
    }
}

//! Reads the log, and passes transactions on once new snapshots see them.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;

use super::binlog::{Decoder, Dump, Output, Tables};
use super::gtid::Gtids;
use super::position::Position;
use super::{Link, log};
use crate::engine::{self, StreamRequest};
use crate::model::{Result, Segment, random_token};

/// Events are decoded for as long as they have arrived, up to this many bytes.
const GULP: usize = 512 << 10;

pub struct Stream {
    link: Rc<Link>,
    server_id: u32,
    dump: Dump,
    decoder: Decoder,
    /// A second reading of one transaction, which goes before all that the first has yet to pass on.
    errand: Option<(Dump, Decoder)>,
    visible: Gtids,
}

impl Stream {
    pub async fn start(link: Rc<Link>, request: StreamRequest<'_, Position>) -> Result<Self> {
        // A rehearsal must not evict the reader of a worker that starts meanwhile.
        let name = request.durable.as_ref().map_or_else(random_token, |_| request.slot.into());
        let server_id = Dump::server_id(&name);
        let tables = Tables::load(&mut *link.session().await, &request).await?;
        Ok(Self {
            dump: Dump::open(link.new_session().await?, server_id, request.from.start()).await?,
            decoder: Decoder::new(tables.into(), request.from.clone()),
            errand: None,
            visible: request.from.seen,
            server_id,
            link,
        })
    }

    /// A backlog costs no query.
    async fn await_visible(&mut self) -> Result<()> {
        let (needed, decided) = self.decoder.take_unconfirmed();
        let is_visible = |visible: &Gtids| needed.iter().all(|gtid| visible.contains(gtid));
        if is_visible(&self.visible) {
            return Ok(());
        }
        log::await_commit(async || {
            self.visible = log::visible(&self.link).await?;
            Ok(is_visible(&self.visible))
        })
        .await?;
        // MariaDB logs an XA COMMIT a moment before it takes effect. An id that stays listed for
        // longer has been used again.
        for _ in (0..100).filter(|_| !decided.is_empty()) {
            if !log::prepared(&self.link).await?.iter().any(|id| decided.contains(id)) {
                break;
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

async fn read(dump: &mut Dump, decoder: &mut Decoder) -> Result<()> {
    let (mut next, mut size) = (Some(dump.next().await?), 0);
    while let Some(event) = next {
        size += event.data().len();
        decoder.push(&event)?;
        next = if size < GULP && !decoder.is_laden() && !decoder.has_finished() {
            dump.arrived()?
        } else {
            None
        };
    }
    decoder.flush(dump.clock());
    // Reading never waits during a backlog, and the writer shares this thread.
    tokio::task::yield_now().await;
    Ok(())
}

impl engine::Stream for Stream {
    type Position = Position;

    async fn next(&mut self) -> Result<Segment<Position>> {
        loop {
            if let Some((dump, decoder)) = &mut self.errand {
                match decoder.pop() {
                    Some(Output::Segment(segment)) => return Ok(segment),
                    _ if decoder.has_finished() => self.errand = None,
                    _ => read(dump, decoder).await?,
                }
                continue;
            }
            match self.decoder.pop() {
                Some(Output::Segment(segment)) => return Ok(segment),
                Some(Output::Again { gtid, from }) => {
                    let dump =
                        Dump::open(self.link.new_session().await?, self.server_id + 1, &from)
                            .await?;
                    self.errand = Some((dump, self.decoder.errand(gtid, from)));
                }
                None => {
                    read(&mut self.dump, &mut self.decoder).await?;
                    self.await_visible().await?;
                }
            }
        }
    }
}

//! Keeps track of the file and the offset that a stream has reached, where positions need those.

use penstock_crds::Reason;

use super::error::{BINLOG, malformed};
use super::event::{HEARTBEAT, HEARTBEAT_V2};
use crate::model::Result;
use crate::mysql::source::place::Place;

const ROTATE: u8 = 4;
const FORMAT_DESCRIPTION: u8 = 15;

/// The offset of a file's first event.
const FIRST_EVENT: u64 = 4;

/// The parts of an event that say where it is.
pub struct Header<'a> {
    pub code: u8,
    pub timestamp: u32,
    /// The low 32 bits of the offset at which the event ends. It is 0 for an event that is not in the file
    /// as such, like those inside a compressed transaction.
    pub end: u32,
    pub data: &'a [u8],
}

pub struct Offsets {
    start: Place,
    reached: Place,
    /// Whether the first file's description has arrived.
    has_begun: bool,
    next_file: Option<String>,
}

impl Offsets {
    /// A request has only 32 bits for the offset. For a later `start`, the file is read from its beginning.
    pub fn new(start: Place) -> Self {
        let reached = if fits_request(&start) { start.clone() } else { start.at(FIRST_EVENT) };
        Self { start, reached, has_begun: false, next_file: None }
    }

    /// Before the first event, this is the place to ask the server for.
    pub fn reached(&self) -> &Place {
        &self.reached
    }

    /// Whether the file is being read from its beginning, and the start has not been passed yet.
    pub fn is_early(&self) -> bool {
        !fits_request(&self.start) && self.start.reaches(&self.reached)
    }

    pub fn pass(&mut self, event: &Header) -> Result<()> {
        match event.code {
            FORMAT_DESCRIPTION => return self.begin_file(event),
            // The stream's first event only repeats the name that was asked for.
            ROTATE if self.has_begun => {
                let name = event.data.get(8..).and_then(|name| str::from_utf8(name).ok());
                self.next_file = Some(name.ok_or_else(|| malformed("a file's name"))?.into());
            }
            ROTATE | HEARTBEAT | HEARTBEAT_V2 => return Ok(()),
            _ => {}
        }
        if event.end != 0 {
            let length = event.end.wrapping_sub(self.reached.offset as u32);
            self.reached.offset += u64::from(length);
        }
        Ok(())
    }

    /// The server sends a file's description even if the stream starts in the middle of that file.
    fn begin_file(&mut self, description: &Header) -> Result<()> {
        let Place { file, offset } = &self.reached;
        let created = Some(description.timestamp);
        let place = match self.next_file.take() {
            Some(name) => Place::new(&file.server, &name, created, description.end.into()),
            None if file.created.is_some() && file.created != created => {
                let detail = format!(
                    "{} is not the file that the position was taken in, so the source was restored, or its binlog was reset",
                    file.name
                );
                return Err(Reason::PositionLost.at(BINLOG, detail));
            }
            None => Place::new(&file.server, &file.name, created, *offset),
        };
        self.reached = place.ok_or_else(|| malformed("a file's name"))?;
        self.has_begun = true;
        Ok(())
    }
}

fn fits_request(place: &Place) -> bool {
    u32::try_from(place.offset).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: u8 = 30;

    /// Returns the place after each event, with a `!` if the event is early.
    fn places(start: &str, events: &[(u8, u64)]) -> Result<String> {
        let mut offsets = Offsets::new(Place::parse(start).unwrap());
        let mut places = Vec::new();
        for &(code, end) in [(ROTATE, 0), (FORMAT_DESCRIPTION, 0)].iter().chain(events) {
            offsets.pass(&Header {
                code,
                timestamp: 7,
                end: end as u32,
                data: b"12345678log.2",
            })?;
            places.push(format!(
                "{}{}",
                offsets.reached(),
                if offsets.is_early() { "!" } else { "" }
            ));
        }
        Ok(places[2..].join(" "))
    }

    #[test]
    fn the_place_follows_events_into_the_next_file() {
        let events = [
            (ROWS, 300),
            (ROWS, 0),
            (HEARTBEAT, 9),
            (ROTATE, 340),
            (ROTATE, 0),
            (FORMAT_DESCRIPTION, 126),
        ];
        assert_eq!(
            places("s/log.1:200", &events).unwrap(),
            "s/log.1:300:7 s/log.1:300:7 s/log.1:300:7 s/log.1:340:7 s/log.1:340:7 s/log.2:126:7"
        );
    }

    #[test]
    fn offsets_go_on_past_four_gibibytes_and_a_stream_can_start_there() {
        let events = [(ROWS, 3_000_000_000), (ROWS, 5_000_000_000), (ROWS, 5_000_000_100)];
        assert_eq!(
            places("s/log.1:5000000000:7", &events).unwrap(),
            "s/log.1:3000000000:7! s/log.1:5000000000:7! s/log.1:5000000100:7"
        );
    }

    #[test]
    fn another_file_of_the_same_name_is_a_lost_position() {
        assert_eq!(places("s/log.1:200:6", &[]).unwrap_err().reason, Reason::PositionLost);
    }
}

//! The wire format of the replication stream, and of version 1 of the pgoutput messages inside it.
//!
//! PostgreSQL's manual describes them under "Streaming Replication Protocol" and "Logical Replication
//! Message Formats".

use bytes::{Buf, BufMut, TryGetError};

use super::position::Lsn;
use crate::model::Cell;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error("a replication message is cut short")]
    Truncated,
    #[error("a replication message has the unknown tag {0:#04x}")]
    Tag(u8),
    #[error("a name in a replication message is not UTF-8")]
    Name,
}

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self::Truncated
    }
}

type Result<T> = std::result::Result<T, Malformed>;

#[derive(Debug, PartialEq)]
pub enum Message<'a> {
    /// Every transaction that committed before `sent` has been sent.
    Keepalive {
        sent: Lsn,
    },
    Begin {
        /// Where the transaction's commit record starts.
        commit: Lsn,
        /// The microseconds from the commit to the sending of this message, on the server's clock.
        age: i64,
        /// The time of the commit, in microseconds since the year 2000.
        committed_at: i64,
        transaction: u32,
    },
    Commit {
        end: Lsn,
    },
    /// Describes a table's columns. It comes before the table's first change, and after each ALTER TABLE.
    Relation {
        id: u32,
        columns: Vec<LoggedColumn>,
    },
    /// An insert has no old row, and a delete no new one.
    Row {
        relation: u32,
        kind: RowKind,
        old: Option<OldRow<'a>>,
        new: Vec<Cell<'a>>,
    },
    Truncate {
        relations: Vec<u32>,
    },
    /// A type's name or a transaction's replication origin. Penstock needs neither.
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowKind {
    Insert,
    Update,
    Delete,
}

#[derive(Debug, PartialEq)]
pub struct OldRow<'a> {
    /// Whether every column is present. If not, the columns outside the replica identity look like NULLs.
    pub whole: bool,
    pub cells: Vec<Cell<'a>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoggedColumn {
    pub name: String,
    pub type_id: u32,
    pub modifier: i32,
}

/// Parses the contents of one CopyData frame.
pub fn parse(mut bytes: &[u8]) -> Result<Message<'_>> {
    let input = &mut bytes;
    match input.try_get_u8()? {
        b'k' => return Ok(Message::Keepalive { sent: input.try_get_u64()?.into() }),
        // WAL data starts with two LSNs, which say nothing about the order of commits.
        b'w' => take(input, 16)?,
        tag => return Err(Malformed::Tag(tag)),
    };
    let sent_at = input.try_get_i64()?;
    Ok(match input.try_get_u8()? {
        b'B' => {
            let commit = input.try_get_u64()?.into();
            let committed_at = input.try_get_i64()?;
            let age = sent_at.saturating_sub(committed_at);
            Message::Begin { commit, age, committed_at, transaction: input.try_get_u32()? }
        }
        b'C' => {
            let _flags_and_start = take(input, 9)?;
            Message::Commit { end: input.try_get_u64()?.into() }
        }
        b'R' => relation(input)?,
        b'I' => row(input, RowKind::Insert)?,
        b'U' => row(input, RowKind::Update)?,
        b'D' => row(input, RowKind::Delete)?,
        b'T' => {
            let count = input.try_get_u32()?;
            let _options = take(input, 1)?;
            let relations = (0..count).map(|_| input.try_get_u32().map_err(Malformed::from));
            Message::Truncate { relations: relations.collect::<Result<_>>()? }
        }
        b'Y' | b'O' => Message::Ignored,
        tag => return Err(Malformed::Tag(tag)),
    })
}

/// Returns when the server sent a CopyData frame of WAL data, in microseconds on its own clock.
pub fn sent_at(frame: &[u8]) -> Option<i64> {
    frame.strip_prefix(b"w")?.get(16..)?.try_get_i64().ok()
}

fn relation<'a>(input: &mut &[u8]) -> Result<Message<'a>> {
    let id = input.try_get_u32()?;
    let _schema = name(input)?;
    let _table = name(input)?;
    let _replica_identity = input.try_get_u8()?;
    let count = input.try_get_u16()?;
    let column = |_| {
        let _flags = input.try_get_u8()?;
        Ok(LoggedColumn {
            name: name(input)?,
            type_id: input.try_get_u32()?,
            modifier: input.try_get_i32()?,
        })
    };
    Ok(Message::Relation { id, columns: (0..count).map(column).collect::<Result<_>>()? })
}

fn row<'a>(input: &mut &'a [u8], kind: RowKind) -> Result<Message<'a>> {
    let relation = input.try_get_u32()?;
    // `K` announces the old key, `O` the whole old row, and `N` the new row.
    let old = match (kind, input.first()) {
        (RowKind::Update | RowKind::Delete, Some(b'K' | b'O')) => {
            Some(OldRow { whole: input.try_get_u8()? == b'O', cells: tuple(input)? })
        }
        _ => None,
    };
    let new = match (kind, &old) {
        (RowKind::Delete, Some(_)) => Vec::new(),
        _ => match input.try_get_u8()? {
            b'N' if kind != RowKind::Delete => tuple(input)?,
            tag => return Err(Malformed::Tag(tag)),
        },
    };
    Ok(Message::Row { relation, kind, old, new })
}

fn tuple<'a>(input: &mut &'a [u8]) -> Result<Vec<Cell<'a>>> {
    let count = usize::from(input.try_get_u16()?);
    let mut cells = Vec::with_capacity(count.min(input.len()));
    for _ in 0..count {
        cells.push(match input.try_get_u8()? {
            b'n' => Cell::Null,
            b'u' => Cell::Absent,
            b't' | b'b' => {
                let length = input.try_get_u32()?;
                Cell::Value(take(input, length as usize)?)
            }
            tag => return Err(Malformed::Tag(tag)),
        });
    }
    Ok(cells)
}

fn name(input: &mut &[u8]) -> Result<String> {
    let length = input.iter().position(|&byte| byte == 0).ok_or(Malformed::Truncated)?;
    String::from_utf8(take(input, length + 1)?[..length].to_vec()).map_err(|_| Malformed::Name)
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    input.split_off(..length).ok_or(Malformed::Truncated)
}

/// Builds the CopyData frame that confirms `durable`. With `reply`, it asks for a keepalive in return.
pub fn status_update(durable: Lsn, reply: bool) -> Vec<u8> {
    let mut frame = vec![b'd', 0, 0, 0, 38, b'r'];
    for _written_flushed_applied in 0..3 {
        frame.put_u64(durable.into());
    }
    let unknown_clock = 0;
    frame.put_i64(unknown_clock);
    frame.put_u8(reply.into());
    frame
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn data(message: &[u8]) -> Vec<u8> {
        [&b"w"[..], &[0; 24], message].concat()
    }

    const UPDATE: &[u8] = b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012u";

    #[test]
    fn an_unchanged_value_is_absent_and_not_null() {
        let old = Some(OldRow { whole: false, cells: vec![Cell::Value(b"1"), Cell::Null] });
        let new = vec![Cell::Value(b"2"), Cell::Absent];
        assert_eq!(
            parse(&data(UPDATE)),
            Ok(Message::Row { relation: 7, kind: RowKind::Update, old, new })
        );
    }

    #[test]
    fn a_message_that_is_cut_short_or_unknown_is_an_error() {
        let whole = data(UPDATE);
        for length in 0..whole.len() {
            assert_eq!(parse(&whole[..length]), Err(Malformed::Truncated));
        }
        assert_eq!(parse(&data(b"S")), Err(Malformed::Tag(b'S')));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, ..crate::seeded() })]
        #[test]
        fn a_damaged_row_never_yields_more_than_it_holds(offset in 0..UPDATE.len(), byte: u8) {
            let mut damaged = UPDATE.to_vec();
            damaged[offset] = byte;
            if let Ok(Message::Row { old, new, .. }) = parse(&data(&damaged)) {
                prop_assert!(old.map_or(0, |old| old.cells.len()) + new.len() < UPDATE.len());
            }
        }
    }

    #[test]
    fn fuzzed_messages() {
        let begin = [&b"B"[..], &[1; 20]].concat();
        let samples = [
            UPDATE,
            &begin,
            b"R\0\0\0\x07s\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff",
            b"T\0\0\0\x01\0\0\0\0\x07",
            b"D\0\0\0\x07O\0\x01b\0\0\0\x01x",
        ];
        crate::fuzz::run(&samples.map(data), |input| parse(input).is_ok());
    }
}

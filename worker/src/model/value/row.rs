//! Rows as packed bytes: each cell is a four-byte big-endian length, followed by that many bytes.
//!
//! A table's plan puts the key columns first, and the columns that are not replicated last.
//! So a row's key and its replicated columns are both prefixes, and taking either copies nothing.

use std::fmt;

use bytes::{BufMut, Bytes, BytesMut};

const LENGTH_BYTES: usize = size_of::<i32>();

// These special lengths mark a cell that has no bytes.
const NULL: i32 = -1;
const ABSENT: i32 = -2;

/// How values are encoded inside cells. A replication session uses one encoding for all its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Values are in the source's binary format, which the target accepts without conversion.
    Native,
    /// Values are in the text forms that [`Kind`](super::Kind) describes.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell<'a> {
    Value(&'a [u8]),
    Null,
    /// The source's log left the value out, as PostgreSQL does with an unchanged TOAST value. The
    /// real value is unknown, and may be NULL.
    Absent,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Row(Bytes);

impl Row {
    /// Wraps bytes that are already packed. Returns `None` unless they are exactly `width` cells,
    /// each of them a value or NULL.
    pub fn from_packed(bytes: Bytes, width: usize) -> Option<Self> {
        let mut rest = &bytes[..];
        for _ in 0..width {
            let cell = take_cell(&mut rest)?;
            if cell == Cell::Absent {
                return None;
            }
        }
        rest.is_empty().then_some(Self(bytes))
    }

    pub fn packed(&self) -> &[u8] {
        &self.0
    }

    pub fn into_packed(self) -> Bytes {
        self.0
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut rest = self.packed();
        std::iter::from_fn(move || take_cell(&mut rest))
    }

    /// Whether the source's log left out none of the values.
    pub fn is_whole(&self) -> bool {
        self.cells().all(|cell| cell != Cell::Absent)
    }

    /// Whether the source's log left out the value of any of these columns.
    pub fn lacks(&self, columns: &[usize]) -> bool {
        self.cells()
            .enumerate()
            .any(|(column, cell)| cell == Cell::Absent && columns.contains(&column))
    }

    /// Returns the first `width` cells as a row that shares this row's memory.
    pub fn prefix(&self, width: usize) -> Self {
        Self(self.0.slice(..self.packed_prefix(width).len()))
    }

    pub fn packed_prefix(&self, width: usize) -> &[u8] {
        let mut rest = self.packed();
        for _ in 0..width {
            take_cell(&mut rest);
        }
        &self.0[..self.0.len() - rest.len()]
    }

    /// Returns a copy in its own allocation, which does not keep a large shared buffer alive.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    /// Returns how many bytes the row counts for against a queue's memory limit.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.0.len()
    }
}

/// This shows only the row's size, so that no row value can reach a log.
impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Row({} bytes)", self.0.len())
    }
}

/// Reads the first cell, and advances `bytes` past that cell.
fn take_cell<'a>(bytes: &mut &'a [u8]) -> Option<Cell<'a>> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    match i32::from_be_bytes(*length) {
        NULL => Some(Cell::Null),
        ABSENT => Some(Cell::Absent),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Cell::Value),
    }
}

/// Builds rows inside large shared blocks, so that many rows need only one allocation.
#[derive(Default)]
pub struct RowBuffer(BytesMut);

impl RowBuffer {
    const BLOCK_BYTES: usize = 32 << 10;

    /// Builds a row from all its cells.
    pub fn row<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>> + Clone) -> Row {
        let needed: usize = cells.clone().map(packed_size).sum();
        if self.0.capacity() < needed {
            self.0 = BytesMut::with_capacity(needed.max(Self::BLOCK_BYTES));
        }
        for cell in cells {
            self.put(cell);
        }
        self.finish()
    }

    /// Adds one cell to a row whose size is not known yet. [`Self::finish`] ends the row.
    pub fn push(&mut self, cell: Cell) {
        // A row that starts in a nearly full block would probably have to be moved as it grows.
        if self.0.capacity() < Self::BLOCK_BYTES / 16 && self.0.is_empty() {
            self.0 = BytesMut::with_capacity(Self::BLOCK_BYTES);
        }
        self.put(cell);
    }

    pub fn finish(&mut self) -> Row {
        let row = Row(self.0.split().freeze());
        if row.weight() > Self::BLOCK_BYTES {
            // The empty rest of the block would keep the row's memory alive.
            self.0 = BytesMut::new();
        }
        row
    }

    fn put(&mut self, cell: Cell) {
        match cell {
            Cell::Null => self.0.put_i32(NULL),
            Cell::Absent => self.0.put_i32(ABSENT),
            Cell::Value(value) => {
                self.0.put_i32(value.len() as i32);
                self.0.put_slice(value);
            }
        }
    }
}

fn packed_size(cell: Cell) -> usize {
    match cell {
        Cell::Value(value) => LENGTH_BYTES + value.len(),
        Cell::Null | Cell::Absent => LENGTH_BYTES,
    }
}

/// Appends cells as one tab-separated line, which both PostgreSQL's COPY and MySQL's LOAD DATA read.
pub fn put_line<'a>(cells: impl Iterator<Item = Cell<'a>>, out: &mut Vec<u8>) {
    for (column, cell) in cells.enumerate() {
        if column > 0 {
            out.push(b'\t');
        }
        let Cell::Value(value) = cell else {
            out.put_slice(b"\\N");
            continue;
        };
        for &byte in value {
            match byte {
                b'\\' => out.put_slice(b"\\\\"),
                b'\t' => out.put_slice(b"\\t"),
                b'\n' => out.put_slice(b"\\n"),
                b'\r' => out.put_slice(b"\\r"),
                byte => out.push(byte),
            }
        }
    }
    out.push(b'\n');
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn cells_and_prefixes_read_back(values: Vec<Option<Option<Vec<u8>>>>, width in 0..8usize) {
            let cells: Vec<_> = values.iter().map(|value| match value {
                Some(Some(value)) => Cell::Value(value),
                Some(None) => Cell::Null,
                None => Cell::Absent,
            }).collect();
            let row = RowBuffer::default().row(cells.iter().copied());
            prop_assert_eq!(row.cells().collect::<Vec<_>>(), cells.clone());
            let prefix = row.prefix(width);
            prop_assert_eq!(prefix.cells().collect::<Vec<_>>(), &cells[..width.min(cells.len())]);
        }

        #[test]
        fn packed_bytes_are_accepted_only_when_well_formed(
            bytes in prop::collection::vec(prop::sample::select(vec![0u8, 0, 0, 1, 255]), 0..10),
            width in 0..3usize,
        ) {
            if let Some(row) = Row::from_packed(bytes.clone().into(), width) {
                let cells: Vec<_> = row.cells().collect();
                prop_assert_eq!(cells.len(), width);
                let packed_again = RowBuffer::default().row(cells.into_iter());
                prop_assert_eq!(packed_again.packed(), bytes);
            }
        }
    }
}

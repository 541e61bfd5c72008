//! Rows as packed bytes: each cell is a big-endian length and that many bytes.
//!
//! A plan puts the key first and the filter's own columns last, so a row's key and its projection
//! are both prefixes, and taking one copies nothing.

use std::fmt;

use bytes::{BufMut, Bytes, BytesMut};

const NULL: i32 = -1;
const ABSENT: i32 = -2;

/// How values are written inside cells. One session uses one encoding throughout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// The source's binary form, which the target takes as it is.
    Native,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell<'a> {
    Value(&'a [u8]),
    Null,
    /// The source did not send it. The row has a value here, or NULL, that the cell does not know.
    Absent,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Row(Bytes);

impl Row {
    /// Adopts bytes that hold exactly `width` values or NULLs, already packed.
    pub fn from_packed(bytes: Bytes, width: usize) -> Option<Self> {
        let mut rest = &bytes[..];
        for _ in 0..width {
            split_cell(&mut rest).filter(|cell| *cell != Cell::Absent)?;
        }
        rest.is_empty().then_some(Self(bytes))
    }

    pub fn packed(&self) -> &[u8] {
        &self.0
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut rest = self.packed();
        std::iter::from_fn(move || split_cell(&mut rest))
    }

    pub fn is_whole(&self) -> bool {
        self.cells().all(|cell| cell != Cell::Absent)
    }

    /// Whether any of these cells is absent.
    pub fn lacks(&self, columns: &[usize]) -> bool {
        self.cells().enumerate().any(|(at, cell)| cell == Cell::Absent && columns.contains(&at))
    }

    pub fn prefix(&self, width: usize) -> Self {
        Self(self.0.slice(..self.packed_prefix(width).len()))
    }

    pub fn packed_prefix(&self, width: usize) -> &[u8] {
        let mut rest = self.packed();
        for _ in 0..width {
            split_cell(&mut rest);
        }
        &self.0[..self.0.len() - rest.len()]
    }

    /// A copy that does not keep the buffer it was cut from alive.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    /// The memory that it accounts for in a queue.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.0.len()
    }
}

/// Shows no value, so that none can reach a log.
impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Row({} bytes)", self.0.len())
    }
}

fn split_cell<'a>(bytes: &mut &'a [u8]) -> Option<Cell<'a>> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    match i32::from_be_bytes(*length) {
        NULL => Some(Cell::Null),
        ABSENT => Some(Cell::Absent),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Cell::Value),
    }
}

/// Packs many rows into few allocations.
#[derive(Default)]
pub struct RowBuffer(BytesMut);

impl RowBuffer {
    const BLOCK: usize = 32 << 10;

    pub fn row<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>> + Clone) -> Row {
        let size = |cell| if let Cell::Value(value) = cell { 4 + value.len() } else { 4 };
        let needed: usize = cells.clone().map(size).sum();
        if self.0.capacity() < needed {
            self.0 = BytesMut::with_capacity(needed.max(Self::BLOCK));
        }
        cells.for_each(|cell| self.put(cell));
        self.finish()
    }

    /// Adds a cell to a row whose size is not known yet.
    pub fn push(&mut self, cell: Cell) {
        if self.0.capacity() < Self::BLOCK / 16 && self.0.is_empty() {
            self.0 = BytesMut::with_capacity(Self::BLOCK);
        }
        self.put(cell);
    }

    pub fn finish(&mut self) -> Row {
        Row(self.0.split().freeze())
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

/// Writes cells as the tab-separated line that both COPY and LOAD DATA read.
pub fn put_line<'a>(cells: impl Iterator<Item = Cell<'a>>, out: &mut Vec<u8>) {
    for (at, cell) in cells.enumerate() {
        if at > 0 {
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
        fn foreign_bytes_are_adopted_only_when_well_formed(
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

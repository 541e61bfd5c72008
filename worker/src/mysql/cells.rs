//! Builds a row cell by cell, and reuses its buffers for the next row.

use crate::model::{Cell, Row, RowBuffer};

/// After a very large row, the text buffer shrinks back to this many bytes.
const MAX_IDLE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Cells {
    text: Vec<u8>,
    entries: Vec<Entry>,
    buffer: RowBuffer,
}

enum Entry {
    /// The cell's value is this range of `text`.
    Written { start: usize, end: usize },
    /// The cell is complete, as NULL is.
    Ready(Cell<'static>),
}

impl Cells {
    pub fn push(&mut self, cell: Cell<'static>) {
        self.entries.push(Entry::Ready(cell));
    }

    /// Adds a cell whose value is the text that `write_text` appends.
    pub fn write<T>(&mut self, write_text: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.text.len();
        let outcome = write_text(&mut self.text);
        self.entries.push(Entry::Written { start, end: self.text.len() });
        outcome
    }

    /// Returns the cells so far as a row, and starts the next row.
    pub fn take_row(&mut self) -> Row {
        let row = self.buffer.row(self.entries.iter().map(|entry| match *entry {
            Entry::Written { start, end } => Cell::Value(&self.text[start..end]),
            Entry::Ready(cell) => cell,
        }));
        self.entries.clear();
        self.text.clear();
        self.text.shrink_to(MAX_IDLE_BYTES);
        row
    }
}

//! Builds rows out of cells that are written one by one.

use crate::model::{Cell, Row, RowBuffer};

#[derive(Default)]
pub struct Cells {
    text: Vec<u8>,
    /// A value's place in `text`, or the cell that has none.
    spans: Vec<Result<(usize, usize), Cell<'static>>>,
    buffer: RowBuffer,
}

impl Cells {
    pub fn push(&mut self, cell: Cell<'static>) {
        self.spans.push(Err(cell));
    }

    pub fn write<T>(&mut self, spell: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.text.len();
        let outcome = spell(&mut self.text);
        self.spans.push(Ok((start, self.text.len())));
        outcome
    }

    pub fn take_row(&mut self) -> Row {
        let cell = |span: &Result<_, _>| {
            span.map_or_else(|cell| cell, |(start, end)| Cell::Value(&self.text[start..end]))
        };
        let row = self.buffer.row(self.spans.iter().map(cell));
        self.spans.clear();
        self.text.clear();
        self.text.shrink_to(1 << 20);
        row
    }
}

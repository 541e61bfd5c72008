//! Lets only one lane at a time have very large rows in memory.
//!
//! A driver has a whole row in its buffer before anyone can see how large it is. So a table's first rows
//! are read as if they were very large, until they turn out not to be.

use std::cell::RefCell;

use foldhash::HashMap;
use tokio::sync::{Mutex, MutexGuard};

use crate::model::{Row, TableId};

/// A piece is about 2 MiB, unless it ends in a very large row.
const WIDE_PIECE_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct WideRows {
    /// For each table that has been read, whether it has had a very large row.
    is_wide: RefCell<HashMap<TableId, bool>>,
    turn: Mutex<()>,
}

/// One chunk's right to read.
pub struct Permit<'a> {
    wide_rows: &'a WideRows,
    table: &'a TableId,
    turn: Option<MutexGuard<'a, ()>>,
    has_had_wide_rows: bool,
}

pub enum Admission {
    Ordinary,
    /// The piece may be written, but nothing may be read ahead.
    Wide,
    /// Another lane has very large rows. The chunk has to be given up, and is handed out again later.
    Refused,
}

impl WideRows {
    /// Whether a chunk of the table would only wait for another lane's turn to end.
    pub fn must_wait(&self, table: &TableId) -> bool {
        self.is_wide.borrow().get(table) == Some(&true) && self.turn.try_lock().is_err()
    }

    pub async fn permit<'a>(&'a self, table: &'a TableId) -> Permit<'a> {
        let is_ordinary = self.is_wide.borrow().get(table) == Some(&false);
        let turn = if is_ordinary { None } else { Some(self.turn.lock().await) };
        Permit { wide_rows: self, table, turn, has_had_wide_rows: false }
    }
}

impl Permit<'_> {
    pub fn admit(&mut self, piece: &[Row]) -> Admission {
        let is_wide = piece.iter().map(Row::weight).sum::<usize>() >= WIDE_PIECE_BYTES;
        let mut tables = self.wide_rows.is_wide.borrow_mut();
        let is_wide_table = tables.entry(self.table.clone()).or_default();
        *is_wide_table |= is_wide;
        if !*is_wide_table {
            self.turn = None;
        }
        if !is_wide {
            return Admission::Ordinary;
        }
        self.has_had_wide_rows = true;
        self.turn = self.turn.take().or_else(|| self.wide_rows.turn.try_lock().ok());
        if self.turn.is_some() { Admission::Wide } else { Admission::Refused }
    }

    /// If so, the buffers of the lane's connections have grown, and only closing them frees that memory.
    pub fn has_had_wide_rows(&self) -> bool {
        self.has_had_wide_rows
    }
}

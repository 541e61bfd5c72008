//! Temporary tables with the written rows of a mirror.
//!
//! Looking up thousands of scattered rows by key takes fifty times as long as scanning a copy of them. So each
//! session looks them up once, and every view reads that copy. It is emptied when the transaction ends.

use std::rc::Rc;

use super::values::{Decoder, Params, Values};
use crate::model::{Cell, RowBuffer, digest};
use crate::postgres::destination::views::stage::{Column, Relation};
use crate::postgres::sql::{identifier, join};

/// The column that has the position of the row's key among the written keys, counted from 1.
pub const PLACE: &str = "_penstock_place";

pub struct CopyTable {
    name: String,
    columns: Vec<Column>,
}

/// The rows of a copy that matter to one view.
#[derive(Clone)]
pub struct CopiedRows {
    table: String,
    /// Whether the row at each place matters, unless they all do.
    mask: Option<Rc<Values>>,
}

impl CopyTable {
    pub fn new(mirror: &Relation, columns: Vec<Column>) -> Self {
        let shape =
            Vec::from_iter(columns.iter().map(|column| (&column.name, column.declaration())));
        Self {
            name: format!("pg_temp._penstock_written_{}", digest(&(&mirror.name, shape))),
            columns,
        }
    }

    pub fn prepare(&self) -> String {
        let define =
            |column: &Column| format!("{} {}", identifier(&column.name), column.declaration());
        format!(
            "CREATE TEMPORARY TABLE IF NOT EXISTS {name} ({}, {PLACE} int) ON COMMIT DELETE ROWS; DELETE FROM {name}",
            join(self.columns.iter().map(define), ", "),
            name = self.name,
        )
    }

    /// `query` gives the copy's columns, and then the place.
    pub fn insert(&self, query: &str) -> String {
        format!("INSERT INTO {} {query} RETURNING *", self.name)
    }

    /// `mask` says whether the row at each place is wanted.
    pub fn rows(&self, mask: Option<&[bool]>) -> CopiedRows {
        let values = |mask: &[bool]| {
            let mut buffer = RowBuffer::default();
            let row = |&matters: &bool| buffer.row([Cell::Value(&[matters.into()])].into_iter());
            let rows = mask.iter().map(row).collect();
            Rc::new(Values { decoders: [Decoder::from_binary("boolean")].into(), rows })
        };
        CopiedRows { table: self.name.clone(), mask: mask.map(values) }
    }
}

impl CopiedRows {
    pub fn query(&self, params: &mut Params) -> String {
        let is_wanted =
            self.mask.as_ref().map(|mask| format!("({})[{PLACE}]", params.bind_arrays(mask)[0]));
        format!("SELECT * FROM {} WHERE {}", self.table, is_wanted.as_deref().unwrap_or("true"))
    }
}

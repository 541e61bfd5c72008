//! Parses a table map event, which gives a table's name and columns for the rows events that follow.

use std::collections::HashMap;

use super::bytes::{number, packed, packed_sized, sized, take};
use super::stored::Stored;
use crate::model::Name;
use crate::mysql::types::Type;

// These are fields of a table map's optional metadata.
const COLUMN_NAMES: u64 = 4;
const SET_LABELS: u64 = 5;
const ENUM_LABELS: u64 = 6;

/// A table's columns as they were when its rows were logged.
#[derive(Default)]
pub struct Columns {
    pub layout: Vec<Stored>,
    /// The binlog has these only if `binlog_row_metadata` was FULL. They are empty while they are unknown.
    pub names: Vec<String>,
    /// Whether the binlog has no labels either, and a later statement may have changed them.
    pub may_have_other_labels: bool,
    /// The labels of each ENUM or SET column, in that column's character set.
    labels: HashMap<usize, Vec<Vec<u8>>>,
}

impl Columns {
    /// Whether the numbers in an ENUM or a SET still stand for the same labels. Only labels in ASCII
    /// can be compared, so any other label is assumed to be the same.
    pub fn has_labels_of(&self, column: usize, declared: &Type) -> bool {
        if self.may_have_other_labels {
            return declared.labels.is_empty();
        }
        let logged = self.labels.get(&column).map_or(&[][..], Vec::as_slice);
        let agree = |(then, now): (&Vec<u8>, &String)| {
            then == now.as_bytes()
                || (!now.is_ascii() && !then.is_ascii())
                || then.contains(&0)
                || now.contains('?')
        };
        logged.len() <= declared.labels.len() && logged.iter().zip(&declared.labels).all(agree)
    }
}

/// Takes the table's name off the front of a table map.
pub fn table_name(body: &mut &[u8]) -> Option<Name> {
    let mut part = || {
        let name = sized(body, 1)?;
        let _nul = take(body, 1)?;
        String::from_utf8(name.into()).ok()
    };
    Some(Name { schema: part()?, name: part()? })
}

/// Parses the rest of a table map, after the name.
pub fn columns(mut body: &[u8]) -> Option<Columns> {
    let body = &mut body;
    let types = packed_sized(body)?;
    let mut metadata = packed_sized(body)?;
    let mut columns = Columns::default();
    for &code in types {
        columns.layout.push(Stored::read(code, &mut metadata).filter(Stored::is_possible)?);
    }
    let _nullable = take(body, types.len().div_ceil(8))?;
    while let Some(field) = number(body, 1) {
        let value = &mut packed_sized(body)?;
        if field == COLUMN_NAMES {
            while !value.is_empty() {
                columns.names.push(String::from_utf8(packed_sized(value)?.into()).ok()?);
            }
        }
        for (column, stored) in columns.layout.iter().enumerate() {
            if let (SET_LABELS, Stored::Set { .. }) | (ENUM_LABELS, Stored::Enum { .. }) =
                (field, stored)
            {
                let labels = (0..packed(value)?).map(|_| packed_sized(value).map(Vec::from));
                columns.labels.insert(column, labels.collect::<Option<_>>()?);
            }
        }
    }
    Some(columns)
}

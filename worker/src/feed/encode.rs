//! Writes rows in the two protocols. A snapshot's row and a changed row take the same path here.
//!
//! Every value is JSON, which has no raw line break. So text in a row cannot end an event or begin one.

use super::change::{Fields, Movement};
use super::shapes::Shape;
use crate::model::changelog::{LogPosition, LoggedColumn};
use crate::model::{Row, put_json_string};

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Events,
    /// Each message is followed by a comma, because the last of a response is always `up-to-date`.
    Electric,
}

impl Protocol {
    pub fn put_change(self, shape: &Shape, movement: Movement, fields: &Fields, out: &mut Vec<u8>) {
        let values = Vec::from_iter(
            shape
                .columns
                .iter()
                .map(|column| fields.get(&column.name).unwrap_or("null").as_bytes()),
        );
        self.put(shape, movement, &values, out);
    }

    /// The row has a cell for each of the shape's columns.
    pub fn put_snapshot_row(self, shape: &Shape, row: &Row, out: &mut Vec<u8>) {
        let mut json = Vec::with_capacity(2 * row.weight());
        let mut ends = vec![0];
        for (column, cell) in shape.columns.iter().zip(row.cells()) {
            column.put_json(cell, &mut json);
            ends.push(json.len());
        }
        self.put(
            shape,
            Movement::Enters,
            &Vec::from_iter(ends.windows(2).map(|range| &json[range[0]..range[1]])),
            out,
        );
    }

    fn put(self, shape: &Shape, movement: Movement, values: &[&[u8]], out: &mut Vec<u8>) {
        let all = || shape.columns.iter().zip(values.iter().copied());
        let key = || all().filter(|(column, _)| column.is_key);
        match self {
            Self::Events => {
                out.extend(if movement == Movement::Leaves {
                    b"event: delete\n"
                } else {
                    b"event: upsert\n"
                });
                out.extend(br#"data: {"shape":"#);
                put_json_string(shape.name.as_bytes(), out);
                out.extend(br#","key":"#);
                put_object(key(), put_as_is, out);
                if movement != Movement::Leaves {
                    out.extend(br#","row":"#);
                    put_object(all(), put_as_is, out);
                }
                out.extend(b"}\n\n");
            }
            Self::Electric => {
                let mut key_text = shape.name.clone().into_bytes();
                for (_, value) in key() {
                    key_text.push(b'/');
                    key_text.extend(value);
                }
                out.extend(br#"{"key":"#);
                put_json_string(&key_text, out);
                out.extend(br#","value":"#);
                put_object(
                    all().filter(|(column, _)| column.is_key || movement != Movement::Leaves),
                    put_as_text,
                    out,
                );
                out.extend(br#","headers":{"operation":""#);
                out.extend(match movement {
                    Movement::Enters => b"insert",
                    Movement::Stays => b"update",
                    Movement::Leaves => b"delete",
                });
                out.extend(br#""}},"#);
            }
        }
    }
}

fn put_object<'a>(
    members: impl Iterator<Item = (&'a LoggedColumn, &'a [u8])>,
    put_value: fn(&LoggedColumn, &[u8], &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    out.push(b'{');
    for (index, (column, json)) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        put_json_string(column.name.as_bytes(), out);
        out.push(b':');
        put_value(column, json, out);
    }
    out.push(b'}');
}

fn put_as_is(_: &LoggedColumn, json: &[u8], out: &mut Vec<u8>) {
    out.extend(json);
}

/// Electric sends every value as a string, which the client parses by the column's type.
fn put_as_text(column: &LoggedColumn, json: &[u8], out: &mut Vec<u8>) {
    if json == b"null" || (json.starts_with(b"\"") && !column.is_json()) {
        out.extend(json);
    } else {
        put_json_string(json, out);
    }
}

/// `event` is `reset` or `revoked`.
pub fn shape_event(event: &str, shape: &str) -> String {
    format!("event: {event}\ndata: {}\n\n", serde_json::json!({"shape": shape}))
}

pub fn delay_event(seconds: u64) -> String {
    format!("event: delay\ndata: {{\"seconds\":{seconds}}}\n\n")
}

pub fn commit_event(position: LogPosition, fingerprint: &str) -> String {
    format!("event: commit\nid: {}_{}_{fingerprint}\ndata: {{}}\n\n", position.seq, position.stamp)
}

/// Reads the id of a [`commit_event`].
pub fn parse_event_id(id: &str) -> Option<(LogPosition, &str)> {
    let (position, fingerprint) = id.rsplit_once('_')?;
    Some((parse_position(position)?, fingerprint))
}

/// Reads `SEQ_STAMP`, which is also the form of Electric's offsets.
pub fn parse_position(text: &str) -> Option<LogPosition> {
    let (seq, stamp) = text.split_once('_')?;
    Some(LogPosition { seq: seq.parse().ok()?, stamp: stamp.parse().ok()? })
}

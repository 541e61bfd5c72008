//! The change log, as its writer and its readers both see it. `docs/reference/changelog.md` describes it to users.
//!
//! Every serde name and every action here is a stored format.

use penstock_crds::Document;
use serde::{Deserialize, Serialize};

use super::plan::put_json_string;
use super::value::Cell;

/// Numbers the copies of a row in a view that has no key. The view's table does not have this column.
pub const COPY_COLUMN: &str = "_penstock_copy";

/// A place in the log, just after one of its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LogPosition {
    /// The rows are numbered without gaps.
    pub seq: i64,
    /// When the row was committed, in Unix microseconds. A log that has been made again, or restored from a
    /// backup, has another time at the same `seq`.
    pub stamp: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogAction {
    Insert,
    Update,
    Delete,
    Truncate,
    /// The table's changes are no longer logged. This and the next two are the markers, whose record is a [`LoggedTable`].
    Pause,
    /// They are logged again, and a reader has to take a new snapshot.
    Snapshot,
    /// The table has fallen behind the others, or has caught up.
    Status,
}

impl LogAction {
    const ALL: [Self; 7] = [
        Self::Insert,
        Self::Update,
        Self::Delete,
        Self::Truncate,
        Self::Pause,
        Self::Snapshot,
        Self::Status,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Truncate => "truncate",
            Self::Pause => "pause",
            Self::Snapshot => "snapshot",
            Self::Status => "status",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|action| action.name() == name)
    }
}

/// One row of the log.
pub struct LogEntry {
    pub position: LogPosition,
    pub action: LogAction,
    pub table: String,
    /// A JSON object: the row after the change, or before a delete.
    pub record: String,
    /// For an update, a JSON object with the old values of the columns that changed.
    pub changes: Option<String>,
}

/// One row of a change log or of a history, as it is stored.
pub struct LogRow {
    pub position: LogPosition,
    pub action: String,
    pub table: String,
    pub key: Option<String>,
    pub record: Option<String>,
    pub changes: Option<String>,
}

impl LogRow {
    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        let texts = [&self.key, &self.record, &self.changes].into_iter().flatten();
        size_of::<Self>() + self.table.len() + texts.map(String::len).sum::<usize>()
    }
}

/// How much to read at once. A read stops at the first row that takes it past `bytes`.
#[derive(Clone, Copy)]
pub struct PageSize {
    pub rows: i64,
    pub bytes: usize,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum LogState {
    /// The table is being copied, altered or masked, and its changes are left out.
    #[default]
    Paused,
    /// Its changes are logged, but may come later than those of other tables.
    Behind,
    Synced,
}

/// What the log knows of a mirror or a view.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct LoggedTable {
    pub state: LogState,
    /// Whether the spec wants the table logged. The others are on record for the views that read them.
    pub is_listed: bool,
    pub kind: LoggedKind,
    /// A digest of the columns, masks and storage that its logged rows are from.
    pub layout: String,
    /// The `seq` of its last `snapshot` or `truncate`. A reader that is before that has lost track of its rows.
    pub since: i64,
    /// The `seq` of its last marker.
    pub marked_at: i64,
    /// As they were at the last `snapshot`.
    pub columns: Vec<LoggedColumn>,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum LoggedKind {
    #[default]
    Mirror,
    IncrementalView,
    FullView,
}

impl Document for LoggedTable {
    const VERSION: u32 = 1;
}

impl LoggedTable {
    pub fn is_logged(&self) -> bool {
        self.is_listed && self.state != LogState::Paused
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct LoggedColumn {
    pub name: String,
    /// The type beneath any domain, as a cast names it. Only a type of `pg_catalog` has no schema.
    #[serde(rename = "type")]
    pub type_name: String,
    pub is_key: bool,
    /// Whether two values are equal only if their JSON is.
    pub is_comparable: bool,
}

impl LoggedColumn {
    pub fn is_json(&self) -> bool {
        matches!(self.type_name.as_str(), "json" | "jsonb")
    }

    /// Appends a value's JSON, in the format of a history. The cell has the text that the log's queries select.
    pub fn put_json(&self, cell: Cell, out: &mut Vec<u8>) {
        let Cell::Value(text) = cell else { return out.extend(b"null") };
        let is_bare = match self.type_name.as_str() {
            "int2" | "int4" | "int8" | "bool" | "json" | "jsonb" => true,
            // NaN and the infinities are not JSON.
            "numeric" | "float4" | "float8" => text.last().is_some_and(u8::is_ascii_digit),
            _ => false,
        };
        if is_bare { out.extend(text) } else { put_json_string(text, out) }
    }
}

/// Appends a JSON object of these columns' values.
pub fn put_logged_row<'a>(
    members: impl Iterator<Item = (&'a LoggedColumn, Cell<'a>)>,
    out: &mut Vec<u8>,
) {
    out.push(b'{');
    for (index, (column, cell)) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        put_json_string(column.name.as_bytes(), out);
        out.push(b':');
        column.put_json(cell, out);
    }
    out.push(b'}');
}

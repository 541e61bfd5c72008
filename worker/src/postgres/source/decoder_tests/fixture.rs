//! Sets up a decoder for made-up tables, and prints the changes that it produces.

use std::collections::VecDeque;

use penstock_crds::state::TableEdit;
use serde_json::json;

use super::messages::{LEFT_OUT, NULL, begin, commit, relation};
use crate::connector::{StreamRequest, StreamedTable, TableUpdate, TableUpdates};
use crate::model::{
    Action, Cell, Change, Encoding, Name, Part, Result, Row, Segment, SourceTable, Table,
    TargetTable, fixtures,
};
use crate::postgres::source::decoder::Decoder;
use crate::postgres::source::lineage::Lineage;
use crate::postgres::source::pgoutput;
use crate::postgres::source::position::{Position, Timeline};

const TIMELINE: Timeline = Timeline { system: 1, id: 1 };
pub const ORDERS: u32 = 7;
/// The catalog says that this relation is a partition of the test tables.
pub const NEW_PARTITION: u32 = 13;
/// The catalog says that this relation is in the publication. It knows no other relation.
pub const OTHER_TABLE: u32 = 50;
pub const COLUMNS: &[&str] = &["id", "name", "note"];

// These are LSNs. A transaction that commits before `PLANNED_AT` is in the backlog.
pub const START: u64 = 100;
pub const BACKLOG: u64 = 500;
pub const PLANNED_AT: u64 = 1000;
pub const LIVE: u64 = 2000;

/// A replicated table whose columns are all text.
#[derive(Clone, Copy)]
pub struct TestTable {
    /// The id and the columns of the table, or of each partition. The first has the table's column order.
    pub relations: &'static [(u32, &'static [&'static str])],
    pub key: &'static [usize],
    pub excluded: &'static [&'static str],
    pub is_history: bool,
    /// The table's start position.
    pub since: u64,
    pub refetch_until: Option<u64>,
}

pub const KEYED: TestTable = TestTable {
    relations: &[(ORDERS, COLUMNS)],
    key: &[0],
    excluded: &[],
    is_history: false,
    since: START,
    refetch_until: None,
};
pub const KEYLESS: TestTable = TestTable { key: &[], ..KEYED };
pub const AUDITED: TestTable = TestTable { is_history: true, ..KEYED };
pub const PARTITIONED: TestTable =
    TestTable { relations: &[(11, COLUMNS), (12, &["note", "id", "name"])], ..KEYED };

/// The target table is named after the table's index, which is how a printed change shows its table.
fn streamed(index: usize, table: &TestTable) -> StreamedTable<Position> {
    let part = |&(id, columns): &(u32, &[&str])| Part {
        id,
        logged: columns.iter().map(|&name| name.into()).collect(),
        ..Part::default()
    };
    let source = SourceTable {
        name: Name::new("public", "orders"),
        key: table.key.into(),
        partitioned: table.relations.len() > 1,
        parts: table.relations.iter().map(part).collect(),
        ..fixtures::source_table(table.relations[0].1)
    };
    let spec = fixtures::table_spec(json!({
        "target": index.to_string(),
        "excludeColumns": table.excluded,
        "history": table.is_history.then(|| json!({})),
    }));
    let plan = fixtures::plan(&spec, source);
    StreamedTable {
        table: Table::new(plan, TargetTable::default(), Encoding::Text).into(),
        since: position(table.since),
        planned_at: position(PLANNED_AT),
        refetch_until: table.refetch_until.map(position),
    }
}

pub fn position(lsn: u64) -> Position {
    TIMELINE.at(lsn.into())
}

pub struct Stream(Decoder, TableUpdates<Position>);

impl Stream {
    pub fn of(tables: &[TestTable]) -> Self {
        let request = StreamRequest {
            capture: "slot",
            from: position(START),
            tables: tables
                .iter()
                .enumerate()
                .map(|(index, table)| streamed(index, table))
                .collect(),
            updates: TableUpdates::new(),
            encoding: Encoding::Text,
            durable: None,
        };
        Self(Decoder::new(TIMELINE, &request), request.updates)
    }

    pub fn put(&self, index: usize, table: &TestTable) {
        self.1.push(TableUpdate::Put(streamed(index, table)));
    }

    pub fn push(&mut self, messages: &[Vec<u8>]) -> Result<()> {
        for message in messages {
            let message = pgoutput::parse(message).unwrap();
            if let Some(id) = self.0.stranger_in(&message) {
                let ancestors = Vec::from_iter((id == NEW_PARTITION).then_some(16400));
                self.0.introduce(
                    id,
                    Lineage { ancestors, is_published: [NEW_PARTITION, OTHER_TABLE].contains(&id) },
                );
            }
            self.0.push(message)?;
        }
        Ok(())
    }

    /// Pushes the messages, and returns the segments that are ready and the ids of their transactions.
    pub fn decode(&mut self, messages: &[Vec<u8>]) -> (Vec<Segment<Position>>, Vec<u32>) {
        self.push(messages).unwrap();
        let mut segments = VecDeque::new();
        let transactions = self.0.drain_into(&mut segments);
        (segments.into(), transactions)
    }

    /// Decodes one whole transaction that commits at `lsn`, and prints its changes.
    pub fn transaction(&mut self, lsn: u64, messages: &[Vec<u8>]) -> Result<Vec<String>> {
        self.push(&[begin(lsn, 1)])?;
        self.push(messages)?;
        let (segments, _) = self.decode(&[commit(lsn + 1)]);
        Ok(segments.iter().flat_map(changes).collect())
    }
}

/// Decodes a transaction that is newer than the plan, for one table that has the planned columns.
pub fn live(table: TestTable, messages: &[Vec<u8>]) -> Result<Vec<String>> {
    let mut stream = Stream::of(&[table]);
    for &(id, columns) in table.relations {
        stream.push(&[relation(id, columns)])?;
    }
    stream.transaction(LIVE, messages)
}

pub fn ends(segments: &[Segment<Position>]) -> Vec<Option<Position>> {
    segments.iter().map(|segment| segment.end).collect()
}

pub fn changes(segment: &Segment<Position>) -> Vec<String> {
    segment.changes.iter().map(print).collect()
}

/// Prints a change as the index of its table, its action and its rows.
fn print(change: &Change) -> String {
    let action = match &change.action {
        Action::Insert { new } => format!("insert {}", values(new)),
        Action::Update { old: None, new } => format!("update {}", values(new)),
        Action::Update { old: Some(old), new } => {
            format!("update {} to {}", values(old), values(new))
        }
        Action::Delete { old } => format!("delete {}", values(old)),
        Action::Refetch { key } => format!("refetch {}", values(key)),
        Action::Unlogged(_) => "unlogged change".into(),
        Action::Redefined(edits) => match &edits[..] {
            [] => "redefined".into(),
            [TableEdit::Unknown(_)] => "resync".into(),
            edits => format!("{edits:?}"),
        },
        Action::Gap => "gap".into(),
        Action::Truncate => "truncate".into(),
        Action::Cascade { .. } => panic!("PostgreSQL logs the rows that a cascade changes"),
    };
    format!("{}: {action}", change.table.target().name)
}

fn values(row: &Row) -> String {
    let text = |cell| match cell {
        Cell::Value(value) => std::str::from_utf8(value).unwrap(),
        Cell::Null => NULL,
        Cell::Absent => LEFT_OUT,
    };
    Vec::from_iter(row.cells().map(text)).join(",")
}

//! Turns changes into the rows of history tables, in source order.
//!
//! A history is never merged, read again or swept. So a change that the log does not give whole is an
//! error here, and becomes a gap row only when a resync allows it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use penstock_crds::{HistoryAction, Reason};

use super::batch::Writes;
use super::judge::Verdict;
use super::screen::Screen;
use super::sorter::Verdicts;
use crate::model::{Action, Cell, Change, Mirror, Origin, Result, Row, RowBuffer, put_object};

pub struct Recorder<'a> {
    mirrors: &'a [Mirror],
    /// By mirror: its source's name, and the first mirror with its target, which takes the rows of all.
    names: Vec<(String, usize)>,
    screens: Vec<Screen<'a>>,
    writes: BTreeMap<usize, Writes>,
    /// The mirror whose gap was the last row. One gap row stands for a run of them in a batch.
    in_gap: Option<usize>,
    clock: (Timestamp, String),
    buffer: RowBuffer,
    json: Vec<u8>,
}

/// Some cells of a row, as one JSON object.
type Part<'r> = Option<(&'r Row, &'r dyn Fn(usize) -> bool)>;

impl<'a> Recorder<'a> {
    pub fn new(mirrors: &'a [Mirror]) -> Self {
        let mut firsts = BTreeMap::new();
        let name = |(at, Mirror { plan, .. }): (usize, &'a Mirror)| {
            (plan.source.name.to_string(), *firsts.entry(&plan.target).or_insert(at))
        };
        Self {
            mirrors,
            names: mirrors.iter().enumerate().map(name).collect(),
            screens: mirrors.iter().map(Screen::new).collect(),
            writes: BTreeMap::new(),
            in_gap: None,
            clock: (Timestamp::MIN, String::new()),
            buffer: RowBuffer::default(),
            json: Vec::new(),
        }
    }

    pub fn push(
        &mut self,
        Change { table, action, origin }: &Change,
        verdicts: Verdicts,
    ) -> Result<()> {
        let (table, origin) = (*table, origin.as_deref());
        let plan = &self.mirrors[table].plan;
        let unrecordable = |how: &str| {
            let fix = "Keep that from happening again, and ask for a resync. The history then gets a gap row in its place.";
            Reason::ChangeNotLogged
                .at(
                    &plan.source.name,
                    format!("a change was {how}, so its history cannot record it"),
                )
                .fix(fix)
        };
        let (kind, name, row, before) = match action {
            Action::Insert { new } => (HistoryAction::Insert, "insert", Some(new), None),
            Action::Update { old: Some(old), new } => {
                (HistoryAction::Update, "update", Some(new), Some(old))
            }
            Action::Delete { old } => (HistoryAction::Delete, "delete", Some(old), None),
            Action::Truncate => (HistoryAction::Truncate, "truncate", None, None),
            Action::Gap => {
                self.push_gap(table, origin);
                return Ok(());
            }
            Action::Doubt(how) => return Err(unrecordable(how)),
            Action::Update { .. } | Action::Reread { .. } | Action::Cascade { .. } => {
                return Err(unrecordable("not logged whole"));
            }
        };
        let has = |verdict| [verdicts.old, verdicts.new].contains(&verdict);
        match row {
            _ if !plan.history.as_ref().is_some_and(|history| history.records(kind)) => {}
            None => self.put(table, name, [None; 3], origin),
            Some(row) if has(Verdict::In) => {
                // Before the masks, under which two values may look alike.
                let changed = Vec::from_iter(
                    before
                        .iter()
                        .flat_map(|old| old.cells().zip(row.cells()).map(|(old, new)| old != new)),
                );
                let record = self.screened(table, row)?;
                let before = before.map(|old| self.screened(table, old)).transpose()?;
                let (in_key, is_changed) = (|at| at < plan.key_width, |at: usize| changed[at]);
                let changes: Part = before.as_ref().map(|old| (old, &is_changed as _));
                self.put(
                    table,
                    name,
                    [Some((&record, &in_key)), Some((&record, &|_| true)), changes],
                    origin,
                );
            }
            Some(_) if has(Verdict::Unknown) => {
                return Err(unrecordable("logged without a column that the filter reads"));
            }
            Some(_) => {}
        }
        Ok(())
    }

    pub fn push_gap(&mut self, table: usize, origin: Option<&Origin>) {
        if self.in_gap != Some(table) {
            self.put(table, "gap", [None; 3], origin);
            self.in_gap = Some(table);
        }
    }

    pub fn begin_batch(&mut self) {
        self.in_gap = None;
    }

    pub fn finish(&mut self) -> Vec<(usize, Writes)> {
        std::mem::take(&mut self.writes).into_iter().collect()
    }

    fn screened(&mut self, table: usize, row: &Row) -> Result<Row> {
        let (mut row, mut nulled) = (row.prefix(self.mirrors[table].plan.width), 0);
        let fix = "Give the column onInvalid: SetNull, or leave it out. Or ask for a resync, and the history gets a gap row.";
        self.screens[table].pass(&mut row, &mut nulled).map_err(|problem| problem.fix(fix))?;
        if nulled > 0 {
            self.writes.entry(table).or_default().nulled += nulled;
        }
        Ok(row)
    }

    fn put(&mut self, table: usize, action: &str, parts: [Part; 3], origin: Option<&Origin>) {
        let (columns, (source, first)) = (self.mirrors[table].plan.written(), &self.names[table]);
        [action, source].iter().for_each(|text| self.buffer.push(Cell::Value(text.as_bytes())));
        for part in parts {
            self.json.clear();
            self.buffer.push(part.map_or(Cell::Null, |(row, is_wanted)| {
                let members = row.cells().enumerate().filter(|(at, _)| is_wanted(*at)).filter_map(
                    |(at, cell)| match cell {
                        Cell::Value(value) => Some((&columns[at], Some(value))),
                        Cell::Null => Some((&columns[at], None)),
                        // The table did not have the column yet.
                        Cell::Absent => None,
                    },
                );
                put_object(members, &mut self.json);
                Cell::Value(&self.json)
            }));
        }
        let at = origin.map_or_else(Timestamp::now, |origin| origin.committed_at);
        if self.clock.0 != at {
            self.clock = (at, at.strftime("%F %T%.6f+00").to_string());
        }
        for text in [
            Some(&self.clock.1),
            origin.map(|origin| &origin.position),
            origin.map(|origin| &origin.id),
        ] {
            self.buffer.push(text.map_or(Cell::Null, |text| Cell::Value(text.as_bytes())));
        }
        self.writes.entry(*first).or_default().inserts.push(self.buffer.finish());
        self.in_gap = None;
        self.json.shrink_to(1 << 20);
    }
}

//! Converts the row images of a rows event to changes, whose rows have the plan's columns.

use super::bytes::{Bitmap, packed};
use super::event::{RowKind, RowsEvent};
use super::stored::Stored;
use super::value::{Certainty, Format};
use crate::model::{Action, Cell, Plan, Row};
use crate::mysql::cells::Cells;

/// One column of one image of a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Logged<'a> {
    Value(&'a [u8]),
    Null,
    Absent,
    /// A partial JSON update, for which the binlog has the edits but not the result.
    Edited,
}

/// Builds one replicated table's rows from logged rows.
pub struct RowBuilder<'a> {
    pub plan: &'a Plan,
    pub formats: &'a [Format],
    /// The position of each planned column in a logged row. An expression has none, and neither has a
    /// history's column that was added after the row was logged.
    pub positions: &'a [Option<usize>],
    pub layout: &'a [Stored],
    pub cells: &'a mut Cells,
}

impl RowBuilder<'_> {
    /// Calls `push` with each change. Returns `None` if the images do not fit the layout.
    pub fn rows(
        &mut self,
        event: &RowsEvent,
        images: &[u8],
        mut push: impl FnMut(Action),
    ) -> Option<()> {
        for_each_row(self.layout, event, images, |first, second| {
            if self.plan.needs_old_rows() {
                push(self.change_with_old_row(event.kind, first, second)?);
                Some(())
            } else {
                self.keyed_changes(event.kind, first, second, &mut push)
            }
        })
    }

    /// For a table with a key, a row that the binlog does not give exactly is read again by its key.
    fn keyed_changes(
        &mut self,
        kind: RowKind,
        first: &[Logged],
        second: &[Logged],
        push: &mut impl FnMut(Action),
    ) -> Option<()> {
        let key_width = self.plan.key_width;
        match kind {
            RowKind::Delete => push(Action::Delete { old: self.key(first)? }),
            RowKind::Insert => {
                let (new, certainty) = self.row(self.positions.len(), first, &[])?;
                if certainty == Certainty::Exact && new.prefix(key_width).is_whole() {
                    push(Action::Insert { new });
                } else {
                    push(Action::Refetch { key: new.prefix(key_width) });
                }
            }
            RowKind::Update => {
                let old = self.key(first)?;
                let (new, certainty) = self.row(self.positions.len(), second, first)?;
                if certainty == Certainty::Exact {
                    push(Action::Update { old: Some(old), new });
                } else {
                    push(Action::Refetch { key: old });
                    push(Action::Refetch { key: new.prefix(key_width) });
                }
            }
        }
        Some(())
    }

    /// A history or a keyless table cannot read a row again, so it needs whole and exact images.
    fn change_with_old_row(
        &mut self,
        kind: RowKind,
        first: &[Logged],
        second: &[Logged],
    ) -> Option<Action> {
        if self.positions.iter().flatten().any(|&position| first[position] == Logged::Absent) {
            return Some(Action::Unlogged(
                "logged only in part, because the writing session's binlog_row_image was not FULL",
            ));
        }
        let width = self.positions.len();
        let (row, mut certainty) = self.row(width, first, &[])?;
        let action = match kind {
            RowKind::Insert => Action::Insert { new: row },
            RowKind::Delete => Action::Delete { old: row },
            RowKind::Update => {
                let (new, new_certainty) = self.row(width, second, first)?;
                certainty = certainty.max(new_certainty);
                Action::Update { old: Some(row), new }
            }
        };
        Some(match certainty {
            Certainty::Exact => action,
            Certainty::Uncertain => Action::Unlogged(
                "logged without the exact value of a column, as in a partial JSON update",
            ),
        })
    }

    /// Builds the key from a before image. Even a minimal image has the key.
    fn key(&mut self, image: &[Logged]) -> Option<Row> {
        let (key, certainty) = self.row(self.plan.key_width, image, &[])?;
        (key.is_whole() && certainty == Certainty::Exact).then_some(key)
    }

    /// Builds the first `width` cells. A value that an update left out comes from `old`, if it is there.
    fn row(&mut self, width: usize, image: &[Logged], old: &[Logged]) -> Option<(Row, Certainty)> {
        let mut certainty = Certainty::Exact;
        for (column, &position) in self.positions[..width].iter().enumerate() {
            let Some(position) = position else {
                self.cells.push(Cell::Absent);
                continue;
            };
            let mut logged = image[position];
            if logged == Logged::Absent && self.plan.carried[column].logged {
                logged = *old.get(position).unwrap_or(&Logged::Absent);
            }
            match logged {
                Logged::Null => self.cells.push(Cell::Null),
                Logged::Absent => self.cells.push(Cell::Absent),
                Logged::Edited => {
                    self.cells.push(Cell::Absent);
                    certainty = Certainty::Uncertain;
                }
                Logged::Value(bytes) => {
                    let format = &self.formats[column];
                    let stored = self.layout[position];
                    let written = self.cells.write(|out| format.write_text(stored, bytes, out))?;
                    certainty = certainty.max(written);
                    // Before its column was widened, an integer with the top bit set may have had either sign.
                    if self.plan.is_history()
                        && stored.is_narrower(&format.declared)
                        && bytes.last() >= Some(&0x80)
                    {
                        certainty = Certainty::Uncertain;
                    }
                }
            }
        }
        Some((self.cells.take_row(), certainty))
    }
}

/// Calls `each` with the images of every row. Only an update has a second image, which is its new row.
/// Returns `None` if the images do not fit the layout, or if `each` returns `None`.
pub fn for_each_row(
    layout: &[Stored],
    event: &RowsEvent,
    mut images: &[u8],
    mut each: impl FnMut(&[Logged], &[Logged]) -> Option<()>,
) -> Option<()> {
    let mut first = Vec::new();
    let mut second = Vec::new();
    // The minimal image of a row of defaults has no bytes, so even empty `images` are one row.
    loop {
        let before = images.len();
        split(layout, &mut images, event.present[0], false, &mut first)?;
        if event.kind == RowKind::Update {
            split(layout, &mut images, event.present[1], event.partial, &mut second)?;
        }
        each(&first, &second)?;
        if images.is_empty() || images.len() == before {
            return images.is_empty().then_some(());
        }
    }
}

/// Takes one image off the front of `images`.
fn split<'i>(
    layout: &[Stored],
    images: &mut &'i [u8],
    present: Bitmap,
    partial: bool,
    row: &mut Vec<Logged<'i>>,
) -> Option<()> {
    let is_json = |stored: &Stored| matches!(stored, Stored::Json { .. });
    let has_edits = partial && packed(images)? & 1 == 1;
    let edited = if has_edits {
        Bitmap::take(images, layout.iter().filter(|stored| is_json(stored)).count())?
    } else {
        Bitmap::default()
    };
    let nulls =
        Bitmap::take(images, (0..layout.len()).filter(|&column| present.get(column)).count())?;
    // `edited` has a bit for each JSON column, and `nulls` has a bit for each column that is present.
    let mut json_bit = 0;
    let mut null_bit = 0;
    row.clear();
    for (column, stored) in layout.iter().enumerate() {
        let is_edited = is_json(stored) && edited.get(json_bit);
        let is_present = present.get(column);
        let is_null = is_present && nulls.get(null_bit);
        json_bit += usize::from(is_json(stored));
        null_bit += usize::from(is_present);
        row.push(if !is_present {
            Logged::Absent
        } else if is_null {
            Logged::Null
        } else {
            let bytes = stored.split(images)?;
            if is_edited { Logged::Edited } else { Logged::Value(bytes) }
        });
    }
    Some(())
}

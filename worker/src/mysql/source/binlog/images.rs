//! From the row images of an event to changes, laid out as a plan says.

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
    /// JSON that was changed in place. The log has the edits, and not the result.
    Edited,
}

/// Makes one mirror's rows out of logged ones.
pub struct Shaper<'a> {
    pub plan: &'a Plan,
    pub formats: &'a [Format],
    /// `None` where a history's table did not have the column yet.
    pub positions: &'a [Option<usize>],
    pub layout: &'a [Stored],
    pub cells: &'a mut Cells,
}

impl Shaper<'_> {
    /// `None` if the images do not fit the layout.
    pub fn rows(
        &mut self,
        event: &RowsEvent,
        images: &[u8],
        mut push: impl FnMut(Action),
    ) -> Option<()> {
        let (key, whole) = (self.plan.key_width, self.positions.len());
        for_each_row(self.layout, event, images, |first, second| {
            match event.kind {
                _ if self.plan.needs_old_rows() => push(self.whole(event.kind, first, second)?),
                RowKind::Delete => push(Action::Delete { old: self.key(first)? }),
                RowKind::Insert => push(match self.row(whole, first, &[])? {
                    (new, Certainty::Exact) if new.prefix(key).is_whole() => Action::Insert { new },
                    (new, _) => Action::Reread { key: new.prefix(key) },
                }),
                RowKind::Update => match (self.key(first)?, self.row(whole, second, first)?) {
                    (old, (new, Certainty::Exact)) => push(Action::Update { old: Some(old), new }),
                    (old, (new, _)) => [old, new.prefix(key)]
                        .into_iter()
                        .for_each(|key| push(Action::Reread { key })),
                },
            }
            Some(())
        })
    }

    fn whole(&mut self, kind: RowKind, first: &[Logged], second: &[Logged]) -> Option<Action> {
        if self.positions.iter().flatten().any(|&at| first[at] == Logged::Absent) {
            return Some(Action::Doubt(
                "logged in part, as the session's binlog_row_image was not FULL",
            ));
        }
        let width = self.positions.len();
        let (row, certainty) = self.row(width, first, &[])?;
        let (action, other) = match kind {
            RowKind::Insert => (Action::Insert { new: row }, certainty),
            RowKind::Delete => (Action::Delete { old: row }, certainty),
            RowKind::Update => self
                .row(width, second, first)
                .map(|(new, other)| (Action::Update { old: Some(row), new }, other))?,
        };
        Some(match certainty.max(other) {
            Certainty::Exact => action,
            Certainty::Doubtful => Action::Doubt(
                "logged with a value that only the table can give, such as a partial JSON update",
            ),
        })
    }

    /// The key of a row that existed, which every kind of image has.
    fn key(&mut self, image: &[Logged]) -> Option<Row> {
        let (key, certainty) = self.row(self.plan.key_width, image, &[])?;
        (key.is_whole() && certainty == Certainty::Exact).then_some(key)
    }

    /// The first `width` cells. One that an update did not touch comes from `old`, if that has it.
    fn row(&mut self, width: usize, image: &[Logged], old: &[Logged]) -> Option<(Row, Certainty)> {
        let mut certainty = Certainty::Exact;
        for (at, &position) in self.positions[..width].iter().enumerate() {
            let Some(position) = position else {
                self.cells.push(Cell::Absent);
                continue;
            };
            let logged = match image[position] {
                Logged::Absent if self.plan.carried[at].logged => {
                    *old.get(position).unwrap_or(&Logged::Absent)
                }
                logged => logged,
            };
            match logged {
                Logged::Null => self.cells.push(Cell::Null),
                Logged::Absent | Logged::Edited => self.cells.push(Cell::Absent),
                Logged::Value(bytes) => {
                    let spell =
                        |out: &mut _| self.formats[at].spell(self.layout[position], bytes, out);
                    certainty = certainty.max(self.cells.write(spell)?);
                    // An integer that was logged before its column was widened may have had another sign.
                    if self.plan.history.is_some()
                        && self.layout[position].is_narrower(&self.formats[at].declared)
                        && bytes.last() >= Some(&0x80)
                    {
                        certainty = Certainty::Doubtful;
                    }
                }
            }
            if logged == Logged::Edited {
                certainty = Certainty::Doubtful;
            }
        }
        Some((self.cells.take_row(), certainty))
    }
}

/// Calls `each` with every row's first image, and an update's second. `None` if the images do not
/// fit the layout, or if `each` says so.
pub fn for_each_row(
    layout: &[Stored],
    event: &RowsEvent,
    mut images: &[u8],
    mut each: impl FnMut(&[Logged], &[Logged]) -> Option<()>,
) -> Option<()> {
    let (mut first, mut second) = (Vec::new(), Vec::new());
    // A minimal image of a row of defaults has no bytes, so there is a row before any is looked for.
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
    let edited = match partial && packed(images)? & 1 == 1 {
        true => Bitmap::take(images, layout.iter().filter(|stored| is_json(stored)).count())?,
        false => Bitmap::default(),
    };
    let nulls = Bitmap::take(images, (0..layout.len()).filter(|&at| present.get(at)).count())?;
    let (mut sent, mut documents) = (0.., 0..);
    row.clear();
    for (at, stored) in layout.iter().enumerate() {
        let is_edited = is_json(stored) && edited.get(documents.next()?);
        row.push(if !present.get(at) {
            Logged::Absent
        } else if nulls.get(sent.next()?) {
            Logged::Null
        } else {
            let bytes = stored.split(images)?;
            if is_edited { Logged::Edited } else { Logged::Value(bytes) }
        });
    }
    Some(())
}

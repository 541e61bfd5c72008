//! Works out from a parent table's logged rows what a cascading foreign key did to a replicated table.

use super::event::{RowKind, RowsEvent};
use super::images::{Logged, for_each_row};
use super::table_map::Columns;
use super::value::{Certainty, Format};
use crate::model::{Action, Cell, Plan};
use crate::mysql::cells::Cells;

/// A replicated table, and one of the cascades into that table.
pub struct Child<'a> {
    pub plan: &'a Plan,
    pub formats: &'a [Format],
    /// An index into `plan.source.cascades`.
    pub cascade: usize,
}

impl Child<'_> {
    /// Returns the changes that an update or a delete in the parent causes, or `None` if the binlog
    /// does not have enough to find the changed rows.
    pub fn changes(
        &self,
        parent: &Columns,
        event: &RowsEvent,
        images: &[u8],
        cells: &mut Cells,
    ) -> Option<Vec<Action>> {
        let cascade = &self.plan.source.cascades[self.cascade];
        let mut actions = Vec::new();
        let applies =
            if event.kind == RowKind::Delete { cascade.on_delete } else { cascade.on_update };
        if !applies {
            return Some(actions);
        }
        let position = |name: &String| parent.names.iter().position(|logged| logged == name);
        let referenced: Vec<usize> =
            cascade.referenced.iter().map(position).collect::<Option<_>>()?;
        let referring = self.plan.referring_columns(cascade);
        for_each_row(&parent.layout, event, images, |old, new| {
            if event.kind == RowKind::Update {
                // A cascaded update cannot be traced: it may change the child rows' own keys, or make
                // them pass the filter. So only an update that keeps the referenced columns is accepted.
                let is_kept =
                    |&column: &usize| new[column] == Logged::Absent || new[column] == old[column];
                return referenced.iter().all(is_kept).then_some(());
            }
            if cascade.is_indirect && !self.plan.needs_old_rows() {
                // The rows are found through the tables on the way, so no value is needed.
                actions.push(Action::Cascade { cascade: self.cascade, values: cells.take_row() });
                return Some(());
            }
            let mut is_exact = true;
            for (&parent_column, &child_column) in referenced.iter().zip(referring.as_ref()?) {
                let stored = parent.layout[parent_column];
                let format = &self.formats[child_column];
                match old[parent_column] {
                    Logged::Value(bytes) if stored.matches(&format.declared) => {
                        let certainty = cells.write(|out| format.write_text(stored, bytes, out));
                        is_exact &= certainty == Some(Certainty::Exact);
                    }
                    Logged::Null => cells.push(Cell::Null),
                    _ => is_exact = false,
                }
            }
            // The row is taken even if it is not exact, so that `cells` is empty for its next user.
            actions.push(Action::Cascade { cascade: self.cascade, values: cells.take_row() });
            is_exact.then_some(())
        })?;
        Some(actions)
    }
}

//! From a parent's logged rows to what its cascades did to a replicated table.

use super::event::{RowKind, RowsEvent};
use super::images::{Logged, for_each_row};
use super::stored::Stored;
use super::value::{Certainty, Format};
use crate::model::{Action, Cell, Plan};
use crate::mysql::cells::Cells;

/// `None` if rows may have changed that the log gives no way to find.
pub fn set_off(
    (plan, formats, at): (&Plan, &[Format], usize),
    (layout, names): (&[Stored], &[String]),
    event: &RowsEvent,
    images: &[u8],
    cells: &mut Cells,
) -> Option<Vec<Action>> {
    let (cascade, mut actions) = (&plan.source.cascades[at], Vec::new());
    if !(if event.kind == RowKind::Delete { cascade.on_delete } else { cascade.on_update }) {
        return Some(actions);
    }
    let position = |name: &String| names.iter().position(|logged| logged == name);
    let referenced: Vec<usize> = cascade.referenced.iter().map(position).collect::<Option<_>>()?;
    let referring = plan.traced_by(cascade);
    for_each_row(layout, event, images, |old, new| {
        // A changed value may also change the rows' own keys, or bring them into the filter.
        if event.kind == RowKind::Update {
            return referenced
                .iter()
                .all(|&at| new[at] == Logged::Absent || new[at] == old[at])
                .then_some(());
        }
        let mut known = true;
        for (&logged, &own) in referenced.iter().zip(referring.as_ref()?) {
            match old[logged] {
                Logged::Value(bytes) if layout[logged].suits(&formats[own].declared) => {
                    known &= cells.write(|out| formats[own].spell(layout[logged], bytes, out))
                        == Some(Certainty::Exact);
                }
                Logged::Null => cells.push(Cell::Null),
                _ => known = false,
            }
        }
        actions.push(Action::Cascade { cascade: at, values: cells.take_row() });
        known.then_some(())
    })?;
    Some(actions)
}

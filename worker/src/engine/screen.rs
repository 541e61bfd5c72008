//! Masks rows, and holds them against the limits of their target's columns, before any of them is written.

use penstock_crds::{Problem, Reason};

use super::{Rows, compare};
use crate::model::{Cell, Limit, Mirror, Result, Row, RowBuffer};

pub struct Screen<'a> {
    mirror: &'a Mirror,
    masks: bool,
    buffer: RowBuffer,
}

impl<'a> Screen<'a> {
    pub fn new(mirror: &'a Mirror) -> Self {
        Self { mirror, masks: mirror.plan.has_masks(), buffer: RowBuffer::default() }
    }

    /// Whether the target could hold this key. One that it could not is not there to be deleted.
    pub fn could_hold(&self, key: &Row) -> bool {
        self.misfits(key).is_empty()
    }

    /// Every row passes once, on its way to the target. After the masks, it replaces the values that do
    /// not fit by NULL and counts them, or fails if the spec does not allow that.
    pub fn pass(&mut self, row: &mut Row, nulled: &mut i64) -> Result<()> {
        if self.masks {
            *row = self.mirror.plan.masked(row, &mut self.buffer);
        }
        let misfits = self.misfits(row);
        if misfits.is_empty() {
            return Ok(());
        }
        if let Some((at, limit)) = misfits.iter().find(|(at, _)| !self.mirror.plan.sets_null(*at)) {
            return Err(self.refusal(*at, limit));
        }
        let mut cells = Vec::from_iter(row.cells());
        for (at, _) in misfits {
            *nulled += i64::from(std::mem::replace(&mut cells[at], Cell::Null) != Cell::Null);
        }
        *row = self.buffer.row(cells.into_iter());
        Ok(())
    }

    /// The next piece of these rows, passed.
    pub async fn piece(
        &mut self,
        rows: &mut Rows<'_>,
        nulled: &mut i64,
    ) -> Result<Option<Vec<Row>>> {
        let mut piece = compare::piece(rows).await?;
        piece.iter_mut().flatten().try_for_each(|row| self.pass(row, nulled))?;
        Ok(piece)
    }

    /// Makes rows what the target should hold, and takes out those whose key it could not.
    pub fn as_written(&mut self, rows: &mut Vec<Row>) -> Vec<Row> {
        let width = self.mirror.plan.key_width;
        let is_unholdable =
            |row: &mut Row| self.pass(row, &mut 0).is_err() && !self.could_hold(&row.prefix(width));
        rows.extract_if(.., is_unholdable).collect()
    }

    fn misfits(&self, row: &Row) -> Vec<(usize, &'a Limit)> {
        let mut misfits = Vec::new();
        for (at, (limits, cell)) in self.mirror.target.limits.iter().zip(row.cells()).enumerate() {
            if let Cell::Value(value) = cell {
                misfits.extend(limits.iter().filter(|l| !l.admits(value)).map(|limit| (at, limit)));
            }
        }
        misfits
    }

    fn refusal(&self, at: usize, limit: &Limit) -> Problem {
        let Mirror { plan, target } = self.mirror;
        let problem = Reason::ValueDoesNotFit.at(
            format!("column {} of {}", plan.carried[at].name, plan.source.name),
            format!(
                "a value {}, so {} in {} cannot hold it",
                limit.objection(),
                target.columns[at].value_type.declaration,
                plan.target
            ),
        );
        match limit {
            Limit::Packet { remedy, .. } => problem.fix(*remedy),
            _ if at < plan.key_width => problem.fix("Correct the row on the source, or give the column a wider type in tables[].columns."),
            _ => problem,
        }
    }
}

//! Masks rows, and checks each value against the limits of its target column, before it is written.
//!
//! This is not left to the target, because servers round some values silently, and quote others in
//! their error messages.

use penstock_crds::{Problem, Reason};

use crate::model::{Cell, Kind, Limit, Result, Row, RowBuffer, Table};

pub struct RowValidator<'a> {
    table: &'a Table,
    has_masks: bool,
    /// The scope's column and value, if the source may take more texts to equal that value than the target does.
    scope: Option<(usize, &'a str)>,
    buffer: RowBuffer,
}

/// A value that does not fit its target column.
struct Violation<'a> {
    column: usize,
    limit: &'a Limit,
}

impl<'a> RowValidator<'a> {
    pub fn new(table: &'a Table) -> Self {
        let plan = &table.plan;
        let scope = plan.scope().and_then(|scope| {
            let column = plan.source_position(&scope.column)?;
            let is_text = matches!(plan.carried[column].kind, Kind::Text { .. });
            (is_text && !table.collates_alike(column)).then_some((column, scope.value.as_str()))
        });
        Self { table, has_masks: plan.has_masks(), scope, buffer: RowBuffer::default() }
    }

    /// Turns a source row into what the target gets. It must be called exactly once for a row.
    ///
    /// A value that does not fit becomes NULL if the spec allows that, and is an error otherwise.
    /// Returns how many values became NULL.
    pub fn prepare(&mut self, row: &mut Row) -> Result<i64> {
        let plan = &self.table.plan;
        self.check_scope(row)?;
        if self.has_masks {
            *row = plan.masked(row, &mut self.buffer);
        }
        let violations = self.violations(row);
        if violations.is_empty() {
            return Ok(0);
        }
        if let Some(fatal) = violations.iter().find(|violation| !plan.sets_null(violation.column)) {
            return Err(self.does_not_fit(fatal));
        }

        let mut cells = Vec::from_iter(row.cells());
        let mut nulled = 0;
        for Violation { column, .. } in violations {
            // One value may break several limits.
            if cells[column] != Cell::Null {
                cells[column] = Cell::Null;
                nulled += 1;
            }
        }
        *row = self.buffer.row(cells.into_iter());
        Ok(nulled)
    }

    /// Prepares each row, and returns how many values became NULL.
    pub fn prepare_all(&mut self, rows: &mut [Row]) -> Result<i64> {
        rows.iter_mut().map(|row| self.prepare(row)).sum()
    }

    /// Prepares rows for a comparison, in which a value that does not fit is no error. Removes and
    /// returns the rows whose key does not fit, because the target cannot be asked about them.
    pub fn prepare_for_comparison(&mut self, rows: &mut Vec<Row>) -> Vec<Row> {
        let table = self.table;
        let has_unfit_key =
            |row: &mut Row| self.prepare(row).is_err() && !self.key_fits(&table.key_of(row));
        rows.extract_if(.., has_unfit_key).collect()
    }

    /// Whether the target can store this key. If it cannot, it has no such row to delete either.
    pub fn key_fits(&self, key: &Row) -> bool {
        self.violations(key).is_empty()
    }

    /// A row that the target does not take to be in the scope could never be updated or deleted again.
    fn check_scope(&self, row: &Row) -> Result<()> {
        let Some((column, value)) = self.scope else { return Ok(()) };
        let Some(Cell::Value(text)) = row.cells().nth(column) else { return Ok(()) };
        let plan = &self.table.plan;
        let is_padded = plan.carried[column].value_type.base().padded;
        if (if is_padded { text.trim_ascii_end() } else { text }) == value.as_bytes() {
            return Ok(());
        }
        let object = format!("column {} of {}", plan.carried[column].name, plan.source.name);
        Err(Reason::ValueDoesNotFit
            .at(object, "a row has the scope's value in another letter case, or with accents or trailing spaces, and the target may compare text differently")
            .fix(format!("On the source, spell the value as {value} in every row of the scope.")))
    }

    fn violations(&self, row: &Row) -> Vec<Violation<'a>> {
        let mut violations = Vec::new();
        for (column, (limits, cell)) in self.table.target.limits.iter().zip(row.cells()).enumerate()
        {
            let Cell::Value(value) = cell else { continue };
            for limit in limits {
                if !limit.admits(value) {
                    violations.push(Violation { column, limit });
                }
            }
        }
        violations
    }

    fn does_not_fit(&self, &Violation { column, limit }: &Violation) -> Problem {
        let Table { plan, target, .. } = self.table;
        let problem = Reason::ValueDoesNotFit.at(
            format!("column {} of {}", plan.carried[column].name, plan.source.name),
            format!(
                "a value {}, so it does not fit the type {} in target table {}",
                limit.violation(),
                target.columns[column].value_type.declaration,
                plan.target
            ),
        );
        if let Limit::Packet { remedy, .. } = limit {
            problem.fix(*remedy)
        } else if column < plan.key_width {
            problem.fix(
                "Correct the row on the source, or give the column a wider type in tables[].columns.",
            )
        } else {
            problem
        }
    }
}

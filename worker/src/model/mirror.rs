//! A plan together with its target table.

use super::{Column, Encoding, Plan, TargetTable};

#[derive(Clone, Debug, PartialEq)]
pub struct Mirror {
    pub plan: Plan,
    pub target: TargetTable,
}

impl Mirror {
    /// Names the table's cursor.
    pub fn cursor_name(&self) -> String {
        self.plan.cursor_name()
    }

    pub fn target_key(&self) -> &[Column] {
        &self.target.columns[..self.plan.key_width]
    }

    /// The same columns, in the order that the target sorts them.
    pub fn target_index(&self) -> Vec<Column> {
        self.target_columns(&self.target.key_order)
    }

    pub fn target_columns(&self, positions: &[usize]) -> Vec<Column> {
        positions.iter().map(|&at| self.target.columns[at].clone()).collect()
    }
}

impl Encoding {
    /// The one that suits every mirror.
    pub fn shared_by(mirrors: &[Mirror]) -> Self {
        if mirrors.iter().all(|mirror| mirror.target.takes_native) {
            Self::Native
        } else {
            Self::Text
        }
    }
}

//! What becomes of each table that the source has.

use std::collections::{BTreeSet, HashMap};

use penstock_crds::state::TableCounts;

use crate::model::{Inventory, Name, RelationKind};
use crate::plan::pipeline_plan::PipelinePlan;
use crate::plan::selection::Selector;

/// If several entries select a table, the greatest outcome counts.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Outcome {
    NotSelected,
    Excluded,
    HistoryOnly,
    Mirrored,
    Skipped,
    Failing,
}

pub struct Audit<'a> {
    pub selector: &'a Selector<'a>,
    pub plan: &'a PipelinePlan,
    pub inventory: &'a Inventory,
    /// The outcomes of the selected tables, by their stored names.
    pub selected: HashMap<Name, Outcome>,
    parents: HashMap<&'a Name, &'a [Name]>,
}

impl<'a> Audit<'a> {
    pub fn new(
        selector: &'a Selector<'a>,
        plan: &'a PipelinePlan,
        inventory: &'a Inventory,
    ) -> Self {
        let mut selected = HashMap::new();
        let mut add = |table: &Name, outcome: Outcome| {
            let greatest = selected.entry(selector.stored(table)).or_insert(outcome);
            *greatest = outcome.max(*greatest);
        };
        for table in &plan.tables {
            let outcome =
                if table.plan.is_history() { Outcome::HistoryOnly } else { Outcome::Mirrored };
            add(&table.plan.source.name, outcome);
        }
        for skipped in &plan.skipped {
            add(&skipped.table, Outcome::Skipped);
        }
        for table in &plan.failing {
            add(table.id.source(), Outcome::Failing);
        }

        let relations = inventory.relations.iter();
        let parents = relations.map(|relation| (&relation.name, &*relation.parents)).collect();
        Self { selector, plan, inventory, selected, parents }
    }

    pub fn outcome(&self, table: &Name) -> Outcome {
        match self.selected.get(&self.selector.stored(table)) {
            Some(outcome) => *outcome,
            None if self.selector.excludes(table) => Outcome::Excluded,
            None => Outcome::NotSelected,
        }
    }

    /// The names of the source's relations of one kind.
    pub fn all(&self, kind: RelationKind) -> impl Iterator<Item = &'a Name> {
        let relations = self.inventory.relations.iter();
        relations.filter(move |relation| relation.kind == kind).map(|relation| &relation.name)
    }

    /// The source's schemas that have a selected table.
    pub fn schemas(&self) -> Vec<&str> {
        Vec::from_iter(BTreeSet::from_iter(self.selected.keys().map(|table| &*table.schema)))
    }

    /// The sequences that no column uses, in those schemas.
    pub fn free_sequences(&self) -> impl Iterator<Item = &'a Name> {
        let schemas = self.schemas();
        self.all(RelationKind::LooseSequence)
            .filter(move |name| schemas.contains(&&*name.schema) && !self.selector.excludes(name))
    }

    /// The nearest selected table that this one inherits from, or is a partition of.
    pub fn selected_ancestor(&self, table: &Name) -> Option<&'a Name> {
        self.parents.get(table)?.iter().find_map(|parent| match self.outcome(parent) {
            Outcome::NotSelected | Outcome::Excluded => self.selected_ancestor(parent),
            _ => Some(parent),
        })
    }

    pub fn counts(&self) -> TableCounts {
        let selected =
            |wanted| self.selected.values().filter(|&&outcome| outcome == wanted).count();
        let unselected = |wanted| {
            self.all(RelationKind::Table).filter(|table| self.outcome(table) == wanted).count()
        };
        let refused = self.plan.skipped.iter().filter(|skipped| skipped.is_refused_by_target());
        TableCounts {
            replicated: selected(Outcome::Mirrored),
            history_only: selected(Outcome::HistoryOnly),
            failing: selected(Outcome::Failing),
            skipped: selected(Outcome::Skipped),
            refused_by_target: refused.count(),
            excluded: unselected(Outcome::Excluded),
            not_selected: unselected(Outcome::NotSelected),
        }
    }
}

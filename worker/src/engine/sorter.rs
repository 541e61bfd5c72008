//! Turns changes into writes: judge each one, and only then merge, count or record it.

use std::collections::{BTreeMap, BTreeSet};

use penstock_crds::state::Sweep;

use super::bag::Bag;
use super::batch::{Layout, Merger, Writes};
use super::judge::{Judge, Verdict};
use super::ledger::Ledger;
use super::recorder::Recorder;
use super::{Position, Source};
use crate::model::{Action, Change, Encoding, Mirror, Result, Row};

pub struct Sorter<'a> {
    mirrors: &'a [Mirror],
    judge: Judge<'a>,
    layouts: Vec<Layout>,
    recorder: Recorder<'a>,
}

/// On a change's old row and on its new one. A row that it lacks, or that is not judged, is out.
#[derive(Clone, Copy)]
pub struct Verdicts {
    pub old: Verdict,
    pub new: Verdict,
}

impl<'a> Sorter<'a> {
    pub fn new(mirrors: &'a [Mirror], encoding: Encoding) -> Self {
        let layouts = mirrors.iter().map(Layout::of).collect();
        Self {
            mirrors,
            judge: Judge::new(mirrors, encoding),
            layouts,
            recorder: Recorder::new(mirrors),
        }
    }

    pub fn begin_batch(&mut self) {
        self.recorder.begin_batch();
    }

    /// Sorts one part of a batch.
    pub async fn sort<S: Source>(
        &mut self,
        source: &S,
        ledger: &Ledger<S::Position>,
        changes: Vec<Change>,
    ) -> Result<Vec<(usize, Writes)>> {
        let mirrors = self.mirrors;
        let rows = changes.iter().flat_map(|change| {
            judged(mirrors, change).into_iter().flatten().map(|row| (change.table, row))
        });
        let mut verdicts = self.judge.verdicts(source, rows).await?.into_iter();

        let (mut mergers, mut bags, cursors) = (BTreeMap::new(), BTreeMap::new(), ledger.cursors());
        let mut doubted = BTreeSet::new();
        for change in changes {
            let [old, new] = judged(mirrors, &change)
                .map(|row| row.and_then(|_| verdicts.next()).unwrap_or(Verdict::Out));
            let (table, plan) = (change.table, &mirrors[change.table].plan);
            let cursor = || &cursors.tables[&plan.cursor_name()];
            if let (Action::Doubt(how), None) = (&change.action, &plan.history)
                && cursor().sweep == Sweep::Synced
                && doubted.insert(table)
            {
                tracing::warn!("{} will be swept, because a change was {how}", plan.source.name);
            }
            if plan.history.is_some() {
                if let Err(problem) = self.recorder.push(&change, Verdicts { old, new }) {
                    let excused = cursor().excused_until.as_deref().map(str::parse).transpose()?;
                    if excused.is_none_or(|until| ledger.position().covers(&until)) {
                        return Err(problem);
                    }
                    self.recorder.push_gap(table, change.origin.as_deref());
                }
            } else if plan.is_keyless() {
                bags.entry(table)
                    .or_insert_with(|| Bag::new(plan, cursor()))
                    .push::<S>(change, Verdicts { old, new })?;
            } else {
                mergers
                    .entry(table)
                    .or_insert_with(|| Merger::new(&self.layouts[table]))
                    .push(change.action, new);
            }
        }
        let merged =
            mergers.into_iter().filter_map(|(table, merger)| Some((table, merger.finish()?)));
        let counted = bags.into_iter().filter_map(|(table, bag)| Some((table, bag.finish()?)));
        Ok(merged.chain(counted).chain(self.recorder.finish()).collect())
    }

    /// The gap rows for these histories.
    pub fn gaps(&mut self, tables: &[usize]) -> Vec<(usize, Writes)> {
        tables.iter().for_each(|&table| self.recorder.push_gap(table, None));
        self.recorder.finish()
    }
}

fn judged<'c>(mirrors: &[Mirror], change: &'c Change) -> [Option<&'c Row>; 2] {
    let (old, new) = match &change.action {
        Action::Insert { new } => (None, Some(new)),
        Action::Update { old, new } => (old.as_ref(), Some(new)),
        Action::Delete { old } => (Some(old), None),
        _ => (None, None),
    };
    [old.filter(|_| mirrors[change.table].plan.needs_old_rows()), new]
}

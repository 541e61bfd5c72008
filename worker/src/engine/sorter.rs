//! Turns changes into writes: judge each one, and only then merge.

use std::collections::BTreeMap;

use super::Source;
use super::batch::{Layout, Merger, Writes};
use super::judge::Judge;
use crate::model::{Change, Encoding, Mirror, Result};

pub struct Sorter<'a> {
    judge: Judge<'a>,
    layouts: Vec<Layout>,
}

impl<'a> Sorter<'a> {
    pub fn new(mirrors: &'a [Mirror], encoding: Encoding) -> Self {
        Self {
            judge: Judge::new(mirrors, encoding),
            layouts: mirrors.iter().map(Layout::of).collect(),
        }
    }

    pub async fn sort(
        &mut self,
        source: &impl Source,
        changes: Vec<Change>,
    ) -> Result<Vec<(usize, Writes)>> {
        let verdicts = self.judge.verdicts(source, &changes).await?;
        let mut mergers = BTreeMap::new();
        for (Change { table, action }, verdict) in changes.into_iter().zip(verdicts) {
            mergers
                .entry(table)
                .or_insert_with(|| Merger::new(&self.layouts[table]))
                .push(action, verdict);
        }
        Ok(mergers
            .into_iter()
            .filter_map(|(table, merger)| Some((table, merger.finish()?)))
            .collect())
    }
}

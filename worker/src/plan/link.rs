//! The link from one source table to its target table, and the links upstream of it.

use penstock_crds::Reason;
use penstock_crds::state::{Sweep, TableCursor};

use crate::connector::Database;
use crate::model::{Links, Name, Plan, Result, Upstream, digest};

#[derive(Clone, PartialEq)]
pub struct Link {
    /// Digests that identify the two tables among all databases.
    source: String,
    target: String,
    /// The target table's name, as its server stores it.
    target_name: String,
    /// The pipelines that write to the source table, each with the tables upstream of it.
    pub writers: Vec<(String, Upstream)>,
    /// Whether the pipeline has not replicated this source table to this target table so far.
    pub is_new: bool,
}

impl Link {
    /// `upstream_links` are what other pipelines have written to the source database.
    pub fn new(
        source: &impl Database,
        target: &impl Database,
        plan: &Plan,
        cursor: Option<&TableCursor>,
        upstream_links: &[Links],
    ) -> Self {
        let source_name = plan.source.name.stored(source.folds_names());
        let target_name = plan.target.stored(target.folds_names()).to_string();
        // Two copies of one server share their database id, and only their running instances differ.
        let are_clones = source.database_id() == target.database_id()
            && source.instance_id() != target.instance_id();
        let (source_id, target_id) = if are_clones {
            (source.instance_id(), target.instance_id())
        } else {
            (source.database_id(), target.database_id())
        };
        let is_established = cursor.is_some_and(|cursor| {
            cursor.sweep != Sweep::Retired && cursor.stamps.source == plan.source.name.to_string()
        });
        Self {
            source: digest(&(source_id, source_name.to_string())),
            target: digest(&(target_id, &target_name)),
            target_name,
            writers: writers_of(&source_name, upstream_links),
            is_new: !is_established,
        }
    }

    /// Fails if the target table is upstream of the source table. A link that is already running gives
    /// way only to a loop that is confirmed.
    pub fn check_for_loop(&self, plan: &Plan) -> Result<()> {
        for (pipeline, upstream) in &self.writers {
            if upstream.get(&self.target).is_some_and(|&is_confirmed| is_confirmed || self.is_new) {
                let detail = format!(
                    "changes to this table already reach source table {} through pipeline {pipeline}, so writing to it would close a loop",
                    plan.source.name
                );
                return Err(Reason::ReplicationLoop.at(plan.target_table(), detail));
            }
        }
        Ok(())
    }

    /// Adds this link's two tables, and all that are upstream of them, to the target table's entry.
    pub fn add_to(&self, links: &mut Links, is_confirmed: bool) {
        let own = [(&self.source, &true), (&self.target, &true)];
        let inherited = self.writers.iter().flat_map(|(_, upstream)| upstream);
        let upstream = links.tables.entry(self.target_name.clone()).or_default();
        for (table, &is_confirmed_so_far) in inherited.chain(own) {
            *upstream.entry(table.clone()).or_default() |= is_confirmed_so_far && is_confirmed;
        }
    }

    /// The most pipelines that there can be on a way to the source table.
    pub fn upstream_hops(&self) -> usize {
        let hops = self.writers.iter().map(|(_, upstream)| upstream.len().saturating_sub(1));
        hops.max().unwrap_or(0)
    }
}

pub fn writers_of(table: &Name, upstream_links: &[Links]) -> Vec<(String, Upstream)> {
    let mut writers = Vec::new();
    for links in upstream_links {
        if let Some(upstream) = links.tables.get(&table.to_string()) {
            writers.push((links.pipeline.clone(), upstream.clone()));
        }
    }
    writers
}

//! Decides which pipeline owns a target table, from the cursors in the control tables.

use std::collections::HashMap;

/// A pipeline's claim to a target table. Each cursor that is not retired makes one.
pub struct TableClaim {
    pub table: String,
    pub pipeline: String,
    /// Whether the pipeline has begun to write to the table.
    pub has_begun: bool,
}

impl TableClaim {
    /// A pipeline that has begun wins. Otherwise the pipeline whose id sorts first wins.
    fn beats(&self, other: &Self) -> bool {
        if self.has_begun != other.has_begun {
            return self.has_begun;
        }
        self.pipeline < other.pipeline
    }
}

/// Maps each table that a pipeline other than `id` owns to the id of that owner.
///
/// A table can have several claims. The name of a history's cursor includes its source table, so two
/// pipelines that start at the same time can both store a cursor for one history table. Both must
/// then choose the same winner, or both would stall.
pub fn claims_of_others(id: &str, claims: Vec<TableClaim>) -> HashMap<String, String> {
    let mut winners: HashMap<String, TableClaim> = HashMap::new();
    for claim in claims {
        if winners.get(&claim.table).is_none_or(|winner| claim.beats(winner)) {
            winners.insert(claim.table.clone(), claim);
        }
    }
    let rivals = winners.into_values().filter(|winner| winner.pipeline != id);
    rivals.map(|winner| (winner.table, winner.pipeline)).collect()
}

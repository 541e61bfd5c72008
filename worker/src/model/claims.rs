//! Which pipeline a target table belongs to, by the cursors in the control tables.

use std::collections::HashMap;

/// A cursor that is not retired.
pub struct TableClaim {
    pub table: String,
    pub pipeline: String,
    pub has_begun: bool,
}

/// The tables that belong to another pipeline than `id`, each with that pipeline.
///
/// The cursors of a history are named after their sources too, so two pipelines that start together can
/// both store one for the same table. Both must then agree on the winner, or both would stall.
pub fn rival_claims(id: &str, claims: Vec<TableClaim>) -> HashMap<String, String> {
    let rank = |claim: &TableClaim| (!claim.has_begun, claim.pipeline.clone());
    let mut winners: HashMap<String, TableClaim> = HashMap::new();
    for claim in claims {
        if winners.get(&claim.table).is_none_or(|winner| rank(&claim) < rank(winner)) {
            winners.insert(claim.table.clone(), claim);
        }
    }
    let rivals = winners.into_values().filter(|winner| winner.pipeline != id);
    rivals.map(|winner| (winner.table, winner.pipeline)).collect()
}

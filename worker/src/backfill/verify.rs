//! Counts the rows that meet a Backfill's condition, in short queries.

use penstock_crds::Reason;
use penstock_crds::state::KeyRange;

use super::check::require_key;
use crate::config::BackfillConfig;
use crate::connector::Backfiller;
use crate::model::Result;
use crate::model::backfill::refuse;

const CHUNK_ROWS: usize = 50_000;

pub async fn count<B: Backfiller>(
    BackfillConfig { id, spec, database }: &BackfillConfig,
) -> Result<i64> {
    if spec.filter.is_none() {
        return Err(refuse("--verify", "the Backfill has no where")
            .fix("Give it a where that only unchanged rows meet, such as COLUMN IS NULL."));
    }
    let mut database = B::open(database, id, spec).await?;
    require_key(database.table())?;
    let (mut rest, mut count) = (KeyRange::default(), 0);
    loop {
        let until = database.boundary(&rest, CHUNK_ROWS).await?;
        let counted = database.count(&KeyRange { until: until.clone(), ..rest.clone() }).await;
        count += counted.map_err(|problem| {
            if problem.reason == Reason::CatalogChanged {
                refuse("spec.where", problem.detail).fix("Correct the condition.")
            } else {
                problem
            }
        })?;
        if until.is_none() {
            return Ok(count);
        }
        rest.after = until;
    }
}

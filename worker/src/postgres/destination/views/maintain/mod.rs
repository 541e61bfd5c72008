//! Brings one stage's table up to date with the changes of its inputs.
//!
//! The textbook way joins a change to the old state of the other tables, which the transaction that has
//! overwritten them can only rebuild slowly. But until it commits, every other session still sees that state,
//! with all its indexes. So the stage's own query runs on two sessions at once, for only the affected rows,
//! and the difference of the two results is the stage's change.

mod affected;
mod change;
mod copy;
mod sizes;
mod statements;
mod values;
mod written;

use affected::{Probe, affected_values, disjoint_scopes, probes};
pub use change::{Change, Changes, Sessions};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
pub use sizes::Sizes;
pub use statements::{compare, replace};
use values::{Decoder, Params, Values, as_text};
pub use written::{Write, Written};

use super::stage::{Method, Relation, Role, Stage, numbered, union_all};
use crate::model::{Cell, Row, RowBuffer};
use crate::postgres::arrays;
use crate::postgres::connect::{Reply, Session};

/// Returns how the stage's table has changed, if it has.
pub async fn maintain(
    sessions: Sessions<'_>,
    stage: &Stage,
    changes: &Changes,
) -> Reply<Option<Change>> {
    if !stage.inputs().iter().any(|input| changes.contains_key(input)) {
        return Ok(None);
    }
    let source = &stage.branches[0].source;
    let hashes = match &stage.method {
        Method::Rows | Method::Totals { .. } => {
            match (difference(sessions, stage, changes).await?, &stage.method) {
                (None, _) => None,
                (Some(difference), _) if difference.rows.is_empty() => Some(Vec::new()),
                (Some(difference), Method::Totals { keys, roles }) => {
                    add_totals(sessions.after, stage, keys, roles, &difference).await?
                }
                (Some(difference), _) => {
                    apply_difference(sessions.after, stage, &difference).await?
                }
            }
        }
        Method::Groups => replace_groups(sessions, stage, changes).await?,
        Method::Partitions(keys) if keys.is_empty() => None,
        Method::Partitions(keys) => {
            match affected_values(sessions, source, keys, &stage.table.key_columns(), changes)
                .await?
            {
                Some(values) => replace_partitions(sessions.after, stage, keys, &values).await?,
                None => None,
            }
        }
    };
    match hashes {
        Some(hashes) => Ok(Change::of_hashes(hashes)),
        None => recompute(sessions.after, stage).await,
    }
}

pub async fn recompute(session: &Session, stage: &Stage) -> Reply<Option<Change>> {
    let sql = replace(&stage.table, "true", &stage.query());
    Ok(Change::of_hashes(session.query(&sql, &[]).await?[0].get(0)))
}

/// The hashes of the rows that a step has changed, or `None` if it has changed nothing and the whole table has
/// to be computed again.
type Outcome = Option<Vec<i64>>;

async fn apply_difference(session: &Session, stage: &Stage, difference: &Values) -> Reply<Outcome> {
    let mut params = Params::default();
    let sql = statements::apply(&stage.table, &params.bind(difference));
    let result = params.query(session, &sql).await?.remove(0);
    let mut hashes: Vec<i64> = result.get(0);
    let has_found_all: bool = result.get(1);
    if !has_found_all {
        tracing::debug!(table = %stage.table.name, "computing the whole view again: a row is gone");
        // Somebody has changed the table, or the query has several right results.
        let sql = replace(&stage.table, "true", &stage.query());
        hashes.extend(session.query(&sql, &[]).await?[0].get::<_, Vec<i64>>(0));
    }
    Ok(Some(hashes))
}

async fn add_totals(
    session: &Session,
    stage: &Stage,
    keys: &[String],
    roles: &[Role],
    difference: &Values,
) -> Reply<Outcome> {
    let mut params = Params::default();
    let sql = statements::merge(&stage.table, roles, &params.bind(difference));
    let groups = params.query(session, &sql).await?;
    let mut hashes = Vec::from_iter(groups.iter().map(|group| group.get::<_, i64>(keys.len())));

    let mut buffer = RowBuffer::default();
    let stale = groups.iter().filter(|group| group.get(keys.len() + 1));
    let stale =
        Vec::from_iter(stale.map(|group| arrays::result_row(group, keys.len(), &mut buffer)));
    if !stale.is_empty() {
        let stale = Values::of_text(&stage.table.key_columns(), stale);
        if keys.is_empty() || replace_partitions(session, stage, keys, &stale).await?.is_none() {
            recompute(session, stage).await?;
        }
    }
    hashes.sort_unstable();
    hashes.dedup();
    Ok(Some(hashes))
}

/// Returns the rows that the stage's query has gained or lost, each with how many copies it has gained.
async fn difference(
    sessions: Sessions<'_>,
    stage: &Stage,
    changes: &Changes,
) -> Reply<Option<Values>> {
    let columns = &stage.table.columns;
    let mut params = Params::default();
    let mut terms = Vec::new();
    for branch in &stage.branches {
        let Some(probes) = probes(sessions, &branch.source, changes).await? else {
            return Ok(None);
        };
        let scopes = disjoint_scopes(&probes, &mut params);
        terms.extend(scopes.iter().map(|scope| as_text(&branch.sql(scope), columns)));
    }
    let mut weights = IndexMap::<Row, i64, RandomState>::default();
    if !terms.is_empty() {
        let Some((before, after)) = sessions.fetch(&params, &union_all(terms)).await? else {
            return Ok(None);
        };
        for (rows, weight) in [(before, -1), (after, 1)] {
            for row in rows {
                *weights.entry(row).or_default() += weight;
            }
        }
    }
    let mut buffer = RowBuffer::default();
    let mut rows = Vec::new();
    for (row, weight) in weights.into_iter().filter(|(_, weight)| *weight != 0) {
        row.cells().for_each(|cell| buffer.push(cell));
        buffer.push(Cell::Value(&weight.to_be_bytes()));
        rows.push(buffer.finish());
    }
    let decoders = columns.iter().map(|column| Decoder::from_text(&column.declaration()));
    Ok(Some(Values { decoders: decoders.chain([Decoder::from_binary("bigint")]).collect(), rows }))
}

/// Computes the partitions with these `values` of the `keys` again.
async fn replace_partitions(
    session: &Session,
    stage: &Stage,
    keys: &[String],
    values: &Values,
) -> Reply<Outcome> {
    if values.rows.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let table = &stage.table;
    let own = table.column_names();
    let own_keys = Vec::from_iter(table.key.iter().map(|&position| own[position].clone()));
    let (Some(fresh), Some(stored)) =
        (Probe::not_distinct(keys, values), Probe::not_distinct(&own_keys, values))
    else {
        return Ok(None);
    };
    let mut params = Params::default();
    let query =
        union_all(fresh.iter().map(|probe| stage.branches[0].sql(&probe.scope(&mut params))));
    let stored =
        Vec::from_iter(stored.iter().map(|probe| probe.condition(&mut params))).join(" OR ");
    let given =
        Relation { columns: table.key_columns(), key: (0..keys.len()).collect(), ..table.clone() };
    let hashes = format!(
        "SELECT {} FROM ({}) AS keys",
        given.hash(&numbered(keys.len())),
        params.bind(values)
    );
    let scope = format!("{} = ANY (ARRAY({hashes})) AND ({stored}) IS TRUE", table.hash(&own));
    Ok(Some(params.query(session, &replace(table, &scope, &query)).await?[0].get(0)))
}

/// A group has the same hash in the table of its totals as in the stage's own.
async fn replace_groups(
    sessions: Sessions<'_>,
    stage: &Stage,
    changes: &Changes,
) -> Reply<Outcome> {
    let (table, branch) = (&stage.table, &stage.branches[0]);
    let (Some(probes), Change::Rows(hashes)) =
        (probes(sessions, &branch.source, changes).await?, &changes[stage.inputs()[0]])
    else {
        return Ok(None);
    };
    let mut params = Params::default();
    let query = branch.sql(&probes[0].scope(&mut params));
    let scope = params.among(&[table.hash(&table.column_names())], hashes);
    Ok(Some(params.query(sessions.after, &replace(table, &scope, &query)).await?[0].get(0)))
}

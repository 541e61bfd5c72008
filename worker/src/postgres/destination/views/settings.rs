//! The settings under which the views' statements run.

use indexmap::IndexSet;

use crate::model::Result;
use crate::postgres::connect::Session;
use crate::postgres::destination::connection::Target;
use crate::postgres::sql::{identifier, join, literal};

/// The schemas of extensions whose types have an equality operator of their own.
const OPERATOR_SCHEMAS: &str = "SELECT DISTINCT oprnamespace::regnamespace::text FROM pg_operator WHERE oprname = '=' ORDER BY 1";

/// A stage's query has one more join for each condition that selects changed rows, and the planner has to be
/// free to start with that one. Such conditions are checked through hash tables, which have to fit in memory.
/// Planning such a query often takes longer than running it, so that is done once.
const SETTINGS: [(&str, &str); 5] = [
    ("plan_cache_mode", "force_generic_plan"),
    ("from_collapse_limit", "16"),
    ("join_collapse_limit", "16"),
    ("work_mem", "64MB"),
    ("max_parallel_workers_per_gather", "0"),
];

/// Other sessions queue behind a request to alter a view's table. An autovacuum gives way after a second.
const BUILD_SETTINGS: &str =
    "SET lock_timeout = '1200ms'; SET idle_in_transaction_session_timeout = 0";

/// A view that waits this long for a lock is left behind, and built again later. The pipeline's own DDL waits less.
const MAINTENANCE_WAIT: &str = "3s";

/// `schema` is that of the hidden tables.
pub async fn open_session(target: &Target, schema: &str) -> Result<Session> {
    let session = target.side_session().await?;
    session
        .batch(&format!("{}; {BUILD_SETTINGS}", statements(target, schema, "SESSION").await?))
        .await?;
    Ok(session)
}

/// Returns the statements that make the settings for one transaction that maintains views.
pub async fn for_transaction(target: &Target, schema: &str) -> Result<String> {
    Ok(format!(
        "{}; SET LOCAL lock_timeout = '{MAINTENANCE_WAIT}'",
        statements(target, schema, "LOCAL").await?
    ))
}

async fn statements(target: &Target, schema: &str, scope: &str) -> Result<String> {
    let mut path =
        IndexSet::<String>::from(["pg_catalog".into(), identifier(schema), "public".into()]);
    path.extend(target.session.rows(OPERATOR_SCHEMAS, &[]).await?.iter().map(|row| row.get(0)));
    let settings =
        SETTINGS.iter().map(|(name, value)| format!("SET {scope} {name} = {}", literal(value)));
    Ok(join(settings.chain([format!("SET {scope} search_path = {}", join(path, ", "))]), "; "))
}

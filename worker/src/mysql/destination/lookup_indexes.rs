//! Creates the indexes that find the rows of a cascade, of a window or of a table without a key.

use mysql_async::Value;
use penstock_crds::Problem;

use crate::model::{Kind, LookupIndex, Plan, Result, Side};
use crate::mysql::catalog;
use crate::mysql::error::explain;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, list, qualified};

/// An index has room for this many characters of each of its columns.
const PREFIX_CHARS: u32 = 60;

pub async fn find_missing<'p>(
    session: &mut Session,
    plans: &[&'p Plan],
) -> Result<Vec<(&'p Plan, LookupIndex)>> {
    let names = Vec::from_iter(plans.iter().map(|plan| &plan.target));
    let sql = "SELECT index_name, table_name FROM information_schema.statistics WHERE $tables";
    let existing = catalog::query_by_table::<(String, Value)>(session, &names, sql).await?;
    let mut missing = Vec::new();
    for (plan, existing) in plans.iter().zip(existing) {
        let is_missing = |index: &LookupIndex| existing.iter().all(|(name, _)| *name != index.name);
        missing.extend(
            plan.lookup_indexes().into_iter().filter(is_missing).map(|index| (*plan, index)),
        );
    }
    Ok(missing)
}

/// Returns why the index could not be created, if it could not.
pub async fn create(session: &mut Session, plan: &Plan, index: &LookupIndex) -> Option<Problem> {
    let part = |&position: &usize| {
        let column = &plan.written()[position];
        match column.kind {
            Kind::Text { max_chars } if max_chars.is_none_or(|max| max > PREFIX_CHARS) => {
                format!("{}({PREFIX_CHARS})", identifier(&column.name))
            }
            _ => identifier(&column.name),
        }
    };
    let sql = format!(
        "SET lock_wait_timeout = 1; ALTER TABLE {} ADD INDEX {} ({})",
        qualified(&plan.target),
        identifier(&index.name),
        list(index.columns.iter().map(part)),
    );
    let created = session.execute(&sql).await;
    created.err().map(|error| explain(Side::Target, plan.target_table(), &error))
}

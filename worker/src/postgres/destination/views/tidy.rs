//! Drops the hidden tables and the indexes that no view needs any more. A view's own table stays.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::indexes::drop_own;
use super::records::{Record, Records};
use super::stage::Index;
use super::view::View;
use crate::model::{Name, Result};
use crate::postgres::connect::Session;
use crate::postgres::sql::qualified;

pub async fn drop_unneeded(
    session: &Session,
    schema: &str,
    records: &HashMap<Name, Record>,
    views: &[Rc<View>],
) -> Result<()> {
    let needed = HashSet::<&String>::from_iter(
        views.iter().flat_map(|view| view.hidden_tables()).map(|table| &table.name),
    );
    let hidden = records.values().flat_map(|record| &record.hidden_tables);
    for table in hidden.filter(|table| !needed.contains(table)) {
        session
            .batch(&format!("DROP TABLE IF EXISTS {}", qualified(&Name::new(schema, table))))
            .await?;
    }
    let needed = HashSet::<String>::from_iter(
        views.iter().flat_map(|view| view.all_indexes()).map(|index| Index::name(&index)),
    );
    let inputs = records.values().flat_map(|record| record.inputs.clone());
    let tables = Vec::from_iter(records.keys().map(qualified).chain(inputs));
    drop_own(session, &tables, |name, _| !needed.contains(name), false)
        .await
        .map_err(|error| session.failure(&error))
}

/// Removes all that a pipeline keeps for its views.
pub async fn forget(session: &Session, schema: &str, pipeline: &str) -> Result<()> {
    let records = Records { schema: schema.into(), pipeline: pipeline.into() };
    let own = records.read_own(session).await?;
    if own.is_empty() {
        return Ok(());
    }
    drop_unneeded(session, schema, &own, &[]).await?;
    records.delete_own(session).await
}

//! Drops the hidden tables and the indexes that no view needs any more. A view's own table stays.

use std::collections::HashSet;
use std::rc::Rc;

use super::indexes::drop_own;
use super::records::Records;
use super::stage::Index;
use super::view::View;
use crate::model::Result;
use crate::postgres::connect::Session;
use crate::postgres::sql::qualified;

pub async fn drop_unneeded(session: &Session, store: &Records, views: &[Rc<View>]) -> Result<()> {
    let records = store.read_own(session).await?;
    for name in records.keys().filter(|name| views.iter().all(|view| view.name() != *name)) {
        store.leave(session, name).await?;
    }
    let needed = HashSet::<&String>::from_iter(
        views.iter().flat_map(|view| view.hidden_tables()).map(|table| &table.name),
    );
    let hidden = records.values().flat_map(|record| &record.hidden_tables);
    for table in hidden.filter(|table| !needed.contains(table)) {
        store.drop_hidden_table(session, table).await?;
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
    if records.read_own(session).await?.is_empty() {
        return Ok(());
    }
    drop_unneeded(session, &records, &[]).await?;
    records.delete_own(session).await
}

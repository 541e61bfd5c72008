//! Reads a pipeline's checkpoint, and the claims of other pipelines, from the control tables.

use std::collections::BTreeMap;

use penstock_crds::state::{Cursors, Cutover, TableCursor};
use penstock_crds::{Document, Reason};

use super::schema::{self, PIPELINES, TABLES, table};
use crate::connector::{Checkpoint, Claim};
use crate::model::{Claims, Result};
use crate::postgres::connect::Session;

/// Reads the checkpoint and the cursors in one query, so that they are from the same commit.
pub async fn read(session: &Session, id: &str) -> Result<Option<Checkpoint>> {
    let Some(schema) = schema::locate(session, id).await? else { return Ok(None) };
    let sql = format!(
        "SELECT owner, term, epoch, heartbeat, slot, commits, position, horizon, resync, cutover, target, cursor
         FROM {} LEFT JOIN {} ON pipeline = id WHERE id = $1",
        table(&schema, PIPELINES),
        table(&schema, TABLES),
    );
    let rows = session.rows(&sql, &[&id]).await?;
    let mut tables = BTreeMap::new();
    for row in &rows {
        let Some(target) = row.get::<_, Option<String>>("target") else { continue };
        let cursor = TableCursor::decode(row.get("cursor")).map_err(|error| {
            Reason::StateUnreadable.at(format!("saved progress of target table {target}"), error)
        })?;
        tables.insert(target, cursor);
    }
    Ok(rows.first().map(|row| Checkpoint {
        claim: Claim { owner: row.get("owner"), term: row.get("term") },
        epoch: row.get("epoch"),
        heartbeat: row.get("heartbeat"),
        cursors: Cursors {
            slot: row.get("slot"),
            commits: row.get("commits"),
            position: row.get("position"),
            horizon: row.get("horizon"),
            resync: row.get("resync"),
            cutover: row.get::<_, Option<&str>>("cutover").map(Cutover::named),
            is_reverse: false,
            tables,
        },
    }))
}

/// Reads the claims that matter to the pipeline `id`.
pub async fn claims(session: &Session, id: &str) -> Result<Claims> {
    let mut claims = Claims::default();
    for schema in schema::list(session).await? {
        let sql = format!(
            "SELECT target, pipeline, {} FROM {} WHERE {}",
            Claims::sql_has_begun("cursor"),
            table(&schema, TABLES),
            Claims::sql_condition("$1"),
        );
        for row in session.rows(&sql, &[&id]).await? {
            claims.add(row.get(0), false, row.get(1), row.get(2));
        }
    }
    Ok(claims)
}

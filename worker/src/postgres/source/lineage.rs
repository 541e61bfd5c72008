//! Finds out whose a relation is, when the stream has changes of one that is in no plan.

use crate::model::Result;
use crate::postgres::connect::Session;

/// A relation that has been dropped has no ancestors, and is not published.
#[derive(Default)]
pub struct Lineage {
    /// The partitioned tables that the relation is now a part of.
    pub ancestors: Vec<u32>,
    /// Whether the publication still has the relation.
    pub is_published: bool,
}

pub async fn look_up(session: &Session, publication: &str, relation: u32) -> Result<Lineage> {
    let sql = "WITH RECURSIVE line (id) AS (
                   SELECT oid FROM pg_class WHERE oid = $1
                   UNION ALL
                   SELECT inhparent FROM line JOIN pg_class c ON c.oid = id AND relispartition JOIN pg_inherits ON inhrelid = id)
               SELECT ARRAY(SELECT id FROM line WHERE id <> $1),
                      EXISTS (SELECT FROM line, pg_publication p WHERE pubname = $2 AND (
                          puballtables OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = id)))";
    let row = session.row(sql, &[&relation, &publication]).await?;
    Ok(Lineage { ancestors: row.get(0), is_published: row.get(1) })
}

//! Stores and reads [`Links`], by which pipelines detect a replication loop. The links are in a table of
//! the target database, so that any source user with `SELECT` on that database can read them.

use penstock_crds::{Document, Reason};

use super::session::Session;
use super::sql::qualified;
use crate::model::{Links, Name, Result};

const TABLE: &str = "_penstock_links";

const DEFINITION: &str = "
    CREATE TABLE IF NOT EXISTS _penstock_links (pipeline VARBINARY(1024) PRIMARY KEY, links LONGTEXT NOT NULL)
    ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4";

/// Reads the links in every database that the user can read.
pub async fn read(session: &mut Session) -> Result<Vec<Links>> {
    let sql = "SELECT table_schema FROM information_schema.tables WHERE table_name = ? AND table_type = 'BASE TABLE' ORDER BY 1";
    let mut announced = Vec::new();
    for database in session.rows::<String>(sql, (TABLE,)).await? {
        let sql = format!(
            "SELECT links FROM {} ORDER BY pipeline",
            qualified(&Name::new(database, TABLE))
        );
        let texts = match session.query::<Option<Vec<u8>>>(&sql).await {
            Err(problem) if problem.reason == Reason::MissingPrivilege => continue,
            texts => texts?,
        };
        // A format from a later release must not stop this pipeline. That release checks for the loop itself.
        let decode = |text: Vec<u8>| Links::decode(str::from_utf8(&text).ok()?).ok();
        announced.extend(texts.into_iter().flatten().filter_map(decode));
    }
    Ok(announced)
}

/// Stores the links in the session's database. A pipeline without tables has no row.
pub async fn write(session: &mut Session, links: &Links) -> Result<()> {
    let sql = "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?";
    let exists = !session.rows::<u8>(sql, (TABLE,)).await?.is_empty();
    if links.tables.is_empty() {
        if exists {
            session
                .count("DELETE FROM _penstock_links WHERE pipeline = ?", (&links.pipeline,))
                .await?;
        }
        return Ok(());
    }
    if !exists {
        session.command(DEFINITION).await?;
    }
    let sql = "INSERT INTO _penstock_links VALUES (?, ?) ON DUPLICATE KEY UPDATE links = ?";
    let text = links.encode();
    session.count(sql, (&links.pipeline, &text, &text)).await?;
    Ok(())
}

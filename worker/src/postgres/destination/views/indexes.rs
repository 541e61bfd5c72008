//! Creates the indexes that views need, and drops those that none needs any more.

use indexmap::IndexSet;

use super::stage::Index;
use super::syntax::table_sql;
use super::view::{Input, View};
use crate::model::digest;
use crate::postgres::connect::{Reply, Session};

const PREFIX: &str = "_penstock_view_index_";

const FIND: &str = "
    SELECT (SELECT relkind = 'p' FROM pg_class WHERE oid = to_regclass($1)) IS TRUE AS is_partitioned, EXISTS (
        SELECT FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am m ON m.oid = relam
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
        WHERE indrelid = to_regclass($1) AND indisvalid AND indpred IS NULL AND (relname = $2::text OR
              attname = $3::text AND amname = 'btree' AND indcollation[0] = attcollation AND NOT starts_with(relname, $4))) AS is_there";

/// The indexes of a partitioned table's partitions go with their parent's.
const OWN: &str = "
    SELECT relname::text, relnamespace::regnamespace || '.' || relname AS qualified, relkind = 'I' AS is_partitioned, indisvalid
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid IN (SELECT to_regclass(unnest($1::text[]))) AND starts_with(relname, $2) AND NOT relispartition";

impl Index {
    pub fn name(&self) -> String {
        format!("{PREFIX}{}", digest(&(&self.table, &self.definition)))
    }

    pub fn statement(&self, concurrently: &str) -> String {
        format!(
            "CREATE INDEX {concurrently} IF NOT EXISTS {} ON {} {}",
            self.name(),
            table_sql(&self.table),
            self.definition
        )
    }

    /// Returns whether the table is partitioned, or `None` if it has this index or one that does as well.
    async fn find_lack(&self, session: &Session) -> Reply<Option<bool>> {
        let row = session
            .query(FIND, &[&table_sql(&self.table), &self.name(), &self.column, &PREFIX])
            .await?
            .remove(0);
        Ok((!row.get::<_, bool>("is_there")).then(|| row.get("is_partitioned")))
    }

    /// The stream goes on meanwhile, unless the table is partitioned.
    pub async fn create(&self, session: &Session) -> Reply<()> {
        let Some(is_partitioned) = self.find_lack(session).await? else { return Ok(()) };
        // A worker that was stopped may have left an invalid one.
        drop_own(session, &[table_sql(&self.table)], |_, is_valid| !is_valid, false).await?;
        run(
            session,
            &self.statement(if is_partitioned { "" } else { "CONCURRENTLY" }),
            !is_partitioned,
        )
        .await
    }
}

/// Says in words which indexes a view's mirrors lack. A mirror that has yet to be created will have its key's.
pub async fn describe_missing(session: &Session, view: &View) -> Reply<Vec<String>> {
    let mut missing = IndexSet::new();
    for index in view.all_indexes() {
        let is_mirror = |input: &&Input| !input.is_view && input.table.name == index.table;
        let Some(Input { table, .. }) = view.inputs.iter().find(is_mirror) else { continue };
        let first_of_key = table.key.first().map(|&position| &table.columns[position].name);
        let starts_key = !table.is_hashed && index.column.as_ref() == first_of_key;
        if !starts_key && index.find_lack(session).await?.is_some() {
            missing.insert(match &index.column {
                Some(column) => format!("column {column} of {}", table.name),
                None => format!("whole rows of {}", table.name),
            });
        }
    }
    Ok(missing.into_iter().collect())
}

/// Drops the views' indexes on these quoted tables that `is_unwanted`, given the name and whether it is valid.
pub async fn drop_own(
    session: &Session,
    tables: &[String],
    is_unwanted: impl Fn(&str, bool) -> bool,
    is_in_transaction: bool,
) -> Reply<()> {
    for index in session.query(OWN, &[&tables, &PREFIX]).await? {
        if is_unwanted(index.get("relname"), index.get("indisvalid")) {
            let is_concurrent = !is_in_transaction && !index.get::<_, bool>("is_partitioned");
            let how = if is_concurrent { "CONCURRENTLY" } else { "" };
            run(
                session,
                &format!("DROP INDEX {how} IF EXISTS {}", index.get::<_, &str>("qualified")),
                is_concurrent,
            )
            .await?;
        }
    }
    Ok(())
}

/// A concurrent statement waits for older transactions however long they take, because nobody queues behind it.
async fn run(session: &Session, statement: &str, is_concurrent: bool) -> Reply<()> {
    if !is_concurrent {
        return session.execute(statement).await;
    }
    let timeout: String =
        session.query("SELECT current_setting('lock_timeout')", &[]).await?[0].get(0);
    session.execute("SET lock_timeout = 0").await?;
    let outcome = session.execute(statement).await;
    session.query("SELECT set_config('lock_timeout', $1, false)", &[&timeout]).await?;
    outcome
}

//! The control table that says which view tables a pipeline owns, and which of them are up to date.
//!
//! A record with a fingerprint promises that every commit since the view was built has maintained it. So the
//! fingerprint is taken away before, or together with, the first commit that does not.

use std::collections::HashMap;

use penstock_crds::{FormatError, Reason};

use super::view::View;
use crate::model::{Name, Result};
use crate::postgres::connect::Session;
use crate::postgres::destination::ddl;
use crate::postgres::sql::{literal, qualified};

const VIEWS: &str = "_penstock_views";
const VERSION: i32 = 1;
/// Begins the `storage` of a view that is no longer planned. The id of the table that it has left follows.
const LEFT_AS: &str = "left as ";

pub struct Record {
    pub pipeline: String,
    /// That of the view that the table is right for, if it is right for any.
    pub fingerprint: Option<String>,
    /// Identifies the files of the view's tables, as they were built.
    pub storage: String,
    /// The columns that the pipeline gave the table.
    pub columns: Vec<String>,
    /// They are in the control schema.
    pub hidden_tables: Vec<String>,
    /// The mirrors that may have indexes for it, quoted.
    pub inputs: Vec<String>,
    pub has_failed: bool,
}

impl Record {
    /// Whether the table with this id is one that the pipeline has filled. Somebody may have put a table of their
    /// own in the place of a view that had left the spec.
    pub fn covers(&self, table_id: u32) -> bool {
        let left = self.storage.strip_prefix(LEFT_AS);
        !self.columns.is_empty() && left.is_none_or(|id| id == table_id.to_string())
    }
}

#[derive(Clone)]
pub struct Records {
    pub schema: String,
    pub pipeline: String,
}

impl Records {
    fn table(&self) -> String {
        qualified(&Name::new(&self.schema, VIEWS))
    }

    /// Returns the records of every pipeline that shares the control schema.
    pub async fn read(&self, session: &Session) -> Result<HashMap<Name, Record>> {
        let mut records = HashMap::new();
        // A pipeline without views needs no privilege on a table that another one has created.
        let is_readable = "SELECT has_table_privilege(to_regclass($1), 'SELECT') IS TRUE";
        if !session.row(is_readable, &[&self.table()]).await?.get::<_, bool>(0) {
            return Ok(records);
        }
        let sql = format!(
            "SELECT target, pipeline, version, fingerprint, storage, columns, hidden_tables, inputs, has_failed FROM {}",
            self.table()
        );
        for row in session.rows(&sql, &[]).await? {
            let name = Name::parse(row.get("target"), "")?;
            let (pipeline, version): (String, i32) = (row.get("pipeline"), row.get("version"));
            if pipeline == self.pipeline && version != VERSION {
                let error =
                    FormatError::Version { found: version as u32, supported: VERSION as u32 };
                return Err(Reason::StateUnreadable.at(format!("record of view {name}"), error));
            }
            let record = Record {
                pipeline,
                fingerprint: row.get("fingerprint"),
                storage: row.get("storage"),
                columns: row.get("columns"),
                hidden_tables: row.get("hidden_tables"),
                inputs: row.get("inputs"),
                has_failed: row.get("has_failed"),
            };
            records.insert(name, record);
        }
        Ok(records)
    }

    pub async fn read_own(&self, session: &Session) -> Result<HashMap<Name, Record>> {
        let mut records = self.read(session).await?;
        records.retain(|_, record| record.pipeline == self.pipeline);
        Ok(records)
    }

    /// Puts the view on record as not built, so that whatever a crash leaves of its build is known to be the pipeline's.
    pub async fn begin_build(&self, session: &Session, view: &View) -> Result<()> {
        let definition = format!(
            r#"CREATE TABLE IF NOT EXISTS {} (
                target text COLLATE "C" PRIMARY KEY, pipeline text COLLATE "C" NOT NULL, version integer NOT NULL,
                fingerprint text, storage text NOT NULL DEFAULT '', columns text[] NOT NULL DEFAULT '{{}}',
                hidden_tables text[] NOT NULL, inputs text[] NOT NULL, has_failed boolean NOT NULL DEFAULT false)"#,
            self.table()
        );
        ddl::run(session, vec![definition]).await?;
        let sql = format!(
            "INSERT INTO {} AS record (target, pipeline, version, hidden_tables, inputs) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (target) DO UPDATE SET fingerprint = NULL,
                 hidden_tables = ARRAY(SELECT DISTINCT unnest(record.hidden_tables || $4)),
                 inputs = ARRAY(SELECT DISTINCT unnest(record.inputs || $5))
             WHERE record.pipeline = $2 RETURNING true",
            self.table()
        );
        let hidden = Vec::from_iter(view.hidden_tables().map(|table| &table.name));
        let inputs = Vec::from_iter(view.inputs.iter().map(|input| input.table.sql()));
        let name = view.name().to_string();
        if session
            .rows(&sql, &[&name, &self.pipeline, &VERSION, &hidden, &inputs])
            .await?
            .is_empty()
        {
            return Err(Reason::TargetConflict
                .at(name, "another pipeline has started to keep a view in this table"));
        }
        Ok(())
    }

    pub async fn finish_build(&self, session: &Session, view: &View, storage: &str) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET fingerprint = $2, storage = $3, columns = $4, has_failed = false WHERE target = $1",
            self.table()
        );
        let columns = Vec::from_iter(view.table.columns.iter().map(|column| &column.name));
        session
            .rows(&sql, &[&view.name().to_string(), &view.fingerprint, &storage, &columns])
            .await
            .map(drop)
    }

    /// Records that commits no longer maintain the view.
    pub async fn stop(&self, session: &Session, view: &Name, has_failed: bool) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET fingerprint = NULL, has_failed = has_failed OR $3 WHERE target = $1 AND pipeline = $2",
            self.table()
        );
        session.rows(&sql, &[&view.to_string(), &self.pipeline, &has_failed]).await.map(drop)
    }

    /// Records which table a view has, when it is no longer planned.
    pub async fn leave(&self, session: &Session, view: &Name) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET storage = $3 || coalesce(to_regclass($2)::oid, 0) WHERE target = $1 AND NOT starts_with(storage, $3)",
            self.table()
        );
        session.rows(&sql, &[&view.to_string(), &qualified(view), &LEFT_AS]).await.map(drop)
    }

    pub async fn drop_hidden_table(&self, session: &Session, table: &str) -> Result<()> {
        session
            .batch(&format!("DROP TABLE IF EXISTS {}", qualified(&Name::new(&self.schema, table))))
            .await?;
        let sql = format!(
            "UPDATE {} SET hidden_tables = array_remove(hidden_tables, $1) WHERE $1 = ANY (hidden_tables)",
            self.table()
        );
        session.rows(&sql, &[&table]).await.map(drop)
    }

    pub async fn delete_own(&self, session: &Session) -> Result<()> {
        session
            .batch(&format!(
                "DELETE FROM {} WHERE pipeline = {}",
                self.table(),
                literal(&self.pipeline)
            ))
            .await
    }
}

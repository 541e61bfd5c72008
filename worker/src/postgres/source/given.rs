//! A publication that somebody else made. It is only ever read, and may hold other tables too.

use std::collections::{HashMap, HashSet};

use penstock_crds::{Problem, Reason};

use super::PUBLISHES_GENERATED;
use crate::model::{Result, Side};
use crate::postgres::catalog::Table;
use crate::postgres::connect::Session;
use crate::postgres::sql::{identifier, qualified};

// Fields that older servers lack are read through JSON.
const OPTIONS: &str = "
    SELECT concat(oid, ' ', xmin), pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot,
           coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false),
           ARRAY(SELECT relid FROM pg_get_publication_tables(pubname::text))
    FROM pg_publication p WHERE pubname = $1";

const MEMBERS: &str = "
    SELECT prrelid, member.oid, coalesce(to_jsonb(member) ->> 'prqual', to_jsonb(member) ->> 'prattrs') IS NULL
    FROM pg_publication_rel member JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1";

const SCHEMAS: &str = "
    SELECT nspname, member.oid FROM pg_publication_namespace member JOIN pg_publication p ON p.oid = pnpubid
    JOIN pg_namespace n ON n.oid = pnnspid WHERE pubname = $1";

#[derive(Default)]
pub struct Given {
    name: String,
    /// What is wrong with the publication as a whole.
    pub problem: Option<Problem>,
    stamp: String,
    pub has_generated_columns: bool,
    pub leaves: HashSet<u32>,
    /// The id of each table's entry, and whether that is for all of its rows and columns.
    members: HashMap<u32, (u32, bool)>,
    schemas: HashMap<String, u32>,
}

/// Other subscribers may rely on what a publication leaves out, so it is never to be widened.
const MAKE_ANOTHER: &str = "Other subscribers may rely on that, so name a new publication in source.publication. check then prints the statements that make it.";

impl Given {
    /// The way round any privilege that publishing needs.
    pub const ADVICE: &str = "Have a DBA publish the tables: set source.publication to a new name, and check prints the statements for that.";

    pub async fn load(session: &Session, version: i32, name: &str) -> Result<Self> {
        let refuse =
            |detail| Reason::PublicationUnsuitable.at(format!("publication {name}"), detail);
        let Some(row) = session.rows(OPTIONS, &[&name]).await?.pop() else {
            let has_generated_columns = version >= PUBLISHES_GENERATED;
            let options = if has_generated_columns {
                " WITH (publish_generated_columns = stored)"
            } else {
                ""
            };
            let sql = format!("CREATE PUBLICATION {}{options};", identifier(name));
            let problem = Some(refuse("it does not exist").fix_sql(Side::Source, sql));
            return Ok(Self {
                name: name.into(),
                problem,
                has_generated_columns,
                ..Self::default()
            });
        };
        let problem = (!row.get::<_, bool>(1)).then(|| {
            refuse("it leaves out an operation, or publishes partitions as their root")
                .fix(MAKE_ANOTHER)
        });
        let members = session.rows(MEMBERS, &[&name]).await?;
        let schemas =
            if version >= 15_00_00 { session.rows(SCHEMAS, &[&name]).await? } else { Vec::new() };
        Ok(Self {
            name: name.into(),
            problem,
            stamp: row.get(0),
            has_generated_columns: row.get(2),
            leaves: row.get::<_, Vec<u32>>(3).into_iter().collect(),
            members: members.iter().map(|row| (row.get(0), (row.get(1), row.get(2)))).collect(),
            schemas: schemas.iter().map(|row| (row.get(0), row.get(1))).collect(),
        })
    }

    /// Identifies the table's membership. It differs if the table left and came back.
    pub fn capture(&self, table: &Table) -> Result<String> {
        let relations = || [&table.relation].into_iter().chain(&table.partitions);
        let entries =
            Vec::from_iter(relations().filter_map(|relation| self.members.get(&relation.id)));
        let refuse = |detail: &str| {
            Reason::PublicationUnsuitable
                .at(&table.relation.name, format!("publication {} {detail}", self.name))
        };
        if !table.leaves().iter().all(|leaf| self.leaves.contains(&leaf.id)) {
            let (publication, table) = (identifier(&self.name), qualified(&table.relation.name));
            let sql = format!("ALTER PUBLICATION {publication} ADD TABLE ONLY {table};");
            return Err(refuse("does not have it").fix_sql(Side::Source, sql));
        }
        if entries.iter().any(|(_, is_whole)| !is_whole) {
            return Err(refuse("has a row filter or a column list for it").fix(MAKE_ANOTHER));
        }
        let schemas = relations().filter_map(|relation| self.schemas.get(&relation.name.schema));
        let ids = entries.iter().map(|(id, _)| id).chain(schemas);
        Ok(ids.fold(self.stamp.clone(), |stamp, id| format!("{stamp} {id}")))
    }
}

//! An external publication: one that a DBA created and `source.publication` names. Penstock never alters
//! it, and it may include tables that the pipeline does not replicate.

use std::collections::{HashMap, HashSet};

use penstock_crds::{Problem, Reason};

use crate::model::{Result, Side};
use crate::postgres::catalog::Table;
use crate::postgres::connect::Session;
use crate::postgres::sql::{identifier, join, qualified};
use crate::postgres::version::{PUBLISHES_GENERATED, PUBLISHES_PARTITIONED, PUBLISHES_SCHEMAS};

// These queries read through JSON the catalog columns that older servers lack.
const OPTIONS: &str = "
    SELECT concat(oid, ' ', xmin), pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT to_jsonb(p) @> '{\"pubviaroot\": true}',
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
pub struct ExternalPublication {
    name: String,
    /// Why the publication as a whole cannot be used, if it cannot.
    pub problem: Option<Problem>,
    /// Changes whenever the publication is altered or recreated.
    fingerprint: String,
    pub has_generated_columns: bool,
    /// Whether the server is too old to publish a partitioned table other than by its partitions.
    lists_only_leaves: bool,
    /// The ids of the tables and partitions whose changes are published.
    pub leaves: HashSet<u32>,
    /// The tables that the publication lists one by one, by table id.
    members: HashMap<u32, Member>,
    /// For each schema that is published whole, the id of its row in `pg_publication_namespace`.
    schemas: HashMap<String, u32>,
}

struct Member {
    /// The id of the table's row in `pg_publication_rel`.
    id: u32,
    /// Whether the table is published without a row filter or a column list.
    is_whole: bool,
}

/// Other subscribers may rely on what a publication leaves out, so no fix suggests widening one.
const MAKE_ANOTHER: &str = "Other subscribers may rely on that, so set source.publication to a new name. The check command then prints the statements that create the new publication.";

impl ExternalPublication {
    /// The fix that avoids every privilege that publishing needs.
    pub const ADVICE: &str = "Have a DBA publish the tables: set source.publication to a new name, and the check command prints the statements to run.";

    pub async fn load(session: &Session, version: i32, name: &str) -> Result<Self> {
        let Some(options) = session.rows(OPTIONS, &[&name]).await?.pop() else {
            return Ok(Self::missing(version, name));
        };
        let publishes_every_change: bool = options.get(1);
        let problem = (!publishes_every_change).then(|| {
            let detail = "the publication leaves out inserts, updates, deletes or truncates, or has publish_via_partition_root set";
            unsuitable(name, detail).fix(MAKE_ANOTHER)
        });

        let mut members = HashMap::new();
        for row in session.rows(MEMBERS, &[&name]).await? {
            members.insert(row.get("prrelid"), Member { id: row.get("oid"), is_whole: row.get(2) });
        }
        let mut schemas = HashMap::new();
        if version >= PUBLISHES_SCHEMAS {
            for row in session.rows(SCHEMAS, &[&name]).await? {
                schemas.insert(row.get("nspname"), row.get("oid"));
            }
        }
        Ok(Self {
            name: name.into(),
            problem,
            fingerprint: options.get(0),
            has_generated_columns: options.get(2),
            lists_only_leaves: version < PUBLISHES_PARTITIONED,
            leaves: options.get::<_, Vec<u32>>(3).into_iter().collect(),
            members,
            schemas,
        })
    }

    /// Describes a publication that does not exist yet, as the suggested statement would create it.
    fn missing(version: i32, name: &str) -> Self {
        let has_generated_columns = version >= PUBLISHES_GENERATED;
        let options =
            if has_generated_columns { " WITH (publish_generated_columns = stored)" } else { "" };
        let sql = format!("CREATE PUBLICATION {}{options};", identifier(name));
        let problem = unsuitable(name, "the publication does not exist on the source")
            .fix_sql(Side::Source, sql);
        Self {
            name: name.into(),
            problem: Some(problem),
            has_generated_columns,
            lists_only_leaves: version < PUBLISHES_PARTITIONED,
            ..Self::default()
        }
    }

    /// Returns a fingerprint of the table's membership, which changes if the table is removed and added
    /// again. Fails unless the whole table is published.
    pub fn membership(&self, table: &Table) -> Result<String> {
        let refuse = |detail: &str| {
            Reason::PublicationUnsuitable
                .at(&table.relation.name, format!("publication {} {detail}", self.name))
        };
        if !table.leaves().iter().all(|leaf| self.leaves.contains(&leaf.id)) {
            let missing = if self.lists_only_leaves {
                Vec::from_iter(table.leaves().iter().filter(|leaf| !self.leaves.contains(&leaf.id)))
            } else {
                vec![&table.relation]
            };
            let names =
                join(missing.iter().map(|one| format!("ONLY {}", qualified(&one.name))), ", ");
            let sql = format!("ALTER PUBLICATION {} ADD TABLE {names};", identifier(&self.name));
            let detail = if self.lists_only_leaves && table.is_partitioned() {
                "lacks a partition of this source table, and PostgreSQL 12 publishes a new partition only under FOR ALL TABLES"
            } else {
                "does not include this source table"
            };
            return Err(refuse(detail).fix_sql(Side::Source, sql));
        }
        let members: Vec<&Member> =
            table.relations().filter_map(|relation| self.members.get(&relation.id)).collect();
        if members.iter().any(|member| !member.is_whole) {
            return Err(
                refuse("has a row filter or a column list for this source table").fix(MAKE_ANOTHER)
            );
        }
        let schema_ids =
            table.relations().filter_map(|relation| self.schemas.get(&relation.name.schema));
        let mut fingerprint = self.fingerprint.clone();
        for id in members.iter().map(|member| &member.id).chain(schema_ids) {
            fingerprint.push_str(&format!(" {id}"));
        }
        Ok(fingerprint)
    }
}

fn unsuitable(publication: &str, detail: &str) -> Problem {
    Reason::PublicationUnsuitable.at(format!("publication {publication}"), detail)
}

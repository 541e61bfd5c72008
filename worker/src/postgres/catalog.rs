//! Reads tables from the catalog, on either side. It takes no lock on a table, and reads hundreds of
//! tables with each query.

use std::collections::HashMap;
use std::rc::Rc;

use penstock_crds::Reason;
use tokio_postgres::Row;

use super::connect::{Params, Server, Session};
use super::kinds;
use super::sql::join;
use super::types::{SharedTypes, TypeKey, Types};
use crate::model::{Column, Name, Result, Service, ValueType};

/// The constraint that a target table has for as long as its primary key is yet to be added.
pub const KEY_STAND_IN: &str = "_penstock_key_pending";

/// The driver's rows take far more memory than the tables that are made of them.
const TABLES_PER_PAGE: usize = 500;

pub struct Table {
    pub relation: Relation,
    /// The leaf partitions, at any depth.
    pub partitions: Vec<Relation>,
}

impl Table {
    pub fn is_partitioned(&self) -> bool {
        self.relation.kind == b'p'
    }

    /// Returns the relations that store the table's rows: its leaf partitions, or the table itself.
    pub fn leaves(&self) -> &[Relation] {
        if self.is_partitioned() { &self.partitions } else { std::slice::from_ref(&self.relation) }
    }

    /// Returns the table itself, and then its leaf partitions.
    pub fn relations(&self) -> impl Iterator<Item = &Relation> {
        [&self.relation].into_iter().chain(&self.partitions)
    }

    pub fn estimated_rows(&self) -> i64 {
        self.leaves().iter().map(|leaf| leaf.estimated_rows).sum()
    }

    /// Identifies the table's files, which a rewrite or a TRUNCATE replaces.
    pub fn storage(&self) -> String {
        join(self.leaves().iter().map(|leaf| leaf.file.unwrap_or_default().to_string()), " ")
    }
}

/// A table or a partition. Privileges are those of the session's user.
pub struct Relation {
    pub id: u32,
    pub name: Name,
    /// The value of `pg_class.relkind`.
    pub kind: u8,
    /// The replica identity, as in `pg_class.relreplident`.
    pub identity: u8,
    /// Whether the table's changes reach the WAL, which those of unlogged and temporary tables do not.
    pub logged: bool,
    /// The value of `pg_class.relfilenode`.
    pub file: Option<u32>,
    /// Changes when this partition, or one above it, is detached and attached again.
    pub link: String,
    /// For a partition: the one column that decides which rows it has, and its `FOR VALUES` clause.
    pub bound: Option<(String, String)>,
    estimated_rows: i64,
    pub owner: String,
    /// Whether the user is the owner, or has the owner's privileges.
    pub owned: bool,
    /// Whether membership of the owner's role would grant far more than the table, as a superuser's does.
    pub owner_is_privileged: bool,
    /// Whether the table has [`KEY_STAND_IN`].
    pub awaits_key: bool,
    /// Whether the primary key is `WITHOUT OVERLAPS`.
    pub has_temporal_key: bool,
    /// Whether some publication leaves out one of the columns. Under `REPLICA IDENTITY FULL`, that would
    /// make updates of the table fail.
    pub is_partly_published: bool,
    /// Whether the user has USAGE on the table's schema.
    pub reachable: bool,
    /// Whether the user has SELECT on the whole table, and not just on columns.
    pub readable: bool,
    pub writable: bool,
    pub has_parent: bool,
    pub row_security: bool,
    /// Whether writing to the table fires a trigger. Foreign keys are implemented as triggers too.
    pub triggers: bool,
    /// The name of a rewrite rule on the table, if it has any.
    pub rule: Option<String>,
    pub attributes: Vec<Attribute>,
    pub unique_indexes: Vec<Index>,
}

impl Relation {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }
}

pub struct Attribute {
    pub number: i16,
    pub name: String,
    /// Changes when the column is altered in any way.
    pub revision: String,
    pub value_type: Rc<ValueType>,
    /// `None` means the database's default collation.
    pub collation: Option<Name>,
    pub deterministic: bool,
    /// The value of `pg_attribute.attgenerated`: 0, or `s` for stored, or `v` for virtual.
    pub generated: u8,
    pub always_identity: bool,
    /// Whether the column is NOT NULL and has neither a default nor an identity.
    pub required: bool,
    pub not_null: bool,
    /// Whether no row has NULL here. That is not so under `NOT NULL ... NOT VALID`, which old rows may break.
    pub never_null: bool,
    pub has_default: bool,
    pub readable: bool,
    /// The value of this column in the rows that are older than it, unless that is NULL.
    pub added_value: Option<String>,
}

impl Attribute {
    /// Describes the column as if nothing kept it from being replicated.
    pub fn to_column(&self) -> Column {
        Column {
            name: self.name.clone(),
            id: self.number,
            revision: self.revision.clone(),
            value_type: self.value_type.clone(),
            kind: kinds::kind(&self.value_type),
            collation: self.collation.clone(),
            nullable: !self.never_null,
            logged: true,
            generated: self.generated != 0,
            obstacle: None,
            expression: None,
        }
    }
}

pub struct Index {
    pub id: u32,
    pub name: String,
    pub primary: bool,
    pub replica_identity: bool,
    /// The index's columns, if they identify a row at all times. A partial, deferrable, invalid or
    /// expression index has none.
    pub key: Option<Vec<String>>,
}

const RELATIONS: &str = "
    WITH RECURSIVE tree (at, id, root, link) AS (
        SELECT asked.at, c.oid, true, '' FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS asked (schema, name, at)
        JOIN pg_namespace n ON n.nspname = asked.schema
        JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = asked.name::name AND c.relname = asked.name
        UNION ALL
        SELECT at, c.oid, false, concat(link, ' ', pg_inherits.xmin) FROM tree
        JOIN pg_inherits ON inhparent = tree.id JOIN pg_class c ON c.oid = inhrelid AND c.relispartition
    )
    SELECT at, c.oid, nspname, relname, relkind, relreplident, relpersistence = 'p' AS logged, link,
           pg_get_expr(relpartbound, 0) AS bound,
           CASE WHEN relispartition THEN (
               SELECT attname::text FROM pg_inherits JOIN pg_partitioned_table ON partrelid = inhparent AND partnatts = 1
               JOIN pg_opclass o ON o.oid = partclass[0] AND opcdefault
               JOIN pg_attribute ON attrelid = partrelid AND attnum = partattrs[0] WHERE inhrelid = c.oid) END AS bound_column,
           greatest(reltuples::int8, pg_stat_get_live_tuples(c.oid)) AS rows,
           pg_get_userbyid(relowner) AS owner, pg_has_role(relowner, 'USAGE') AS owned,
           NOT pg_has_role(relowner, 'USAGE') AND EXISTS (
               SELECT FROM pg_roles r WHERE pg_has_role(relowner, r.oid, 'MEMBER')
                  AND (rolsuper OR rolcreaterole OR rolbypassrls OR rolname ~ '^pg_.*_server_')) AS owner_is_privileged,
           EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indisexclusion) AS has_temporal_key,
           EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND conname = $3) AS awaits_key,
           relreplident <> 'f' AND EXISTS (
               SELECT FROM pg_publication p LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid
               WHERE to_jsonb(r) ->> 'prattrs' IS NOT NULL
                  OR (puballtables OR r.oid IS NOT NULL) AND to_jsonb(p) ->> 'pubgencols' = 'n'
                     AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '')) AS is_partly_published,
           has_schema_privilege(n.oid, 'USAGE') AS reachable, has_table_privilege(c.oid, 'SELECT') AS readable,
           has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE')
               AND has_table_privilege(c.oid, 'DELETE') AS writable,
           EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) AS has_parent,
           row_security_active(c.oid) AS row_security,
           EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled = 'O') AS triggers,
           (SELECT rulename FROM pg_rewrite WHERE ev_class = c.oid LIMIT 1) AS rule
    FROM tree JOIN pg_class c ON c.oid = tree.id JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE root OR relkind <> 'p'
    ORDER BY at, root DESC, c.oid";

// The table's file is read together with its columns, so that a rewrite shows in both or in neither.
const ATTRIBUTES: &str = "
    SELECT attrelid, attnum, attname, a.xmin::text AS revision, atttypid, atttypmod, nspname, collname,
           coalesce(collisdeterministic, true) AS deterministic, attgenerated, attidentity = 'a' AS always_identity,
           atthasdef OR attidentity <> '' AS has_default, attnotnull, attnotnull AND NOT atthasdef AND attidentity = '' AS required,
           attnotnull AND NOT EXISTS (
               SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'n' AND NOT convalidated AND conkey[1] = attnum) AS never_null,
           coalesce(has_column_privilege(attrelid, attnum, 'SELECT'), true) AS readable,
           CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END AS added_value,
           (SELECT relfilenode FROM pg_class WHERE oid = attrelid) AS file
    FROM pg_attribute a
    LEFT JOIN pg_collation c ON c.oid = attcollation AND collprovider <> 'd'
    LEFT JOIN pg_namespace n ON n.oid = collnamespace
    WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped
    ORDER BY attrelid, attnum";

// An index also lists its INCLUDE columns, which are not part of the key.
const INDEXES: &str = "
    SELECT indrelid, indexrelid, (SELECT relname FROM pg_class WHERE oid = indexrelid), indisprimary, indisreplident,
           CASE WHEN indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL THEN ARRAY(
               SELECT attname::text FROM unnest(indkey) WITH ORDINALITY AS part (number, at)
               JOIN pg_attribute ON attrelid = indrelid AND attnum = number
               WHERE at <= indnkeyatts ORDER BY at
           ) END AS key
    FROM pg_index WHERE indrelid = ANY ($1) AND indisunique AND indisready AND NOT indisexclusion
    ORDER BY indexrelid";

/// Returns, for each name, the table if it exists.
pub async fn tables(session: &Session, names: &[&Name]) -> Result<Vec<Option<Table>>> {
    let mut tables = Vec::with_capacity(names.len());
    for page in names.chunks(TABLES_PER_PAGE) {
        tables.extend(read_page(session, page).await?);
    }
    Ok(tables)
}

async fn read_page(session: &Session, names: &[&Name]) -> Result<Vec<Option<Table>>> {
    let (schemas, bare): (Vec<&str>, Vec<&str>) =
        names.iter().map(|n| (&*n.schema, &*n.name)).unzip();
    let relations = session.rows(RELATIONS, &[&schemas, &bare, &KEY_STAND_IN]).await?;
    let ids: Vec<u32> = relations.iter().map(|row| row.get("oid")).collect();
    let ids: Params = &[&ids];
    let (attributes, indexes) =
        tokio::try_join!(session.rows(ATTRIBUTES, ids), session.rows(INDEXES, ids))?;
    let types = Types::load(session, attributes.iter().map(type_key)).await?.shared();
    let attributes = by_relation(&attributes);
    let indexes = by_relation(&indexes);

    let mut tables: Vec<Option<Table>> = names.iter().map(|_| None).collect();
    for row in &relations {
        let id = row.get("oid");
        let attributes = attributes.get(&id).map_or(&[][..], Vec::as_slice);
        let indexes = indexes.get(&id).map_or(&[][..], Vec::as_slice);
        let relation = relation(row, attributes, indexes, &types)?;
        // The rows are ordered so that each table comes before its partitions.
        let name_number: i64 = row.get("at");
        match &mut tables[name_number as usize - 1] {
            Some(table) => table.partitions.push(relation),
            missing => *missing = Some(Table { relation, partitions: Vec::new() }),
        }
    }
    Ok(tables)
}

/// Identifies the database across restarts. A restore or a promotion changes the id, with the timeline.
pub async fn database_id(server: &Server, session: &Session) -> Result<String> {
    // Aurora would refuse the query. Such a server is no pipeline's source, and so is in no loop.
    if server.service.is_some_and(Service::is_amazon) && !server.is_logical() {
        return Ok(String::new());
    }
    let sql = "SELECT concat_ws(' ', system_identifier, timeline_id, current_setting('port'), current_database())
               FROM pg_control_system(), pg_control_checkpoint()";
    match session.once(sql).await {
        // A managed service may hide these functions. A loop through its tables then goes undetected.
        Err(problem) if problem.reason == Reason::MissingPrivilege => Ok(String::new()),
        row => Ok(row?.get(0)),
    }
}

/// Groups rows by their first column, which is the id of a relation.
fn by_relation(rows: &[Row]) -> HashMap<u32, Vec<&Row>> {
    let mut groups: HashMap<u32, Vec<_>> = HashMap::new();
    for row in rows {
        groups.entry(row.get(0)).or_default().push(row);
    }
    groups
}

fn relation(
    row: &Row,
    attributes: &[&Row],
    indexes: &[&Row],
    types: &SharedTypes,
) -> Result<Relation> {
    let name = Name { schema: row.get("nspname"), name: row.get("relname") };
    let file = attributes.first().map(|row| row.get("file"));
    let Some(attributes) = attributes.iter().map(|row| attribute(row, types)).collect() else {
        return Err(Reason::CatalogChanged.at(&name, "a column's type was dropped"));
    };
    // These functions read the newest catalog, and return NULL for what has left it since the query began.
    let privileges = ["reachable", "readable", "writable"].map(|name| row.get(name));
    let [Some(reachable), Some(readable), Some(writable)] = privileges else {
        return Err(Reason::CatalogChanged.at(&name, "the table was dropped"));
    };
    Ok(Relation {
        id: row.get("oid"),
        name,
        kind: row.get::<_, i8>("relkind") as u8,
        identity: row.get::<_, i8>("relreplident") as u8,
        logged: row.get("logged"),
        file,
        link: row.get("link"),
        bound: Option::zip(row.get("bound_column"), row.get("bound")),
        estimated_rows: row.get("rows"),
        owner: row.get("owner"),
        owned: row.get("owned"),
        owner_is_privileged: row.get("owner_is_privileged"),
        awaits_key: row.get("awaits_key"),
        has_temporal_key: row.get("has_temporal_key"),
        is_partly_published: row.get("is_partly_published"),
        reachable,
        readable,
        writable,
        has_parent: row.get("has_parent"),
        row_security: row.get("row_security"),
        triggers: row.get("triggers"),
        rule: row.get("rule"),
        attributes,
        unique_indexes: indexes.iter().map(|row| index(row)).collect(),
    })
}

fn type_key(attribute: &Row) -> TypeKey {
    (attribute.get("atttypid"), attribute.get("atttypmod"))
}

fn attribute(row: &Row, types: &SharedTypes) -> Option<Attribute> {
    Some(Attribute {
        number: row.get("attnum"),
        name: row.get("attname"),
        revision: row.get("revision"),
        value_type: types.get(&type_key(row))?.clone(),
        collation: row
            .get::<_, Option<String>>("collname")
            .map(|name| Name { schema: row.get("nspname"), name }),
        deterministic: row.get("deterministic"),
        generated: row.get::<_, i8>("attgenerated") as u8,
        always_identity: row.get("always_identity"),
        required: row.get("required"),
        not_null: row.get("attnotnull"),
        never_null: row.get("never_null"),
        has_default: row.get("has_default"),
        readable: row.get("readable"),
        added_value: row.get("added_value"),
    })
}

fn index(row: &Row) -> Index {
    Index {
        id: row.get("indexrelid"),
        name: row.get("relname"),
        primary: row.get("indisprimary"),
        replica_identity: row.get("indisreplident"),
        key: row.get("key"),
    }
}

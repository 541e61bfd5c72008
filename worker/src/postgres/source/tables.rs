//! Lists and describes the source's tables, with anything that keeps them from being replicated.

use penstock_crds::Reason;

use super::connection::Connection;
use super::external_publication::ExternalPublication;
use super::{partition_bounds, privileges, publication, replica_identity};
use crate::model::{Column, Name, Part, Problems, Result, SourceTable};
use crate::postgres::catalog::{self, Attribute, Relation, Table};
use crate::postgres::connect::{Server, Session};
use crate::postgres::sql::DIALECT;
use crate::postgres::version::{PUBLISHES_GENERATED, PUBLISHES_PARTITIONED};

/// Lists the tables that a wildcard can match. Partitions and the tables of extensions are left out.
pub async fn list(session: &Session, schema: Option<&str>) -> Result<Vec<Name>> {
    let sql = "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname = coalesce($1, nspname)
                 AND nspname !~ '^pg_' AND nspname <> 'information_schema' AND NOT EXISTS (
                     SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')";
    let rows = session.rows(sql, &[&schema]).await?;
    Ok(rows
        .iter()
        .map(|row| Name { schema: row.get("nspname"), name: row.get("relname") })
        .collect())
}

pub async fn describe(
    source: &Connection,
    names: &[&Name],
    slot: Option<&str>,
) -> Result<Vec<Result<SourceTable>>> {
    let Connection { server, session, .. } = source;
    // The members are read first, so that a table withdrawn between the two reads is seen as withdrawn.
    let members = publication::members(session, slot).await?;
    let (withdrawn, tables) =
        tokio::try_join!(publication::withdrawn(session, slot), catalog::tables(session, names))?;
    let external = match &source.external_publication {
        Some(name) => Some(ExternalPublication::load(session, server.version, name).await?),
        None => None,
    };
    let logs_generated = external
        .as_ref()
        .map_or(server.version >= PUBLISHES_GENERATED, |external| external.has_generated_columns);
    let describe = |name: &Name, table: Option<Table>| {
        let table =
            table.ok_or_else(|| Reason::TableNotFound.at(name, "the source has no such table"))?;
        // The key is checked first, because publishing a table without one would break its writes.
        let described = source_table(server, &table, logs_generated)?;
        let membership = members.iter().find(|member| member.table == table.relation.id);
        let is_published = membership.is_some() || external.is_some();
        let mut obstacles = privileges::missing(&table.relation, server.user(), is_published);
        let capture = match &external {
            Some(external) => obstacles.note(external.membership(&table)),
            None => {
                obstacles.note(check_publishable(server, &table));
                obstacles.note(replica_identity::check_future_partitions(&table));
                membership.map(|member| member.fingerprint.clone())
            }
        };
        let withdrawn = withdrawn.contains(&table.relation.id);
        Ok(SourceTable { capture, obstacles, withdrawn, ..described })
    };
    Ok(names.iter().zip(tables).map(|(name, table)| describe(name, table)).collect())
}

fn check_publishable(server: &Server, table: &Table) -> Result<()> {
    if server.version >= PUBLISHES_PARTITIONED || !table.is_partitioned() {
        return Ok(());
    }
    Err(Reason::Unsupported
        .at(&table.relation.name, "PostgreSQL 12 cannot add a partitioned table to a publication")
        .fix("Have a superuser create a publication FOR ALL TABLES, and name it in source.publication. Or give each partition an entry of its own in spec.tables."))
}

fn source_table(server: &Server, table: &Table, logs_generated: bool) -> Result<SourceTable> {
    let root = &table.relation;
    if let Some(leaf) = table.leaves().iter().find(|leaf| leaf.kind != b'r' || !leaf.logged) {
        let detail = "the source relation is a view, or a foreign, temporary or unlogged table, so its changes are not in the WAL";
        return Err(Reason::Unsupported
            .at(&leaf.name, detail)
            .fix("Replicate an ordinary, logged table."));
    }
    if root.name.is_reserved() {
        return Err(Reason::Unsupported
            .at(&root.name, "the source table is one of Penstock's own tables")
            .fix("Remove the table from spec.tables."));
    }
    let is_logged = |attribute: &Attribute| match attribute.generated {
        0 => true,
        generated => generated == b's' && logs_generated,
    };
    let key = replica_identity::choose_key(table, server.version)?;
    for leaf in table.leaves() {
        replica_identity::check(leaf, key, server.version, is_logged)?;
    }

    let column = |attribute: &Attribute| Column {
        logged: table
            .leaves()
            .iter()
            .filter_map(|leaf| leaf.attribute(&attribute.name))
            .all(is_logged),
        obstacle: privileges::missing_on_column(root, attribute, server.user()).map(Box::new),
        ..attribute.to_column()
    };
    let bounds = |leaf: &Relation| {
        let (name, clause) = leaf.bound.as_ref()?;
        let position = key.iter().position(|part| part == name)?;
        partition_bounds::parse(clause, &column(root.attribute(name)?), position)
    };
    let added_value = |a: &Attribute| Some((a.name.clone(), a.added_value.clone()?));
    let part = |leaf: &Relation| Part {
        id: leaf.id,
        link: leaf.link.clone(),
        logged: leaf.attributes.iter().filter(|a| is_logged(a)).map(|a| a.name.clone()).collect(),
        file: leaf.file.unwrap_or_default(),
        bounds: bounds(leaf),
        added_values: leaf.attributes.iter().filter_map(added_value).collect(),
    };
    Ok(SourceTable {
        name: root.name.clone(),
        dialect: DIALECT,
        id: root.id,
        columns: root.attributes.iter().map(column).collect(),
        key: key
            .iter()
            .filter_map(|name| root.attributes.iter().position(|a| a.name == *name))
            .collect(),
        key_index: String::new(),
        obstacles: Problems::default(),
        partial_rows: replica_identity::partial_rows_problem(table, server.version),
        uncopyable: None,
        partitioned: table.is_partitioned(),
        has_only_column_grants: !root.readable,
        parts: table.leaves().iter().map(part).collect(),
        cascades: Vec::new(),
        capture: None,
        withdrawn: false,
        server_version: server.version,
        money_locale: server.money_locale.clone(),
        storage: table.storage(),
        estimated_rows: table.estimated_rows(),
    })
}

//! Reads the definitions of source or target tables from `information_schema`. That takes a few
//! queries for each database, and no lock.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use mysql_async::prelude::FromRow;
use mysql_async::{Row, Value};
use penstock_crds::Reason;
use tokio::time::{Instant, sleep};

use super::definition::{self, Definition, PlainIndex};
use super::error::{LOCK_WAIT_TIMEOUT, TABLE_SKIPPED};
use super::session::Session;
use super::types::{Type, value_type};
use crate::model::{Column, Kind, Name, Result};

/// DDL seldom keeps a table out of the catalog for longer than this.
const DDL_PATIENCE: Duration = Duration::from_secs(1);
const DDL_PAUSE: Duration = Duration::from_millis(50);

pub struct Table {
    /// A view has no engine.
    pub engine: Option<String>,
    pub is_versioned: bool,
    pub created: String,
    pub estimated_rows: i64,
    pub columns: Vec<Attribute>,
    /// The columns of each unique index, by the index's name. An expression or a prefix is `None`.
    pub unique_indexes: BTreeMap<String, Vec<Option<String>>>,
    /// It is empty until the definitions are loaded.
    pub plain_indexes: Vec<PlainIndex>,
}

impl Table {
    /// Fills in each column's `definition`. This costs a query for each table, so callers ask for it
    /// only when they need it.
    pub async fn load_definitions(&mut self, session: &mut Session, name: &Name) -> Result<()> {
        let text = definition::show_create(session, name).await?;
        let mut definitions = definition::parse(&text, session.server.is_mariadb);
        for column in &mut self.columns {
            column.definition = definitions.remove(&column.name);
        }
        self.plain_indexes = definition::plain_indexes(&text, session.server.is_mariadb);
        Ok(())
    }

    /// Returns the name and the columns of the unique index that identifies the table's rows.
    ///
    /// The primary key is preferred, and then the index that InnoDB uses in its place, because a minimal
    /// row image has only that key.
    pub fn choose_key(&self) -> Option<(String, Vec<usize>)> {
        let can_be_in_key = |column: &Attribute| {
            !column.nullable
                && !Type::parse(&column.declaration)
                    .is_some_and(|declared| declared.may_have_garbled_labels())
        };
        let position = |part: &Option<String>| {
            let name = part.as_ref()?;
            self.columns.iter().position(|column| column.name == *name && can_be_in_key(column))
        };
        let is_innodb_key = |key: &[usize]| {
            self.columns
                .iter()
                .enumerate()
                .all(|(index, column)| column.is_primary == key.contains(&index))
        };
        let candidates = self.unique_indexes.iter().filter_map(|(index, parts)| {
            let key: Vec<usize> = parts.iter().map(position).collect::<Option<_>>()?;
            Some((index.clone(), key))
        });
        candidates.min_by_key(|(index, key)| (index != "PRIMARY", !is_innodb_key(key)))
    }

    /// Finds a column by name, ignoring case as the server does.
    pub fn column(&self, name: &str) -> Option<&Attribute> {
        self.columns.iter().find(|column| column.name.to_lowercase() == name.to_lowercase())
    }
}

/// A column, as the catalog describes it.
pub struct Attribute {
    pub name: String,
    pub declaration: String,
    /// The `schema` of this name is the character set.
    pub collation: Option<Name>,
    pub nullable: bool,
    /// Whether an INSERT may leave the column out.
    pub optional: bool,
    pub has_default: bool,
    pub definition: Option<Definition>,
    pub generated: bool,
    pub is_virtual: bool,
    /// Whether the column has AUTO_INCREMENT.
    pub is_auto_increment: bool,
    /// Whether the column has ON UPDATE.
    pub changes_itself: bool,
    pub readable: bool,
    /// In a table without a primary key, this marks the unique key that InnoDB uses in its place.
    pub is_primary: bool,
}

impl Attribute {
    pub fn to_column(&self) -> Column {
        Column {
            name: self.name.clone(),
            id: 0,
            revision: String::new(),
            value_type: value_type(&self.declaration).into(),
            kind: Type::parse(&self.declaration)
                .map_or(Kind::Bytes { max: None }, |declared| declared.kind),
            collation: self.collation.clone(),
            nullable: self.nullable,
            // A minimal row image may leave out a virtual column even if its value changed.
            logged: !self.is_virtual,
            generated: self.generated,
            obstacle: None,
            expression: None,
        }
    }
}

/// Returns the table for each name, or `None` if it is missing or the user has no privilege on it.
pub async fn tables(session: &mut Session, names: &[&Name]) -> Result<Vec<Option<Table>>> {
    let sql = "SELECT engine, table_type = 'SYSTEM VERSIONED', COALESCE(CAST(create_time AS CHAR), ''),
                      CAST(COALESCE(table_rows, 0) AS SIGNED), table_name FROM information_schema.tables WHERE $tables";
    let tables =
        query_by_table::<(Option<String>, bool, String, i64, Value)>(session, names, sql).await?;
    let sql = "SELECT index_name, IF(sub_part IS NULL, column_name, NULL), table_name
               FROM information_schema.statistics WHERE $tables AND non_unique = 0 ORDER BY seq_in_index";
    let indexes = query_by_table::<(String, Option<String>, Value)>(session, names, sql).await?;
    let columns = columns(session, names).await?;

    let mut found = Vec::new();
    for ((mut rows, index_parts), columns) in tables.into_iter().zip(indexes).zip(columns) {
        let mut unique_indexes = BTreeMap::<String, Vec<_>>::new();
        for (index, column, _) in index_parts {
            unique_indexes.entry(index).or_default().push(column);
        }
        found.push(rows.pop().map(|(engine, is_versioned, created, estimated_rows, _)| Table {
            engine,
            is_versioned,
            created,
            estimated_rows,
            columns,
            unique_indexes,
            plain_indexes: Vec::new(),
        }));
    }
    Ok(found)
}

/// Returns the columns of each named table.
pub async fn columns(session: &mut Session, names: &[&Name]) -> Result<Vec<Vec<Attribute>>> {
    let sql = "SELECT column_name, column_type, character_set_name, collation_name, is_nullable = 'YES',
                      column_default IS NOT NULL, COALESCE(generation_expression, '') <> '', LOWER(extra),
                      privileges LIKE '%select%', column_key = 'PRI', COALESCE(column_default, 'NULL') <> 'NULL', table_name
               FROM information_schema.columns WHERE $tables ORDER BY ordinal_position";
    let tables = query_by_table::<Row>(session, names, sql).await?;
    Ok(tables.into_iter().map(|rows| rows.into_iter().map(attribute).collect()).collect())
}

/// Returns the names of each table's columns, by their positions. A column that the user cannot see has an
/// empty name, or is left out if no visible column follows it.
pub async fn column_names(session: &mut Session, names: &[&Name]) -> Result<Vec<Vec<String>>> {
    let sql = "SELECT ordinal_position, column_name, table_name FROM information_schema.columns WHERE $tables ORDER BY 1";
    let mut tables = Vec::new();
    for rows in query_by_table::<(usize, String, Value)>(session, names, sql).await? {
        let mut columns = Vec::new();
        for (position, name, _) in rows {
            columns.resize(position.saturating_sub(1), String::new());
            columns.push(name);
        }
        tables.push(columns);
    }
    Ok(tables)
}

/// Converts one row of the query in [`columns`].
fn attribute(row: Row) -> Attribute {
    let (
        name,
        declaration,
        charset,
        collation,
        nullable,
        lists_default,
        generated,
        extra,
        readable,
        is_primary,
        has_default,
        _,
    ): (_, _, _, _, _, bool, _, String, _, _, _, Value) = FromRow::from_row(row);
    let is_auto_increment = extra.contains("auto_increment");
    Attribute {
        name,
        declaration,
        collation: Option::zip(charset, collation).map(|(schema, name)| Name { schema, name }),
        nullable,
        optional: nullable || lists_default || generated || is_auto_increment,
        has_default,
        definition: None,
        generated,
        is_virtual: extra.contains("virtual"),
        is_auto_increment,
        changes_itself: extra.contains("on update"),
        is_primary,
        readable,
    }
}

/// Runs a catalog query once for each database, and returns the rows about each named table. In `sql`,
/// `$tables` stands for the condition that selects the tables, and the last column must be `table_name`.
pub async fn query_by_table<T: FromRow>(
    session: &mut Session,
    names: &[&Name],
    sql: &str,
) -> Result<Vec<Vec<T>>> {
    let mut databases = BTreeMap::<&str, Vec<&str>>::new();
    for Name { schema, name } in names {
        databases.entry(schema).or_default().push(name);
    }
    let mut found = HashMap::<Name, Vec<Row>>::new();
    for (schema, mut tables) in databases {
        // If the names differ only in case, MariaDB looks up only the first. The empty name, which no
        // table has, prevents that.
        if tables.len() > 1 {
            tables.push("");
        }
        let placeholders = vec!["?"; tables.len()].join(", ");
        let sql =
            sql.replace("$tables", &format!("table_schema = ? AND table_name IN ({placeholders})"));
        let values = Vec::from_iter([schema].into_iter().chain(tables).map(Value::from));
        for row in complete_rows(session, schema, &sql, &values).await? {
            let name = Name::new(schema, row.get::<String, _>(row.len() - 1).unwrap_or_default());
            // The catalog may ignore case in names, even on a server whose table names are case-sensitive.
            found.entry(session.server.stored(&name)).or_default().push(row);
        }
    }
    let rows = |name: &&Name| found.get(&session.server.stored(name)).into_iter().flatten();
    Ok(names.iter().map(|name| rows(name).cloned().map(T::from_row).collect()).collect())
}

/// MariaDB and MySQL 5.7 leave out a table that DDL has locked, or all of it but its name, and only warn.
/// For a session that holds a named lock, as a worker's do, they do not even wait first.
async fn complete_rows(
    session: &mut Session,
    schema: &str,
    sql: &str,
    values: &[Value],
) -> Result<Vec<Row>> {
    let deadline = Instant::now() + DDL_PATIENCE;
    loop {
        let rows = session.rows(sql, values.to_vec()).await?;
        let is_omission =
            |(code, _): &(u16, String)| [TABLE_SKIPPED, LOCK_WAIT_TIMEOUT].contains(code);
        let Some((_, warning)) = session.warnings().await?.into_iter().find(is_omission) else {
            return Ok(rows);
        };
        if Instant::now() >= deadline {
            let detail = format!(
                "another session is creating or altering one of its tables, which cannot be described meanwhile: {warning}"
            );
            return Err(Reason::Blocked.at(format!("database {schema}"), detail));
        }
        sleep(DDL_PAUSE).await;
    }
}

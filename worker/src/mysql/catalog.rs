//! Reads tables from the catalog, for either side: a few queries for each database, and no lock.

use std::collections::{BTreeMap, HashMap};

use mysql_async::prelude::FromRow;
use mysql_async::{Row, Value};

use super::definition::{self, Definition};
use super::lexer::{self, Syntax, Token};
use super::session::Session;
use super::sql::qualified;
use crate::model::{Name, Result, Sequence};

pub struct Table {
    /// `None` for a view.
    pub engine: Option<String>,
    pub is_versioned: bool,
    pub created: String,
    pub estimated_rows: i64,
    pub columns: Vec<Attribute>,
    /// By name. A part is `None` if it is an expression or a prefix.
    pub unique_indexes: BTreeMap<String, Vec<Option<String>>>,
}

impl Table {
    /// Gives each column its `definition`. That takes a query for each table, so it is done only on need.
    pub async fn load_definitions(&mut self, session: &mut Session, name: &Name) -> Result<()> {
        let text = definition::show_create(session, name).await?;
        let mut definitions = definition::parse(&text, session.server.is_mariadb);
        for column in &mut self.columns {
            column.definition = definitions.remove(&column.name);
        }
        Ok(())
    }

    /// Column names ignore case.
    pub fn column(&self, name: &str) -> Option<&Attribute> {
        self.columns.iter().find(|column| column.name.to_lowercase() == name.to_lowercase())
    }
}

pub struct Attribute {
    pub name: String,
    pub declaration: String,
    /// Its character set stands where a schema would.
    pub collation: Option<Name>,
    pub nullable: bool,
    /// Whether a row can be inserted without it.
    pub optional: bool,
    pub has_default: bool,
    pub definition: Option<Definition>,
    pub generated: bool,
    pub is_virtual: bool,
    /// AUTO_INCREMENT, and ON UPDATE.
    pub is_counter: bool,
    pub changes_itself: bool,
    pub readable: bool,
    /// Also in the unique key that InnoDB takes for the primary key where there is none.
    pub is_primary: bool,
}

/// For each name, its table if there is one that the user has any privilege on.
pub async fn tables(session: &mut Session, names: &[&Name]) -> Result<Vec<Option<Table>>> {
    let sql = "SELECT engine, table_type = 'SYSTEM VERSIONED', COALESCE(CAST(create_time AS CHAR), ''),
                      CAST(COALESCE(table_rows, 0) AS SIGNED), table_name FROM information_schema.tables WHERE $tables";
    let tables = about(session, names, sql).await?;
    let sql = "SELECT index_name, IF(sub_part IS NULL, column_name, NULL), table_name
               FROM information_schema.statistics WHERE $tables AND non_unique = 0 ORDER BY seq_in_index";
    let indexes = about(session, names, sql).await?;
    let table = |((mut rows, parts), columns): ((Vec<_>, Vec<(_, _, Value)>), _)| {
        let (engine, is_versioned, created, estimated_rows, _): (_, _, _, _, Value) = rows.pop()?;
        let mut unique_indexes = BTreeMap::<String, Vec<_>>::new();
        for (index, column, _) in parts {
            unique_indexes.entry(index).or_default().push(column);
        }
        Some(Table { engine, is_versioned, created, estimated_rows, columns, unique_indexes })
    };
    Ok(tables.into_iter().zip(indexes).zip(columns(session, names).await?).map(table).collect())
}

pub async fn columns(session: &mut Session, names: &[&Name]) -> Result<Vec<Vec<Attribute>>> {
    let sql = "SELECT column_name, column_type, character_set_name, collation_name, is_nullable = 'YES',
                      column_default IS NOT NULL, COALESCE(generation_expression, '') <> '', LOWER(extra),
                      privileges LIKE '%select%', column_key = 'PRI', COALESCE(column_default, 'NULL') <> 'NULL', table_name
               FROM information_schema.columns WHERE $tables ORDER BY ordinal_position";
    type Described = (
        String,
        String,
        Option<String>,
        Option<String>,
        bool,
        bool,
        bool,
        String,
        bool,
        bool,
        bool,
        Value,
    );
    let attribute = |described: Described| {
        let (
            name,
            declaration,
            charset,
            collation,
            nullable,
            filled,
            generated,
            extra,
            readable,
            is_primary,
            has_default,
            _,
        ) = described;
        Attribute {
            name,
            declaration,
            collation: charset.zip(collation).map(|(schema, name)| Name { schema, name }),
            nullable,
            optional: nullable || filled || generated || extra.contains("auto_increment"),
            has_default,
            definition: None,
            generated,
            is_virtual: extra.contains("virtual"),
            is_counter: extra.contains("auto_increment"),
            changes_itself: extra.contains("on update"),
            is_primary,
            readable,
        }
    };
    let tables = about(session, names, sql).await?;
    Ok(tables.into_iter().map(|rows| rows.into_iter().map(attribute).collect()).collect())
}

/// For each name, the columns whose default is an expression, each with that expression.
pub async fn computed_defaults(
    session: &mut Session,
    names: &[&Name],
) -> Result<Vec<Vec<(String, String)>>> {
    // MariaDB quotes a constant text, and MySQL marks an expression.
    let is_expression = match session.server.is_mariadb {
        true => "column_default LIKE '%(%' AND column_default NOT LIKE '''%'",
        false => "extra LIKE '%DEFAULT_GENERATED%'",
    };
    let sql = format!(
        "SELECT column_name, column_default, table_name FROM information_schema.columns WHERE $tables AND {is_expression}"
    );
    let tables = about::<(String, Vec<u8>, Value)>(session, names, &sql).await?;
    let default = |(column, text, _): (String, Vec<u8>, Value)| {
        (column, String::from_utf8_lossy(&text).into())
    };
    Ok(tables.into_iter().map(|rows| rows.into_iter().map(default).collect()).collect())
}

/// The MariaDB sequence that a default draws on, and whether the default is no more than that.
pub fn drawn_sequence(default: &str) -> Option<(Name, bool)> {
    let tokens = lexer::tokens(default, Syntax::default())?;
    tokens.windows(6).find_map(|window| match window {
        [call, Token::Symbol('('), schema, Token::Symbol('.'), name, Token::Symbol(')')]
            if call.is_keyword(&["nextval"]) =>
        {
            Some((Name::new(schema.name()?, name.name()?), tokens.len() == window.len()))
        }
        _ => None,
    })
}

/// A MariaDB sequence, and the first value that it has neither given out nor cached.
pub async fn sequence(session: &mut Session, name: &Name) -> Result<(Sequence, i128)> {
    let sql = format!(
        "SELECT next_not_cached_value, increment, minimum_value, maximum_value, cycle_option, @@auto_increment_increment FROM {}",
        qualified(name)
    );
    let (next, increment, min, max, cycles, default_step): (i128, i128, _, _, _, _) =
        session.one(&sql).await?;
    let increment = if increment == 0 { default_step } else { increment };
    let sequence = Sequence { name: name.clone(), is_shared: true, increment, min, max, cycles };
    let next = sequence.after(next - increment);
    Ok((sequence, next))
}

/// The next value of the table's AUTO_INCREMENT column.
pub async fn auto_increment(session: &mut Session, table: &Name) -> Result<i128> {
    if !session.server.is_mariadb {
        session.command("SET information_schema_stats_expiry = 0").await?;
    }
    let sql = "SELECT auto_increment, table_name FROM information_schema.tables WHERE $tables";
    let rows = about::<(Option<u64>, Value)>(session, &[table], sql).await?.concat();
    Ok(rows.first().and_then(|(next, _)| *next).unwrap_or(1).into())
}

/// For each name, the rows that `sql` selects about it. `$tables` stands for the condition that
/// picks the tables, and the last column is the table's name.
pub async fn about<T: FromRow>(
    session: &mut Session,
    names: &[&Name],
    sql: &str,
) -> Result<Vec<Vec<T>>> {
    let mut databases = BTreeMap::<&str, Vec<Value>>::new();
    for Name { schema, name } in names {
        databases.entry(schema).or_insert_with(|| vec![schema.into()]).push(name.into());
    }
    let mut found = HashMap::<Name, Vec<Row>>::new();
    for (schema, mut values) in databases {
        // MariaDB looks up only the first name if they all differ in case alone. No table has this one.
        if values.len() > 2 {
            values.push("".into());
        }
        let tables = vec!["?"; values.len() - 1].join(", ");
        let sql = sql.replace("$tables", &format!("table_schema = ? AND table_name IN ({tables})"));
        for row in session.rows::<Row>(&sql, values).await? {
            let name = Name::new(schema, row.get::<String, _>(row.len() - 1).unwrap_or_default());
            // The catalog may match names whatever their case, even where tables do not.
            found.entry(session.server.stored(&name)).or_default().push(row);
        }
    }
    let rows = |name: &&Name| found.get(&session.server.stored(name)).into_iter().flatten();
    Ok(names.iter().map(|name| rows(name).cloned().map(T::from_row).collect()).collect())
}

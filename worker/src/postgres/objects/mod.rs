//! Reads tables' defaults, indexes, constraints and partitions from the catalog, on either side.

mod queries;

use std::collections::HashMap;

use tokio_postgres::Row;

use super::connect::Session;
use super::sequences::{self, ColumnDefault};
use super::sql::identifier;
use crate::model::objects::{
    Collation, DefaultValue, Detail, Flavor, ForeignKey, Identity, Index, IndexPart, Partition,
    SchemaObject, TableSchema,
};
use crate::model::{Method, Name, Result};

/// Returns each table's objects with their definitions, in which the names in `schema` are not qualified.
/// It fails with `Blocked` after a moment if a table is locked.
pub async fn definitions(
    session: &Session,
    tables: &[u32],
    schema: &str,
) -> Result<HashMap<u32, TableSchema>> {
    read(session, tables, &identifier(schema)).await
}

/// Like [`definitions`], but the objects have no text, and no lock is taken.
pub async fn list(session: &Session, tables: &[u32]) -> Result<HashMap<u32, TableSchema>> {
    read(session, tables, "").await
}

async fn read(
    session: &Session,
    tables: &[u32],
    search_path: &str,
) -> Result<HashMap<u32, TableSchema>> {
    let query = async |sql: String| session.rows(&sql, &[&tables, &search_path]).await;
    let mut schemas =
        HashMap::from_iter(tables.iter().map(|&id| (id, TableSchema::new(Flavor::Postgres))));
    if tables.is_empty() {
        return Ok(schemas);
    }
    let mut add = |row: &Row, objects: Vec<SchemaObject>| {
        schemas.entry(row.get("root")).and_modify(|schema| schema.objects.extend(objects));
    };
    let mut defaults = HashMap::<(u32, String), Vec<ColumnDefault>>::new();
    for default in sequences::defaults(session, tables).await? {
        defaults.entry((default.table, default.column.clone())).or_default().push(default);
    }
    for row in query(queries::columns()).await? {
        let drawn = defaults.remove(&(row.get("root"), row.get("attname"))).unwrap_or_default();
        add(&row, attributes(&row, drawn));
    }
    for row in query(queries::domain_rules()).await? {
        add(&row, vec![domain_rule(&row)]);
    }
    for row in query(queries::constraints()).await? {
        add(&row, vec![constraint(&row)]);
    }
    for row in query(queries::indexes()).await? {
        add(&row, vec![index(&row)]);
    }
    for row in query(queries::tables()).await? {
        add(&row, table_objects(&row));
    }
    Ok(schemas)
}

fn attributes(row: &Row, drawn: Vec<ColumnDefault>) -> Vec<SchemaObject> {
    let column: &str = row.get("attname");
    let mut objects = Vec::new();
    if row.get("not_null") {
        objects.push(SchemaObject::of_column(column, Detail::NotNull, ""));
    }
    let identity = match row.get("attidentity") {
        "a" => Some(Identity::Always),
        "d" => Some(Identity::ByDefault),
        _ => None,
    };
    let generated: &str = row.get("attgenerated");
    if !generated.is_empty() {
        let mut object = with_text(row, column, Detail::Generated { is_stored: generated == "s" });
        object.columns = [vec![column.into()], row.get("inputs")].concat();
        objects.push(object);
    } else if row.get("atthasdef") || identity.is_some() {
        let default = DefaultValue {
            is_next_value: drawn.iter().any(|default| default.method == Method::NextValue),
            sequences: drawn.into_iter().filter_map(|default| default.sequence).collect(),
            identity,
        };
        let object = with_text(row, column, Detail::Default(default));
        objects.push(SchemaObject { columns: vec![column.into()], ..object });
    }
    if let Some(name) = row.get::<_, Option<&str>>("collname") {
        let ignores_case = !row.get::<_, bool>("collisdeterministic");
        let name = Name::new(row.get::<_, &str>("nspname"), name);
        let detail = Detail::Collation(Collation { name, ignores_case, ignores_accents: false });
        objects.push(SchemaObject::of_column(
            column,
            detail,
            row.get::<_, &str>("collation_options"),
        ));
    }
    let comment: Option<&str> = row.get("comment");
    objects.extend(comment.map(|text| SchemaObject::of_column(column, Detail::Comment, text)));
    objects
}

fn domain_rule(row: &Row) -> SchemaObject {
    let domain = Name { schema: row.get("nspname"), name: row.get("typname") };
    let own_name = format!("domain {}", domain.name);
    let object = match row.get("rule") {
        "not null" => with_text(row, &own_name, Detail::NotNull),
        "default" => with_text(row, &own_name, Detail::Default(DefaultValue::default())),
        _ => with_text(row, row.get("name"), Detail::Check { is_valid: row.get("is_valid") }),
    };
    SchemaObject { columns: vec![row.get("attname")], domain: Some(domain), ..object }
}

fn constraint(row: &Row) -> SchemaObject {
    let is_valid = row.get("convalidated");
    let detail = match (row.get("is_ordinary"), row.get("contype")) {
        (false, _) => Detail::OtherConstraint,
        (true, "c") => Detail::Check { is_valid },
        (true, _) => Detail::ForeignKey(ForeignKey {
            parent: Name { schema: row.get("nspname"), name: row.get("relname") },
            referenced: named(row, "referenced"),
            on_delete: action(row.get("confdeltype")),
            on_update: action(row.get("confupdtype")),
            matches_full: row.get("matches_full"),
            deferral: deferral(row).filter(|options| !options.is_empty()),
            is_valid,
        }),
    };
    SchemaObject { columns: named(row, "columns"), ..with_text(row, row.get("conname"), detail) }
}

fn action(code: &str) -> Option<String> {
    let words = match code {
        "r" => "RESTRICT",
        "c" => "CASCADE",
        "n" => "SET NULL",
        "d" => "SET DEFAULT",
        _ => return None,
    };
    Some(words.into())
}

/// A constraint's options, or `None` if the row has no constraint.
fn deferral(row: &Row) -> Option<String> {
    let options = match (row.get::<_, Option<bool>>("condeferrable")?, row.get("condeferred")) {
        (false, _) => "",
        (true, false) => "DEFERRABLE",
        (true, true) => "DEFERRABLE INITIALLY DEFERRED",
    };
    Some(options.into())
}

fn index(row: &Row) -> SchemaObject {
    let columns: Vec<Option<String>> = row.get("parts");
    let descending: Vec<bool> = row.get("descending");
    let parts = columns.into_iter().zip(descending).take(row.get::<_, i16>("indnkeyatts") as usize);
    let method: String = row.get("amname");
    let is_local: bool = row.get("is_local");
    let index = Index {
        parts: parts
            .map(|(column, is_descending)| IndexPart { column, prefix: None, is_descending })
            .collect(),
        is_unique: row.get("indisunique"),
        is_primary: row.get("indisprimary"),
        is_partial: row.get("is_partial"),
        is_valid: row.get("indisvalid"),
        method: Some(method).filter(|method| method != "btree" && method != "hash"),
        constraint: deferral(row),
        partition: is_local.then(|| Name { schema: row.get("nspname"), name: row.get("relname") }),
    };
    SchemaObject {
        columns: used_columns(row),
        ..with_text(row, row.get("name"), Detail::Index(index))
    }
}

fn table_objects(row: &Row) -> Vec<SchemaObject> {
    let is_partitioned: bool = row.get("is_partitioned");
    let partitioning =
        SchemaObject { columns: used_columns(row), ..with_text(row, "", Detail::Partitioning) };
    if row.get::<_, i32>("depth") == 0 {
        let comment: Option<&str> = row.get("comment");
        let comment = comment.map(|text| SchemaObject::new("", Detail::Comment, text));
        return comment.into_iter().chain(is_partitioned.then_some(partitioning)).collect();
    }
    let partition = Partition {
        id: row.get("oid"),
        name: Name { schema: row.get("nspname"), name: row.get("relname") },
        parent: Name { schema: row.get("parent_schema"), name: row.get("parent_name") },
        is_leaf: !is_partitioned,
    };
    let mut text = row.get::<_, Option<String>>("bound").unwrap_or_default();
    if is_partitioned {
        text += &format!(" PARTITION BY {}", partitioning.text);
    }
    let name = partition.name.name.clone();
    vec![SchemaObject { name, text, detail: Detail::Partition(partition), ..partitioning }]
}

fn with_text(row: &Row, name: &str, detail: Detail) -> SchemaObject {
    let text: Option<&str> = row.get("text");
    let object = SchemaObject::new(name, detail, text.unwrap_or_default());
    SchemaObject { routines: row.get("routines"), ..object }
}

/// The plain columns of an index or a partition key, and then those that its expressions read.
fn used_columns(row: &Row) -> Vec<String> {
    let mut columns = named(row, "parts");
    for input in named(row, "inputs") {
        if !columns.contains(&input) {
            columns.push(input);
        }
    }
    columns
}

fn named(row: &Row, field: &str) -> Vec<String> {
    row.get::<_, Vec<Option<String>>>(field).into_iter().flatten().collect()
}

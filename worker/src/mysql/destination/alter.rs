//! Renders schema changes as MySQL's DDL.

use super::admission::Declaration;
use super::ddl::then_alter_column;
use super::mapping::Mapping;
use super::objects;
use crate::model::objects::{Names, ObjectKind};
use crate::model::schema::{MatchedColumns, SchemaChange};
use crate::model::{Alteration, LookupIndex, Plan};
use crate::mysql::catalog::{Attribute, Table};
use crate::mysql::definition::{Definition, PlainIndex};
use crate::mysql::sql::{identifier, in_scope, key_names, list, literal, qualified};
use crate::mysql::values::Codec;

pub struct Renderer<'a> {
    pub plan: &'a Plan,
    pub table: &'a Table,
    pub matched: &'a MatchedColumns<'a>,
    pub mapping: &'a Mapping,
    /// The type that each replicated column gets when it is added or changed.
    pub declarations: &'a [Declaration],
}

impl Renderer<'_> {
    pub fn render(&self, change: SchemaChange) -> Alteration {
        let table = qualified(&self.plan.target);
        let attempts = match &change {
            SchemaChange::DropColumn { name } => {
                vec![format!("ALTER TABLE {table} DROP COLUMN {}", identifier(name))]
            }
            SchemaChange::ClearColumn { name } => vec![self.clear_column(name)],
            SchemaChange::RenameColumn { from, to } => {
                let clause = format!("RENAME COLUMN {} TO {}", identifier(from), identifier(to));
                vec![format!("ALTER TABLE {table} {clause}")]
            }
            SchemaChange::AddColumn { column } => self.add_column(*column),
            SchemaChange::ChangeType { column, .. } | SchemaChange::ExtendEnum { column } => {
                self.change_type(*column)
            }
            SchemaChange::DropKey { columns, .. } => {
                let mut sql = format!("ALTER TABLE {table} DROP PRIMARY KEY");
                for name in columns {
                    let definition = self.definition(self.attribute(name)).changed(None, true);
                    sql += &format!(", MODIFY {} {definition}", identifier(name));
                }
                vec![sql]
            }
            SchemaChange::AddKey => {
                let add = format!("ALTER TABLE {table} ADD PRIMARY KEY ({})", key_names(self.plan));
                let emptied = format!("DELETE FROM {table}; {add}");
                vec![add, emptied]
            }
            SchemaChange::DropNotNull { name } => {
                let definition = definition_of(self.attribute(name));
                vec![modify(self.plan, name, &definition, None, true)]
            }
            SchemaChange::AddPendingKey | SchemaChange::Object => {
                unreachable!("the diff makes no such step")
            }
            SchemaChange::AddEnumLabels(_) | SchemaChange::PrepareType { .. } => {
                unreachable!("MySQL has no named types: an enum's labels are part of its column")
            }
        };
        Alteration { change, attempts }
    }

    /// A column with ON UPDATE keeps its value only if the statement sets it.
    fn clear_column(&self, name: &str) -> String {
        let mut assignments = vec![format!("{} = DEFAULT", identifier(name))];
        for column in &self.table.columns {
            if column.changes_itself && column.name != name {
                assignments.push(format!("{0} = {0}", identifier(&column.name)));
            }
        }
        let in_scope = self.plan.target_scope().map_or("TRUE".into(), in_scope);
        format!(
            "UPDATE {} SET {} WHERE {in_scope}",
            qualified(&self.plan.target),
            list(assignments)
        )
    }

    /// Existing rows keep the default that a column was added with.
    fn add_column(&self, column: usize) -> Vec<String> {
        let table = qualified(&self.plan.target);
        let source = &self.plan.written()[column];
        let name = identifier(&source.name);
        let declaration = &self.declarations[column];
        let names = Names::default();
        let objects = objects::Renderer::new(self.plan, self.mapping, &names).ok();
        let clause =
            objects.and_then(|objects| objects.generation_clause(column)).unwrap_or("NULL".into());
        let add = format!("ALTER TABLE {table} ADD {name} {declaration} {clause}");
        let Some(value) = self.plan.added_value(column) else { return vec![add] };
        let mut default =
            literal(&String::from_utf8_lossy(&Codec::new([source]).encode(0, value.as_bytes())));
        if declaration.data_type.needs_bracketed_default() {
            default = format!("({default})");
        }
        let then_alter = then_alter_column(&self.plan.target);
        vec![format!("{add} DEFAULT {default}{then_alter}{name} SET DEFAULT NULL"), add]
    }

    /// The first attempt keeps the column's default and other attributes, and the second drops them
    /// in case the new type cannot have them. The resync rewrites whatever a conversion gets wrong,
    /// so the last attempts keep no value at all.
    fn change_type(&self, column: usize) -> Vec<String> {
        let name = &self.plan.written()[column].name;
        let present_name = self.matched.target_name(column).expect("the column exists");
        let attribute = self.attribute(present_name);
        let new_type = Some(&self.declarations[column]);
        let definition = self.definition(attribute);
        let loses_not_null = self.plan.has_built(ObjectKind::NotNull, present_name)
            && self.plan.attribute(ObjectKind::NotNull, column).is_none();
        let nullable = attribute.nullable || loses_not_null;
        let mut attempts = vec![
            modify(self.plan, name, &definition, new_type, nullable),
            modify(self.plan, name, &definition.bare(), new_type, nullable),
        ];
        attempts.dedup();
        if self.declarations[column].data_type.is_large() {
            // A lookup index is created again afterwards, with the prefix that it then needs.
            for PlainIndex { name, parts } in &self.table.plain_indexes {
                let is_own = name.trim_start_matches('`').starts_with(LookupIndex::PREFIX);
                if is_own && parts.contains(&identifier(&attribute.name)) {
                    let clause = format!(", DROP INDEX {name}");
                    attempts.iter_mut().for_each(|attempt| *attempt += &clause);
                }
            }
        }
        if nullable {
            let table = qualified(&self.plan.target);
            let clear = format!("UPDATE {table} SET {} = NULL", identifier(name));
            for attempt in attempts.clone() {
                attempts.push(format!("{clear}; {attempt}"));
            }
        }
        attempts
    }

    /// A complete table's column gets the source's present attributes again afterwards.
    fn definition(&self, attribute: &Attribute) -> Definition {
        let definition = definition_of(attribute);
        if self.plan.follows_objects() { definition.plain() } else { definition }
    }

    fn attribute(&self, name: &str) -> &Attribute {
        self.table.column(name).expect("the diff names only columns that were observed")
    }
}

/// The column's definition, which is empty until the table's definitions are loaded.
pub fn definition_of(attribute: &Attribute) -> Definition {
    attribute.definition.clone().unwrap_or_default()
}

/// The statement that redefines a column. If `new_type` is `None`, the column keeps its type.
pub fn modify(
    plan: &Plan,
    name: &str,
    definition: &Definition,
    new_type: Option<&Declaration>,
    nullable: bool,
) -> String {
    let changed = match new_type {
        Some(new) => definition.changed(Some((&new.data_type, &new.to_string())), nullable),
        None => definition.changed(None, nullable),
    };
    format!("ALTER TABLE {} MODIFY {} {changed}", qualified(&plan.target), identifier(name))
}

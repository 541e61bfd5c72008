//! Secondary indexes and unique constraints.

use super::renderer::Renderer;
use crate::model::objects::{
    Ddl, Detail, Index, IndexPart, ObjectKind, Rendered, SchemaObject, Timing, UNTRANSLATED,
};
use crate::model::{Kind, Name};
use crate::postgres::sql::{identifier, qualified};

/// A B-tree entry has room for 2,704 bytes, and a character takes up to four.
const MAX_BTREE_CHARS: u32 = 600;

impl Renderer<'_> {
    pub(super) fn index(&self, object: &SchemaObject, index: &Index) -> Rendered {
        if !index.is_valid || (index.partition.is_some() && !self.is_partitioned()) {
            return Ok(None);
        }
        let definition =
            if self.is_native() { self.native_text(object)? } else { self.translate_index(index)? };
        let target = &self.plan.target;
        // On MySQL, an index's name has to be unique only within its table.
        let name = if self.is_native()
            || object.name.contains(&target.name) && object.name != target.name
        {
            self.inventory.names.allocate(target, &object.name)
        } else {
            self.inventory.names.allocate(target, &format!("{}_{}", target.name, object.name))
        };
        let table = qualified(
            &index.partition.as_ref().map_or(target.clone(), |name| self.partition_name(name)),
        );
        let is_online = !self.is_partitioned();
        let drop = format!(
            "DROP INDEX CONCURRENTLY IF EXISTS {}",
            qualified(&Name::new(&target.schema, &name))
        );

        let quoted = identifier(&name);
        let unique = if index.is_unique { "UNIQUE " } else { "" };
        let add_constraint = format!("ALTER TABLE {table} ADD CONSTRAINT {quoted} UNIQUE");
        if !is_online {
            let statement = match &index.constraint {
                Some(options) => {
                    format!("{add_constraint} {} {options}", constraint_columns(&definition))
                }
                None => format!("CREATE {unique}INDEX {quoted} ON {table} {definition}"),
            };
            return Ok(Some(Ddl::new(object, Timing::Exclusive, statement).named(name)));
        }

        // A worker that was stopped may have left an invalid index, or one that is not a constraint yet.
        let mut statements = Vec::new();
        let found = self.observed.and_then(|schema| schema.find(ObjectKind::Index, &name));
        let is_built = found
            .is_some_and(|found| matches!(&found.detail, Detail::Index(index) if index.is_valid));
        if !is_built {
            statements.extend(found.map(|_| drop.clone()));
            statements.push(format!(
                "CREATE {unique}INDEX CONCURRENTLY {quoted} ON {table} {definition}"
            ));
        }
        if let Some(options) = &index.constraint {
            statements
                .push(format!("{add_constraint} USING INDEX {quoted} {options}").trim_end().into());
        }
        let ddl = Ddl::new(object, Timing::Online, String::new()).named(name);
        Ok(Some(Ddl { statements, undo: Some(drop), ..ddl }))
    }

    /// The constraint clause of a new table's primary key, with the source's name for it.
    pub fn key_name(&self) -> Option<String> {
        let object = self.plan.key_index().filter(|_| self.plan.is_complete && self.is_native())?;
        let name = Name::new(&self.plan.target.schema, &object.name);
        let is_free = self.plan.target.name == self.plan.source.name.name
            && !self.inventory.names.is_taken(&name);
        is_free.then(|| format!("CONSTRAINT {} ", identifier(&object.name)))
    }

    fn translate_index(&self, index: &Index) -> Result<String, String> {
        if let Some(method) = &index.method {
            return Err(format!(
                "a {method} index serves queries that have to be rewritten for PostgreSQL"
            ));
        }
        let mut parts = Vec::new();
        for IndexPart { column, prefix, is_descending } in &index.parts {
            let column = column.as_deref().ok_or(UNTRANSLATED)?;
            let name = identifier(column);
            let order = if *is_descending { " DESC" } else { "" };
            parts.push(match prefix {
                Some(length) if index.is_unique => format!("substr({name}, 1, {length}){order}"),
                // Only an index of whole values serves the application's queries.
                Some(_) if self.may_be_long(column) => {
                    if index.parts.len() == 1 {
                        return Ok(format!("USING hash ({name})"));
                    }
                    return Err(format!("it indexes a prefix of column {column}, whose whole values may be too long for an index"));
                }
                _ => format!("{name}{order}"),
            });
        }
        Ok(format!("({})", parts.join(", ")))
    }

    fn may_be_long(&self, column: &str) -> bool {
        self.plan.position(column).is_some_and(|position| {
            match self.plan.written()[position].kind {
                Kind::Text { max_chars: max } | Kind::Bytes { max } => {
                    max.is_none_or(|max| max > MAX_BTREE_CHARS)
                }
                _ => false,
            }
        })
    }
}

/// Turns the definition of a constraint's index into the words after UNIQUE.
fn constraint_columns(definition: &str) -> String {
    let columns = definition.trim_start_matches("USING btree ");
    match columns.strip_suffix(" NULLS NOT DISTINCT") {
        Some(columns) => format!("NULLS NOT DISTINCT {columns}"),
        None => columns.into(),
    }
}

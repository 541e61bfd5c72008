//! Checks and foreign keys.

use super::renderer::Renderer;
use crate::model::objects::{Ddl, Detail, ForeignKey, Rendered, SchemaObject, Sort, Timing};
use crate::model::{Kind, Plan};
use crate::mysql::destination::admission::Declaration;
use crate::mysql::sql::{identifier, list, qualified};

impl Renderer<'_> {
    pub(super) fn check(&self, object: &SchemaObject, is_valid: bool) -> Rendered {
        if !is_valid {
            return Err(
                "it is NOT VALID, and the target would apply it to the existing rows too".into()
            );
        }
        if let Some(column) =
            object.columns.iter().find(|column| !self.is_native() && self.changes_unseen(column))
        {
            return Err(format!(
                "the target allows no check on column {column}, which a counter or a foreign key sets"
            ));
        }
        let name = match &object.domain {
            Some(_) => format!("{}_{}_{}", self.plan.target.name, object.columns[0], object.name),
            None => object.name.clone(),
        };
        // On MariaDB, a check's name has to be unique only within its table.
        let name = if self.mapping.is_mariadb && self.is_native() {
            name
        } else {
            self.names.allocate(&self.plan.target, &name)
        };
        let statement = self.alter(&format!("ADD {}", self.check_clause(object, &name)?));
        Ok(Some(Ddl::new(object, Timing::Exclusive, statement).named(name).inline_if(true)))
    }

    pub(super) fn check_clause(&self, object: &SchemaObject, name: &str) -> Result<String, String> {
        Ok(format!(
            "CONSTRAINT {} CHECK ({})",
            identifier(name),
            self.expression(object, Sort::Boolean)?
        ))
    }

    fn changes_unseen(&self, column: &String) -> bool {
        let objects = self.plan.schema.iter().flat_map(|schema| &schema.objects);
        objects.filter(|object| object.columns.contains(column)).any(|object| {
            match &object.detail {
                Detail::Default(default) => default.is_next_value,
                Detail::ForeignKey(ForeignKey { on_update, on_delete, .. }) => {
                    matches!(on_update.as_deref(), Some("CASCADE" | "SET NULL"))
                        || on_delete.as_deref() == Some("SET NULL")
                }
                _ => false,
            }
        })
    }

    pub(super) fn foreign_key(&self, object: &SchemaObject, key: &ForeignKey) -> Rendered {
        let (parent, referenced) = self.plan.parent_of(object, key, self.plans)?;
        let key = &ForeignKey { referenced, ..key.clone() };
        self.check_reference(object, key, parent)?;
        let name = self.names.allocate(&self.plan.target, &object.name);
        let quoted = |names: &[String]| Vec::from_iter(names.iter().map(|name| identifier(name)));
        let (columns, referenced) = (quoted(&object.columns), quoted(&key.referenced));
        let parent = qualified(&parent.target);
        let mut clause = format!(
            "ADD CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {parent} ({})",
            identifier(&name),
            list(columns.clone()),
            list(referenced.clone()),
        );
        for (event, action) in [("DELETE", &key.on_delete), ("UPDATE", &key.on_update)] {
            if let Some(action) = action {
                clause += &format!(" ON {event} {action}");
            }
        }
        // The session has foreign key checks off, so the server looks at no row. This query finds an orphan.
        let is_set = Vec::from_iter(columns.iter().map(|column| format!("c.{column} IS NOT NULL")));
        let is_equal = Vec::from_iter(
            columns.iter().zip(&referenced).map(|(own, other)| format!("p.{other} = c.{own}")),
        );
        let orphans = format!(
            "SELECT 1 FROM {} AS c WHERE {} AND NOT EXISTS (SELECT 1 FROM {parent} AS p WHERE {}) LIMIT 1",
            qualified(&self.plan.target),
            is_set.join(" AND "),
            is_equal.join(" AND "),
        );
        let ddl = Ddl::new(object, Timing::AtCutover, self.alter(&clause)).named(name);
        Ok(Some(Ddl { validation: Vec::from_iter(key.is_valid.then_some(orphans)), ..ddl }))
    }

    fn check_reference(
        &self,
        object: &SchemaObject,
        key: &ForeignKey,
        parent: &Plan,
    ) -> Result<(), String> {
        let sets_default = [&key.on_delete, &key.on_update]
            .iter()
            .any(|action| action.as_deref() == Some("SET DEFAULT"));
        if key.deferral.is_some() || sets_default || (key.matches_full && key.referenced.len() > 1)
        {
            return Err("InnoDB has no DEFERRABLE, SET DEFAULT or MATCH FULL".into());
        }
        let of_parent = self.mapping.declarations(parent).unwrap_or_default();
        for (own, referenced) in object.columns.iter().zip(&key.referenced) {
            let own_type = self.plan.position(own).map(|column| &self.declarations[column]);
            let referenced_type =
                parent.position(referenced).and_then(|column| of_parent.get(column));
            if !own_type.zip(referenced_type).is_some_and(|(own, other)| can_refer(own, other)) {
                return Err(format!(
                    "InnoDB needs column {own} to have the type of the column that it refers to. Give it that type in tables[].columns"
                ));
            }
        }
        if !self.may_refer {
            return Err("the target's user lacks the REFERENCES privilege. Grant that, and the cutover adds it".into());
        }
        Ok(())
    }
}

fn can_refer(own: &Declaration, parent: &Declaration) -> bool {
    match (own.data_type.kind, parent.data_type.kind) {
        (Kind::Text { .. }, Kind::Text { .. }) => {
            own.collation == parent.collation && !own.data_type.is_large()
        }
        (Kind::Bytes { .. }, Kind::Bytes { .. }) => !own.data_type.is_large(),
        (own, parent) => own == parent,
    }
}

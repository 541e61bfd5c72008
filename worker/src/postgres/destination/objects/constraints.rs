//! Checks and foreign keys.

use super::renderer::Renderer;
use crate::model::Kind;
use crate::model::objects::{
    Ddl, Detail, Dialect, ForeignKey, Names, ObjectKind, Rendered, SchemaObject, Sort, Timing,
};
use crate::postgres::sql::{identifier, join, qualified};

impl Renderer<'_> {
    pub(super) fn check(&self, object: &SchemaObject, is_valid: bool) -> Rendered {
        Ok(Some(self.add_check(object, &self.expression(object, Sort::Boolean)?, is_valid)))
    }

    fn add_check(&self, object: &SchemaObject, condition: &str, is_valid: bool) -> Ddl {
        let name = Names::shortened(&self.plan.target, &object.name);
        let subject = match self.domain_of(object) {
            Some((domain, _)) => format!("DOMAIN {}", qualified(&domain)),
            None => format!("TABLE {}", self.table_name()),
        };
        let statement =
            format!("ALTER {subject} ADD CONSTRAINT {} CHECK ({condition})", identifier(&name));
        if !is_valid {
            return Ddl::new(object, Timing::AtCutover, statement + " NOT VALID").named(name);
        }
        // The target may not know a name in PostgreSQL's own text, and that must not keep the table from
        // being created.
        let is_sure = !self.is_native() || !condition.contains("::") || object.domain.is_some();
        Ddl::new(object, Timing::Exclusive, statement)
            .named(name)
            .inline_if(is_sure && self.is_new(object))
    }

    /// PostgreSQL has no unsigned integers. A key's column needs no check, because its values are given out.
    pub(super) fn unsigned_checks(&self) -> Vec<Ddl> {
        let Some(schema) = self.plan.schema.as_ref().filter(|_| self.plan.is_complete) else {
            return Vec::new();
        };
        let mut checks = Vec::new();
        for (position, column) in self.plan.written().iter().enumerate().skip(self.plan.key_width) {
            let Kind::Integer { signed: false, bits } = column.kind else { continue };
            if let Some((name, Sort::Integer | Sort::Decimal)) = self.column(&column.name)
                && !schema.is_in_foreign_key(&column.name)
                && self.plan.attribute(ObjectKind::Generated, position).is_none()
            {
                let object = SchemaObject {
                    name: format!("{}_unsigned", column.name),
                    ..SchemaObject::of_column(&column.name, Detail::Check { is_valid: true }, "")
                };
                let max = u64::MAX >> (u64::BITS - bits);
                checks.push(self.add_check(&object, &format!("{name} BETWEEN 0 AND {max}"), true));
            }
        }
        checks
    }

    pub(super) fn foreign_key(&self, object: &SchemaObject, key: &ForeignKey) -> Rendered {
        let (parent, referenced) = self.plan.parent_of(object, key, self.plans)?;
        let key = &ForeignKey { referenced, ..key.clone() };
        let of_parent = Renderer::new(parent, self.inventory);
        let ignores_case = |name: &String| {
            parent.position(name).and_then(|column| of_parent.collation_of(column)).is_some()
        };
        if !self.is_native() && key.referenced.iter().any(ignores_case) {
            return Err(
                "the column that it refers to ignores letter case, and its own column does not"
                    .into(),
            );
        }
        let list = |names: &[String]| join(names.iter().map(|name| identifier(name)), ", ");
        let mut clauses = vec![format!(
            "FOREIGN KEY ({}) REFERENCES {} ({})",
            list(&object.columns),
            qualified(&parent.target),
            list(&key.referenced)
        )];
        clauses.extend(key.matches_full.then(|| "MATCH FULL".into()));
        clauses.extend(key.on_update.as_ref().map(|action| format!("ON UPDATE {action}")));
        clauses.extend(key.on_delete.as_ref().map(|action| format!("ON DELETE {action}")));
        clauses.extend(key.deferral.clone());

        let name = Names::shortened(&self.plan.target, &object.name);
        let add = |table: &str| {
            format!(
                "ALTER TABLE {table} ADD CONSTRAINT {} {}",
                identifier(&name),
                clauses.join(" ")
            )
        };
        // A partitioned table cannot have an unchecked key before PostgreSQL 18. Its partitions can, and
        // once theirs are valid, the table takes them over without reading a row.
        let leaves = self.leaves();
        let statements = leaves.iter().map(|leaf| add(leaf) + " NOT VALID").collect();
        let mut validation = Vec::new();
        if key.is_valid {
            let validate =
                |leaf| format!("ALTER TABLE {leaf} VALIDATE CONSTRAINT {}", identifier(&name));
            validation.extend(leaves.iter().map(validate));
            validation.extend(self.is_partitioned().then(|| add(&self.table_name())));
        }
        let ddl = Ddl::new(object, Timing::AtCutover, String::new()).named(name.clone());
        Ok(Some(Ddl { statements, validation, ..ddl }))
    }

    /// The quoted names of the tables that have the rows.
    fn leaves(&self) -> Vec<String> {
        if !self.is_partitioned() {
            return vec![self.table_name()];
        }
        let objects = self
            .observed
            .or(self.plan.schema.as_deref())
            .into_iter()
            .flat_map(|schema| &schema.objects);
        let leaves = objects.filter_map(|object| match &object.detail {
            Detail::Partition(partition) if partition.is_leaf && self.observed.is_some() => {
                Some(partition.name.clone())
            }
            Detail::Partition(partition) if partition.is_leaf => {
                Some(self.partition_name(&partition.name))
            }
            _ => None,
        });
        leaves.map(|name| qualified(&name)).collect()
    }
}

//! Renders one plan's table and objects. From a server of the same flavor, their text is carried as it is.

use std::collections::HashMap;

use crate::model::objects::{
    Ddl, Detail, Dialect, Flavor, Names, ObjectKind, Rendered, SchemaObject, Sort, Timing,
    Translation, UNTRANSLATED, translate,
};
use crate::model::{Checked, Kind, Plan};
use crate::mysql::catalog::Attribute;
use crate::mysql::definition::Definition;
use crate::mysql::destination::admission::Declaration;
use crate::mysql::destination::mapping::{Mapping, TABLE_OPTIONS};
use crate::mysql::objects;
use crate::mysql::sql::{identifier, key_names, list, literal, qualified};

pub struct Renderer<'a> {
    pub(super) plan: &'a Plan,
    pub(super) mapping: &'a Mapping,
    pub(super) names: &'a Names,
    /// The type of each replicated column: the one that it has, or else the one that it will get.
    pub(super) declarations: Vec<Declaration>,
    /// The target table's columns, by their names in lower case. It is empty if the table does not exist.
    pub(super) definitions: HashMap<String, Definition>,
    /// The plans that a foreign key may refer to.
    pub(super) plans: &'a [&'a Plan],
    /// Whether the user may add foreign keys.
    pub(super) may_refer: bool,
}

impl<'a> Renderer<'a> {
    /// For a table or a column that is about to be created.
    pub fn new(plan: &'a Plan, mapping: &'a Mapping, names: &'a Names) -> Checked<Self> {
        let declarations = mapping.declarations(plan)?;
        Ok(Self {
            plan,
            mapping,
            names,
            declarations,
            definitions: HashMap::new(),
            plans: &[],
            may_refer: true,
        })
    }

    pub(super) fn observe(
        &mut self,
        columns: &[Attribute],
        definitions: HashMap<String, Definition>,
    ) {
        for (column, declaration) in self.plan.written().iter().zip(&mut self.declarations) {
            let found = columns
                .iter()
                .find(|found| found.name.to_lowercase() == column.name.to_lowercase());
            if let Some(present) = found.and_then(Declaration::of) {
                *declaration = present;
            }
        }
        self.definitions =
            definitions.into_iter().map(|(name, found)| (name.to_lowercase(), found)).collect();
    }

    pub(super) fn create_table(&self) -> String {
        let plan = self.plan;
        let mut definitions = Vec::from_iter(plan.added_scope().map(|scope| {
            format!("{} {} NOT NULL", identifier(&scope.column), self.mapping.scope_type(scope))
        }));
        for position in plan.table_order() {
            let name = identifier(&plan.written()[position].name);
            definitions.push(format!("{name} {}", self.new_column(position)));
        }
        if !plan.is_keyless() {
            definitions.push(format!("PRIMARY KEY ({})", key_names(plan)));
        }
        let mut options = TABLE_OPTIONS.to_owned();
        if let Some(schema) = plan.schema.as_ref().filter(|_| plan.is_complete) {
            let collation =
                schema.collation.as_ref().filter(|name| self.mapping.has_collation(name));
            if let Some(collation) = collation {
                options = format!("ENGINE = InnoDB COLLATE = {collation}");
            }
            for Ddl { object, name, .. } in
                self.translate().wanted.iter().filter(|ddl| ddl.is_inline)
            {
                match &object.detail {
                    Detail::Check { .. } => {
                        definitions.extend(self.check_clause(object, name).ok())
                    }
                    Detail::Comment if !object.is_attribute() => {
                        options += &format!(" COMMENT = {}", literal(&object.text))
                    }
                    _ => {}
                }
            }
        }
        let create =
            format!("CREATE TABLE {} ({}) {options}", qualified(&plan.target), list(definitions));
        match self.partition_clause() {
            Some(clause) => format!("{create} {clause}"),
            None => create,
        }
    }

    pub(super) fn translate(&self) -> Translation {
        let mut translation = self.plan.translate(|object| self.render(object));
        let supports = self.foreign_key_indexes(&translation.wanted);
        translation.wanted.splice(0..0, supports);
        translation
    }

    fn render(&self, object: &SchemaObject) -> Rendered {
        match &object.detail {
            Detail::Check { is_valid } => self.check(object, *is_valid),
            Detail::Index(index) => self.index(object, index),
            Detail::ForeignKey(key) => self.foreign_key(object, key),
            Detail::Partitioning if self.is_postgres() => {
                Err("partitions are not carried between engines, so the target table is an ordinary one".into())
            }
            Detail::Partitioning => {
                Ok(Some(Ddl::new(object, Timing::BeforeRows, self.alter(&object.text)).inline_if(true)))
            }
            Detail::Partition(_) => Ok(None),
            Detail::OtherConstraint => Err("constraints of this sort are not carried".into()),
            Detail::Comment if !object.is_attribute() => {
                let statement = self.alter(&format!("COMMENT = {}", literal(&object.text)));
                Ok(Some(Ddl::new(object, Timing::Online, statement).inline_if(true)))
            }
            _ => self.attribute(object),
        }
    }

    /// The ways to remove an object of the target table. Partitions are replaced by the source's new ones.
    pub(super) fn removal(&self, object: &SchemaObject) -> Vec<String> {
        let name = identifier(&object.name);
        let clause = match object.kind() {
            ObjectKind::Partitioning => {
                let statement =
                    self.alter(&self.partition_clause().unwrap_or("REMOVE PARTITIONING".into()));
                // The table may still have the rows of a partition that is gone.
                return vec![
                    statement.clone(),
                    format!("DELETE FROM {}; {statement}", qualified(&self.plan.target)),
                ];
            }
            ObjectKind::Generated => format!("DROP COLUMN {name}"),
            ObjectKind::Index => format!("DROP INDEX {name}"),
            _ if object.is_attribute() => format!("MODIFY {name} {}", self.stripped_column(object)),
            ObjectKind::Comment => "COMMENT = ''".into(),
            _ => format!("DROP CONSTRAINT {name}"),
        };
        vec![self.alter(&clause)]
    }

    fn partition_clause(&self) -> Option<String> {
        let object = self.plan.schema.as_ref()?.find(ObjectKind::Partitioning, "")?;
        let is_carried = self.plan.is_complete && !self.is_postgres() && self.plan.holds(object);
        is_carried.then(|| object.text.clone())
    }

    pub(super) fn alter(&self, clause: &str) -> String {
        format!("ALTER TABLE {} {clause}", qualified(&self.plan.target))
    }

    fn flavor(&self) -> Flavor {
        self.plan.schema.as_ref().map_or(Flavor::Postgres, |schema| schema.flavor)
    }

    pub(super) fn is_postgres(&self) -> bool {
        self.flavor() == Flavor::Postgres
    }

    pub(super) fn is_native(&self) -> bool {
        self.flavor() == objects::flavor(self.mapping.is_mariadb)
    }

    /// The object's expression, whose value has to be of this sort.
    pub(super) fn expression(&self, object: &SchemaObject, sort: Sort) -> Result<String, String> {
        if self.is_native() {
            return Ok(object.text.clone());
        }
        translate(object, self.flavor(), sort, self).ok_or(UNTRANSLATED.into())
    }
}

impl Dialect for Renderer<'_> {
    fn column(&self, name: &str) -> Option<(String, Sort)> {
        let position = self.plan.position(name)?;
        let source = &self.plan.written()[position];
        let Declaration { data_type, collation, .. } = &self.declarations[position];
        let is_plain_text =
            ["text", "varchar"].contains(&source.value_type.base().name.name.as_str());
        let sort = match (source.kind, data_type.kind) {
            (Kind::Boolean | Kind::Uuid | Kind::Timestamp { .. } | Kind::Json, _) => {
                Sort::of(source.kind, false)
            }
            _ if data_type.name == "enum" => Sort::Label,
            (_, Kind::Text { .. }) if self.is_postgres() && !is_plain_text => Sort::Opaque,
            (_, kind) if self.is_postgres() => {
                let is_exact = collation.as_ref() == Some(&self.mapping.exact_collation());
                Sort::of(kind, is_exact && !self.ignores_case(position))
            }
            (_, kind) => Sort::of(kind, *collation == source.collation),
        };
        Some((identifier(name), sort))
    }

    fn string(&self, text: &str) -> String {
        literal(text)
    }

    fn timestamp(&self, text: &str, _zoned: bool) -> String {
        literal(text)
    }

    /// PostgreSQL's timestamptz becomes a DATETIME in UTC, whatever a session's time zone is.
    fn now(&self, digits: u32, zoned: bool) -> String {
        if zoned && self.is_postgres() {
            format!("(UTC_TIMESTAMP({digits}))")
        } else {
            format!("CURRENT_TIMESTAMP({digits})")
        }
    }

    /// MySQL's UUIDs can be guessed, which PostgreSQL's cannot.
    fn random_uuid(&self) -> Option<String> {
        (!self.is_postgres()).then(|| "(UUID())".into())
    }

    fn concat(&self, parts: Vec<String>) -> String {
        format!("CONCAT({})", parts.join(", "))
    }

    fn widen(&self, integer: String) -> String {
        integer
    }
}

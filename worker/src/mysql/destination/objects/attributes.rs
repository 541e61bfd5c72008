//! A column's attributes. MySQL changes them only by defining the whole column anew, so all the attributes
//! of one column have the same statement.

use super::renderer::Renderer;
use crate::model::objects::{
    Ddl, DefaultValue, Detail, Dialect, ObjectKind, Rendered, SchemaObject, Sort, Timing,
};
use crate::model::{Kind, Name};
use crate::mysql::sequences;
use crate::mysql::sql::{identifier, literal, qualified};

const AUTO_INCREMENT: &str = "AUTO_INCREMENT";

/// These follow a column's nullability, in this order.
const TRAILING: [ObjectKind; 4] =
    [ObjectKind::Default, ObjectKind::OnUpdate, ObjectKind::Comment, ObjectKind::Options];

impl Renderer<'_> {
    /// All that follows a new table's column's name.
    pub(super) fn new_column(&self, column: usize) -> String {
        let declaration = self.declarations[column].to_string();
        if self.plan.is_complete {
            return self.define(column, declaration, |object| self.is_inline(object));
        }
        format!("{declaration} {}", if column < self.plan.key_width { "NOT NULL" } else { "NULL" })
    }

    /// What follows the type of a complete table's new column, if it is generated.
    pub fn generation_clause(&self, column: usize) -> Option<String> {
        let object =
            self.plan.attribute(ObjectKind::Generated, column).filter(|_| self.plan.is_complete)?;
        self.clause(object).ok()?
    }

    fn define(
        &self,
        column: usize,
        value_type: String,
        is_wanted: impl Fn(&SchemaObject) -> bool,
    ) -> String {
        let clause = |kind| {
            self.clause(self.own_or_inherited(kind, column).filter(|object| is_wanted(object))?)
                .ok()?
        };
        let generation = clause(ObjectKind::Generated);
        let not_null = if column < self.plan.key_width {
            Some("NOT NULL".into())
        } else {
            clause(ObjectKind::NotNull)
        };
        let nullability = not_null.or(generation.is_none().then(|| "NULL".into()));
        let mut parts = vec![value_type];
        parts.extend(generation.into_iter().chain(nullability));
        parts.extend(TRAILING.into_iter().filter_map(clause));
        parts.join(" ")
    }

    /// MySQL has no domains, so a column takes over its domain's attribute unless it has its own.
    fn own_or_inherited(&self, kind: ObjectKind, column: usize) -> Option<&SchemaObject> {
        let name = &self.plan.written()[column].name;
        let mut objects = self.plan.schema.as_ref()?.objects.iter();
        objects.find(|object| {
            object.kind() == kind && object.columns.first() == Some(name) && self.plan.holds(object)
        })
    }

    pub(super) fn attribute(&self, object: &SchemaObject) -> Rendered {
        let name = &object.columns[0];
        let Some(column) = self.plan.position(name) else { return Ok(None) };
        let is_implied = object.kind() == ObjectKind::NotNull && column < self.plan.key_width;
        if is_implied || self.clause(object)?.is_none() {
            return Ok(None);
        }
        if object.kind() == ObjectKind::Generated {
            return Ok(Some(Ddl::at_creation(object)));
        }
        let definition = match self.definitions.get(&name.to_lowercase()) {
            Some(present) => {
                let is_generated = !present.plain().attributes.is_empty();
                self.define(column, present.value_type.clone(), |other| {
                    other.kind() != ObjectKind::Generated || is_generated
                })
            }
            None => self.define(column, self.declarations[column].to_string(), |_| true),
        };
        let mut statements = Vec::new();
        if let Some(default) = self.own_or_inherited(ObjectKind::Default, column)
            && let Some((name, clauses)) = self.shared_sequence(default)
        {
            statements
                .push(format!("CREATE SEQUENCE IF NOT EXISTS {} {clauses}", qualified(&name)));
        }
        statements.push(self.alter(&format!("MODIFY {} {definition}", identifier(name))));
        let ddl = Ddl::new(object, Timing::Exclusive, String::new()).named(name.clone());
        Ok(Some(Ddl { statements, ..ddl }.inline_if(self.is_inline(object))))
    }

    /// AUTO_INCREMENT needs an index that starts with its column, and a sequence has to be created first.
    fn is_inline(&self, object: &SchemaObject) -> bool {
        let Detail::Default(default) = &object.detail else { return true };
        let starts_key =
            self.plan.written_key().first().is_some_and(|column| column.name == object.name);
        default.sequences.is_empty() || (starts_key && self.shared_sequence(object).is_none())
    }

    fn clause(&self, object: &SchemaObject) -> Result<Option<String>, String> {
        let column = self.plan.position(&object.columns[0]).unwrap_or_default();
        let sort = self.column(&object.columns[0]).map_or(Sort::Unknown, |(_, sort)| sort);
        let clause = match &object.detail {
            Detail::NotNull if self.mapping.is_mariadb && self.plan.carried[column].generated => {
                return Err("MariaDB has no NOT NULL for a generated column".into());
            }
            Detail::NotNull => "NOT NULL".into(),
            Detail::Default(default) if default.is_next_value => {
                return Ok(self.next_value(object, default, column));
            }
            Detail::Default(_) => format!("DEFAULT {}", self.default(object, column, sort)?),
            Detail::Generated { .. } if column < self.plan.key_width => {
                return Err("the column is part of the key".into());
            }
            Detail::Generated { is_stored } => {
                let storage = if *is_stored { "STORED" } else { "VIRTUAL" };
                format!("GENERATED ALWAYS AS ({}) {storage}", self.expression(object, sort)?)
            }
            Detail::OnUpdate => format!("ON UPDATE {}", object.text),
            Detail::Comment => format!("COMMENT {}", literal(&object.text)),
            Detail::Options if self.is_native() => object.text.clone(),
            Detail::Options if self.declarations[column].data_type.kind == Kind::Json => {
                return Ok(None);
            }
            Detail::Options => {
                return Err(format!("{} is carried only between servers of one kind", object.text));
            }
            Detail::Collation(_)
                if self.ignores_case(column)
                    && self.declarations[column].collation
                        != self.plan.carried[column].collation =>
            {
                return Err(
                    "the column ignores letter case on the source, and will not on the target"
                        .into(),
                );
            }
            _ => return Ok(None),
        };
        Ok(Some(clause))
    }

    pub(super) fn ignores_case(&self, column: usize) -> bool {
        let collation = self.plan.attribute(ObjectKind::Collation, column);
        collation.is_some_and(
            |object| matches!(&object.detail, Detail::Collation(found) if found.ignores_case),
        )
    }

    fn default(&self, object: &SchemaObject, column: usize, sort: Sort) -> Result<String, String> {
        let value = self.expression(object, sort)?;
        let data_type = &self.declarations[column].data_type;
        let is_large = data_type.needs_bracketed_default();
        let is_call = value.starts_with(char::is_alphabetic)
            && !["TRUE", "FALSE", "NULL", "CURRENT_TIMESTAMP"]
                .iter()
                .any(|word| value.starts_with(word));
        // Any other default has to be an expression in brackets.
        Ok(if !value.starts_with('(') && !self.is_native() && (is_large || is_call) {
            format!("({value})")
        } else {
            value
        })
    }

    /// The cutover warns of a generator that gets nothing here.
    fn next_value(
        &self,
        object: &SchemaObject,
        default: &DefaultValue,
        column: usize,
    ) -> Option<String> {
        if let Some((name, _)) = self.shared_sequence(object) {
            return Some(format!("DEFAULT nextval({})", qualified(&name)));
        }
        let sequence = default.sequences.first()?;
        let is_integer = matches!(self.declarations[column].data_type.kind, Kind::Integer { .. });
        let is_indexed = (column == 0 && self.plan.key_width > 0) || !self.is_postgres();
        (sequence.is_like_auto_increment() && is_integer && is_indexed)
            .then(|| AUTO_INCREMENT.into())
    }

    /// The name and the clauses of the MariaDB sequence that a default needs, where AUTO_INCREMENT will not do.
    fn shared_sequence(&self, object: &SchemaObject) -> Option<(Name, String)> {
        let Detail::Default(default) = &object.detail else { return None };
        let sequence =
            default.sequences.first().filter(|sequence| !sequence.is_like_auto_increment())?;
        let name = Name::new(&self.plan.target.schema, &sequence.name.name);
        (self.mapping.is_mariadb && default.is_next_value)
            .then(|| (name, sequences::clauses(sequence)))
    }

    /// An existing column without this attribute. The others that it loses are added again afterwards.
    pub(super) fn stripped_column(&self, object: &SchemaObject) -> String {
        let present =
            self.definitions.get(&object.name.to_lowercase()).cloned().unwrap_or_default();
        let is_nullable = !present.is_not_null || object.kind() == ObjectKind::NotNull;
        let counts = present.attributes.iter().any(|piece| piece == AUTO_INCREMENT);
        let keeps_counter = counts && !is_nullable && object.kind() != ObjectKind::Default;
        if keeps_counter { present.bare() } else { present.plain() }.changed(None, is_nullable)
    }
}

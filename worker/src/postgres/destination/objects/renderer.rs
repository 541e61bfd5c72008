//! Renders one plan's objects. From PostgreSQL, their text is carried as it is.

use crate::model::objects::{
    Ddl, Detail, Dialect, Flavor, Meaning, ObjectKind, Partition, Rendered, SchemaObject, Sort,
    TableSchema, Timing, Translation, UNTRANSLATED, translate,
};
use crate::model::{Kind, Name, Plan, Shape};
use crate::postgres::catalog::Relation;
use crate::postgres::destination::inventory::Inventory;
use crate::postgres::destination::mapping;
use crate::postgres::kinds;
use crate::postgres::sql::{identifier, literal, qualified};
use crate::postgres::version::RANDOM_UUIDS;

pub struct Renderer<'a> {
    pub plan: &'a Plan,
    pub inventory: &'a Inventory,
    /// The plans that a foreign key may refer to.
    pub plans: &'a [&'a Plan],
    /// The target table and its objects, if it exists.
    pub table: Option<&'a Relation>,
    pub observed: Option<&'a TableSchema>,
    pub has_update_trigger: bool,
}

impl<'a> Renderer<'a> {
    /// For a table or a column that is about to be created.
    pub fn new(plan: &'a Plan, inventory: &'a Inventory) -> Self {
        Self { plan, inventory, plans: &[], table: None, observed: None, has_update_trigger: false }
    }

    pub fn translate(&self) -> Translation {
        let mut translation = self.plan.translate(|object| self.render(object));
        translation.wanted.extend(self.unsigned_checks());
        translation
    }

    fn render(&self, object: &SchemaObject) -> Rendered {
        match &object.detail {
            Detail::NotNull => Ok(Some(self.not_null(object))),
            Detail::Default(default) => self.default(object, default),
            Detail::Generated { is_stored } => self.generated(object, *is_stored),
            Detail::OnUpdate => Ok(self.on_update(object)),
            Detail::Collation(collation) => self.collation(object, collation),
            Detail::Comment => Ok(Some(self.comment(object))),
            Detail::Check { is_valid } => self.check(object, *is_valid),
            Detail::Index(index) => self.index(object, index),
            Detail::ForeignKey(key) => self.foreign_key(object, key),
            Detail::Partitioning => self.partitioning(object),
            Detail::Partition(partition) => Ok(self.partition(object, partition)),
            // MariaDB's JSON is text with this check.
            Detail::Options if object.text.starts_with("CHECK (json_valid(") => Ok(None),
            Detail::Options => Err(format!("PostgreSQL has nothing like {}", object.text)),
            Detail::OtherConstraint => Err("constraints of this sort are not carried".into()),
        }
    }

    /// The statement that removes an object of the target table.
    pub fn removal(&self, object: &SchemaObject) -> Option<String> {
        let name = identifier(&object.name);
        let in_schema = |name: &str| qualified(&Name::new(&self.plan.target.schema, name));
        let table = self.table_name();
        let subject = match &object.domain {
            Some(domain) => format!("ALTER DOMAIN {}", qualified(domain)),
            None if object.is_attribute() => format!("ALTER TABLE {table} ALTER {name}"),
            None => format!("ALTER TABLE {table}"),
        };
        Some(match &object.detail {
            Detail::Partitioning | Detail::Collation(_) => return None,
            Detail::NotNull => format!("{subject} DROP NOT NULL"),
            Detail::Default(default) if default.identity.is_some() => {
                format!("{subject} DROP IDENTITY")
            }
            Detail::Default(_) => format!("{subject} DROP DEFAULT"),
            Detail::Generated { .. } => format!("ALTER TABLE {table} DROP COLUMN {name}"),
            Detail::Comment => format!("COMMENT ON {} IS NULL", self.commented(object)),
            Detail::Partition(partition) => {
                format!("DROP TABLE IF EXISTS {}", qualified(&partition.name))
            }
            Detail::Index(index) => match (&index.constraint, &index.partition) {
                (None, _) => format!("DROP INDEX IF EXISTS {}", in_schema(&object.name)),
                (Some(_), Some(partition)) => {
                    format!("ALTER TABLE {} DROP CONSTRAINT {name}", qualified(partition))
                }
                (Some(_), None) => format!("{subject} DROP CONSTRAINT {name}"),
            },
            _ => format!("{subject} DROP CONSTRAINT IF EXISTS {name}"),
        })
    }

    /// The clause of CREATE TABLE, if the table is created with the source's partitions.
    pub fn partition_clause(&self) -> Option<String> {
        let object = self.plan.schema.as_ref()?.find(ObjectKind::Partitioning, "")?;
        let is_carried =
            self.plan.is_complete && self.plan.holds(object) && self.partitioning(object).is_ok();
        is_carried.then(|| format!("PARTITION BY {}", object.text))
    }

    fn partitioning(&self, object: &SchemaObject) -> Rendered {
        if !self.is_native() {
            return Err("partitions are not carried between engines, so the target table is an ordinary one".into());
        }
        self.require_routines(object)?;
        Ok(Some(Ddl::at_creation(object)))
    }

    fn partition(&self, object: &SchemaObject, partition: &Partition) -> Option<Ddl> {
        if !self.is_partitioned() {
            return None;
        }
        let name = self.partition_name(&partition.name);
        let parent = qualified(&self.partition_name(&partition.parent));
        let statement =
            format!("CREATE TABLE {} PARTITION OF {parent} {}", qualified(&name), object.text);
        // A default partition may still have rows that belong in the new one.
        let last_resort = Some(format!("DELETE FROM {parent}; {statement}"));
        Some(
            Ddl { last_resort, ..Ddl::new(object, Timing::BeforeRows, statement) }
                .named(name.name)
                .inline_if(true),
        )
    }

    pub(super) fn is_partitioned(&self) -> bool {
        self.table.map_or_else(|| self.partition_clause().is_some(), |table| table.kind == b'p')
    }

    /// Every partition goes into its table's schema.
    pub(super) fn partition_name(&self, source: &Name) -> Name {
        let Plan { source: table, target, .. } = self.plan;
        if *source == table.name {
            return target.clone();
        }
        Name::new(&target.schema, self.inventory.names.allocate(target, &source.name))
    }

    pub(super) fn table_name(&self) -> String {
        qualified(&self.plan.target)
    }

    pub(super) fn is_native(&self) -> bool {
        self.flavor() == Flavor::Postgres
    }

    fn flavor(&self) -> Flavor {
        self.plan.schema.as_ref().map_or(Flavor::Postgres, |schema| schema.flavor)
    }

    /// The object's expression, whose value has to be of this sort.
    pub(super) fn expression(&self, object: &SchemaObject, sort: Sort) -> Result<String, String> {
        if self.is_native() {
            return self.native_text(object);
        }
        translate(object, self.flavor(), sort, self).ok_or(UNTRANSLATED.into())
    }

    /// The source's own text for the object. PostgreSQL prints `IN` on a `varchar` in a form that it would
    /// read back with a cast on each element. One more cast, which changes nothing, keeps the definitions equal.
    pub(super) fn native_text(&self, object: &SchemaObject) -> Result<String, String> {
        self.require_routines(object)?;
        let parts = object.text.split('\'').enumerate().map(|(place, part)| {
            let is_in_string = place % 2 == 1;
            if is_in_string {
                return part.to_string();
            }
            part.replace(
                "::character varying])::text[]",
                "::character varying]::varchar[])::text[]",
            )
        });
        Ok(Vec::from_iter(parts).join("'"))
    }

    fn require_routines(&self, object: &SchemaObject) -> Result<(), String> {
        match object.routines.iter().find(|name| !self.inventory.routines.contains(*name)) {
            Some(name) => Err(format!(
                "it uses {name}, which the target lacks. Create that, or its extension, and a running pipeline adds the rest"
            )),
            None => Ok(()),
        }
    }

    /// The sort of an attribute's column.
    pub(super) fn sort_of(&self, object: &SchemaObject) -> Sort {
        self.column(&object.columns[0]).map_or(Sort::Unknown, |(_, sort)| sort)
    }
}

impl Dialect for Renderer<'_> {
    fn column(&self, name: &str) -> Option<(String, Sort)> {
        let position = self.plan.position(name)?;
        let attribute = self.table.and_then(|table| table.attribute(name));
        let is_insensitive = match attribute {
            Some(attribute) => !attribute.deterministic,
            None => self.collation_of(position).is_some(),
        };
        let compares_alike =
            is_insensitive == self.plan.attribute(ObjectKind::Collation, position).is_some();
        let chosen = self.inventory.chosen_types.get(self.plan, position).ok().flatten();
        let sort = match (
            attribute.map(|attribute| &*attribute.value_type).or(chosen),
            self.plan.meaning(position),
        ) {
            (Some(known), _) if matches!(known.base().shape, Shape::Enum(_)) => Sort::Label,
            (Some(known), _) => Sort::of(
                kinds::stored_unchanged(known).unwrap_or(Kind::Bytes { max: None }),
                compares_alike,
            ),
            (None, Some(Meaning::Enum(_))) if mapping::enum_type(self.plan, position).is_some() => {
                Sort::Label
            }
            (None, _) => Sort::of(mapping::natural_kind(self.plan, position), compares_alike),
        };
        Some((identifier(name), sort))
    }

    fn string(&self, text: &str) -> String {
        literal(text)
    }

    fn timestamp(&self, text: &str, zoned: bool) -> String {
        literal(&format!("{text}{}", if zoned { "+00" } else { "" }))
    }

    /// MySQL cuts off the digits that a column lacks, where PostgreSQL would round up into the future.
    fn now(&self, digits: u32, _zoned: bool) -> String {
        if digits == 0 { "date_trunc('second', now())".into() } else { "now()".into() }
    }

    fn random_uuid(&self) -> Option<String> {
        (self.inventory.version >= RANDOM_UUIDS).then(|| "gen_random_uuid()".into())
    }

    fn concat(&self, parts: Vec<String>) -> String {
        format!("({})", parts.join(" || "))
    }

    fn widen(&self, integer: String) -> String {
        format!("({integer} * 1::bigint)")
    }
}

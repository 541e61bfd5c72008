//! The schemas and types that the target has already, and where its user may create more.

use std::collections::{HashMap, HashSet};

use penstock_crds::Reason;
use tokio_postgres::Row;

use super::connection::Target;
use super::fit::{Fit, fit};
use super::mapping::{self, ChosenTypes};
use crate::model::objects::Names;
use crate::model::{MoneyLocale, Name, Plan, Result, Shape, Side, ValueType};
use crate::postgres::catalog::{self, Table};
use crate::postgres::connect::Session;
use crate::postgres::sql::{DIALECT, identifier};
use crate::postgres::types::Types;

/// An index or a partition belongs to its table.
const RELATIONS: &str = "
    SELECT nspname::text, c.relname::text, owner.relname::text AS owner
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN pg_index ON indexrelid = c.oid
    JOIN pg_class owner ON owner.oid = coalesce(pg_partition_root(coalesce(indrelid, c.oid)), indrelid, c.oid)
    WHERE nspname = ANY ($1)";

const ROUTINES: &str = "SELECT proname::text FROM pg_proc WHERE proname = ANY ($1)
                        UNION SELECT opcname::text FROM pg_opclass WHERE opcname = ANY ($1)";

const COLLATIONS: &str = "
    SELECT nspname::text, collname::text FROM pg_collation JOIN pg_namespace n ON n.oid = collnamespace
    WHERE nspname <> 'pg_catalog' OR collname = ANY ($1) OR (collname = 'und-x-icu' AND getdatabaseencoding() = 'UTF8')";

pub struct Inventory {
    /// The user's name and the database's name, quoted.
    user: String,
    database: String,
    may_create_schemas: bool,
    /// Each schema, and whether the user may create objects in it.
    schemas: HashMap<String, bool>,
    /// The target's types, in any schema, that have the same name as a type that the plans use.
    types: Vec<ValueType>,
    /// For each user-defined type of the source, the types that existing target tables use for it.
    counterparts: HashMap<Name, Vec<Name>>,
    /// The types that the plans use, if the source is PostgreSQL.
    source_types: HashSet<Name>,
    money_locale: Option<MoneyLocale>,
    pub chosen_types: ChosenTypes,
    pub version: i32,
    /// The relations in the target schemas. This and the rest are read only if a plan has a schema.
    pub names: Names,
    /// Those of the source's functions and operator classes that the target has, by their bare names.
    pub routines: HashSet<String>,
    /// The collations that are not built in, and the built-in ones that the source uses.
    pub collations: HashSet<Name>,
    pub has_icu: bool,
    /// The enums that existing columns of another engine's tables have, by table and column.
    column_enums: HashMap<(Name, String), ValueType>,
}

impl Inventory {
    pub async fn load(target: &Target, plans: &[&Plan]) -> Result<Self> {
        let session = &target.session;
        let mut source_types = HashSet::new();
        for plan in plans.iter().filter(|plan| plan.source.dialect == DIALECT) {
            for column in plan.written() {
                collect_type_names(&column.value_type, &mut source_types);
            }
        }
        for plan in plans {
            let enums = (0..plan.width).filter_map(|position| mapping::enum_type(plan, position));
            source_types.extend(enums.map(|value_type| value_type.name));
        }
        let types = load_types_named_like(session, &source_types).await?;
        let sql = "SELECT has_database_privilege(current_database(), 'CREATE')";
        let may_create_schemas = session.once(sql).await?.get(0);
        let mut inventory = Self {
            user: identifier(target.server.user()),
            database: identifier(target.server.database()),
            may_create_schemas,
            schemas: load_schemas(session).await?,
            types,
            counterparts: HashMap::new(),
            source_types,
            money_locale: target.server.money_locale.clone(),
            chosen_types: ChosenTypes::load(session, plans).await?,
            version: target.server.version,
            names: Names::default(),
            routines: HashSet::new(),
            collations: HashSet::new(),
            has_icu: false,
            column_enums: HashMap::new(),
        };
        if plans.iter().any(|plan| plan.schema.is_some()) {
            inventory.load_for_objects(session, plans).await?;
        }
        Ok(inventory)
    }

    async fn load_for_objects(&mut self, session: &Session, plans: &[&Plan]) -> Result<()> {
        let mut schemas = HashSet::new();
        let mut routines = HashSet::new();
        let mut collations = HashSet::new();
        for plan in plans {
            schemas.insert(&plan.target.schema);
            let objects = plan.schema.iter().flat_map(|schema| &schema.objects);
            routines.extend(objects.flat_map(|object| &object.routines));
            collations.extend(
                plan.carried.iter().filter_map(|column| Some(&column.collation.as_ref()?.name)),
            );
        }
        let [schemas, routines, collations] = [schemas, routines, collations].map(Vec::from_iter);
        let name = |row: &Row| Name { schema: row.get(0), name: row.get(1) };

        let rows = session.rows(RELATIONS, &[&schemas]).await?;
        self.names = Names::new(rows.iter().map(|row| (name(row), row.get("owner"))));
        let rows = session.rows(ROUTINES, &[&routines]).await?;
        self.routines = rows.iter().map(|row| row.get(0)).collect();
        let rows = session.rows(COLLATIONS, &[&collations]).await?;
        self.collations = rows.iter().map(name).collect();
        self.has_icu = self.collations.contains(&Name::new("pg_catalog", "und-x-icu"));
        Ok(())
    }

    /// The enum for a column of another engine's table. It keeps its name when its column is renamed.
    pub fn enum_type(
        &self,
        plan: &Plan,
        position: usize,
    ) -> Option<(ValueType, Option<&ValueType>)> {
        let mut wanted = mapping::enum_type(plan, position)?;
        let in_use =
            self.column_enums.get(&(plan.target.clone(), plan.written()[position].name.clone()));
        if let Some(existing) = in_use {
            wanted.name = existing.name.clone();
        }
        let existing = in_use.or(self.type_named(&wanted.name));
        Some((wanted, existing))
    }

    pub async fn load_with_tables(target: &Target, plans: &[&Plan]) -> Result<Self> {
        let names: Vec<&Name> = plans.iter().map(|plan| &plan.target).collect();
        let (mut inventory, tables) =
            tokio::try_join!(Self::load(target, plans), catalog::tables(&target.session, &names))?;
        inventory.note_types_in_use(plans, &tables);
        Ok(inventory)
    }

    /// Notes the types that the plans' existing tables use. A new column has to use the same type,
    /// or a join between the old column and the new one would fail.
    pub fn note_types_in_use(&mut self, plans: &[&Plan], tables: &[Option<Table>]) {
        for (plan, table) in plans.iter().zip(tables) {
            let Some(table) = table else { continue };
            if plan.is_history() {
                continue;
            }
            for column in plan.written() {
                if let Some(attribute) = table.relation.attribute(&column.name) {
                    self.note_counterpart(&column.value_type, &attribute.value_type);
                    if let Shape::Enum(_) = attribute.value_type.shape {
                        let place = (plan.target.clone(), column.name.clone());
                        self.column_enums.insert(place, ValueType::clone(&attribute.value_type));
                    }
                }
            }
        }
    }

    fn note_counterpart(&mut self, source: &ValueType, target: &ValueType) {
        match (&source.shape, &target.shape) {
            (Shape::Array(source), Shape::Array(target)) => {
                return self.note_counterpart(source, target);
            }
            (Shape::Domain(source), Shape::Domain(target)) => self.note_counterpart(source, target),
            (Shape::Composite(source), Shape::Composite(target)) => {
                for ((_, source), (_, target)) in source.iter().zip(target) {
                    self.note_counterpart(source, target);
                }
            }
            (Shape::Enum(_), Shape::Enum(_)) => {}
            _ => return,
        }
        let known = self.counterparts.entry(source.name.clone()).or_default();
        if target.name.name == source.name.name && !known.contains(&target.name) {
            known.push(target.name.clone());
        }
    }

    /// A `money` value counts its locale's smallest coin, so both sides need the same locale.
    pub fn check_money(&self, plan: &Plan, position: usize, target_type: &ValueType) -> Result<()> {
        let source = plan.source.money_locale.as_ref();
        let target = self.money_locale.as_ref();
        let prints_alike =
            source.map(|locale| &locale.sample) == target.map(|locale| &locale.sample);
        if prints_alike || !target_type.contains("money") {
            return Ok(());
        }
        let column = format!("column {} of {}", plan.written()[position].name, plan.source.name);
        let detail = format!(
            "a money value would mean another amount on the target, because lc_monetary is {} on the source and {} on the target",
            locale_name(source),
            locale_name(target)
        );
        Err(Reason::TargetIncompatible.at(column, detail).fix(
            "Set type: text for the column in tables[].columns, or give the target database the source's lc_monetary.",
        ))
    }

    /// Fails unless the user can create objects in `schema`. If the schema does not exist yet,
    /// returns the statement that creates it.
    pub fn prepare_schema(&self, schema: &str) -> Result<Option<String>> {
        let Self { user, database, .. } = self;
        let name = identifier(schema);
        let refuse = |detail: &str, sql: String| {
            Err(Reason::MissingPrivilege
                .at(format!("target schema {schema}"), format!("user {user} {detail}"))
                .fix_sql(Side::Target, sql))
        };
        match self.schemas.get(schema) {
            Some(true) => Ok(None),
            Some(false) => refuse(
                "may not create tables in this schema",
                format!("GRANT USAGE, CREATE ON SCHEMA {name} TO {user};"),
            ),
            None if self.may_create_schemas => {
                Ok(Some(format!("CREATE SCHEMA IF NOT EXISTS {name}")))
            }
            None => refuse(
                "may not create this schema, which does not exist yet",
                format!("CREATE SCHEMA {name} AUTHORIZATION {user}; -- in database {database}"),
            ),
        }
    }

    /// The name that a source type has or will have on the target, and the type if it exists.
    ///
    /// If a table keeps its schema, its types keep theirs, so that tables in several schemas share
    /// them as they do on the source. Otherwise a type goes beside the table, in the table's schema.
    pub fn locate_type(&self, wanted: &ValueType, plan: &Plan) -> (Name, Option<&ValueType>) {
        let beside_table = Name::new(&plan.target.schema, &wanted.name.name);
        let in_use = self.counterparts.get(&wanted.name).map_or(&[][..], Vec::as_slice);
        let name = if in_use.contains(&beside_table) {
            beside_table
        } else if let Some(first) = in_use.first() {
            first.clone()
        } else if self.keeps_its_schema(wanted, plan, &beside_table) {
            wanted.name.clone()
        } else {
            beside_table
        };
        let existing = self.type_named(&name);
        (name, existing)
    }

    fn keeps_its_schema(&self, wanted: &ValueType, plan: &Plan, beside_table: &Name) -> bool {
        // A type that exists beside the table wins, unless it stands for another source type.
        if self.type_named(beside_table).is_some() && !self.source_types.contains(beside_table) {
            return false;
        }
        match self.type_named(&wanted.name) {
            Some(existing) => fit(wanted, existing) == Fit::Same,
            None => {
                plan.target.schema == plan.source.name.schema
                    && self.prepare_schema(&wanted.name.schema).is_ok()
            }
        }
    }

    fn type_named(&self, name: &Name) -> Option<&ValueType> {
        self.types.iter().find(|existing| existing.name == *name)
    }

    /// An extension may be installed in any schema, so a base type is found by its bare name.
    pub fn base_type(&self, bare_name: &str) -> Option<&ValueType> {
        self.types.iter().find(|existing| {
            existing.name.name == bare_name && matches!(existing.shape, Shape::Base { .. })
        })
    }
}

fn locale_name(locale: Option<&MoneyLocale>) -> &str {
    locale.map_or("a locale with two decimals", |locale| &locale.name)
}

async fn load_types_named_like(session: &Session, names: &HashSet<Name>) -> Result<Vec<ValueType>> {
    let bare_names: Vec<&String> = names.iter().map(|name| &name.name).collect();
    let sql = "SELECT oid FROM pg_type WHERE typname = ANY ($1) ORDER BY 1";
    let rows = session.rows(sql, &[&bare_names]).await?;
    let keys = rows.iter().map(|row| (row.get("oid"), -1));
    let types = Types::load(session, keys.clone()).await?;
    Ok(keys.filter_map(|key| types.get(key)).collect())
}

async fn load_schemas(session: &Session) -> Result<HashMap<String, bool>> {
    let sql = "SELECT nspname, (has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')) IS TRUE AS may_create
               FROM pg_namespace";
    let rows = session.rows(sql, &[]).await?;
    Ok(rows.iter().map(|row| (row.get("nspname"), row.get("may_create"))).collect())
}

/// Collects the name of a type, and the names of the types that it is made of.
fn collect_type_names(value_type: &ValueType, names: &mut HashSet<Name>) {
    names.insert(value_type.name.clone());
    match &value_type.shape {
        Shape::Domain(inner) | Shape::Array(inner) => collect_type_names(inner, names),
        Shape::Composite(fields) => {
            for (_, field_type) in fields {
                collect_type_names(field_type, names);
            }
        }
        Shape::Base { .. } | Shape::Enum(_) => {}
    }
}

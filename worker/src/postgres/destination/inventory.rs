//! The schemas and types that the target has already, and where its user may create more.

use std::collections::{HashMap, HashSet};

use penstock_crds::Reason;

use super::connection::Target;
use super::fit::{Fit, fit};
use super::mapping::ChosenTypes;
use crate::model::{MoneyLocale, Name, Plan, Result, Shape, Side, ValueType};
use crate::postgres::catalog::{self, Table};
use crate::postgres::connect::Session;
use crate::postgres::sql::{DIALECT, identifier};
use crate::postgres::types::Types;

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
        let types = load_types_named_like(session, &source_types).await?;
        let sql = "SELECT has_database_privilege(current_database(), 'CREATE')";
        let may_create_schemas = session.once(sql).await?.get(0);
        Ok(Self {
            user: identifier(target.server.user()),
            database: identifier(target.server.database()),
            may_create_schemas,
            schemas: load_schemas(session).await?,
            types,
            counterparts: HashMap::new(),
            source_types,
            money_locale: target.server.money_locale.clone(),
            chosen_types: ChosenTypes::load(session, plans).await?,
        })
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
    let sql = "SELECT nspname, has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE') AS may_create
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

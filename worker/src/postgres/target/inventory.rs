//! What the target has already, and so what a new table or column needs: schemas, enums, domains and
//! composite types.

use std::collections::{HashMap, HashSet};

use penstock_crds::Reason;

use super::fit::{Fit, fit};
use super::mapping::{self, Chosen};
use super::{Target, alter, history};
use crate::model::{Checked, MoneyLocale, Name, Plan, Problems, Result, Shape, Side, ValueType};
use crate::postgres::DIALECT;
use crate::postgres::catalog::{self, Table};
use crate::postgres::sql::{identifier, join, literal, names, qualified};
use crate::postgres::types::Types;

/// The server cuts a longer name short without an error.
const MAX_NAME_BYTES: usize = 63;

const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// What the target has already, and what its user may add.
pub struct Inventory {
    user: String,
    database: String,
    may_create_schemas: bool,
    /// Whether the user may create in each schema.
    schemas: HashMap<String, bool>,
    /// The types that have the bare name of one that the plans use.
    types: Vec<ValueType>,
    /// The source's own types, each with those that the pipeline's tables have in its place.
    counterparts: HashMap<Name, Vec<Name>>,
    source_types: HashSet<Name>,
    money_locale: Option<MoneyLocale>,
    pub chosen: Chosen,
}

impl Inventory {
    pub async fn load(target: &Target, plans: &[&Plan]) -> Result<Self> {
        let session = &target.session;
        let mut source_types = HashSet::new();
        plans
            .iter()
            .filter(|plan| plan.source.dialect == DIALECT)
            .flat_map(|plan| plan.written())
            .for_each(|column| type_names(&column.value_type, &mut source_types));
        let wanted = Vec::from_iter(source_types.iter().map(|name| &name.name));
        let found = session
            .rows("SELECT oid FROM pg_type WHERE typname = ANY ($1) ORDER BY 1", &[&wanted])
            .await?;
        let keys = found.iter().map(|row| (row.get(0), -1));
        let types = Types::load(session, keys.clone()).await?;

        let sql = "SELECT nspname, has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE') FROM pg_namespace";
        Ok(Self {
            user: identifier(target.server.user()),
            database: identifier(target.server.database()),
            may_create_schemas: session
                .once("SELECT has_database_privilege(current_database(), 'CREATE')")
                .await?
                .get(0),
            schemas: session
                .rows(sql, &[])
                .await?
                .iter()
                .map(|row| (row.get(0), row.get(1)))
                .collect(),
            types: keys.filter_map(|key| types.get(key)).collect(),
            counterparts: HashMap::new(),
            source_types,
            money_locale: target.server.money_locale.clone(),
            chosen: Chosen::load(session, plans).await?,
        })
    }

    pub async fn load_with_tables(target: &Target, plans: &[&Plan]) -> Result<Self> {
        let names = Vec::from_iter(plans.iter().map(|plan| &plan.target));
        let (mut inventory, tables) =
            tokio::try_join!(Self::load(target, plans), catalog::tables(&target.session, &names))?;
        inventory.learn(plans, &tables);
        Ok(inventory)
    }

    /// Notes the types of the plans' existing tables. A new column has to use the same, or a join
    /// between the two would fail.
    pub fn learn(&mut self, plans: &[&Plan], tables: &[Option<Table>]) {
        for (plan, table) in plans.iter().zip(tables) {
            let Some(table) = table.as_ref().filter(|_| plan.history.is_none()) else { continue };
            for column in plan.written() {
                if let Some(held) = table.relation.attribute(&column.name) {
                    self.pair(&column.value_type, &held.value_type);
                }
            }
        }
    }

    fn pair(&mut self, wanted: &ValueType, held: &ValueType) {
        match (&wanted.shape, &held.shape) {
            (Shape::Array(wanted), Shape::Array(held)) => return self.pair(wanted, held),
            (Shape::Domain(wanted), Shape::Domain(held)) => self.pair(wanted, held),
            (Shape::Composite(wanted), Shape::Composite(held)) => {
                wanted.iter().zip(held).for_each(|(wanted, held)| self.pair(&wanted.1, &held.1))
            }
            (Shape::Enum(_), Shape::Enum(_)) => {}
            _ => return,
        }
        let known = self.counterparts.entry(wanted.name.clone()).or_default();
        if held.name.name == wanted.name.name && !known.contains(&held.name) {
            known.push(held.name.clone());
        }
    }

    /// A `money` value is a count of its locale's smallest coin, so both sides need the same.
    pub fn check_money(&self, plan: &Plan, at: usize, held: &ValueType) -> Result<()> {
        let [from, to] = [&plan.source.money_locale, &self.money_locale].map(Option::as_ref);
        if !held.contains("money") || from.map(|one| &one.sample) == to.map(|one| &one.sample) {
            return Ok(());
        }
        let [from, to] = [from, to].map(|one| one.map_or("one with two decimals", |one| &one.name));
        let column = format!("column {} of {}", plan.written()[at].name, plan.source.name);
        let detail = format!(
            "money means another amount on the target, whose lc_monetary is {to}, where the source's is {from}"
        );
        Err(Reason::TargetIncompatible.at(column, detail).fix(
            "Give the column type: text in tables[].columns, or give the target database the source's lc_monetary.",
        ))
    }

    /// Fails unless objects can be created in `schema`. Returns the statement that makes it, if any.
    pub fn creating_in(&self, schema: &str) -> Result<Option<String>> {
        let (Self { user, database, .. }, name) = (self, identifier(schema));
        let refuse = |detail: &str, sql: String| {
            Err(Reason::MissingPrivilege
                .at(format!("target schema {schema}"), format!("user {user} {detail}"))
                .fix_sql(Side::Target, sql))
        };
        match self.schemas.get(schema) {
            Some(true) => Ok(None),
            Some(false) => refuse(
                "may not create tables in it",
                format!("GRANT USAGE, CREATE ON SCHEMA {name} TO {user};"),
            ),
            None if self.may_create_schemas => {
                Ok(Some(format!("CREATE SCHEMA IF NOT EXISTS {name}")))
            }
            None => refuse(
                "may not create it",
                format!("CREATE SCHEMA {name} AUTHORIZATION {user}; -- in database {database}"),
            ),
        }
    }

    /// The statements that create the plan's table, or why it cannot be created.
    pub fn statements(&self, plan: &Plan) -> Checked<Vec<String>> {
        let (table, mut problems) = (&plan.target, Problems::default());
        if table.name.len().max(table.schema.len()) > MAX_NAME_BYTES {
            let problem =
                Reason::InvalidSpec.at(table, format!("a name may have {MAX_NAME_BYTES} bytes"));
            problems.push(problem.fix("Choose a shorter name."));
        }
        let mut statements =
            Vec::from_iter(problems.note(self.creating_in(&table.schema)).flatten());
        if plan.history.is_some() {
            statements.push(history::create(plan));
            return problems.or(statements);
        }
        let mut definitions = Vec::new();
        for at in plan.table_order() {
            let declaration =
                problems.note(self.declare_column(plan, at, &mut statements)).unwrap_or_default();
            definitions.push(format!("{} {declaration}", identifier(&plan.written()[at].name)));
        }
        definitions
            .extend((!plan.is_keyless()).then(|| format!("PRIMARY KEY ({})", names(plan.key()))));
        statements.push(format!("CREATE TABLE {} ({})", qualified(table), join(definitions, ", ")));
        problems.or(statements)
    }

    /// The type for a replicated column. `statements` gains those that have to run first.
    pub fn declare_column(
        &self,
        plan: &Plan,
        at: usize,
        statements: &mut Vec<String>,
    ) -> Result<String> {
        let column = &plan.written()[at];
        if column.name.len() > MAX_NAME_BYTES || SYSTEM_COLUMNS.contains(&column.name.as_str()) {
            return Err(Reason::TargetIncompatible
                .at(
                    format!("column {} of {}", column.name, plan.source.name),
                    "PostgreSQL allows a name 63 bytes, and keeps some for its system columns",
                )
                .fix("Leave it out with excludeColumns."));
        }
        let chosen = self.chosen.get(plan, at)?;
        self.check_money(plan, at, chosen.unwrap_or(&column.value_type))?;
        match chosen {
            Some(chosen) => Ok(chosen.declaration.clone()),
            None if plan.source.dialect != DIALECT => Ok(mapping::declaration(plan, at)),
            None => self.declare(&column.value_type, plan, statements),
        }
    }

    /// The type that stands for `wanted` on the target, or else the name to create it under.
    ///
    /// A table that keeps its schema has its types keep theirs, so that tables in several schemas
    /// share them as they do on the source. Otherwise a type is created beside the table.
    fn place(&self, wanted: &ValueType, plan: &Plan) -> (Name, Option<&ValueType>) {
        let named = |name: &Name| self.types.iter().find(|found| found.name == *name);
        let beside = Name::new(&plan.target.schema, &wanted.name.name);
        let counterparts = self.counterparts.get(&wanted.name).map_or(&[][..], Vec::as_slice);
        if let Some(name) =
            counterparts.iter().find(|name| **name == beside).or(counterparts.first())
        {
            return (name.clone(), named(name));
        }
        let at_home = named(&wanted.name);
        let fits_at_home = at_home.is_some_and(|found| fit(wanted, found) == Fit::Same);
        let may_go_home = at_home.is_none()
            && plan.target.schema == plan.source.name.schema
            && self.creating_in(&wanted.name.schema).is_ok();
        let is_anothers = self.source_types.contains(&beside);
        if (fits_at_home || may_go_home) && (is_anothers || named(&beside).is_none()) {
            return (wanted.name.clone(), at_home);
        }
        let existing = named(&beside);
        (beside, existing)
    }

    /// How to declare the type on the target.
    fn declare(
        &self,
        wanted: &ValueType,
        plan: &Plan,
        statements: &mut Vec<String>,
    ) -> Result<String> {
        let (name, existing) = self.place(wanted, plan);
        let quoted = qualified(&name);
        let definition = match (&wanted.shape, existing) {
            (Shape::Array(element), _) => {
                return Ok(format!("{}[]", self.declare(element, plan, statements)?));
            }
            (Shape::Base { .. }, _) => return self.declare_base(wanted),
            (_, Some(existing)) if fit(wanted, existing) == Fit::Same => return Ok(quoted),
            (Shape::Enum(_), Some(existing @ ValueType { shape: Shape::Enum(_), .. })) => {
                join(alter::add_labels(wanted, existing), "; ")
            }
            (_, Some(_)) => {
                let detail = format!("it differs from the source's {}", wanted.name);
                let problem = Reason::TargetIncompatible.at(format!("target type {name}"), detail);
                return Err(problem.fix("Alter it to match, or drop it so that it is created."));
            }
            (Shape::Enum(labels), None) => {
                let labels = join(labels.iter().map(|label| literal(label)), ", ");
                format!("CREATE TYPE {quoted} AS ENUM ({labels})")
            }
            (Shape::Domain(base), None) => {
                format!("CREATE DOMAIN {quoted} AS {}", self.declare(base, plan, statements)?)
            }
            (Shape::Composite(fields), None) => {
                let field = |(name, field): &(String, ValueType)| {
                    Ok(format!("{} {}", identifier(name), self.declare(field, plan, statements)?))
                };
                let fields = fields.iter().map(field).collect::<Result<Vec<_>>>()?;
                format!("CREATE TYPE {quoted} AS ({})", join(fields, ", "))
            }
        };
        let schema = self.creating_in(&name.schema).ok().flatten();
        for statement in schema.into_iter().chain([definition]) {
            if !statements.contains(&statement) {
                statements.push(statement);
            }
        }
        Ok(quoted)
    }

    /// An extension may be installed in any schema, so its type is found by its bare name.
    fn declare_base(&self, wanted: &ValueType) -> Result<String> {
        let is_it = |found: &&ValueType| {
            found.name.name == wanted.name.name && matches!(found.shape, Shape::Base { .. })
        };
        match self.types.iter().find(is_it) {
            Some(_) if wanted.name.schema == "pg_catalog" && wanted.modifier >= 0 => {
                Ok(wanted.declaration.clone())
            }
            Some(found) => {
                let modifier = wanted.declaration.rfind('(').filter(|_| wanted.modifier >= 0);
                Ok(format!(
                    "{}{}",
                    qualified(&found.name),
                    modifier.map_or("", |at| &wanted.declaration[at..])
                ))
            }
            None => Err(Reason::TargetIncompatible
                .at(format!("type {}", wanted.name), "the target lacks it")
                .fix("Run CREATE EXTENSION, or CREATE TYPE, for it on the target, or exclude its columns.")),
        }
    }
}

fn type_names(value_type: &ValueType, names: &mut HashSet<Name>) {
    names.insert(value_type.name.clone());
    match &value_type.shape {
        Shape::Domain(inner) | Shape::Array(inner) => type_names(inner, names),
        Shape::Composite(fields) => fields.iter().for_each(|(_, field)| type_names(field, names)),
        Shape::Base { .. } | Shape::Enum(_) => {}
    }
}

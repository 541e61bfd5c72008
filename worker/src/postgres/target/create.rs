//! Creates a missing table, with the schemas, enums, domains and composite types that it needs.

use std::collections::HashMap;

use penstock_crds::Reason;

use super::fit::{Fit, fit};
use super::mapping::{self, Chosen};
use super::{Target, alter, history};
use crate::model::{Name, Plan, Result, Shape, ValueType};
use crate::postgres::DIALECT;
use crate::postgres::connect::Session;
use crate::postgres::sql::{identifier, join, literal, names, qualified};
use crate::postgres::types::Types;

/// The server cuts a longer name short without an error.
const MAX_NAME_BYTES: usize = 63;

const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// Runs DDL in one transaction. Two pipelines that need the same schema or control table take turns.
pub async fn run(session: &Session, statements: Vec<String>) -> Result<()> {
    session
        .batch(&format!(
            "SELECT pg_advisory_xact_lock(hashtext('penstock')); {}",
            join(statements, "; ")
        ))
        .await
}

/// What the target has already, and what its user may add.
pub struct Inventory {
    user: String,
    database: String,
    may_create_schemas: bool,
    /// Whether the user may create in each schema.
    schemas: HashMap<String, bool>,
    /// The types that have the bare name of one that the plans use.
    types: Vec<ValueType>,
    pub chosen: Chosen,
}

impl Inventory {
    pub async fn load(target: &Target, plans: &[&Plan]) -> Result<Self> {
        let session = &target.session;
        let mut wanted = Vec::new();
        plans
            .iter()
            .filter(|plan| plan.source.dialect == DIALECT)
            .flat_map(|plan| plan.written())
            .for_each(|column| type_names(&column.value_type, &mut wanted));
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
            chosen: Chosen::load(session, plans).await?,
        })
    }

    /// Fails unless objects can be created in `schema`. Returns the statement that makes it, if any.
    pub fn creating_in(&self, schema: &str) -> Result<Option<String>> {
        let (Self { user, database, .. }, name) = (self, identifier(schema));
        let refuse = |detail: &str, fix| {
            Err(Reason::MissingPrivilege
                .at(format!("target schema {schema}"), format!("user {user} {detail}"))
                .fix(fix))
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
                format!("CREATE SCHEMA {name} AUTHORIZATION {user}; in database {database}."),
            ),
        }
    }

    /// The statements that create the plan's table, or why it cannot be created.
    pub fn statements(&self, plan: &Plan) -> Result<Vec<String>> {
        let table = &plan.target;
        if table.name.len().max(table.schema.len()) > MAX_NAME_BYTES {
            return Err(Reason::InvalidSpec
                .at(table, format!("a name may have {MAX_NAME_BYTES} bytes"))
                .fix("Choose a shorter name."));
        }
        let mut statements = Vec::from_iter(self.creating_in(&table.schema)?);
        if plan.history.is_some() {
            statements.push(history::create(plan));
            return Ok(statements);
        }
        let mut definitions = Vec::new();
        for at in plan.table_order() {
            let declaration = self.declare_column(plan, at, &mut statements)?;
            definitions.push(format!("{} {declaration}", identifier(&plan.written()[at].name)));
        }
        definitions
            .extend((!plan.is_keyless()).then(|| format!("PRIMARY KEY ({})", names(plan.key()))));
        statements.push(format!("CREATE TABLE {} ({})", qualified(table), join(definitions, ", ")));
        Ok(statements)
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
        match self.chosen.get(plan, at)? {
            Some(chosen) => Ok(chosen.declaration.clone()),
            None if plan.source.dialect != DIALECT => Ok(mapping::declaration(plan, at)),
            None => self.declare(&column.value_type, &plan.target.schema, statements),
        }
    }

    /// How to declare the type on the target. A type of the same name is used if it is beside the
    /// table or where the source has it; otherwise one is created beside the table.
    fn declare(
        &self,
        wanted: &ValueType,
        schema: &str,
        statements: &mut Vec<String>,
    ) -> Result<String> {
        let beside = Name::new(schema, &wanted.name.name);
        let named = |name: &Name| self.types.iter().find(|found| found.name == *name);
        let existing = named(&beside).or(named(&wanted.name));
        let definition = match (&wanted.shape, existing) {
            (Shape::Array(element), _) => {
                return Ok(format!("{}[]", self.declare(element, schema, statements)?));
            }
            (Shape::Base { .. }, _) => return self.declare_base(wanted),
            (_, Some(existing)) if fit(wanted, existing) == Fit::Same => {
                return Ok(qualified(&existing.name));
            }
            (Shape::Enum(_), Some(existing))
                if existing.name == beside && matches!(existing.shape, Shape::Enum(_)) =>
            {
                join(alter::add_labels(wanted, existing), "; ")
            }
            (_, Some(existing)) if existing.name == beside => {
                let problem = Reason::TargetIncompatible.at(
                    format!("target type {beside}"),
                    format!("it differs from the source's {}", wanted.name),
                );
                return Err(problem.fix("Alter it to match, or drop it so that it is created."));
            }
            (Shape::Enum(labels), _) => {
                format!(
                    "CREATE TYPE {} AS ENUM ({})",
                    qualified(&beside),
                    join(labels.iter().map(|label| literal(label)), ", ")
                )
            }
            (Shape::Domain(base), _) => format!(
                "CREATE DOMAIN {} AS {}",
                qualified(&beside),
                self.declare(base, schema, statements)?
            ),
            (Shape::Composite(fields), _) => {
                let field = |(name, field): &(String, ValueType)| {
                    Ok(format!("{} {}", identifier(name), self.declare(field, schema, statements)?))
                };
                let fields = fields.iter().map(field).collect::<Result<Vec<_>>>()?;
                format!("CREATE TYPE {} AS ({})", qualified(&beside), join(fields, ", "))
            }
        };
        if !statements.contains(&definition) {
            statements.push(definition);
        }
        Ok(qualified(&beside))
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

fn type_names<'a>(value_type: &'a ValueType, names: &mut Vec<&'a str>) {
    if !names.contains(&value_type.name.name.as_str()) {
        names.push(&value_type.name.name);
    }
    match &value_type.shape {
        Shape::Domain(inner) | Shape::Array(inner) => type_names(inner, names),
        Shape::Composite(fields) => fields.iter().for_each(|(_, field)| type_names(field, names)),
        Shape::Base { .. } | Shape::Enum(_) => {}
    }
}

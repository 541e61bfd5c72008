//! Declares a column's type on the target, and writes the DDL for the enums, domains and composite
//! types that have to exist first.

use penstock_crds::Reason;

use super::fit::{Fit, fit};
use super::inventory::Inventory;
use super::mapping;
use super::objects::Renderer;
use crate::model::schema::{NewLabels, missing_labels};
use crate::model::{Name, Plan, Result, Shape, ValueType};
use crate::postgres::sql::{DIALECT, MAX_NAME_BYTES, identifier, join, literal, qualified};

const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// Declares the type of the replicated column at `position`. Any DDL that has to run first is added
/// to `statements`.
pub fn column_type(
    plan: &Plan,
    inventory: &Inventory,
    position: usize,
    statements: &mut Vec<String>,
) -> Result<String> {
    let column = &plan.written()[position];
    if column.name.len() > MAX_NAME_BYTES || SYSTEM_COLUMNS.contains(&column.name.as_str()) {
        let detail = format!(
            "the target cannot use this name, which is longer than {MAX_NAME_BYTES} bytes or belongs to a PostgreSQL system column"
        );
        return Err(Reason::TargetIncompatible
            .at(format!("column {} of {}", column.name, plan.source.name), detail)
            .fix("Leave the column out with excludeColumns."));
    }
    let chosen = inventory.chosen_types.get(plan, position)?;
    inventory.check_money(plan, position, chosen.unwrap_or(&column.value_type))?;
    let mut declarer = Declarer { plan, inventory, statements };
    let mut declaration = match (chosen, inventory.enum_type(plan, position)) {
        (Some(chosen), _) => chosen.declaration.clone(),
        (None, Some((wanted, existing))) => {
            declarer.declare_as(&wanted, wanted.name.clone(), existing)?
        }
        (None, None) if plan.source.dialect != DIALECT => mapping::declaration(plan, position),
        (None, None) => declarer.declare(&column.value_type)?,
    };
    if let Some(collation) = Renderer::new(plan, inventory).collation_of(position) {
        declaration += &format!(" COLLATE {}", qualified(&collation.name));
        if let Some(statement) = collation.statement {
            declarer.push_once(statement);
        }
    }
    Ok(declaration)
}

/// Like [`column_type`], with the generation expression that a complete table's new column has.
pub fn new_column(
    plan: &Plan,
    inventory: &Inventory,
    position: usize,
    statements: &mut Vec<String>,
) -> Result<String> {
    let declaration = column_type(plan, inventory, position, statements)?;
    Ok(match Renderer::new(plan, inventory).generation_clause(position) {
        Some(clause) => format!("{declaration} {clause}"),
        None => declaration,
    })
}

/// The statements that add labels to an enum.
pub fn add_labels(new: &NewLabels) -> String {
    let enum_type = qualified(&new.enum_type);
    let mut statements = Vec::new();
    for label in &new.labels {
        let mut statement =
            format!("ALTER TYPE {enum_type} ADD VALUE IF NOT EXISTS {}", literal(&label.label));
        if let Some(next) = &label.before {
            statement += &format!(" BEFORE {}", literal(next));
        }
        statements.push(statement);
    }
    statements.join("; ")
}

/// Reproduces a PostgreSQL source's type on the target, along with the types that it is made of.
struct Declarer<'a> {
    plan: &'a Plan,
    inventory: &'a Inventory,
    statements: &'a mut Vec<String>,
}

impl Declarer<'_> {
    fn declare(&mut self, wanted: &ValueType) -> Result<String> {
        let (name, existing) = self.inventory.locate_type(wanted, self.plan);
        self.declare_as(wanted, name, existing)
    }

    fn declare_as(
        &mut self,
        wanted: &ValueType,
        name: Name,
        existing: Option<&ValueType>,
    ) -> Result<String> {
        let quoted = qualified(&name);
        let ddl = match (&wanted.shape, existing) {
            (Shape::Array(element), _) => return Ok(format!("{}[]", self.declare(element)?)),
            (Shape::Base { .. }, _) => return self.declare_base(wanted),
            (_, Some(existing)) => {
                if fit(wanted, existing) == Fit::Same {
                    return Ok(quoted);
                }
                extend(wanted, existing, &name)?
            }
            (Shape::Enum(labels), None) => {
                let labels = join(labels.iter().map(|label| literal(label)), ", ");
                format!("CREATE TYPE {quoted} AS ENUM ({labels})")
            }
            (Shape::Domain(base), None) => {
                format!("CREATE DOMAIN {quoted} AS {}", self.declare(base)?)
            }
            (Shape::Composite(fields), None) => {
                let mut definitions = Vec::new();
                for (field, field_type) in fields {
                    let declaration = self.declare(field_type)?;
                    definitions.push(format!("{} {declaration}", identifier(field)));
                }
                format!("CREATE TYPE {quoted} AS ({})", definitions.join(", "))
            }
        };
        if let Ok(Some(create_schema)) = self.inventory.prepare_schema(&name.schema) {
            self.push_once(create_schema);
        }
        self.push_once(ddl);
        Ok(quoted)
    }

    fn declare_base(&self, wanted: &ValueType) -> Result<String> {
        let Some(existing) = self.inventory.base_type(&wanted.name.name) else {
            let detail = "the source uses this type, and the target does not have it";
            let fix = "Run CREATE EXTENSION or CREATE TYPE for the type on the target, or leave its columns out with excludeColumns.";
            let object = format!("type {}", wanted.name);
            return Err(Reason::TargetIncompatible.at(object, detail).fix(fix));
        };
        if wanted.modifier < 0 {
            return Ok(qualified(&existing.name));
        }
        if wanted.name.schema == "pg_catalog" {
            return Ok(wanted.declaration.clone());
        }
        let declaration = &wanted.declaration;
        let modifier = declaration.rfind('(').map_or("", |offset| &declaration[offset..]);
        Ok(format!("{}{modifier}", qualified(&existing.name)))
    }

    fn push_once(&mut self, statement: String) {
        if !self.statements.contains(&statement) {
            self.statements.push(statement);
        }
    }
}

/// The DDL that makes an existing type fit. Only an enum can be extended, by adding labels.
fn extend(wanted: &ValueType, existing: &ValueType, name: &Name) -> Result<String> {
    let are_enums = matches!((&wanted.shape, &existing.shape), (Shape::Enum(_), Shape::Enum(_)));
    if are_enums && let Some(labels) = missing_labels(wanted, existing) {
        return Ok(add_labels(&labels));
    }
    let detail = format!("the type's definition differs from that of source type {}", wanted.name);
    Err(Reason::TargetIncompatible
        .at(format!("target type {name}"), detail)
        .fix("Alter the target's type to match, or drop it so that the pipeline creates it."))
}

//! Renders schema changes as MySQL's DDL, and runs them.

use penstock_crds::Reason;

use super::admission::Declaration;
use crate::model::schema::{MatchedColumns, SchemaChange};
use crate::model::{Alteration, Name, Plan, Result, Side};
use crate::mysql::catalog::{Attribute, Table};
use crate::mysql::definition::Definition;
use crate::mysql::error::explain;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, qualified};

pub struct Renderer<'a> {
    pub plan: &'a Plan,
    pub table: &'a Table,
    pub matched: &'a MatchedColumns<'a>,
    /// The type that each replicated column gets when it is added or changed.
    pub declarations: &'a [Declaration],
}

impl Renderer<'_> {
    pub fn render(&self, change: SchemaChange) -> Alteration {
        let table = qualified(&self.plan.target);
        let attempts = match &change {
            SchemaChange::DropColumn { name } => {
                vec![format!("ALTER TABLE {table} DROP COLUMN {}", identifier(name))]
            }
            SchemaChange::RenameColumn { from, to } => {
                let clause = format!("RENAME COLUMN {} TO {}", identifier(from), identifier(to));
                vec![format!("ALTER TABLE {table} {clause}")]
            }
            SchemaChange::AddColumn { column } => {
                let name = identifier(&self.plan.written()[*column].name);
                vec![format!("ALTER TABLE {table} ADD {name} {} NULL", self.declarations[*column])]
            }
            SchemaChange::ChangeType { column, .. } => self.change_type(*column),
            SchemaChange::DropNotNull { name } => {
                let definition = definition_of(self.attribute(name));
                vec![modify(self.plan, name, &definition, None, true)]
            }
            SchemaChange::AddEnumLabels(_) | SchemaChange::PrepareType { .. } => {
                unreachable!("MySQL has no named types: an enum's labels are part of its column")
            }
        };
        Alteration { change, attempts }
    }

    /// The first attempt keeps the column's default and other attributes, and the second drops them
    /// in case the new type cannot have them. The resync rewrites whatever a conversion gets wrong,
    /// so the last attempts keep no value at all.
    fn change_type(&self, column: usize) -> Vec<String> {
        let name = &self.plan.written()[column].name;
        let present_name = self.matched.target_name(column).expect("the column exists");
        let attribute = self.attribute(present_name);
        let new_type = Some(&self.declarations[column]);
        let definition = definition_of(attribute);
        let mut attempts = vec![
            modify(self.plan, name, &definition, new_type, attribute.nullable),
            modify(self.plan, name, &definition.bare(), new_type, attribute.nullable),
        ];
        attempts.dedup();
        if attribute.nullable {
            let table = qualified(&self.plan.target);
            let clear = format!("UPDATE {table} SET {} = NULL", identifier(name));
            for attempt in attempts.clone() {
                attempts.push(format!("{clear}; {attempt}"));
            }
        }
        attempts
    }

    fn attribute(&self, name: &str) -> &Attribute {
        self.table.column(name).expect("the diff names only columns that were observed")
    }
}

/// The column's definition, which is empty until the table's definitions are loaded.
pub fn definition_of(attribute: &Attribute) -> Definition {
    attribute.definition.clone().unwrap_or_default()
}

/// The statement that redefines a column. If `new_type` is `None`, the column keeps its type.
pub fn modify(
    plan: &Plan,
    name: &str,
    definition: &Definition,
    new_type: Option<&Declaration>,
    nullable: bool,
) -> String {
    let changed = match new_type {
        Some(new) => definition.changed(Some((&new.data_type, &new.to_string())), nullable),
        None => definition.changed(None, nullable),
    };
    format!("ALTER TABLE {} MODIFY {} {changed}", qualified(&plan.target), identifier(name))
}

/// Tries the alteration's attempts in order, for as long as existing values make them fail.
pub async fn run(session: &mut Session, table: &Name, alteration: &Alteration) -> Result<()> {
    let mut outcome = Ok(());
    for statement in &alteration.attempts {
        let Err(error) = session.execute(statement).await else { return Ok(()) };
        let problem = explain(Side::Target, format!("target table {table}"), &error);
        match problem.reason {
            Reason::TargetRejectedRow => outcome = Err(alteration.refusal(problem)),
            reason if reason.is_transient() => return Err(problem),
            // The next attempt would empty the column, and then fail in the same way.
            _ => return Err(alteration.refusal(problem)),
        }
    }
    outcome
}

//! Renders schema changes as MySQL's DDL, and runs them.

use std::time::Duration;

use penstock_crds::{Problem, Reason};
use tokio::time::sleep;

use super::admission::Declaration;
use super::mapping::Mapping;
use super::objects;
use crate::model::objects::{Names, ObjectKind};
use crate::model::schema::{MatchedColumns, SchemaChange};
use crate::model::{Alteration, Kind, Name, Plan, Result, Side};
use crate::mysql::catalog::{Attribute, Table};
use crate::mysql::definition::Definition;
use crate::mysql::error::{DUPLICATE_COLUMN, explain, has_code};
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, in_scope, key_names, literal, qualified};
use crate::mysql::values::Codec;

const DROP_DEFAULT_TRIES: u32 = 10;
const DROP_DEFAULT_PAUSE: Duration = Duration::from_millis(100);

pub struct Renderer<'a> {
    pub plan: &'a Plan,
    pub table: &'a Table,
    pub matched: &'a MatchedColumns<'a>,
    pub mapping: &'a Mapping,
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
            SchemaChange::ClearColumn { name } => {
                let in_scope = self.plan.target_scope().as_ref().map_or("TRUE".into(), in_scope);
                vec![format!("UPDATE {table} SET {} = DEFAULT WHERE {in_scope}", identifier(name))]
            }
            SchemaChange::RenameColumn { from, to } => {
                let clause = format!("RENAME COLUMN {} TO {}", identifier(from), identifier(to));
                vec![format!("ALTER TABLE {table} {clause}")]
            }
            SchemaChange::AddColumn { column } => self.add_column(*column),
            SchemaChange::ChangeType { column, .. } | SchemaChange::ExtendEnum { column } => {
                self.change_type(*column)
            }
            SchemaChange::DropKey { columns, .. } => {
                let mut sql = format!("ALTER TABLE {table} DROP PRIMARY KEY");
                for name in columns {
                    let definition = self.definition(self.attribute(name)).changed(None, true);
                    sql += &format!(", MODIFY {} {definition}", identifier(name));
                }
                vec![sql]
            }
            SchemaChange::AddKey => {
                let add = format!("ALTER TABLE {table} ADD PRIMARY KEY ({})", key_names(self.plan));
                let emptied = format!("DELETE FROM {table}; {add}");
                vec![add, emptied]
            }
            SchemaChange::DropNotNull { name } => {
                let definition = definition_of(self.attribute(name));
                vec![modify(self.plan, name, &definition, None, true)]
            }
            SchemaChange::AddPendingKey | SchemaChange::Object => {
                unreachable!("the diff makes no such step")
            }
            SchemaChange::AddEnumLabels(_) | SchemaChange::PrepareType { .. } => {
                unreachable!("MySQL has no named types: an enum's labels are part of its column")
            }
        };
        Alteration { change, attempts }
    }

    /// Existing rows keep the default that a column was added with.
    fn add_column(&self, column: usize) -> Vec<String> {
        let table = qualified(&self.plan.target);
        let source = &self.plan.written()[column];
        let name = identifier(&source.name);
        let declaration = &self.declarations[column];
        let names = Names::default();
        let objects = objects::Renderer::new(self.plan, self.mapping, &names).ok();
        let clause =
            objects.and_then(|objects| objects.generation_clause(column)).unwrap_or("NULL".into());
        let add = format!("ALTER TABLE {table} ADD {name} {declaration} {clause}");
        let Some(value) = self.plan.added_value(column) else { return vec![add] };
        let mut default =
            literal(&String::from_utf8_lossy(&Codec::new([source]).encode(0, value.as_bytes())));
        if declaration.data_type.name.ends_with("text") || source.kind == Kind::Json {
            // A TEXT or JSON column's default has to be an expression.
            default = format!("({default})");
        }
        let then_alter = then_alter_column(&self.plan.target);
        vec![format!("{add} DEFAULT {default}{then_alter}{name} SET DEFAULT NULL"), add]
    }

    /// The first attempt keeps the column's default and other attributes, and the second drops them
    /// in case the new type cannot have them. The resync rewrites whatever a conversion gets wrong,
    /// so the last attempts keep no value at all.
    fn change_type(&self, column: usize) -> Vec<String> {
        let name = &self.plan.written()[column].name;
        let present_name = self.matched.target_name(column).expect("the column exists");
        let attribute = self.attribute(present_name);
        let new_type = Some(&self.declarations[column]);
        let definition = self.definition(attribute);
        let loses_not_null = self.plan.has_built(ObjectKind::NotNull, present_name)
            && self.plan.attribute(ObjectKind::NotNull, column).is_none();
        let nullable = attribute.nullable || loses_not_null;
        let mut attempts = vec![
            modify(self.plan, name, &definition, new_type, nullable),
            modify(self.plan, name, &definition.bare(), new_type, nullable),
        ];
        attempts.dedup();
        if nullable {
            let table = qualified(&self.plan.target);
            let clear = format!("UPDATE {table} SET {} = NULL", identifier(name));
            for attempt in attempts.clone() {
                attempts.push(format!("{clear}; {attempt}"));
            }
        }
        attempts
    }

    /// A complete table's column gets the source's present attributes again afterwards.
    fn definition(&self, attribute: &Attribute) -> Definition {
        let definition = definition_of(attribute);
        if self.plan.follows_objects() { definition.plain() } else { definition }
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
    // The table's readers queue behind a request for its lock. MySQL cannot wait less than a second.
    let seconds = if session.server.is_mariadb { 0 } else { 1 };
    session.command(&format!("SET lock_wait_timeout = {seconds}")).await?;
    let mut outcome = Ok(());
    for statement in &alteration.attempts {
        let Err(error) = execute(session, table, statement).await else { return Ok(()) };
        let problem = explain(Side::Target, format!("target table {table}"), &error);
        match problem.reason {
            // Another writer of a shared table has just followed the same change.
            _ if has_code(&error, DUPLICATE_COLUMN) => {
                return Err(Reason::CatalogChanged.at(problem.object, problem.detail));
            }
            Reason::TargetRejectedRow => outcome = Err(alteration.refusal(problem)),
            Reason::Blocked => return Err(blocked(session, table).await),
            reason if reason.is_transient() => return Err(problem),
            // The next attempt would empty the column, and then fail in the same way.
            _ => return Err(alteration.refusal(problem)),
        }
    }
    outcome
}

/// Joins the statement that adds a column to the one that takes its default away again.
fn then_alter_column(table: &Name) -> String {
    format!("; ALTER TABLE {} ALTER ", qualified(table))
}

/// Each statement commits by itself. So once a column has been added, a lock must not have the attempt repeated.
async fn execute(session: &mut Session, table: &Name, attempt: &str) -> mysql_async::Result<()> {
    let Some((add, clause)) = attempt.rsplit_once(&then_alter_column(table)) else {
        return session.execute(attempt).await;
    };
    session.execute(add).await?;
    let drop_default = format!("ALTER TABLE {} ALTER {clause}", qualified(table));
    for _ in 0..DROP_DEFAULT_TRIES {
        match session.execute(&drop_default).await {
            Err(error) if explain(Side::Target, table, &error).reason == Reason::Blocked => {
                sleep(DROP_DEFAULT_PAUSE).await
            }
            outcome => return outcome,
        }
    }
    tracing::warn!(
        "{table} is locked, so its new column keeps a default. To remove that, run: {drop_default}"
    );
    Ok(())
}

/// Names the blocker if the user may read the performance schema.
async fn blocked(session: &mut Session, table: &Name) -> Problem {
    let sql = "SELECT processlist_id FROM performance_schema.metadata_locks
               JOIN performance_schema.threads ON thread_id = owner_thread_id
               WHERE object_schema = ? AND object_name = ? AND lock_status = 'GRANTED'
               ORDER BY processlist_time DESC LIMIT 1";
    let holders = session.rows::<Option<u64>>(sql, (&table.schema, &table.name)).await;
    let holder = match holders.as_deref() {
        Ok([Some(id)]) => format!("the session with id {id}"),
        _ => "another session".into(),
    };
    Reason::Blocked.at(format!("target table {table}"), format!("{holder} has a lock on the table"))
}

//! The changes that a target table may need, and the DDL that makes them.

use penstock_crds::{Problem, Reason, Side};

use crate::model::Name;

/// One change to a target table, in terms that every database shares.
///
/// A `column` field is the position of a replicated column in the plan. The plan has the column's
/// definition, and the database chooses the target type from that.
#[derive(Clone, Debug, PartialEq)]
pub enum SchemaChange {
    /// Drops a column that the pipeline used to write and no longer does.
    DropColumn { name: String },
    /// The same in a shared table, where the column stays, and only the scope's rows lose their values.
    ClearColumn { name: String },
    /// Follows a rename on the source.
    RenameColumn { from: String, to: String },
    /// Adds a nullable column with no default. Existing rows get the plan's `added_value`.
    AddColumn { column: usize },
    /// Gives a column the type for the source's new definition. The change is `optional` if the
    /// present type can store every value too.
    ChangeType { column: usize, optional: bool },
    /// Drops the primary key that the pipeline made for the source's former key. `columns` allow NULL
    /// afterwards.
    DropKey { name: String, columns: Vec<String> },
    /// Adds a primary key for the source's new key. Rows that stand in its way may all be deleted, because
    /// a resync follows.
    AddKey,
    /// Adds the primary key that a large table was created without, so that its first copy is quicker.
    AddPendingKey,
    /// Adds the labels that the source's enum has and the target's enum lacks.
    AddEnumLabels(NewLabels),
    /// The same, where the labels are part of the column's type.
    ExtendEnum { column: usize },
    /// Lets rows be inserted without a column that is not replicated. The pipeline only ever
    /// suggests this change.
    DropNotNull { name: String },
    /// Creates or extends a user-defined type, or creates its schema, for the `AddColumn` or
    /// `ChangeType` that follows. Only the database knows which types exist, so it adds this step
    /// when it renders that change.
    PrepareType { column: usize },
    /// Adds a complete table's object that new rows need, or drops one that the source no longer has.
    /// `plan/objects.rs` adds these steps, after it has been decided whether the rows are still right.
    Object,
}

impl SchemaChange {
    /// Whether rows that were correct before the change are still correct, and need no resync.
    pub fn keeps_rows(&self) -> bool {
        matches!(self, Self::AddEnumLabels(_) | Self::ExtendEnum { .. })
    }

    /// Whether replication can go on if the change fails.
    pub fn is_optional(&self) -> bool {
        matches!(self, Self::ChangeType { optional: true, .. })
    }
}

/// The labels that one enum of the target lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct NewLabels {
    pub enum_type: Name,
    /// The labels are in the source's order.
    pub labels: Vec<NewLabel>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewLabel {
    pub label: String,
    /// The existing label that this one sorts before, or `None` if it goes last.
    pub before: Option<String>,
}

/// A schema change with its DDL, in the target's dialect.
#[derive(Clone, Debug, PartialEq)]
pub struct Alteration {
    pub change: SchemaChange,
    /// The ways to make the change, best first, and never none. The target tries the next one if
    /// existing values make an attempt fail. Only the first is sure to leave the right values.
    pub attempts: Vec<String>,
}

impl Alteration {
    /// Makes an alteration that has a single attempt.
    pub fn new(change: SchemaChange, statement: String) -> Self {
        Self { change, attempts: vec![statement] }
    }

    /// The first attempt, which logs and `penstock check` show.
    pub fn statement(&self) -> &str {
        &self.attempts[0]
    }

    pub fn keeps_rows(&self) -> bool {
        self.change.keeps_rows()
    }

    pub fn is_optional(&self) -> bool {
        self.change.is_optional()
    }

    /// Whether the alteration changes the type of the replicated column at this position.
    pub fn changes_type_of(&self, position: usize) -> bool {
        matches!(self.change, SchemaChange::ChangeType { column, .. } if column == position)
    }

    /// Joins the alterations' statements into SQL that a user can run.
    pub fn script<'a>(alterations: impl IntoIterator<Item = &'a Self>) -> String {
        let statements: Vec<String> = alterations
            .into_iter()
            .map(|alteration| format!("{};", alteration.statement()))
            .collect();
        statements.join(" ")
    }

    /// The stall to report when the target has refused an attempt.
    pub fn refusal(&self, cause: Problem) -> Problem {
        Reason::TargetIncompatible
            .at(cause.object, format!("the table could not be altered: {}", cause.detail))
            .fix("Remove the cause of that error on the target, and the worker tries again.")
            .or_sql(Side::Target, Self::script([self]))
    }
}

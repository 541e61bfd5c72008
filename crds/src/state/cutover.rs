//! The progress of a cutover, which ends a migration.

use serde::{Deserialize, Serialize};

/// What a requested cutover is waiting for.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum CutoverWait {
    /// A table is still being copied or resynced.
    Sweeps,
    /// Indexes or constraints are still being added to a target table.
    Builds,
    /// The problem with this message would keep the reverse replication from running.
    Reverse(String),
    /// A wildcard matches this table, which is neither replicated nor excluded.
    Skipped(String),
    /// The warning with this message says that data is left out.
    LeftOut(String),
    /// The source is still being written to. This table had the latest write.
    Writes(String),
    /// Writes have stopped, but not yet for long enough, or a transaction is still open.
    Quiet,
}

impl CutoverWait {
    /// Returns the reason and the message of the Completed condition.
    pub fn explain(&self) -> (&'static str, String) {
        match self {
            Self::Sweeps => ("Syncing", "The cutover is waiting for every table to be synced.".into()),
            Self::Builds => ("Building", "The cutover is waiting for the target's indexes, constraints and views to be built.".into()),
            Self::Reverse(problem) => ("ReverseNotReady", format!("The cutover is waiting because the reverse replication could not run. {problem}")),
            Self::Skipped(table) => ("TableSkipped", format!("The cutover is waiting because source table {table} is not replicated. Fix the problem that is reported for the table, or list the table in excludeTables.")),
            Self::LeftOut(warning) => ("DataLeftOut", format!("The cutover is waiting because data would be left out. {warning}")),
            Self::Writes(table) => ("StillWritten", format!("The cutover is waiting because {table} is still being written to on the source. Stop the application's writes.")),
            Self::Quiet => ("Draining", "The cutover is waiting for cutoverQuietPeriod to pass with no write on the source. On PostgreSQL it also waits for open transactions that write to the replicated tables. On MySQL it cannot see them, so close the application's connections.".into()),
        }
    }

    /// Like [`CutoverWait::explain`], for a rollback, which waits for writes on the new database.
    pub fn explain_rollback(&self) -> (&'static str, String) {
        let (reason, message) = self.explain();
        let message = message.replacen("The cutover", "The rollback", 1);
        (reason, message.replacen("on the source", "on the new database", 1))
    }
}

/// The last steps of a cutover. After any of them, no worker writes to the target tables again.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
pub enum Cutover {
    /// The target now belongs to the application, but the replication slot may still exist.
    Sealed,
    /// The source has been cleaned up too.
    Completed,
    /// The cutover is complete, and the reverse replication has its checkpoint in the source.
    Reversed,
}

impl Cutover {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sealed => "sealed",
            Self::Completed => "completed",
            Self::Reversed => "reversed",
        }
    }

    /// Parses a stored name. An unknown name counts as sealed, so that the target is never written
    /// by mistake.
    pub fn named(name: &str) -> Self {
        let known = [Self::Completed, Self::Reversed].into_iter().find(|step| step.name() == name);
        known.unwrap_or(Self::Sealed)
    }
}

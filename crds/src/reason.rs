//! Why a pipeline is not moving or may not do what is expected, and what to do about it.
//! `docs/reference/reasons.md` is made from this table.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Problem;

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    Retry,
    Stall,
    Warn,
    /// A warning of data that is left out. A cutover waits until it is gone.
    Hold,
}

macro_rules! reasons {
    ($($(#[$attribute:meta])* $name:ident, $severity:ident, $meaning:literal, $remedy:literal;)*) => {
        #[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $(#[doc = $meaning] $(#[$attribute])* $name,)*
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            fn severity(self) -> Severity {
                match self { $(Self::$name => Severity::$severity,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$name => $meaning,)* }
            }

            pub fn remedy(self) -> &'static str {
                match self { $(Self::$name => $remedy,)* }
            }
        }
    };
}

reasons! {
    SourceUnavailable, Retry,
        "The source does not answer, dropped the connection or ran out of a resource.",
        "Check the address, the network and the server.";
    TargetUnavailable, Retry,
        "The target does not answer, dropped the connection or ran out of a resource.",
        "Check the address, the network and the server.";
    Blocked, Retry,
        "Another transaction holds a lock or has not finished.",
        "Let it finish, or end it.";
    CatalogChanged, Retry,
        "A table was made or altered while the worker ran, so the worker checks everything again.",
        "Nothing to do.";
    Fenced, Retry,
        "Another worker has taken over the target.",
        "Nothing to do, unless the same pipeline runs twice.";
    InvalidSpec, Stall,
        "The manifest has an unknown field, breaks a rule or holds a name that does not parse.",
        "Correct the manifest.";
    Unsupported, Stall,
        "The pipeline needs something that this release cannot do.",
        "Change the spec or the database so that it is not needed.";
    SecretMissing, Stall,
        "A referenced Secret or key does not exist.",
        "Create the Secret, with that key, in the Pipeline's namespace.";
    InvalidUrl, Stall,
        "A URL does not parse, has an option that cannot be honoured, or names no existing database.",
        "Name an existing database, as in postgres://user@host:port/database, with reserved characters percent-encoded.";
    AuthenticationFailed, Stall,
        "The server refused the user, its password or its certificate.",
        "Correct the credentials, or let the user connect from the worker's address.";
    TlsFailed, Stall,
        "TLS is not offered, or a certificate is unreadable or does not verify.",
        "Check the URL's sslmode, the host name and the certificates.";
    MissingPrivilege, Stall,
        "The user lacks a privilege.",
        "Grant the privilege.";
    SourceMisconfigured, Stall,
        "A setting of the source rules out safe logical replication.",
        "Change the setting.";
    TableNotFound, Stall,
        "The source has no such table.",
        "Correct the name, which is case-sensitive, or create the table.";
    ColumnNotFound, Stall,
        "A column list names a column that the source table lacks.",
        "Correct the name, which is case-sensitive.";
    KeyExcluded, Stall,
        "excludeColumns names a key column.",
        "Remove it from excludeColumns: rows are matched by their key.";
    NoUsableKey, Stall,
        "The source's log has neither a key nor whole old rows for the table, or lacks the whole rows that a history needs.",
        "Give the table a primary key that is not deferrable, or have the source log whole old rows.";
    InvalidFilter, Stall,
        "A filter is not one condition, or the source rejects it or fails on a row.",
        "Write one SQL condition that the source can evaluate for every row.";
    UnstableFilter, Stall,
        "A filter depends on time, chance, the session or other rows.",
        "Compare the row's own columns with constants, through immutable functions.";
    TargetNotEmpty, Stall,
        "A target table holds rows that this pipeline did not write.",
        "Set existingRows: Replace to take it over, empty it, or choose another with tables[].target.";
    TargetConflict, Stall,
        "A target table is fed by another entry or pipeline, or is itself a source table.",
        "Give each entry a target table of its own.";
    TargetIncompatible, Stall,
        "A target table or type cannot hold the source's rows exactly.",
        "Alter the target to match the source, or drop the table so that it is created.";
    TargetRejectedRow, Stall,
        "A constraint or type of the target refuses a row of the source.",
        "Relax the target's constraint or type.";
    ValueDoesNotFit, Stall,
        "A value of the source is one that its target column cannot hold exactly.",
        "Correct the row on the source, or in tables[].columns give the column a wider type or onInvalid: SetNull.";
    ChangeNotLogged, Stall,
        "A source table was written in a way that logs too little: in statement format, or without the rows that a history needs.",
        "Have every session log rows. Then ask for a resync: change the penstock.dev/resync annotation, or use run --resync.";
    SchemaChanged, Stall,
        "A source table changed, and onSchemaChange is Stall.",
        "To follow this change, ask for a resync: change the penstock.dev/resync annotation, or use run --resync.";
    ExcludedColumnRenamed, Stall,
        "A column that was not replicated now has a name that is.",
        "Leave it out under its new name. If it is meant to be replicated, take it in with a later edit.";
    LooksRestricted, Stall,
        "A wildcard matches a table that looks like a copy of one whose entry leaves columns or rows out.",
        "Give the table an entry of its own, or add it to excludeTables.";
    PruneLimitExceeded, Stall,
        "A sweep would delete more of a target table than maxPrunePercent allows.",
        "Check the entry's filter and the source's URL. If the rows are meant to go, raise maxPrunePercent.";
    PublicationUnsuitable, Stall,
        "The publication in source.publication is missing, or does not carry every change of a table.",
        "Have its owner publish the whole table, with every operation, and no row filter or column list.";
    PublicationChanged, Stall,
        "The pipeline's publication was altered, so changes may have been missed.",
        "Ask for a resync: change the penstock.dev/resync annotation, or use run --resync.";
    PositionLost, Stall,
        "The source cannot continue from the target's record, or that record is gone.",
        "If both URLs are right, ask for a resync: change the penstock.dev/resync annotation, or use run --resync.";
    OwnedElsewhere, Stall,
        "The same pipeline is running somewhere else.",
        "Stop the other one, or give this one another id.";
    StateUnreadable, Stall,
        "Stored state cannot be read or written, is damaged, or comes from a newer release.",
        "Run the release that wrote it, or restore it.";
    UnexpectedError, Stall,
        "A server answered in a way that the worker does not know to be safe.",
        "Look in the server's log for the cause.";
    WorkerOutdated, Retry,
        "The spec has a field, a value or a format that only a later release of the worker knows.",
        "Wait for the worker's Pod to be replaced. If it is not, give the operator a worker image of its own release.";
    SourceBehind, Retry,
        "The source is a replica that has yet to apply transactions which the target already has.",
        "Wait for the replica to catch up, and start its replication if that is stopped. No resync is needed.";
    RepeatedFailure, Retry,
        "A failure that a sweep should mend keeps coming back.",
        "Find what keeps changing the object that the message names.";
    ReplicationLoop, Stall,
        "Other pipelines carry the target table's changes back to the source table, so each write would echo for ever and overwrite newer ones.",
        "Complete the other pipeline's cutover or clean it up first, or choose another target table.";
    ChildTablesLeftOut, Hold,
        "Tables inherit from a replicated table and are not selected, so the rows stored in them do not reach the target.",
        "Select the child tables, or list them in excludeTables.";
    LargeObjectsLeftOut, Hold,
        "The source has large objects, which its log does not carry.",
        "Add pg_catalog.pg_largeobject to excludeTables. If the application needs them, first stop its writes and move them, between PostgreSQL databases with: pg_dump --data-only --blobs --exclude-schema='*' SOURCE | psql TARGET";
    WildcardUnmatched, Hold,
        "A wildcard matches no table.",
        "Correct the name, which is case-sensitive, or remove the entry.";
    SchemaLeftOut, Hold,
        "A bare * matches only in the schema public, and another schema has tables too.",
        "Write \"*.*\" to select every schema, or \"public.*\" to mean that schema alone. Or list the other tables in excludeTables.";
    MirrorOverridden, Hold,
        "A history entry names a table, so the wildcard that also matches the table does not mirror it.",
        "Add a second entry with only the table's name to mirror it too, or list the table in excludeTables.";
    TablesHidden, Hold,
        "The user may see only some tables of a database, so a wildcard may be missing others.",
        "List the tables by name, or grant SELECT on the whole database.";
    HistoryOverridden, Warn,
        "An entry names a table, so the history wildcard that also matches the table does not record it.",
        "Add a history entry for the table, or list the table in excludeTables.";
    ExclusionIneffective, Warn,
        "An item of excludeTables does not keep out the rows that it seems to mean.",
        "Write the table's schema and name exactly as the catalog spells them.";
    GeneratorLeftOut, Warn,
        "The source generates ids in a way that a cutover does not carry to the target.",
        "Set the target up to generate these ids before the application writes to it.";
    ViewLeftOut, Warn,
        "A wildcard in a migration matches a materialized view or a foreign table, which is not replicated.",
        "Create it on the target yourself, and list it in excludeTables.";
    InheritanceLeftOut, Warn,
        "Child tables arrive as tables of their own, so a query of their parent on the target does not include their rows.",
        "On a PostgreSQL target, run ALTER TABLE CHILD INHERIT PARENT for each child. On MySQL, query the tables through a view.";
    CutoverNotReady, Warn,
        "The pipeline runs, and its cutover would stall.",
        "Apply the fix before you stop the application.";
    LoopNotRuledOut, Warn,
        "The pipeline takes over a table, and its user cannot see whether another pipeline feeds the source.",
        "Make sure that no pipeline runs the other way, or grant SELECT on the whole database.";
    CostlyCascade, Warn,
        "A MySQL foreign key cascades to a table in a way that the log and the target cannot show.",
        "Replicate the foreign key's columns unchanged, or have the application delete the child rows first.";
    RiskySetting, Warn,
        "A setting of a server puts that server, or the pipeline's position, at risk.",
        "Change the setting.";
    TlsNotVerified, Warn,
        "A CA is given or the server offers TLS, and yet the connection is not encrypted or not verified.",
        "Set sslmode=verify-full (on MySQL, ssl-mode=VERIFY_IDENTITY), and give the CA that signed the server's certificate.";
    LastRunStalled, Warn,
        "The last run stalled on a row, and check could not try that row again.",
        "Run the pipeline to see whether the cause is gone.";
    #[serde(other)]
    Unknown, Stall,
        "A worker of a later release gave a reason that this release does not know.",
        "Follow the fix in the message, and upgrade the operator.";
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Reason {
    /// Whether it may pass by itself. Any other reason is a stall or a warning.
    pub fn is_transient(self) -> bool {
        self.severity() == Severity::Retry
    }

    /// Whether the pipeline runs in spite of it.
    pub fn is_warning(self) -> bool {
        matches!(self.severity(), Severity::Warn | Severity::Hold)
    }

    pub fn holds_cutover(self) -> bool {
        self.severity() == Severity::Hold
    }

    /// `detail` must hold no password and no row value.
    pub fn at(self, object: impl fmt::Display, detail: impl fmt::Display) -> Problem {
        Problem {
            reason: self,
            object: object.to_string(),
            detail: detail.to_string(),
            fix: self.remedy().into(),
            sql: None,
        }
    }
}

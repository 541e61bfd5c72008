//! Why a pipeline is not moving, and what to do about it. `docs/reasons.md` is made from this table.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! reasons {
    ($($(#[$attribute:meta])* $name:ident, $transient:ident, $meaning:literal, $remedy:literal;)*) => {
        #[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $(#[doc = $meaning] $(#[$attribute])* $name,)*
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// Whether it may pass by itself. Any other reason is a stall.
            pub fn is_transient(self) -> bool {
                match self { $(Self::$name => $transient,)* }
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

const RETRY: bool = true;
const STALL: bool = false;

reasons! {
    SourceUnavailable, RETRY,
        "The source does not answer, dropped the connection or ran out of a resource.",
        "Check the address, the network and the server.";
    TargetUnavailable, RETRY,
        "The target does not answer, dropped the connection or ran out of a resource.",
        "Check the address, the network and the server.";
    Blocked, RETRY,
        "Another transaction holds a lock or has not finished.",
        "Let it finish, or end it.";
    CatalogChanged, RETRY,
        "A table was made or altered while the worker ran, so the worker checks everything again.",
        "Nothing to do.";
    Fenced, RETRY,
        "Another worker has taken over the target.",
        "Nothing to do, unless the same pipeline runs twice.";
    InvalidSpec, STALL,
        "The manifest has an unknown field, breaks a rule or holds a name that does not parse.",
        "Correct the manifest.";
    Unsupported, STALL,
        "The pipeline needs something that this release cannot do.",
        "Change the spec or the database so that it is not needed.";
    SecretMissing, STALL,
        "A referenced Secret or key does not exist.",
        "Create the Secret, with that key, in the Pipeline's namespace.";
    InvalidUrl, STALL,
        "A URL does not parse, has an option that cannot be honoured, or names no existing database.",
        "Name an existing database, as in postgres://user@host:port/database, with reserved characters percent-encoded.";
    AuthenticationFailed, STALL,
        "The server refused the user, its password or its certificate.",
        "Correct the credentials, or let the user connect from the worker's address.";
    TlsFailed, STALL,
        "TLS is not offered, or a certificate is unreadable or does not verify.",
        "Check the URL's sslmode, the host name and the certificates.";
    MissingPrivilege, STALL,
        "The user lacks a privilege.",
        "Grant the privilege.";
    SourceMisconfigured, STALL,
        "A setting of the source rules out safe logical replication.",
        "Change the setting.";
    TableNotFound, STALL,
        "The source has no such table.",
        "Correct the name, which is case-sensitive, or create the table.";
    ColumnNotFound, STALL,
        "A column list names a column that the source table lacks.",
        "Correct the name, which is case-sensitive.";
    KeyExcluded, STALL,
        "excludeColumns names a key column.",
        "Remove it from excludeColumns: rows are matched by their key.";
    NoUsableKey, STALL,
        "The source's log has neither a key nor whole old rows for the table, or lacks the whole rows that a history needs.",
        "Give the table a primary key that is not deferrable, or have the source log whole old rows.";
    InvalidFilter, STALL,
        "A filter is not one condition, or the source rejects it or fails on a row.",
        "Write one SQL condition that the source can evaluate for every row.";
    UnstableFilter, STALL,
        "A filter depends on time, chance, the session or other rows.",
        "Compare the row's own columns with constants, through immutable functions.";
    TargetNotEmpty, STALL,
        "A target table holds rows that this pipeline did not write.",
        "Set existingRows: Replace to take it over, empty it, or choose another with tables[].target.";
    TargetConflict, STALL,
        "A target table is fed by another entry or pipeline, or is itself a source table.",
        "Give each entry a target table of its own.";
    TargetIncompatible, STALL,
        "A target table or type cannot hold the source's rows exactly.",
        "Alter the target to match the source, or drop the table so that it is created.";
    TargetRejectedRow, STALL,
        "A constraint or type of the target refuses a row of the source.",
        "Relax the target's constraint or type.";
    ValueDoesNotFit, STALL,
        "A value of the source is one that its target column cannot hold exactly.",
        "Correct the row on the source, or in tables[].columns give the column a wider type or onInvalid: SetNull.";
    ChangeNotLogged, STALL,
        "A source table was written in a way that logs too little: in statement format, or without the rows that a history needs.",
        "Have every session log rows. Then ask for a resync: change the penstock.dev/resync annotation, or use run --resync.";
    SchemaChanged, STALL,
        "A source table changed, and onSchemaChange is Stall.",
        "To follow this change, ask for a resync: change the penstock.dev/resync annotation, or use run --resync.";
    ExcludedColumnRenamed, STALL,
        "A column that was not replicated now has a name that is.",
        "Leave it out under its new name. If it is meant to be replicated, take it in with a later edit.";
    LooksRestricted, STALL,
        "A wildcard matches a table that looks like a copy of one whose entry leaves columns or rows out.",
        "Give the table an entry of its own, or add it to excludeTables.";
    PruneLimitExceeded, STALL,
        "A sweep would delete more of a target table than maxPrunePercent allows.",
        "Check the entry's filter and the source's URL. If the rows are meant to go, raise maxPrunePercent.";
    PublicationUnsuitable, STALL,
        "The publication in source.publication is missing, or does not carry every change of a table.",
        "Have its owner publish the whole table, with every operation, and no row filter or column list.";
    PublicationChanged, STALL,
        "The pipeline's publication was altered, so changes may have been missed.",
        "Ask for a resync: change the penstock.dev/resync annotation, or use run --resync.";
    PositionLost, STALL,
        "The source cannot continue from the target's record, or that record is gone.",
        "If both URLs are right, ask for a resync: change the penstock.dev/resync annotation, or use run --resync.";
    OwnedElsewhere, STALL,
        "The same pipeline is running somewhere else.",
        "Stop the other one, or give this one another id.";
    StateUnreadable, STALL,
        "Stored state cannot be read or written, is damaged, or comes from a newer release.",
        "Run the release that wrote it, or restore it.";
    UnexpectedError, STALL,
        "A server answered in a way that the worker does not know to be safe.",
        "Look in the server's log for the cause.";
    WorkerOutdated, RETRY,
        "The spec has a field, a value or a format that only a later release of the worker knows.",
        "Wait for the worker's Pod to be replaced. If it is not, give the operator a worker image of its own release.";
    #[serde(other)]
    Unknown, STALL,
        "A worker of a later release gave a reason that this release does not know.",
        "Follow the fix in the message, and upgrade the operator.";
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Reason {
    /// `detail` must hold no password and no row value.
    pub fn at(self, object: impl fmt::Display, detail: impl fmt::Display) -> Problem {
        Problem {
            reason: self,
            object: object.to_string(),
            detail: detail.to_string(),
            fix: self.remedy().into(),
        }
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}: {}", self.message())]
pub struct Problem {
    pub reason: Reason,
    pub object: String,
    pub detail: String,
    pub fix: String,
}

impl Problem {
    /// Replaces the reason's general remedy with one that fits this case.
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    pub fn message(&self) -> String {
        format!("{}: {}. Fix: {}", self.object, self.detail, self.fix)
    }
}

//! Every reason that a pipeline can stall, retry or warn for, with its meaning and its remedy.
//! `make generate` writes `docs/reference/reasons.md` from this table.
//!
//! A remedy is the default fix in a message, whichever database the user runs. So a remedy names
//! a feature of one database only if no other database can cause the reason, or else names both.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    /// The cause may go away by itself, so the worker tries again.
    Retry,
    /// The pipeline stops until someone removes the cause.
    Stall,
    /// The pipeline keeps running.
    Warn,
    /// The pipeline keeps running, but some data is left out, so a cutover waits.
    WarnAndHoldCutover,
    /// Nothing is wrong with the pipeline, but it leaves some work to the user.
    Note,
}

/// Defines [`Reason`] from rows of the form `Name, Severity, "meaning", "remedy";`.
macro_rules! reasons {
    ($($(#[$attribute:meta])* $name:ident, $severity:ident, $meaning:literal, $remedy:literal;)*) => {
        /// A stable code for a kind of problem. Conditions, Events and metrics show its name.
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
        "The source does not answer, dropped the connection, or ran out of a resource such as connections or disk space.",
        "Check that the source is running, that its URL is right, and that the worker can reach it over the network.";
    TargetUnavailable, Retry,
        "The target does not answer, dropped the connection, or ran out of a resource such as connections or disk space.",
        "Check that the target is running, that its URL is right, and that the worker can reach it over the network.";
    Blocked, Retry,
        "The worker is waiting for another transaction to release a lock or to finish.",
        "Wait for the other transaction to finish, or end its session.";
    CatalogChanged, Retry,
        "A table was created or altered while the worker was running, or GTIDs were turned on, so the worker checks every table again.",
        "No action is needed. The worker continues by itself.";
    Fenced, Retry,
        "Another worker has taken over the pipeline, so this worker can no longer write to the target.",
        "No action is needed after a failover. If the same pipeline is running in two places, stop one of them.";
    InvalidSpec, Stall,
        "The manifest has an unknown field, a value that is not allowed, or a name that cannot be parsed.",
        "Edit the part of the manifest that this message names. `kubectl explain pipeline.spec --recursive` and docs/reference/pipeline.md list the fields that a Pipeline can have.";
    Unsupported, Stall,
        "The pipeline needs a feature that this release of Penstock does not support.",
        "Leave the object out with excludeTables or excludeColumns, or change the database so that it does not use the feature.";
    SecretMissing, Stall,
        "The spec refers to a Secret, or to a key of a Secret, that does not exist.",
        "Create the Secret, with that key, in the namespace of the resource that names it.";
    InvalidUrl, Stall,
        "A connection URL cannot be parsed, has an unsupported option, or names a database that does not exist.",
        "Write the URL as SCHEME://user@host:port/database, where SCHEME is postgres, mysql or mariadb and the database exists. Percent-encode reserved characters, such as %40 for @.";
    AuthenticationFailed, Stall,
        "The server rejected the user name, the password or the client certificate.",
        "Correct the credentials, or allow the user to connect from the worker's address.";
    TlsFailed, Stall,
        "The server does not offer TLS, or a certificate cannot be read or fails verification.",
        "Check the URL's sslmode (PostgreSQL) or ssl-mode (MySQL), that the certificates are valid PEM, and that the server's certificate matches the host name and the CA.";
    MissingPrivilege, Stall,
        "The database user lacks a privilege that the pipeline needs.",
        "Grant the missing privilege to the user that the pipeline connects as.";
    SourceMisconfigured, Stall,
        "A server setting on the source prevents safe change data capture.",
        "On the source, change the setting that this message names.";
    TableNotFound, Stall,
        "The spec names a table that does not exist on the source.",
        "Correct the name in spec.tables (names are case-sensitive), or create the table on the source.";
    ColumnNotFound, Stall,
        "A column list in the spec names a column that the source table does not have.",
        "Correct or remove the column's name in the table's entry in spec.tables. Names are case-sensitive.";
    KeyExcluded, Stall,
        "excludeColumns lists a column that is part of the table's key.",
        "Remove the column from excludeColumns. Penstock needs the key to match source rows with target rows.";
    NoUsableKey, Stall,
        "The source's log does not identify the rows that change: it has neither a key nor the full old row. A history always needs the full old row.",
        "Give the source table a primary key that is not deferrable, or make the source log full old rows (REPLICA IDENTITY FULL on PostgreSQL, binlog_row_image=FULL on MySQL).";
    InvalidFilter, Stall,
        "A row filter is not a single SQL condition, the source rejects the filter, or the filter raises an error on a row.",
        "Set tables[].where to a single SQL condition that the source can evaluate for every row.";
    UnstableFilter, Stall,
        "A row filter depends on the time, a random value, the session or other rows, so its result can change while the row does not.",
        "Rewrite tables[].where to use only the row's own columns, constants and immutable functions. For recent rows, use a window. For the rows that refer to selected rows, set followForeignKeys: true.";
    InvalidView, Stall,
        "A view's query is not a single SELECT, the target rejects it, it reads something that the pipeline does not write, or it cannot have the refresh mode that the spec asks for.",
        "Correct the view's entry in spec.views. A query may read only the pipeline's target tables and its other views, by their names on the target.";
    ViewFailed, Stall,
        "A view's query raises an error on the rows of its tables, or the view's table refuses the result.",
        "Correct the row on the source, or change the query so that it allows for the row, as NULLIF does for a divisor. The view is built again once the pipeline runs.";
    TargetNotEmpty, Stall,
        "A target table contains rows that this pipeline did not write.",
        "Empty the target table, or choose another one with tables[].target. Or set existingRows: Replace on the table's entry, which overwrites the rows and deletes those that the source does not have. To share the table with other writers, give the entry a scope.";
    TargetConflict, Stall,
        "Another entry or pipeline already writes to the target table, or the target table is also a source table.",
        "Give each entry its own target table, with tables[].target or target.schema.";
    TargetIncompatible, Stall,
        "A target table or type cannot store the source's rows exactly.",
        "Alter the target table to match the source table, or drop the target table so that Penstock creates it.";
    TargetRejectedRow, Stall,
        "A constraint or a column type on the target rejected a row from the source.",
        "Correct the row on the source, or leave it out with a where filter. Or relax the constraint or widen the column on the target. Only penstock check shows the row's key.";
    ScopeConflict, Stall,
        "A row from the source has the key, or a unique value, of a target row that belongs to another scope. Penstock never overwrites such a row.",
        "Give one of the two rows another key or value. Or add the scope's column to the target table's key. Only penstock check shows the row's key.";
    ValueDoesNotFit, Stall,
        "A source value cannot be stored exactly in its target column.",
        "Correct the row on the source. Or list the column in tables[].columns, with a wider type or with onInvalid: SetNull to store NULL instead.";
    ChangeNotLogged, Stall,
        "The source logged a change without enough row data: as an SQL statement, or without the full rows that a history needs.",
        "Make every session on the source log full rows (on MySQL, binlog_format=ROW and binlog_row_image=FULL). Then request a resync: give the Pipeline's penstock.dev/resync annotation a new value, or use penstock run --resync.";
    SchemaChanged, Stall,
        "The definition of a source table changed, and onSchemaChange is set to Stall.",
        "To apply the change to the target, request a resync: give the Pipeline's penstock.dev/resync annotation a new value, or use penstock run --resync.";
    ExcludedColumnRenamed, Stall,
        "An excluded or masked column was renamed on the source, and the spec would replicate its values under the new name.",
        "Exclude or mask the column under its new name. If you do want its values on the target, remove that setting in a second edit, once the pipeline is running again.";
    RestrictionLost, Stall,
        "A foreign key or a scope column that kept rows from the target is gone from the source table. Going on could expose those rows.",
        "Restore it on the source, or say the same in the spec. To replicate the rows that it kept out, give the entry's resync a new value.";
    LooksRestricted, Stall,
        "A wildcard matches a table that looks like a copy of a table whose entry leaves out columns or rows. Replicating the copy could expose that data.",
        "To replicate the table, give it its own entry in spec.tables. Otherwise add it to excludeTables.";
    PruneLimitExceeded, Stall,
        "A resync would delete a larger share of a target table's rows than maxPrunePercent allows.",
        "Check that the table's filter and the source URL are right. If you do want the rows deleted, raise spec.maxPrunePercent.";
    PublicationUnsuitable, Stall,
        "The PostgreSQL publication named in source.publication does not exist, or does not publish every change to a selected table.",
        "Ask the publication's owner to publish the whole table: every operation, with no row filter and no column list.";
    PublicationChanged, Stall,
        "The pipeline's PostgreSQL publication was altered, so the target may have missed changes.",
        "Request a resync: give the Pipeline's penstock.dev/resync annotation a new value, or use penstock run --resync.";
    PositionLost, Stall,
        "The source can no longer supply every change since the pipeline's checkpoint, or the checkpoint is gone from the target.",
        "Check that the source and target URLs point to the right databases. If they do, request a resync: give the Pipeline's penstock.dev/resync annotation a new value, or use penstock run --resync.";
    OwnedElsewhere, Stall,
        "A pipeline with the same id is already running somewhere else, such as in another cluster.",
        "Stop the other pipeline. If the two are meant to be separate pipelines, create this one with a different spec.id.";
    StateUnreadable, Stall,
        "The pipeline's saved state cannot be read or written, is damaged, or was written by a newer release of Penstock.",
        "If a newer release of Penstock wrote the state, run that release. If the state is damaged, restore it from a backup.";
    UnexpectedError, Stall,
        "A database returned an error or a response that the worker does not know how to handle safely.",
        "Look for the cause in the database server's error log.";
    WorkerOutdated, Retry,
        "The spec has a field, a value or a format that only a newer release of the worker understands.",
        "Wait for the operator to replace the worker's Pod. If the Pod is not replaced, set the operator's --worker-image to the same release as the operator.";
    SourceBehind, Retry,
        "The source is a replica that has not yet applied transactions that the target already has.",
        "Wait for the replica to catch up, and start its replication if that has stopped. No resync is needed.";
    RepeatedFailure, Retry,
        "A failure that the worker normally recovers from, by checking or resyncing the table, keeps coming back.",
        "Find and stop whatever keeps changing the object that this message names.";
    ReplicationLoop, Stall,
        "Other pipelines replicate the target table back into the source table, so each write would circulate forever and overwrite newer writes.",
        "First complete the other pipeline's cutover, or remove that pipeline (delete it, or run penstock cleanup). Or choose another target table.";
    ChildTablesLeftOut, WarnAndHoldCutover,
        "A replicated PostgreSQL table has child tables (INHERITS) that are not selected, so their rows do not reach the target.",
        "Add the child tables to spec.tables to replicate them, or to excludeTables to leave them out.";
    LargeObjectsLeftOut, WarnAndHoldCutover,
        "The PostgreSQL source has large objects, which logical replication does not carry.",
        "Add pg_catalog.pg_largeobject to excludeTables. If the application needs the large objects, first stop its writes and copy them yourself. To a PostgreSQL target, use: pg_dump --data-only --blobs --exclude-schema='*' SOURCE | psql TARGET";
    WildcardUnmatched, WarnAndHoldCutover,
        "A wildcard in spec.tables matches no table on the source.",
        "Correct the wildcard (names are case-sensitive), or remove its entry from spec.tables.";
    SchemaLeftOut, WarnAndHoldCutover,
        "On PostgreSQL, a * with no schema matches only tables in the schema public, and the source has tables in another schema too.",
        "Write \"*.*\" to select every schema, or \"public.*\" to confirm that you want only public. Or list the other schema's tables in excludeTables.";
    MirrorOverridden, WarnAndHoldCutover,
        "A history entry names a table, which overrides the wildcard that also matches it. The target gets the table's history but not its current rows.",
        "To replicate the current rows too, add a second entry without history, and give it the same filter, columns and masks. To keep only the history, list the table in excludeTables.";
    TablesHidden, WarnAndHoldCutover,
        "The MySQL source user can see only some tables of a database, so a wildcard may be missing the others.",
        "Grant the source user SELECT on the whole database, or list the tables by name instead of using a wildcard.";
    HistoryOverridden, Warn,
        "An entry names a table, which overrides the history wildcard that also matches it. No history is recorded for the table.",
        "To record the table's history, add a history entry that names it. Otherwise list the table in excludeTables.";
    ExclusionIneffective, Warn,
        "An item in excludeTables does not exclude the rows that it appears to be meant for.",
        "In excludeTables, write the table's schema and name exactly as the source does. Names are case-sensitive.";
    GeneratorLeftOut, Warn,
        "The source has an id generator, such as a sequence or a default expression, that a cutover cannot move to the target.",
        "Set up the target to generate these ids before the application starts writing to the target.";
    ViewLeftOut, Warn,
        "In a migration, a wildcard matches a materialized view or a foreign table. Penstock does not replicate those.",
        "Create the view or foreign table on the target yourself, and list it in excludeTables.";
    InheritanceLeftOut, Warn,
        "PostgreSQL child tables (INHERITS) become independent tables on the target, so a query of the parent table there does not return their rows.",
        "On a PostgreSQL target, run ALTER TABLE CHILD INHERIT PARENT for each child table. On a MySQL target, create a view that combines the tables.";
    OrphansPossible, Warn,
        "A foreign key on the target refers to a table that has a row filter, so the referring rows may lack their parent. Penstock's writes do not check foreign keys.",
        "Set followForeignKeys: true, so that the referring table keeps only rows whose parent is selected. Or drop the foreign key on the target.";
    ReferenceNotIndexed, Warn,
        "No index on the source finds the rows that refer to a given parent. Each time that rows of the parent table are inserted, deleted, or enter or leave the selection, the source has to scan the referring table.",
        "On the source, create an index on the referring columns.";
    ReferenceNotFollowed, Note,
        "A reference leads back to its own table, directly or through other tables, so followForeignKeys leaves it out. Rows on the target may refer through it to rows that are not there.",
        "Nothing, if such rows do no harm. Otherwise leave the referring columns out with excludeColumns, or give them mask: Nullify.";
    ShortMaskKey, Warn,
        "The mask key is so short that it can be guessed. Whoever guesses it can find out the original values.",
        "Use a random key of at least 16 bytes, such as the output of openssl rand -base64 32.";
    TypeRuleUnmatched, Warn,
        "A rule in spec.typeRules matches no replicated column.",
        "Write the rule's source type as the source's catalog prints it, or remove the rule.";
    NotReplicatedBack, Warn,
        "The new database has a table that the migration did not create, so the reverse replication leaves it out.",
        "If the old database needs the table after a rollback, copy it there yourself.";
    ConstraintNotValid, Warn,
        "A cutover could not add a constraint to the target, or found existing rows that break the constraint.",
        "Correct the rows on the target, and then run the pipeline again or restart its worker.";
    LeftToUser, Note,
        "A migration does not carry this part of the source's schema to the target.",
        "If the application needs it, add it to the target yourself.";
    TargetLacks, Note,
        "In a migration, a target table lacks indexes, defaults or constraints that the source table has.",
        "Add what the application needs. penstock schema prints the statements.";
    CutoverNotReady, Warn,
        "The pipeline can replicate, but a cutover would stall.",
        "Fix this before you stop the application for the cutover.";
    LoopNotRuledOut, Warn,
        "The pipeline takes over an existing target table, and its database user cannot see whether another pipeline writes to the source.",
        "Make sure that no pipeline replicates from the target back to the source, or grant SELECT on the whole database so that Penstock can check.";
    CostlyCascade, Warn,
        "A MySQL foreign key cascades into a replicated table. The binlog omits cascaded changes, and Penstock cannot find the affected rows on the target, so each cascade resyncs the whole table.",
        "Replicate the foreign key's columns unchanged, and every table that the cascade passes through with no filter. Or make the application delete the child rows before the parent row.";
    RiskySetting, Warn,
        "A server's setting or version, or a missing privilege, puts that server at risk, or could cost the pipeline a resync or extra work.",
        "Make the change that this message names, or accept the risk.";
    TlsNotVerified, Warn,
        "A connection is not encrypted or not verified, although a CA certificate is configured or the server offers TLS.",
        "Set sslmode=verify-full (PostgreSQL) or ssl-mode=VERIFY_IDENTITY (MySQL) in the URL, and set tls.caSecretRef to the CA that signed the server's certificate.";
    TableStopped, Warn,
        "The running worker reports that a table is waiting for a lock, or is suspended.",
        "Apply the fix in the message. The table then resumes by itself.";
    LastRunStalled, Warn,
        "The last run stalled on a row, and penstock check could not test that row again.",
        "Run the pipeline to find out whether the cause has been fixed.";
    BinaryRefused, Retry,
        "A PostgreSQL source cannot send some published column in binary, so the worker starts its stream again in text.",
        "No action is needed. The worker continues by itself.";
    NotLogged, Warn,
        "A table that changelog selects has no key or has a scope, or an entry of changelog.tables matches nothing.",
        "In changelog.tables, name the pipeline's tables and views as they are called on the target.";
    LogMissing, Stall,
        "The database of a Feed or a Sink has no log of that name, or no pipeline keeps that log any more.",
        "Set changelog.table in the Pipeline that writes to this database, and give spec.log the same name.";
    InvalidShape, Stall,
        "A Feed's shape names a table that is not in the change log, a column that the table lacks, or a column that cannot be compared.",
        "Correct the shape. Its names are those on the target, and its table must be in the Pipeline's changelog.";
    TableNotReady, Retry,
        "A table that a Feed serves is being copied, altered or masked, or a table that access depends on is not synced.",
        "Wait until the Pipeline's Synced condition is true.";
    KeysUnavailable, Retry,
        "A Feed cannot fetch the keys that verify its tokens.",
        "Check that auth.jwksUrl answers with a JSON Web Key Set, without a redirect, and that the Feed can reach it.";
    IndexMissing, Warn,
        "A Feed looks rows up by columns that no index starts with, so each new subscription scans the table.",
        "Create the index on the target.";
    WeakAuth, Warn,
        "A Feed's signing secret is short, its keys are fetched without TLS, or a shape may show one tenant's rows to another.",
        "Use a random secret of at least 32 bytes and an https URL, and compare the tenant's claim in each shape.";
    LogStale, Warn,
        "The Pipeline that keeps a change log is stopped or far behind, so the log's readers get neither new changes nor revocations.",
        "Run the Pipeline, or find out why it is behind.";
    ReceiverUnavailable, Retry,
        "A Sink cannot reach its webhook or its Kafka brokers, or they answer that they cannot take changes now.",
        "Check that the receiver is running, and that the Sink's Pod can reach it. The Sink keeps trying.";
    ReceiverRefused, Stall,
        "A Sink's receiver refuses its requests, or one of its changes.",
        "Correct the receiver, or the Sink's URL or credentials. The Sink keeps trying.";
    ChangeTooLarge, Stall,
        "One change is larger than a Sink's receiver accepts.",
        "Raise the receiver's limit, or add the change's id to the Sink's skip.";
    TopicMissing, Stall,
        "Kafka has no topic for one of a Sink's tables.",
        "Create the topic, and let the Sink's user describe it and write to it. Or leave the table out of the Sink's tables.";
    ChangesMissed, Stall,
        "A Sink cannot go on from where it was: changes expired before it delivered them, the log was made again, or a history has a gap.",
        "Give the Sink's resync a new value. It then begins again as startFrom says, by default with a new snapshot.";
    InvalidBackfill, Stall,
        "A Backfill cannot make this change safely: its expression is not valid, it sets a column that it must not, or its name was used for another change.",
        "Correct the Backfill. In a cluster, delete it and apply the corrected one.";
    RowFailed, Stall,
        "A Backfill's UPDATE fails on some row, because of a constraint, a trigger or the expression itself. The Backfill has stopped just before that row.",
        "Run penstock check to see the row's key. Correct the row, or make it fail the Backfill's where. In a cluster the Backfill then goes on by itself. On the command line, run it again.";
    LagUnknown, Warn,
        "A Backfill cannot see how far the database's replicas are behind, so it does not pause for them.",
        "Set maxRowsPerSecond to a rate that the replicas can follow.";
    DeadlockRisk, Warn,
        "A Backfill on MySQL or MariaDB sets an indexed column. A statement that locks rows through that index can deadlock with it, and may be the one that is rolled back.",
        "Create the index after the Backfill, or make sure that the application retries after a deadlock.";
    #[serde(other)]
    Unknown, Stall,
        "A worker from a newer release reported a reason that this release does not know.",
        "Follow the fix in the message, and upgrade the operator.";
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Reason {
    /// Whether the cause may go away by itself. Every other reason is a stall or a warning.
    pub fn is_transient(self) -> bool {
        self.severity() == Severity::Retry
    }

    /// Whether the pipeline keeps running despite the problem.
    pub fn is_warning(self) -> bool {
        matches!(self.severity(), Severity::Warn | Severity::WarnAndHoldCutover | Severity::Note)
    }

    /// Whether the warning only lists work that is left to the user, which `--strict` accepts.
    pub fn is_note(self) -> bool {
        self.severity() == Severity::Note
    }

    /// Whether a cutover waits until this warning is gone.
    pub fn holds_cutover(self) -> bool {
        self.severity() == Severity::WarnAndHoldCutover
    }
}

//! Turns a server's error into a problem. Errors are told apart by SQLSTATE, never by their text.

use std::error::Error;
use std::fmt::Display;

use penstock_crds::{Problem, Reason};
use tokio_postgres::error::{DbError, SqlState};

use crate::model::{DEADLOCK, Side};
use crate::watchdog::Silence;

pub const TOO_MANY_CONNECTIONS: &str = "End some sessions on the server, or raise the limit that the message names: max_connections, max_wal_senders or the user's CONNECTION LIMIT.";

/// Why a request failed: the driver returned an error, or the watchdog found the connection silent.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Driver(#[from] tokio_postgres::Error),
    #[error(transparent)]
    Silent(#[from] Silence),
}

impl Failure {
    pub fn as_db_error(&self) -> Option<&DbError> {
        match self {
            Self::Driver(error) => error.as_db_error(),
            Self::Silent(_) => None,
        }
    }

    pub fn code(&self) -> Option<&SqlState> {
        self.as_db_error().map(DbError::code)
    }
}

/// The parts of a server's error that may be shown. DETAIL and CONTEXT are left out, because they can
/// quote a whole row.
#[derive(Default)]
pub struct ServerError {
    pub code: String,
    pub message: String,
    pub column: Option<String>,
    /// The function in the server's source code that raised the error.
    pub routine: String,
}

/// The SQLSTATE classes whose messages never quote a row value. The message of a data error can, and
/// so can whatever a function raises.
const VALUE_FREE_CLASSES: &[&str] = &[
    "08", "0A", "21", "23", "25", "28", "2B", "3D", "3F", "40", "42", "53", "54", "55", "57", "58",
];

/// These server functions fail on an array, a composite or a range of a type that has no binary form.
const BINARY_OUTPUT_ROUTINES: [&str; 4] =
    ["array_send", "getTypeBinaryOutputInfo", "get_range_io_data", "get_multirange_io_data"];

/// Catalog functions raise these for an object that is dropped while they run. The errors have no code of their own,
/// come from dozens of routines, and are never translated.
const DROPPED_MEANWHILE: [&str; 2] =
    ["cache lookup failed for", "could not open relation with OID"];

impl ServerError {
    fn class(&self) -> &str {
        self.code.get(..2).unwrap_or_default()
    }
}

impl From<&DbError> for ServerError {
    fn from(error: &DbError) -> Self {
        Self {
            code: error.code().code().into(),
            message: error.message().into(),
            column: error.column().map(str::to_owned),
            routine: error.routine().unwrap_or_default().into(),
        }
    }
}

/// Turns a failed request into a problem with `object`.
pub fn explain(side: Side, object: impl Display, failure: &Failure) -> Problem {
    let error = match failure {
        Failure::Driver(error) => error,
        Failure::Silent(silence) => {
            let fix = "Check the network, and that no commit waits for a synchronous standby.";
            return side.unavailable().at(object, silence).fix(fix);
        }
    };
    if let Some(error) = error.as_db_error() {
        return classify(side, object, &error.into());
    }
    if let Some(cause) = error.source()
        && cause.is::<std::io::Error>()
    {
        side.unavailable().at(object, cause)
    } else if error.is_closed() {
        side.unavailable().at(object, "the connection was closed")
    } else {
        Reason::UnexpectedError.at(object, error)
    }
}

/// Turns an error that the server sent into a problem with `object`.
pub fn classify(side: Side, object: impl Display, error: &ServerError) -> Problem {
    // A prepared statement is missing, or another client's has its name. Only a pooler causes that.
    if matches!(error.code.as_str(), "26000" | "42P05") {
        return pooled(side, object);
    }
    // This error is told by its routine, because a database that accepts no connections has the same code.
    if error.routine == "CheckCmdReplicaIdentity" {
        let fix = "Give the target table a replica identity, such as REPLICA IDENTITY FULL, or do not publish it.";
        return Reason::TargetIncompatible.at(object, &error.message).fix(fix);
    }
    let reason = reason(side, error);
    reason.at(object, detail(side, error)).fix(remedy(side, error).unwrap_or(reason.remedy()))
}

fn reason(side: Side, error: &ServerError) -> Reason {
    match (error.class(), error.code.as_str()) {
        // A lock timed out, or the transaction was rolled back, as after a deadlock.
        (_, "55P03") | ("40", _) => Reason::Blocked,
        // The connection failed, or the server is read-only, out of a resource or shutting down.
        ("08" | "25" | "53" | "55" | "57" | "58", _) => side.unavailable(),
        ("28", _) => Reason::AuthenticationFailed,
        // The database does not exist.
        ("3D", _) => Reason::InvalidUrl,
        (_, "42501") => Reason::MissingPrivilege,
        // A table, column or type is no longer as it was planned. Planning again finds what changed.
        (
            _,
            "0A000" | "3F000" | "42703" | "42704" | "42710" | "42804" | "42P01" | "42P07" | "42P10",
        ) => Reason::CatalogChanged,
        (_, "XX000") if DROPPED_MEANWHILE.iter().any(|start| error.message.starts_with(start)) => {
            Reason::CatalogChanged
        }
        (_, "42883") if BINARY_OUTPUT_ROUTINES.contains(&error.routine.as_str()) => {
            Reason::BinaryRefused
        }
        // A type, a constraint, a size limit or a trigger refused the row.
        ("22" | "23" | "54", _) | (_, "P0001") if side == Side::Target => Reason::TargetRejectedRow,
        // Text could not be converted between encodings.
        (_, "22021" | "22P05") => Reason::ValueDoesNotFit,
        _ => Reason::UnexpectedError,
    }
}

/// Describes the error, with the server's own message only where that cannot contain a row value.
fn detail(side: Side, error: &ServerError) -> String {
    let code = error.code.as_str();
    let was_raised_by_a_function = error.routine == "exec_stmt_raise";
    if VALUE_FREE_CLASSES.contains(&error.class()) && !was_raised_by_a_function {
        format!("{} (SQLSTATE {code})", error.message)
    } else if matches!(code, "22021" | "22P05") {
        format!(
            "some text does not convert between UTF-8 and the {side} database's encoding (SQLSTATE {code})"
        )
    } else if let Some(column) = &error.column {
        format!("SQLSTATE {code} in column {column}; the server's log has the message")
    } else {
        withheld(code)
    }
}

/// Returns a specific fix for the errors that their reason's general remedy would not help with.
fn remedy(side: Side, error: &ServerError) -> Option<&'static str> {
    Some(match (error.code.as_str(), side) {
        ("22021" | "22P05", Side::Source) => {
            "Correct the text on the source, or leave its column out with excludeColumns. The server's log names the bytes. If the same error then comes from the replication stream, ask for a resync to get past the old value."
        }
        ("22021" | "22P05", Side::Target) => {
            "Use a target database with the encoding UTF8, or leave the column out with excludeColumns."
        }
        // A protocol violation without a routine comes from a pooler, because the server always names one.
        ("08P01", Side::Source) if error.routine.is_empty() => {
            "Connect to the server directly. A connection pooler answered, and few poolers support replication connections."
        }
        ("23514", _) if error.routine == "ExecFindPartition" => {
            "Create the missing partition on the target, or a default partition."
        }
        ("40P01" | "40001", _) => DEADLOCK,
        ("53100", _) => "Free some disk space on the server.",
        ("53300", _) => TOO_MANY_CONNECTIONS,
        ("P0001", Side::Target) => "Change or disable the target's trigger that raises the error.",
        _ => return None,
    })
}

/// Describes an error whose message may contain a row value.
pub fn withheld(code: &str) -> String {
    format!("SQLSTATE {code}; the server's log has the message")
}

/// Refuses a pooler in transaction mode. Session settings decide how values are read and how commits are
/// flushed, and a shared server process would not keep them.
pub fn pooled(side: Side, object: impl Display) -> Problem {
    let fix = match side {
        Side::Source => "Connect to the server directly.",
        Side::Target => "Connect to the server directly, or through a pooler in session mode.",
    };
    Reason::Unsupported.at(object, "a pooler shares its server processes between sessions").fix(fix)
}

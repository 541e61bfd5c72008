//! Turns a server's error into a problem, by its code and never by its text.

use std::error::Error;
use std::fmt::Display;

use penstock_crds::{Problem, Reason};
use tokio_postgres::error::{DbError, SqlState};

use crate::model::{DEADLOCK, Side};
use crate::watchdog::Silence;

pub const TOO_MANY_CONNECTIONS: &str = "End some sessions, or raise the limit that the message names: max_connections, max_wal_senders or the user's CONNECTION LIMIT.";

/// Why a request has no result.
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

/// The parts of an error that may be shown. Its detail and context can quote a whole row.
#[derive(Default)]
pub struct ServerError {
    pub code: String,
    pub message: String,
    pub column: Option<String>,
    /// The function of the server that raised it.
    pub routine: String,
}

pub fn explain(side: Side, object: impl Display, failure: &Failure) -> Problem {
    let error = match failure {
        Failure::Driver(error) => error,
        Failure::Silent(silence) => {
            let fix = "Check the network, and that no commit waits for a synchronous standby.";
            return side.unavailable().at(object, silence).fix(fix);
        }
    };
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => {
            let column = error.column().map(str::to_owned);
            classify(
                side,
                object,
                &ServerError {
                    code: error.code().code().into(),
                    message: error.message().into(),
                    column,
                    routine: error.routine().unwrap_or_default().into(),
                },
            )
        }
        (None, Some(cause)) if cause.is::<std::io::Error>() => side.unavailable().at(object, cause),
        (None, _) if error.is_closed() => {
            side.unavailable().at(object, "the connection was closed")
        }
        (None, _) => Reason::UnexpectedError.at(object, error),
    }
}

pub fn classify(side: Side, object: impl Display, error: &ServerError) -> Problem {
    let code = error.code.as_str();
    let class = code.get(..2).unwrap_or_default();
    // A prepared statement is missing, or somebody else's has its name.
    if matches!(code, "26000" | "42P05") {
        return pooled(side, object);
    }
    // Its code is also that of a database which accepts no connections.
    if error.routine == "CheckCmdReplicaIdentity" {
        let fix = "Give the table a replica identity, such as REPLICA IDENTITY FULL, or do not publish it.";
        return Reason::TargetIncompatible.at(object, &error.message).fix(fix);
    }
    let reason = match (class, code) {
        (_, "55P03") | ("40", _) => Reason::Blocked,
        ("08" | "25" | "53" | "55" | "57" | "58", _) => side.unavailable(),
        ("28", _) => Reason::AuthenticationFailed,
        ("3D", _) => Reason::InvalidUrl,
        (_, "42501") => Reason::MissingPrivilege,
        // Something is not as it was surveyed. The next survey says what.
        (
            _,
            "0A000" | "3F000" | "42703" | "42704" | "42710" | "42804" | "42P01" | "42P07" | "42P10",
        ) => Reason::CatalogChanged,
        ("22" | "23" | "54", _) | (_, "P0001") if side == Side::Target => Reason::TargetRejectedRow,
        (_, "22021" | "22P05") => Reason::ValueDoesNotFit,
        _ => Reason::UnexpectedError,
    };
    // Data errors, and whatever a function raises, may have a value in the message itself.
    let value_free = [
        "08", "0A", "21", "23", "25", "28", "2B", "3D", "3F", "40", "42", "53", "54", "55", "57",
        "58",
    ];
    let is_shown = value_free.contains(&class) && error.routine != "exec_stmt_raise";
    let detail = match (is_shown, &error.column) {
        (true, _) => format!("{} (SQLSTATE {code})", error.message),
        _ if matches!(code, "22021" | "22P05") => {
            format!(
                "some text does not convert between UTF-8 and the {side} database's encoding (SQLSTATE {code})"
            )
        }
        (false, Some(column)) => {
            format!("SQLSTATE {code} in column {column}; the server's log has the message")
        }
        (false, None) => withheld(code),
    };
    reason.at(object, detail).fix(remedy(side, error).unwrap_or(reason.remedy()))
}

/// For the errors that their reason's general remedy would not mend.
fn remedy(side: Side, error: &ServerError) -> Option<&'static str> {
    Some(match (error.code.as_str(), side) {
        ("22021" | "22P05", Side::Source) => {
            "Correct the text on the source, or leave its column out. The server's log names the bytes. If the same error then comes from the stream, ask for a resync to get past the old value."
        }
        ("22021" | "22P05", Side::Target) => {
            "Use a target database with the encoding UTF8, or leave the column out."
        }
        // The server's own errors name their routine.
        ("08P01", Side::Source) if error.routine.is_empty() => {
            "Connect to the server directly. A pooler has answered, and few pass on replication connections."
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

pub fn withheld(code: &str) -> String {
    format!("SQLSTATE {code}; the server's log has the message")
}

/// Settings decide how values are read and how commits are flushed, and a shared process has others.
pub fn pooled(side: Side, object: impl Display) -> Problem {
    let fix = match side {
        Side::Source => "Connect to the server directly.",
        Side::Target => "Connect to the server directly, or through a pooler in session mode.",
    };
    Reason::Unsupported.at(object, "a pooler shares its server processes between sessions").fix(fix)
}

//! Turns a server's error into a problem, by its code and never by its text.

use std::error::Error;
use std::fmt::Display;

use penstock_crds::{Problem, Reason};

use crate::model::Side;

/// The parts of an error that may be shown. Its detail and context can quote a whole row.
#[derive(Default)]
pub struct ServerError {
    pub code: String,
    pub message: String,
    pub column: Option<String>,
    /// The function of the server that raised it.
    pub routine: String,
}

pub fn explain(side: Side, object: impl Display, error: &tokio_postgres::Error) -> Problem {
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
        return pooled(object);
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
        ("22" | "23" | "54", _) if side == Side::Target => Reason::TargetRejectedRow,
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
        (false, Some(column)) => {
            format!("SQLSTATE {code} in column {column}; the server's log has the message")
        }
        (false, None) => withheld(code),
    };
    reason.at(object, detail)
}

pub fn withheld(code: &str) -> String {
    format!("SQLSTATE {code}; the server's log has the message")
}

/// Settings decide how values are read and how commits are flushed, and a shared process has others.
pub fn pooled(object: impl Display) -> Problem {
    Reason::Unsupported
        .at(object, "a pooler shares its server processes between sessions")
        .fix("Connect to the server directly, or through a pooler in session mode.")
}

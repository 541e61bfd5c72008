//! Turns an error of the server or the driver into a [`Problem`]. A server error is classified by its
//! number, never by its text.

use std::fmt::Display;
use std::io::ErrorKind;

use mysql_async::{DriverError, Error, IoError};
use penstock_crds::{Problem, Reason};

use crate::model::{DEADLOCK, Side};

const UNKNOWN_DATABASE: u16 = 1049;
pub const DUPLICATE_COLUMN: u16 = 1060;
const DUPLICATE_KEY: u16 = 1062;
pub const LOCK_WAIT_TIMEOUT: u16 = 1205;
pub const TABLE_SKIPPED: u16 = 1684;
const NO_PARTITION: u16 = 1526;
const SUBQUERY_ROWS: u16 = 1242;
pub const NO_SUCH_SESSION: u16 = 1094;
/// MySQL gives this error for XA RECOVER to a user who lacks XA_RECOVER_ADMIN.
pub const XA_REFUSED: u16 = 1401;
pub const CANNOT_SEND_LOG: u16 = 1236;

pub const RAISE_PACKET: &str = "Leave the large column out with excludeColumns. Or raise the target's max_allowed_packet. A managed service has a parameter for that. Elsewhere, set it in the option file, and run: SET GLOBAL max_allowed_packet = 1073741824;";
pub const ALLOW_WRITES: &str = "Connect to a server that accepts writes, or turn read_only off.";
const COLLISION: &str =
    "two source rows have the same value in a column that is unique on the target";
const CHECK_TLS: &str = "Check the URL's ssl-mode, the host name and the certificates.";

pub fn explain(side: Side, object: impl Display, error: &Error) -> Problem {
    match error {
        Error::Server(error) => classify(side, object, error.code, &error.message),
        Error::Io(IoError::Io(io)) if io.kind() != ErrorKind::InvalidData => {
            side.unavailable().at(object, io)
        }
        Error::Io(error) => Reason::TlsFailed.at(object, error).fix(CHECK_TLS),
        Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            Reason::TlsFailed.at(object, format!("the {side} does not offer TLS")).fix(CHECK_TLS)
        }
        Error::Driver(DriverError::ConnectionClosed) => {
            side.unavailable().at(object, format!("the connection to the {side} was closed"))
        }
        Error::Driver(error @ DriverError::UnknownAuthPlugin { .. }) => {
            Reason::AuthenticationFailed.at(object, error)
        }
        // The driver's other messages are not shown, because they can quote a packet or a row.
        _ => Reason::UnexpectedError
            .at(object, format!("the MySQL driver did not understand the {side}'s reply")),
    }
}

pub fn has_code(error: &Error, code: u16) -> bool {
    matches!(error, Error::Server(error) if error.code == code)
}

/// Whether an upsert has met a row that it must not overwrite.
pub fn is_collision(problem: &Problem) -> bool {
    problem.detail == COLLISION
}

/// Whether an oversized packet could have caused the error. A server that receives such a packet
/// closes the connection, so its own error seldom arrives.
pub fn may_be_for_size(error: &Error) -> bool {
    match error {
        Error::Server(error) => matches!(error.code, 1105 | 1153 | 1156 | 1301),
        Error::Io(IoError::Io(io)) => io.kind() != ErrorKind::TimedOut,
        _ => true,
    }
}

pub fn too_large(object: impl Display, max_packet: usize) -> Problem {
    let detail =
        format!("a row is larger than the target's max_allowed_packet of {max_packet} bytes");
    Reason::TargetRejectedRow.at(object, detail).fix(RAISE_PACKET)
}

/// Explains a server's error or warning. Both are numbered in the same way.
pub fn classify(side: Side, object: impl Display, code: u16, message: &str) -> Problem {
    let (reason, visibility) = reason_for(side, code);
    let detail = match (code, visibility) {
        // An upsert raises this error on purpose when a row collides with a row that has another key.
        (SUBQUERY_ROWS, _) if side == Side::Target => COLLISION.into(),
        (NO_PARTITION, _) => {
            format!("the table has no partition for one of the rows (error {code})")
        }
        (_, Message::Show) => format!("{message} (error {code})"),
        (_, Message::Hide) => {
            format!(
                "the {side} returned error {code}, whose text is hidden because it may quote a row's value"
            )
        }
    };
    reason.at(object, detail).fix(remedy(code).unwrap_or(reason.remedy()))
}

/// The server's own message is shown only if it cannot quote a row's value.
enum Message {
    Show,
    Hide,
}

fn reason_for(side: Side, code: u16) -> (Reason, Message) {
    use Message::{Hide, Show};
    let shared = match code {
        1045 | 1130 | 1251 | 1524 | 1698 | 1820 | 1862 | 3118 | 3159 => {
            Some(Reason::AuthenticationFailed)
        }
        1044 | 1095 | 1142 | 1143 | 1227 => Some(Reason::MissingPrivilege),
        UNKNOWN_DATABASE => Some(Reason::InvalidUrl),
        LOCK_WAIT_TIMEOUT | 1213 => Some(Reason::Blocked),
        // The server is offline, out of memory or threads, or cut off from its cluster, or the session was killed.
        1041 | 1047 | 1135 | 3032 | 3100 | 3101 | 3169 => Some(side.unavailable()),
        // The server is shutting down, read-only, or out of connections or space.
        1021 | 1040 | 1053 | 1114 | 1203 | 1226 | 1290 | 1461 | 1836 => Some(side.unavailable()),
        // The statement or the connection was interrupted or timed out.
        1152 | 1158..=1161 | 1317 | 1927 | 1969 | 3024 | 4031 | 4052 | CANNOT_SEND_LOG => {
            Some(side.unavailable())
        }
        1050 | 1054 | 1146 | 1412 | 1615 => Some(Reason::CatalogChanged),
        _ => None,
    };
    if let Some(reason) = shared {
        return (reason, Show);
    }
    if side == Side::Source {
        return (Reason::UnexpectedError, Hide);
    }
    match code {
        // The table cannot be created, because of its names, its key or its width.
        1059 | 1060 | 1173 | 3750 | 1070 | 1071 | 1074 | 1103 | 1117 | 1118 | 1166 | 1170
        | 1291 | 1425 => (Reason::TargetIncompatible, Show),
        // The column has an attribute that its new type does not allow.
        1063 | 1067 | 1101 | 1294 => (Reason::TargetRejectedRow, Hide),
        // A type or a constraint refused a row.
        1048 | 1138 | 1153 | 1264 | 1265 | 1301 | 1364 | 1406 | 3819 | 4025 => {
            (Reason::TargetRejectedRow, Show)
        }
        DUPLICATE_KEY | NO_PARTITION | SUBQUERY_ROWS | 1105 | 1292 | 1366 | 1416 | 3140 | 3157
        | 3548 => (Reason::TargetRejectedRow, Hide),
        _ => (Reason::UnexpectedError, Hide),
    }
}

/// Returns a specific fix for an error that its reason's general fix would not solve.
fn remedy(code: u16) -> Option<&'static str> {
    Some(match code {
        1021 | 1114 => "Free some disk space on the server.",
        1040 | 1203 | 1226 => {
            "End some sessions, or raise the limit that the message names, such as max_connections or the user's MAX_USER_CONNECTIONS."
        }
        UNKNOWN_DATABASE => {
            "Name an existing database, as in mysql://user@host:port/database, with reserved characters percent-encoded."
        }
        1153 | 1301 => RAISE_PACKET,
        1213 => DEADLOCK,
        1290 | 1836 => ALLOW_WRITES,
        NO_PARTITION => "Create the missing partition on the target.",
        _ => return None,
    })
}

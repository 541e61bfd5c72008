//! Turns a server's error into a problem, by its number and never by its text.

use std::fmt::Display;
use std::io::ErrorKind;

use mysql_async::{DriverError, Error, IoError};
use penstock_crds::{Problem, Reason};

use crate::model::{DEADLOCK, Side};

const DUPLICATE_KEY: u16 = 1062;
const NO_PARTITION: u16 = 1526;
const SUBQUERY_ROWS: u16 = 1242;
pub const NO_SUCH_SESSION: u16 = 1094;
pub const CANNOT_SEND_LOG: u16 = 1236;

pub fn explain(side: Side, object: impl Display, error: &Error) -> Problem {
    match error {
        Error::Server(error) => classify(side, object, error.code, &error.message),
        Error::Io(IoError::Io(io)) if io.kind() != ErrorKind::InvalidData => {
            side.unavailable().at(object, io)
        }
        Error::Io(error) => Reason::TlsFailed.at(object, error),
        Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            Reason::TlsFailed.at(object, "the server does not offer TLS")
        }
        Error::Driver(DriverError::ConnectionClosed) => {
            side.unavailable().at(object, "the connection was closed")
        }
        Error::Driver(error @ DriverError::UnknownAuthPlugin { .. }) => {
            Reason::AuthenticationFailed.at(object, error)
        }
        // The driver's other messages can quote a packet or a row.
        _ => Reason::UnexpectedError.at(object, "the driver did not understand the server"),
    }
}

/// A server that is sent too large a packet hangs up, so its own error seldom arrives.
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

pub const RAISE_PACKET: &str = "Leave the large column out, or raise max_allowed_packet in the target's option file and with: SET GLOBAL max_allowed_packet = 1073741824;";

/// Warnings have numbers too, and count as errors.
pub fn classify(side: Side, object: impl Display, code: u16, message: &str) -> Problem {
    // `true` where the message cannot hold a value.
    let (reason, safe) = match code {
        1045 | 1130 | 1251 | 1698 | 1820 | 1862 | 3118 | 3159 => {
            (Reason::AuthenticationFailed, true)
        }
        1044 | 1095 | 1142 | 1143 | 1227 => (Reason::MissingPrivilege, true),
        1049 => (Reason::InvalidUrl, true),
        1205 | 1213 => (Reason::Blocked, true),
        // Offline, killed, out of memory or threads, or cut off from the rest of its cluster.
        1041 | 1047 | 1135 | 3032 | 3100 | 3101 | 3169 => (side.unavailable(), true),
        // Shutting down, interrupted, timed out, read-only, or out of connections or space.
        1021
        | 1040
        | 1053
        | 1114
        | 1152
        | 1158..=1161
        | 1203
        | 1226
        | 1290
        | 1317
        | 1461
        | 1836
        | 1927
        | 1969
        | 3024
        | 4052
        | CANNOT_SEND_LOG
        | 4031 => (side.unavailable(), true),
        1050 | 1054 | 1146 | 1412 | 1615 => (Reason::CatalogChanged, true),
        _ if side == Side::Source => (Reason::UnexpectedError, false),
        // A table that cannot be created: its names, its key or its width.
        1059 | 1060 | 1173 | 3750 | 1070 | 1071 | 1074 | 1103 | 1117 | 1118 | 1166 | 1170
        | 1291 | 1425 => (Reason::TargetIncompatible, true),
        // An attribute that the column's new type cannot have.
        1063 | 1067 | 1101 | 1294 => (Reason::TargetRejectedRow, false),
        1048 | 1105 | 1153 | 1264 | 1265 | 1301 | 1364 | 1406 | 3819 | 4025 => {
            (Reason::TargetRejectedRow, code != 1105)
        }
        // An upsert raises this where a row collides with another key's.
        SUBQUERY_ROWS => {
            return Reason::TargetRejectedRow
                .at(object, "two rows of the source share a value that is unique on the target");
        }
        DUPLICATE_KEY | 1292 | 1366 | 1416 | NO_PARTITION | 3140 | 3157 | 3548 => {
            (Reason::TargetRejectedRow, false)
        }
        _ => (Reason::UnexpectedError, false),
    };
    let detail = match code {
        NO_PARTITION => format!("no partition takes a row (error {code})"),
        _ if safe => format!("{message} (error {code})"),
        _ => format!("error {code}, whose message may quote a value"),
    };
    reason.at(object, detail).fix(remedy(code).unwrap_or(reason.remedy()))
}

/// For the errors that their reason's general remedy would not mend.
fn remedy(code: u16) -> Option<&'static str> {
    Some(match code {
        1021 | 1114 => "Free some disk space on the server.",
        1040 | 1203 | 1226 => {
            "End some sessions, or raise the limit that the message names, such as max_connections or the user's MAX_USER_CONNECTIONS."
        }
        1153 | 1301 => RAISE_PACKET,
        1213 => DEADLOCK,
        1290 | 1836 => "Connect to a server that takes writes, or turn read_only off.",
        NO_PARTITION => "Create the missing partition on the target.",
        _ => return None,
    })
}

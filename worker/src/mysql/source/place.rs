//! A place in the binlog files of one server. It is all that identifies a transaction without a GTID.

use std::fmt;
use std::rc::Rc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// These characters of a file's name are escaped, so that the name cannot look like a separator.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone, Debug, PartialEq)]
pub struct LogFile {
    /// The `server_uuid` of the server that wrote the file.
    pub server: String,
    pub name: String,
    /// The name ends in this number, which rises with each new file.
    pub number: u64,
    /// When the file was created, in seconds since 1970, if a stream has read that from the file. It tells
    /// the file from another of the same name, as after a restore or RESET BINARY LOGS.
    pub created: Option<u32>,
}

/// The text form is `SERVER/FILE:OFFSET`, followed by `:CREATED` if that is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub file: Rc<LogFile>,
    pub offset: u64,
}

impl Place {
    /// Returns `None` if `name` is not that of a binlog file.
    pub fn new(server: &str, name: &str, created: Option<u32>, offset: u64) -> Option<Self> {
        let number = name.rsplit_once('.')?.1.parse().ok()?;
        let file = LogFile { server: server.into(), name: name.into(), number, created };
        Some(Self { file: file.into(), offset })
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (server, rest) = text.split_once('/')?;
        let (name, numbers) = rest.split_once(':')?;
        let (offset, created) = match numbers.split_once(':') {
            Some((offset, created)) => (offset, Some(created.parse().ok()?)),
            None => (numbers, None),
        };
        let name = percent_decode_str(name).decode_utf8().ok()?;
        Self::new(server, &name, created, offset.parse().ok()?)
    }

    /// Returns another place in the same file.
    pub fn at(&self, offset: u64) -> Self {
        Self { file: self.file.clone(), offset }
    }

    /// Whether this is `other`, or a later place on the same server.
    pub fn reaches(&self, other: &Self) -> bool {
        self.file.server == other.file.server
            && (self.file.number, self.offset) >= (other.file.number, other.offset)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LogFile { server, name, created, .. } = &*self.file;
        write!(f, "{server}/{}:{}", utf8_percent_encode(name, ESCAPED), self.offset)?;
        created.map_or(Ok(()), |created| write!(f, ":{created}"))
    }
}

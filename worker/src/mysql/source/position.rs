//! A position in the binlog, and the text that stores it in the checkpoint.

use std::fmt;
use std::str::FromStr;

use penstock_crds::{Problem, Reason};

use super::transactions::TransactionSet;
use crate::connector;
use crate::model::Result;

/// The text form is `mysql=SEEN` or `mariadb=SEEN`, followed by `;REWIND` if there is a `rewind`.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    /// The transactions that have been read.
    pub seen: TransactionSet,
    /// The position before the oldest XA transaction that is prepared but has not ended. The binlog has
    /// that transaction's rows only where it was prepared, so a restart reads again from here.
    pub rewind: Option<TransactionSet>,
}

impl Position {
    /// Returns where a stream has to start reading.
    pub fn start(&self) -> &TransactionSet {
        self.rewind.as_ref().unwrap_or(&self.seen)
    }
}

impl From<TransactionSet> for Position {
    fn from(seen: TransactionSet) -> Self {
        Self { seen, rewind: None }
    }
}

impl connector::Position for Position {
    fn covers(&self, other: &Self) -> bool {
        self.seen.covers(&other.seen)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dialect = if self.seen.is_mariadb() { "mariadb" } else { "mysql" };
        write!(f, "{dialect}={}", self.seen)?;
        if let Some(rewind) = &self.rewind {
            write!(f, ";{rewind}")?;
        }
        Ok(())
    }
}

impl FromStr for Position {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).ok_or_else(|| {
            Reason::StateUnreadable.at(
                format!("position {text:?}"),
                "the saved text is not a MySQL or MariaDB binlog position",
            )
        })
    }
}

fn parse(text: &str) -> Option<Position> {
    let (is_mariadb, sets) = match text.split_once('=')? {
        ("mysql", sets) => (false, sets),
        ("mariadb", sets) => (true, sets),
        _ => return None,
    };
    let set = |text| TransactionSet::parse(text, is_mariadb);
    Some(match sets.split_once(';') {
        Some((seen, rewind)) => Position { seen: set(seen)?, rewind: Some(set(rewind)?) },
        None => set(sets)?.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_positions() {
        let uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
        let samples = [
            &format!("mysql={uuid}:1-5:7:tag:3,\n{uuid}:9;{uuid}:1"),
            "mariadb=0-1-5,2-1-7;0-1-3",
            &format!("mysql={uuid}:1@{uuid}/a%3Bb.000002:157:1767000000;@{uuid}/log.1:4"),
        ];
        crate::fuzz::text(&samples, |text| {
            let reads_back =
                |read: &Position| assert_eq!(read.to_string().parse().as_ref(), Ok(read));
            text.parse().inspect(reads_back).is_ok()
        });
    }
}

//! A place in the binary log.

use std::fmt;
use std::str::FromStr;

use penstock_crds::{Problem, Reason};

use super::gtid::Gtids;
use crate::engine;
use crate::model::Result;

/// Written as `mysql=SET` or `mariadb=SET`, and then `;SET` if it has to rewind.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub seen: Gtids,
    /// Before the oldest XA transaction that is prepared and not yet decided. Its rows are only
    /// there, so a restart reads again from here.
    pub rewind: Option<Gtids>,
}

impl Position {
    /// The log is needed from here on.
    pub fn start(&self) -> &Gtids {
        self.rewind.as_ref().unwrap_or(&self.seen)
    }
}

impl From<Gtids> for Position {
    fn from(seen: Gtids) -> Self {
        Self { seen, rewind: None }
    }
}

impl engine::Position for Position {
    fn covers(&self, other: &Self) -> bool {
        self.seen.covers(&other.seen)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dialect = if matches!(self.seen, Gtids::Mysql(_)) { "mysql" } else { "mariadb" };
        write!(f, "{dialect}={}", self.seen)?;
        self.rewind.iter().try_for_each(|rewind| write!(f, ";{rewind}"))
    }
}

impl FromStr for Position {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (dialect, sets) =
                text.split_once('=').filter(|(name, _)| ["mysql", "mariadb"].contains(name))?;
            let set = |text| Gtids::parse(text, dialect == "mariadb");
            Some(match sets.split_once(';') {
                Some((seen, rewind)) => Self { seen: set(seen)?, rewind: Some(set(rewind)?) },
                None => set(sets)?.into(),
            })
        };
        parse().ok_or_else(|| {
            Reason::StateUnreadable
                .at(format!("position {text:?}"), "it is not one of MySQL's or MariaDB's")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_positions() {
        let uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
        let samples =
            [&format!("mysql={uuid}:1-5:7:tag:3,\n{uuid}:9;{uuid}:1"), "mariadb=0-1-5,2-1-7;0-1-3"];
        crate::fuzz::text(&samples, |text| {
            let reads_back =
                |read: &Position| assert_eq!(read.to_string().parse().as_ref(), Ok(read));
            text.parse().inspect(reads_back).is_ok()
        });
    }
}

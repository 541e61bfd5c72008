//! Positions in the WAL. An LSN is meaningful only together with its cluster and timeline.

use std::fmt;
use std::str::FromStr;

use penstock_crds::{Problem, Reason};
pub use tokio_postgres::types::PgLsn as Lsn;

use crate::connector;
use crate::model::Result;
use crate::postgres::connect::{Replication, Server, Session};

/// Identifies one line of WAL: a cluster, and the timeline that a restore or a promotion starts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timeline {
    pub system: i64,
    pub id: u32,
}

impl Timeline {
    /// A server that cannot do logical decoding is not asked, and has no use for the answer.
    pub async fn current(server: &Server, session: &Session) -> Result<Self> {
        if !server.is_logical() {
            return Ok(Self::default());
        }
        let sql = "SELECT system_identifier, ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int4
                   FROM pg_control_system()";
        match session.once(sql).await {
            Ok(row) => Ok(Self { system: row.get(0), id: row.get::<_, i32>(1) as u32 }),
            // A managed service may hide either function, or not support it.
            Err(Problem { reason: Reason::MissingPrivilege | Reason::CatalogChanged, .. }) => {
                Self::identify_system(server).await
            }
            Err(problem) => Err(problem),
        }
    }

    /// This works on any server, but briefly takes up a WAL sender.
    async fn identify_system(server: &Server) -> Result<Self> {
        let mut connection = Replication::open(server, "penstock", &[]).await?;
        if let [system, id, ..] = &connection.command("IDENTIFY_SYSTEM").await?[..]
            && let (Ok(system), Ok(id)) = (system.parse::<u64>(), id.parse())
        {
            return Ok(Self { system: system as i64, id });
        }
        Err(Reason::UnexpectedError.at(server.label(), "the server did not name its timeline"))
    }

    pub fn at(self, lsn: Lsn) -> Position {
        Position { timeline: self, lsn }
    }
}

/// A position is stored as `system:timeline:lsn`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub timeline: Timeline,
    pub lsn: Lsn,
}

impl connector::Position for Position {
    fn covers(&self, other: &Self) -> bool {
        self.lsn >= other.lsn
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.timeline.system, self.timeline.id, self.lsn)
    }
}

impl FromStr for Position {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).ok_or_else(|| {
            Reason::StateUnreadable.at(
                format!("position {text:?}"),
                "the saved position is not a PostgreSQL WAL position",
            )
        })
    }
}

fn parse(text: &str) -> Option<Position> {
    let (system, rest) = text.split_once(':')?;
    let (timeline, lsn) = rest.split_once(':')?;
    let timeline = Timeline { system: system.parse().ok()?, id: timeline.parse().ok()? };
    Some(timeline.at(lsn.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn positions_read_back(system: i64, id: u32, lsn: u64) {
            let position = Timeline { system, id }.at(lsn.into());
            prop_assert_eq!(position.to_string().parse(), Ok(position));
        }
    }
}

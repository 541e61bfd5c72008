//! Amazon RDS and Aurora purge the binlog by a setting of their own, whatever the server's variables say.

use std::time::Duration;

use penstock_crds::{Problem, Reason};

use crate::model::{Result, Side};
use crate::mysql::grants::Grants;
use crate::mysql::session::Session;

pub enum Retention {
    For(Duration),
    /// The binlog may be purged at any time.
    Uncertain(Problem),
}

/// Returns `None` unless the server is one of Amazon's. `label` names the server.
pub async fn retention(session: &mut Session, label: &str) -> Result<Option<Retention>> {
    if !session.server.service.is_some_and(|service| service.is_amazon()) {
        return Ok(None);
    }
    let sql = "SELECT CAST(value AS UNSIGNED) FROM mysql.rds_configuration WHERE name = 'binlog retention hours'";
    let (detail, fix) = match session.query::<Option<u32>>(sql).await {
        Ok(mut rows) => match rows.pop().flatten() {
            Some(hours @ 1..) => {
                return Ok(Some(Retention::For(Duration::from_hours(hours.into()))));
            }
            _ => (
                "RDS's binlog retention hours is not set, so RDS purges the binlog as soon as it can",
                "CALL mysql.rds_set_configuration('binlog retention hours', 72);".into(),
            ),
        },
        Err(problem) if problem.reason == Reason::MissingPrivilege => {
            let account = Grants::read(session).await?.account;
            (
                "the user may not read RDS's binlog retention hours, and by default RDS purges the binlog as soon as it can",
                format!("GRANT SELECT ON mysql.rds_configuration TO {account};"),
            )
        }
        Err(problem) => return Err(problem),
    };
    Ok(Some(Retention::Uncertain(
        Reason::RiskySetting.at(label, detail).fix_sql(Side::Source, fix),
    )))
}

//! Finds what keeps a Sink from delivering, without delivering any change.

use penstock_crds::state::SinkCursor;

use super::log::Log;
use super::receiver::Receiver;
use super::selection::Selection;
use crate::config::SinkConfig;
use crate::connector::Findings;
use crate::model::{Name, Result};

/// Also returns a phrase that completes "a run would".
pub async fn check(config: &SinkConfig) -> (Findings, Vec<String>) {
    let mut findings = Findings::default();
    let (log, tables) = check_log(config, &mut findings).await.unwrap_or_else(|problem| {
        findings.problems.push(problem);
        Default::default()
    });
    match Receiver::new(&config.receiver) {
        Ok(receiver) => {
            findings.problems.extend(receiver.check(&tables).await);
            let step = |table| {
                format!("deliver the changes of {table} from {log} to {}", receiver.describe())
            };
            (findings, tables.iter().map(step).collect())
        }
        Err(problem) => {
            findings.problems.push(problem);
            (findings, Vec::new())
        }
    }
}

/// Returns the log's description, and its selected tables.
async fn check_log(config: &SinkConfig, findings: &mut Findings) -> Result<(String, Vec<String>)> {
    let (selection, mut log) = (Selection::new(&config.spec)?, Log::open(config).await?);
    log.begin(config.spec.start_from, &mut SinkCursor::default()).await?;
    let mut tables = log.tables().await?;
    findings.warnings.extend(selection.warnings(&tables));
    tables.retain(|table| selection.has(table));
    if let Log::Changes(log) = &log {
        let reader = log.reader();
        findings.warnings.extend(reader.check_age().await?.into_iter().chain(reader.tls_warning()));
        for table in &tables {
            let checked = reader.check_grant(&Name::parse(table, "")?).await;
            findings
                .problems
                .extend(checked.err().filter(|problem| !problem.reason.is_transient()));
        }
    }
    Ok((log.describe(), tables))
}

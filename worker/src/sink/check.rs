//! Finds what keeps a Sink from delivering, without delivering any change.

use penstock_crds::Reason;
use penstock_crds::state::SinkCursor;
use tokio::sync::mpsc;

use super::deliver::goes_on;
use super::log::Log;
use super::page::{Page, Pages};
use super::receiver::Receiver;
use super::selection::Selection;
use crate::config::SinkConfig;
use crate::connector::Findings;
use crate::model::{Name, Result};

/// Also returns phrases that complete "a run would". `cursor` is the stored one, if there is any.
pub async fn check(config: &SinkConfig, cursor: Option<&SinkCursor>) -> (Findings, Vec<String>) {
    let mut findings = Findings::default();
    let cursor = cursor.filter(|cursor| goes_on(cursor, &config.spec));
    let (log, tables) = check_log(config, cursor, &mut findings).await.unwrap_or_else(|problem| {
        findings.problems.push(problem);
        Default::default()
    });
    match Receiver::new(&config.receiver) {
        Ok(receiver) => {
            findings.problems.extend(receiver.check(&tables).await);
            let step = |table| {
                format!("deliver the changes of {table} from {log} to {}", receiver.describe())
            };
            let start = cursor.map(|cursor| format!("go on after row {} of the log", cursor.seq));
            (findings, start.into_iter().chain(tables.iter().map(step)).collect())
        }
        Err(problem) => {
            findings.problems.push(problem);
            (findings, Vec::new())
        }
    }
}

/// Returns the log's description, and its selected tables.
async fn check_log(
    config: &SinkConfig,
    cursor: Option<&SinkCursor>,
    findings: &mut Findings,
) -> Result<(String, Vec<String>)> {
    let (selection, mut log) = (Selection::new(&config.spec)?, Log::open(config).await?);
    let mut tables = log.tables().await?;
    findings.warnings.extend(selection.warnings(&tables));
    tables.retain(|table| selection.has(table));
    if let Log::Changes(log) = &log {
        let reader = log.reader();
        findings.warnings.extend(reader.check_age().await?.into_iter().chain(reader.tls_warning()));
        findings.problems.extend(reader.check_own_grant().await.err());
        for table in &tables {
            let checked = reader.check_grant(&Name::parse(table, "")?).await;
            findings
                .problems
                .extend(checked.err().filter(|problem| !problem.reason.is_transient()));
        }
    }
    if tables.is_empty() && config.spec.tables.is_some() {
        findings.problems.push(
            Reason::InvalidSpec
                .at("spec.tables", "it selects none of the log's tables")
                .fix("Correct the names."),
        );
    }
    match cursor {
        _ if !findings.problems.is_empty() => {}
        Some(cursor) => try_reading(&mut log, cursor, &selection).await?,
        None => log.begin(config.spec.start_from, &mut SinkCursor::default()).await?,
    }
    Ok((log.describe(), tables))
}

/// Reads up to the first change, which shows whether any have been missed.
async fn try_reading(log: &mut Log, cursor: &SinkCursor, selection: &Selection) -> Result<()> {
    let (sender, mut pages) = mpsc::channel::<Page>(1);
    let first_change = async {
        while pages.recv().await.is_some_and(|page| page.changes.is_empty() && !page.is_last) {}
    };
    let sender = Pages(sender);
    tokio::select! {
        Err(problem) = log.read(cursor.clone(), selection, &sender) => Err(problem),
        () = first_change => Ok(()),
    }
}

//! Finds what keeps a Feed from serving its shapes, without changing anything.

use penstock_crds::Problem;

use super::auth::Auth;
use super::pool::connect;
use super::shapes::{Shape, Shapes};
use crate::config::FeedConfig;
use crate::connector::Findings;
use crate::model::Result;
use crate::postgres::changelog::LogReader;

/// Also returns a phrase for each shape that can be served, which completes "the Feed would".
pub async fn check(config: &FeedConfig) -> (Findings, Vec<String>) {
    let mut findings = Findings::default();
    match Auth::new(config) {
        Ok(auth) => {
            findings.warnings.extend(auth.warning());
            findings.problems.extend(auth.refresh().await.err());
        }
        Err(problem) => findings.problems.push(problem),
    }
    let checking = async {
        let reader = connect(config).await?;
        let shapes = Shapes::compile(&config.spec, &reader.overview().await?.tables);
        inspect(&reader, &shapes, &mut findings).await?;
        Ok::<_, Problem>(shapes.by_name.values().flatten().map(|shape| describe(shape)).collect())
    };
    let steps = checking.await.unwrap_or_else(|problem| {
        findings.problems.push(problem);
        Vec::new()
    });
    (findings, steps)
}

/// Adds each shape's own problem, and the grants and indexes that its tables lack.
pub(super) async fn inspect(
    reader: &LogReader,
    shapes: &Shapes,
    findings: &mut Findings,
) -> Result<()> {
    let mut found = Vec::from_iter(reader.tls_warning());
    for shape in shapes.by_name.values() {
        found.extend(shape.as_ref().err().cloned());
        for selection in shape.iter().flat_map(|shape| shape.selections()) {
            match reader.check_grant(&selection.lookup.table).await {
                Ok(()) => found.extend(reader.check_index(&selection.lookup).await?),
                Err(problem) => found.push(problem),
            }
        }
    }
    for problem in found {
        let list = if problem.reason.is_warning() {
            &mut findings.warnings
        } else {
            &mut findings.problems
        };
        if !list.contains(&problem) {
            list.push(problem);
        }
    }
    Ok(())
}

fn describe(shape: &Shape) -> String {
    let compared =
        Vec::from_iter(shape.rows.lookup.compared.iter().map(|column| column.name.as_str()));
    let table = &shape.rows.table;
    let rows = if compared.is_empty() {
        format!("every row of {table}")
    } else {
        format!("the rows of {table} by {}", compared.join(" and "))
    };
    let condition = shape
        .requires
        .as_ref()
        .map(|requires| format!(", to a client that has a row in {}", requires.table));
    format!("serve {rows} as shape {}{}", shape.name, condition.unwrap_or_default())
}

//! Finds what keeps a Feed from serving its shapes, without changing anything.

use penstock_crds::Problem;

use super::auth::Auth;
use super::pool::find_log;
use super::shapes::{Selection, Shape, Shapes};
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
        let reader = find_log(config).await?;
        findings.problems.extend(reader.check_own_grant().await.err());
        findings.warnings.extend(reader.check_age().await?);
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
        found.extend(
            shape
                .as_ref()
                .map_or_else(|problem| Some(problem.clone()), |shape| shape.warning.clone()),
        );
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

fn describe(Shape { name, rows, requires, .. }: &Shape) -> String {
    let selected = if rows.inputs.is_empty() {
        format!("every row of {}", rows.table)
    } else {
        format!("the rows of {} where {}", rows.table, condition(rows))
    };
    let access = requires
        .as_ref()
        .map(|requires| format!(", if {} has a row where {}", requires.table, condition(requires)));
    format!("serve shape {name}: {selected}{}", access.unwrap_or_default())
}

fn condition(selection: &Selection) -> String {
    let terms = selection.comparisons().map(|(column, input)| format!("{} = {input}", column.name));
    Vec::from_iter(terms).join(" and ")
}

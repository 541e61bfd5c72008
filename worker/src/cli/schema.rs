//! The `schema` command: prints the DDL as a script, with what is left to the user as comments.

use std::process::ExitCode;

use penstock_crds::{Problem, Reason};

use super::databases;
use super::output::print_line;
use crate::commands::Script;
use crate::config::PipelineConfig;
use crate::model::Result;

pub async fn run(config: PipelineConfig<'_>) -> Result<ExitCode> {
    let Script { before_copy, after_copy, at_cutover, after_cutover, lacking, warnings } =
        databases::schema(config).await?;
    let script = |statements: Vec<String>| statements.into_iter().map(|statement| statement + ";");
    let (of_servers, left): (Vec<_>, Vec<_>) =
        warnings.iter().partition(|warning| warning.reason == Reason::RiskySetting);
    let comments =
        |warnings: Vec<&Problem>| warnings.iter().map(|it| comment(it.to_string())).collect();
    let sections: [(&str, Vec<String>); 7] = [
        ("Before the rows are copied", script(before_copy).collect()),
        ("Once a table is copied", script(after_copy).collect()),
        ("At the cutover", script(at_cutover).collect()),
        ("After the cutover, while the application runs", script(after_cutover).collect()),
        (
            "Penstock does not run these, which add what the target lacks",
            script(lacking).map(comment).collect(),
        ),
        ("About the servers", comments(of_servers)),
        ("Left to you", comments(left)),
    ];
    let sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
    let text = Vec::from_iter(
        sections.map(|(heading, lines)| format!("-- {heading}\n{}", lines.join("\n"))),
    );
    print_line(if text.is_empty() {
        "-- The target has all that it needs.".into()
    } else {
        text.join("\n\n")
    });
    Ok(ExitCode::SUCCESS)
}

/// A name or a comment may contain a line break.
fn comment(text: String) -> String {
    format!("-- {}", text.replace('\r', " ").replace('\n', "\n-- "))
}

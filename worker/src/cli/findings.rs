//! Problems, warnings and skipped tables as the commands print them, and what they mean for the exit status.

use indexmap::{IndexMap, IndexSet};
use penstock_crds::Problem;
use penstock_crds::state::TableCounts;
use serde_json::{Value, json};

use super::output::say;
use crate::engine::{Coverage, Skipped};

/// A line names this many objects. JSON has them all.
const OBJECTS_SHOWN: usize = 20;

/// Why a command that has done its work exits with 1 all the same, if it does.
pub fn shortfall(counts: &TableCounts, has_warnings: bool, strict: bool) -> Option<&'static str> {
    if counts.refused_by_target > 0 {
        Some(
            "The target cannot take every table that a wildcard matches. Fix those tables, or list them in excludeTables.",
        )
    } else if strict && (has_warnings || counts.skipped > 0) {
        Some("With --strict, a warning or a skipped table is a failure.")
    } else {
        None
    }
}

/// Prints the problems that say the same as one, with each of their fixes once.
pub fn print_grouped<'a>(level: &str, problems: impl IntoIterator<Item = &'a Problem>) {
    let mut groups = IndexMap::<_, (IndexSet<&str>, IndexSet<&str>)>::new();
    for Problem { reason, object, detail, fix, .. } in problems {
        let (objects, fixes) = groups.entry((reason.to_string(), detail)).or_default();
        objects.insert(object);
        fixes.insert(fix);
    }
    for ((reason, detail), (objects, fixes)) in groups {
        say(format!("{level}: {reason}: {}: {detail}", list(objects)));
        fixes.iter().for_each(|fix| say(format!("  fix: {fix}")));
    }
}

/// `consequence` follows the names of the skipped tables.
pub fn print_coverage(Coverage { skipped, warnings, .. }: &Coverage, consequence: &str) {
    print_grouped("warning", warnings);
    if !skipped.is_empty() {
        let names = Vec::from_iter(skipped.iter().map(|skipped| skipped.table.to_string()));
        let verb = if names.len() == 1 { "is" } else { "are" };
        say(format!("warning: {} {verb} {consequence}", list(names.iter().map(String::as_str))));
        print_grouped("skipped", skipped.iter().flat_map(|skipped| skipped.problems.iter()));
    }
}

fn list<'a>(objects: impl IntoIterator<Item = &'a str>) -> String {
    let objects = Vec::from_iter(objects);
    match objects.split_at_checked(OBJECTS_SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => objects.join(", "),
    }
}

pub fn skipped_json(skipped: &[Skipped]) -> Value {
    let table = |Skipped { table, problems }: &Skipped| json!({"table": table.to_string(), "problems": Vec::from_iter(problems.iter())});
    skipped.iter().map(table).collect()
}

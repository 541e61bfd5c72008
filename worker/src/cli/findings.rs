//! Prints problems, warnings and skipped tables, and decides whether they make a command fail.

use indexmap::{IndexMap, IndexSet};
use penstock_crds::Problem;
use penstock_crds::state::TableCounts;

use super::output::print_line;
use crate::status::Coverage;

/// A line of text names at most this many objects. The JSON output has all of them.
const MAX_OBJECTS_SHOWN: usize = 20;

/// Explains why a command that finished its work must still exit with 1, or returns `None`.
pub fn reason_to_fail(
    counts: &TableCounts,
    has_warnings: bool,
    strict: bool,
) -> Option<&'static str> {
    if counts.refused_by_target > 0 {
        Some(
            "Some tables that a wildcard matches were skipped because of a problem on the target. Fix those tables, or list them in excludeTables.",
        )
    } else if strict && (has_warnings || counts.skipped > 0) {
        Some("With --strict, a warning or a skipped table is a failure.")
    } else {
        None
    }
}

/// The objects and the distinct fixes of problems that have the same reason and detail.
#[derive(Default)]
struct Group<'a> {
    objects: IndexSet<&'a str>,
    fixes: IndexSet<&'a str>,
}

/// Prints problems with the prefix `level`. Problems that differ only in their object share a line.
pub fn print_grouped<'a>(level: &str, problems: impl IntoIterator<Item = &'a Problem>) {
    let mut groups = IndexMap::<_, Group>::new();
    for problem in problems {
        let group = groups.entry((problem.reason.to_string(), &problem.detail)).or_default();
        group.objects.insert(&problem.object);
        group.fixes.insert(&problem.fix);
    }
    for ((reason, detail), group) in groups {
        print_line(format!("{level}: {reason}: {}: {detail}", short_list(group.objects)));
        for fix in group.fixes {
            print_line(format!("  fix: {fix}"));
        }
    }
}

/// Prints the warnings and the skipped tables. `consequence` completes "TABLE is ...".
pub fn print_coverage(coverage: &Coverage, consequence: &str) {
    let (notes, warnings): (Vec<_>, Vec<_>) =
        coverage.warnings.iter().partition(|warning| warning.reason.is_note());
    print_grouped("note", notes);
    print_grouped("warning", warnings);
    if coverage.skipped.is_empty() {
        return;
    }
    let names: Vec<_> = coverage.skipped.iter().map(|skipped| skipped.table.to_string()).collect();
    let verb = if names.len() == 1 { "is" } else { "are" };
    let names = short_list(names.iter().map(String::as_str));
    print_line(format!("warning: {names} {verb} {consequence}"));
    print_grouped("skipped", coverage.skipped.iter().flat_map(|skipped| skipped.problems.iter()));
}

fn short_list<'a>(objects: impl IntoIterator<Item = &'a str>) -> String {
    let objects: Vec<&str> = objects.into_iter().collect();
    if objects.len() <= MAX_OBJECTS_SHOWN {
        return objects.join(", ");
    }
    let (shown, hidden) = objects.split_at(MAX_OBJECTS_SHOWN);
    format!("{} and {} more", shown.join(", "), hidden.len())
}

//! Migration tools and detached partitions leave copies of a table under other names. A wildcard must
//! not replicate from such a copy what the table's own entry leaves out.

use penstock_crds::state::Fingerprints;
use penstock_crds::{Problem, Reason};

use crate::model::{Entry, Name, Plan};

/// Returns a problem if the newcomer looks like a copy of the `named` table, and would reveal more.
pub fn of_planned(newcomer: &Plan, named: &Plan, folds_names: bool) -> Option<Problem> {
    let columns = Vec::from_iter(named.source.columns.iter().map(|column| column.name.as_str()));
    let shared = shared_columns(newcomer, &columns)?;
    let leaks_column = shared.iter().any(|name| newcomer.reveals(name) && !named.reveals(name));
    let leaks_rows = named.is_restricted()
        && (&named.filter, &named.lineage) != (&newcomer.filter, &newcomer.lineage)
        && newcomer.source.name.name.contains(&named.source.name.stored(folds_names).name);
    (leaks_column || leaks_rows).then(|| looks_like(newcomer, &named.source.name))
}

/// The same, for a named table that cannot be planned now, perhaps because the newcomer is that table under a
/// new name. `stored` says what the table was like.
pub fn of_failing(newcomer: &Plan, named: &Entry, stored: &Fingerprints) -> Option<Problem> {
    shared_columns(
        newcomer,
        &Vec::from_iter(stored.columns.iter().map(|column| column.name.as_str())),
    )?;
    let mut hidden = stored.columns.iter().filter(|column| !column.replicated || column.masked);
    let leaks_column = hidden.any(|column| newcomer.reveals(&column.name));
    let leaks_rows = named.selects_rows() || !stored.lineage.is_empty();
    (leaks_column || leaks_rows).then(|| looks_like(newcomer, named.id.source()))
}

/// Returns those of `columns` that the newcomer has too, if it has most of them.
fn shared_columns<'c>(newcomer: &Plan, columns: &[&'c str]) -> Option<Vec<&'c str>> {
    let shared = Vec::from_iter(
        columns.iter().copied().filter(|name| newcomer.source.column(name).is_some()),
    );
    (!shared.is_empty() && shared.len() * 4 >= columns.len() * 3).then_some(shared)
}

fn looks_like(newcomer: &Plan, named: &Name) -> Problem {
    let detail = format!(
        "the table looks like a copy of {named}, whose own entry leaves out more columns or rows"
    );
    Reason::LooksRestricted.at(&newcomer.source.name, detail)
}

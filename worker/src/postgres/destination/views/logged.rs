//! Tells the change log about the views.

use super::derive::Functions;
use super::maintain::Change;
use super::syntax::{self, Body};
use super::view::View;
use crate::postgres::arrays::Array;
use crate::postgres::destination::changelog::{LoggedView, ViewChange};

pub fn describe(view: &View) -> LoggedView {
    let columns = Vec::from_iter(view.table.columns.iter().map(|column| column.name.clone()));
    LoggedView {
        name: view.name().clone(),
        fingerprint: view.fingerprint.clone(),
        is_incremental: view.is_incremental(),
        is_built: view.is_built.clone(),
        inputs: view.inputs.iter().map(|input| input.table.name.clone()).collect(),
        key: view
            .natural_key
            .as_ref()
            .map(|key| key.iter().map(|&position| columns[position].clone()).collect()),
        columns,
    }
}

pub fn change(view: &View, change: &Change) -> ViewChange {
    let hashes = change.locators().map(|hashes| {
        (view.table.hash(&view.table.column_names()), Array::columns(&hashes.rows, 1).remove(0))
    });
    ViewChange { view: view.name().clone(), hashes }
}

/// The positions of the outputs that a query groups by, if it has one row for each group and shows all of them.
/// An aggregate without GROUP BY has one row, and so an empty key.
pub fn natural_key(query: &str, functions: &Functions) -> Option<Vec<usize>> {
    let Body::Select(select) = syntax::parse(query).ok()?.body else { return None };
    if functions.any_returns_set || !functions.is_grouped(&select) {
        return None;
    }
    select
        .groups
        .iter()
        .map(|group| select.outputs.iter().position(|output| output.expr.bare() == group.bare()))
        .collect()
}

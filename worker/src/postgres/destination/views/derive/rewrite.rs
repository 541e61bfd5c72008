//! Rewrites of a query that keep its result, and leave fewer kinds of query to maintain.

use super::functions::Functions;
use crate::postgres::destination::views::stage::numbered;
use crate::postgres::destination::views::syntax::{
    Body, Distinct, Expr, FromItem, Node, Output, Query, Select, Sort,
};

/// The alias of the subqueries that are made here.
const INNER: &str = "_penstock_rows";

/// Selects the `columns` of a FROM item, under the given `names`.
pub fn select_all(alias: &str, columns: &[String], names: Vec<String>) -> Vec<Output> {
    let output =
        |(column, name): (&String, String)| Output { expr: Expr::column(alias, column), name };
    columns.iter().zip(names).map(output).collect()
}

/// The names of a subquery's columns, after an alias has renamed the first of them.
pub fn renamed(query: &Query, renames: &[String]) -> Vec<String> {
    renames.iter().cloned().chain(query.output_names().into_iter().skip(renames.len())).collect()
}

/// Selects the first columns of a subquery, under the given names.
fn wrap(query: Query, names: Vec<String>) -> Select {
    let columns = numbered(query.output_names().len());
    let outputs = select_all(INNER, &columns, names);
    let from =
        FromItem::Subquery { query: query.into(), alias: INNER.into(), columns, is_lateral: false };
    Select { outputs, from: vec![from], ..Select::default() }
}

/// Merges a plain subquery that is the whole FROM clause into its SELECT, which saves it a table.
pub fn flatten(select: &mut Select, functions: &Functions) {
    let [FromItem::Subquery { query, alias, columns, .. }] = &select.from[..] else { return };
    let Some(inner) = functions.plain(query).filter(|_| !functions.any_returns_set) else { return };
    let has_subquery = |expr: &Expr| !expr.subqueries().is_empty();
    // GROUP BY would take a bare number for a position.
    let is_constant = |output: &Output| output.expr.aliases().is_empty();
    if select.exprs().any(has_subquery)
        || inner.outputs.iter().any(|output| has_subquery(&output.expr) || is_constant(output))
    {
        return;
    }
    let names = renamed(query, columns);
    let mut merged = Select { from: inner.from.clone(), ..select.clone() };
    let mut has_whole_row = false;
    for expr in merged.parts_mut().1 {
        expr.replace(&mut |expr, index, _| {
            let (_, column) = expr.column_at(index).filter(|(own, _)| own == alias)?;
            let position = names.iter().position(|name| *name == column);
            has_whole_row |= position.is_none();
            Some((1, inner.outputs[position?].expr.clone().in_parens()))
        });
    }
    if !has_whole_row {
        merged.filter.extend(inner.filter.clone());
        *select = merged;
        flatten(select, functions);
    }
}

/// Turns SELECT DISTINCT into a GROUP BY of every output.
pub fn distinct_as_groups(select: Select, functions: &Functions) -> Query {
    let query = Query::from(Select { distinct: Distinct::No, ..select });
    let is_simple = |select: &&Select| {
        let is_row_value = |expr: &Expr| !expr.aliases().is_empty() && expr.subqueries().is_empty();
        !functions.any_returns_set && select.late_exprs().all(is_row_value)
    };
    let mut select = match functions.plain(&query).filter(is_simple) {
        Some(select) => select.clone(),
        None => wrap(query.clone(), query.output_names()),
    };
    select.groups = select.outputs.iter().map(|output| output.expr.clone()).collect();
    select.into()
}

/// Moves all of a query but its ORDER BY and LIMIT into a subquery, and sorts rows that tie by their text. The
/// result then depends on nothing but the rows.
pub fn break_ties(mut query: Query) -> Query {
    let names = query.output_names();
    let limit = query.limit.take();
    let mut order = Vec::new();
    for Sort { expr, direction } in query.order.clone() {
        let position = match &mut query.body {
            Body::UnionAll(_) => expr.to_string().parse::<usize>().map_or(0, |number| number - 1),
            Body::Select(select) => {
                let found =
                    select.outputs.iter().position(|output| output.expr.bare() == expr.bare());
                found.unwrap_or_else(|| {
                    select.outputs.push(Output { expr, name: "sort".into() });
                    select.outputs.len() - 1
                })
            }
        };
        order.push(Sort { expr: Expr::column(INNER, &format!("c{position}")), direction });
    }
    let select = wrap(query, names);
    if !limit.as_ref().is_some_and(|limit| limit.has("TIES")) {
        let values = Vec::from_iter(select.outputs.iter().map(|output| output.expr.to_string()));
        let text = format!(r#"ROW({})::text COLLATE "C""#, values.join(", "));
        order.push(Sort { expr: Expr::opaque(text), direction: String::new() });
    }
    Query { body: Body::Select(select), order, limit }
}

/// The expressions within whose values all of a SELECT's groups, windows and DISTINCT ON stay.
pub fn partition_keys(select: &Select, functions: &Functions) -> Vec<Expr> {
    let mut partitionings = Vec::new();
    for level in select.late_exprs().flat_map(Expr::levels) {
        let is_window_clause = select.windows.as_ref() == Some(level);
        for pair in level.0.windows(2) {
            if let [keyword, Node::Parens(window)] = pair
                && (keyword.is("OVER") || is_window_clause)
                // A window that starts with another's name has that one's partitions.
                && !matches!(window.0.first(), Some(Node::Token(first)) if first.parts().is_some())
            {
                partitionings.push(partition_by(window));
            }
        }
    }
    if let Distinct::On(keys) = &select.distinct {
        partitionings.push(keys.clone());
    }
    let mut keys = partitionings.pop().unwrap_or_else(|| select.groups.clone());
    keys.retain(|key| {
        let is_shared = partitionings
            .iter()
            .all(|others| others.iter().any(|other| other.bare() == key.bare()));
        let is_window = key.calls().iter().any(|call| call.is_window);
        // Only the joined row itself may decide which partition it is in.
        is_shared && !is_window && !functions.has_aggregate(key) && !functions.any_returns_set
    });
    keys
}

fn partition_by(window: &Expr) -> Vec<Expr> {
    let [partition, _, rest @ ..] = &window.0[..] else { return Vec::new() };
    if !partition.is("PARTITION") {
        return Vec::new();
    }
    let ends_keys =
        |node: &Node| ["ORDER", "ROWS", "RANGE", "GROUPS"].iter().any(|word| node.is(word));
    Expr(rest.iter().take_while(|node| !ends_keys(node)).cloned().collect()).split(",")
}

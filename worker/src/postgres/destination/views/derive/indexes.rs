//! Chooses the indexes that let a stage go from a changed row to the rows that it affects.

use std::collections::HashMap;

use super::functions::Functions;
use super::rewrite::partition_keys;
use super::triggers::column_names;
use crate::model::Name;
use crate::postgres::destination::views::stage::{Column, Index, Method, Relation, Role};
use crate::postgres::destination::views::syntax::{Body, Expr, FromItem, Query, TableRef};
use crate::postgres::sql::identifier;

/// An index for each column that is compared with another table's, or that picks a partition to compute again.
pub fn for_lookups(
    query: &Query,
    method: &Method,
    functions: &Functions,
    relations: &HashMap<Name, Relation>,
) -> Vec<Index> {
    let mut lookups = Lookups::default();
    lookups.add_query(query);
    match (method, &query.body) {
        (Method::Partitions(keys), Body::Select(select)) if !keys.is_empty() => {
            lookups
                .columns
                .extend(partition_keys(select, functions).iter().filter_map(Expr::as_column));
        }
        (Method::Totals { keys, roles }, Body::Select(select))
            if roles.contains(&Role::Min) || roles.contains(&Role::Max) =>
        {
            lookups.columns.extend(
                select.outputs[..keys.len()].iter().filter_map(|output| output.expr.as_column()),
            );
        }
        _ => {}
    }
    let mut indexes = Vec::new();
    for (alias, name) in &lookups.columns {
        for table in lookups.tables.iter().filter(|table| table.alias == *alias) {
            if let Some(column) = find_column(table, name, relations)
                && let Some(method) = &column.index_method
            {
                let using =
                    if method == "btree" { String::new() } else { format!("USING {method} ") };
                let definition = format!("{using}({})", identifier(&column.name));
                indexes.push(Index {
                    table: table.name.clone(),
                    column: Some(column.name.clone()),
                    definition,
                });
            }
        }
    }
    indexes
}

/// An index in the order of the first sort key, for a query of one table.
pub fn for_order(query: &Query, relations: &HashMap<Name, Relation>) -> Option<Index> {
    let Body::Select(select) = &query.body else { return None };
    let [FromItem::Table(table)] = &select.from[..] else { return None };
    let sort = query.order.first().filter(|sort| !sort.direction.contains("USING"))?;
    let column = find_column(table, &sort.expr.as_column()?.1, relations)?;
    let definition = format!("({} {})", identifier(&column.name), sort.direction);
    let index = Index { table: table.name.clone(), column: None, definition };
    (column.index_method.as_deref() == Some("btree")).then_some(index)
}

fn find_column<'r>(
    table: &TableRef,
    name: &str,
    relations: &'r HashMap<Name, Relation>,
) -> Option<&'r Column> {
    let relation = &relations[&table.name];
    let position = column_names(table, relation).iter().position(|own| own == name)?;
    Some(&relation.columns[position])
}

#[derive(Default)]
struct Lookups<'q> {
    tables: Vec<&'q TableRef>,
    /// Each is an alias and a column's name.
    columns: Vec<(String, String)>,
}

impl<'q> Lookups<'q> {
    fn add_query(&mut self, query: &'q Query) {
        let select = match &query.body {
            Body::Select(select) => select,
            Body::UnionAll(branches) => {
                return branches.iter().for_each(|branch| self.add_query(branch));
            }
        };
        for item in &select.from {
            self.add_item(item);
        }
        self.add_equalities(&select.filter);
        for (subquery, left) in select.exprs().flat_map(Expr::subqueries) {
            self.add_query(subquery);
            if let (Some(left), Body::Select(inner)) = (left, &subquery.body) {
                let compared = left
                    .bare()
                    .split(",")
                    .into_iter()
                    .chain(inner.outputs.iter().map(|output| output.expr.clone()));
                self.columns.extend(compared.filter_map(|expr| expr.as_column()));
            }
        }
    }

    fn add_item(&mut self, item: &'q FromItem) {
        match item {
            FromItem::Table(table) => self.tables.push(table),
            FromItem::Subquery { query, .. } => self.add_query(query),
            FromItem::Generated { .. } => {}
            FromItem::Join(join) => {
                self.add_item(&join.left);
                self.add_item(&join.right);
                self.add_equalities(&join.on);
                for alias in item.aliases() {
                    self.columns
                        .extend(join.using.iter().map(|name| (alias.clone(), name.clone())));
                }
            }
        }
    }

    fn add_equalities(&mut self, conditions: &[Expr]) {
        // The planner also uses an equality that every side of an OR repeats.
        for (left, right) in conditions.iter().flat_map(Expr::levels).filter_map(Expr::equality) {
            let aliases = [left.aliases(), right.aliases()];
            if aliases.iter().all(|side| !side.is_empty()) && aliases[0].is_disjoint(&aliases[1]) {
                self.columns.extend([left, right].iter().filter_map(Expr::as_column));
            }
        }
    }
}

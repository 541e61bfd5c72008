//! Works out which of a SELECT's joined rows a change can affect.
//!
//! The answer may include too many rows, which only costs time. What matters is that all the other joined
//! rows, and the values of their subqueries, are the same before and after the change.

use std::collections::HashMap;

use super::functions::Functions;
use crate::model::Name;
use crate::postgres::destination::views::stage::{Match, Relation, Source, Trigger};
use crate::postgres::destination::views::syntax::{
    Aliases, Body, Expr, FromItem, Join, JoinKind, Node, Query, Select, TableRef,
};

pub struct Triggers<'a> {
    pub relations: &'a HashMap<Name, Relation>,
    pub functions: &'a Functions,
}

/// An inner expression, and the outer one that it has to equal.
type Pair = (Expr, Expr);

impl Triggers<'_> {
    /// `select` is the body of `query`. Conditions that refer to an enclosing query are left out.
    pub fn source(&self, query: &Query, select: &Select) -> Source {
        let scope = select.aliases();
        let mut triggers =
            Vec::from_iter(select.from.iter().flat_map(|item| self.of_item(item, &scope)));
        for expr in select.exprs().chain(query.order.iter().map(|sort| &sort.expr)) {
            for (subquery, left) in expr.subqueries() {
                // A row for which a condition of WHERE is unknown is dropped, just as if it were false.
                let is_condition = select.filter.contains(expr)
                    && matches!(&expr.bare().0[..], [.., Node::Subquery(last)] if **last == *subquery)
                    && !["NOT", "OR"].iter().any(|word| expr.bare().has(word));
                triggers.extend(self.of_subquery(subquery, &scope, left.as_ref(), is_condition));
            }
        }
        let own = select.filter.iter().filter(|condition| condition.aliases().is_subset(&scope));
        Source { from: select.from.clone(), filter: own.map(Expr::to_string).collect(), triggers }
    }

    fn of_item(&self, item: &FromItem, scope: &Aliases) -> Vec<Trigger> {
        match item {
            FromItem::Table(table) => {
                let columns = self
                    .columns(table)
                    .into_iter()
                    .map(|column| Expr::column(&table.alias, &column).to_string());
                let locator = self.relations[&table.name].locator(&Vec::from_iter(columns));
                vec![Trigger::Row {
                    table: table.name.clone(),
                    alias: table.alias.clone(),
                    locator,
                }]
            }
            FromItem::Subquery { query, .. } => self.of_subquery(query, scope, None, false),
            FromItem::Generated { text, .. } => self.of_any_subquery(text),
            FromItem::Join(join) => {
                let Join { kind, left, right, on, .. } = &**join;
                let mut triggers =
                    Vec::from_iter(on.iter().flat_map(|condition| self.of_any_subquery(condition)));
                if *kind != JoinKind::Right {
                    triggers.extend(self.of_item(left, scope));
                }
                if *kind != JoinKind::Left {
                    triggers.extend(self.of_item(right, scope));
                }
                if matches!(kind, JoinKind::Left | JoinKind::Full) {
                    triggers.extend(self.of_optional_side(join, right, left, scope));
                }
                if matches!(kind, JoinKind::Right | JoinKind::Full) {
                    triggers.extend(self.of_optional_side(join, left, right, scope));
                }
                triggers
            }
        }
    }

    /// A row on this side of an outer join also decides whether a row of the other is joined to NULLs.
    fn of_optional_side(
        &self,
        join: &Join,
        side: &FromItem,
        other: &FromItem,
        scope: &Aliases,
    ) -> Vec<Trigger> {
        let triggers = self.of_item(side, scope);
        if matches!(side, FromItem::Subquery { .. }) {
            return triggers;
        }
        if !side.free_aliases().is_empty() {
            return any(&triggers);
        }
        let mut pairs = pairs(&join.on, &side.aliases(), &other.aliases());
        pairs.extend(
            join.using
                .iter()
                .filter_map(|name| self.resolve(side, name).zip(self.resolve(other, name))),
        );
        matching(Source { from: vec![side.clone()], filter: Vec::new(), triggers }, pairs, false)
    }

    /// `left` is the left side of its IN, if it is in one.
    fn of_subquery(
        &self,
        query: &Query,
        scope: &Aliases,
        left: Option<&Expr>,
        is_condition: bool,
    ) -> Vec<Trigger> {
        let select = match &query.body {
            Body::Select(select) => select,
            Body::UnionAll(branches) => {
                return branches
                    .iter()
                    .flat_map(|branch| self.of_subquery(branch, scope, None, false))
                    .collect();
            }
        };
        let inner = self.source(query, select);
        if !select.free_in_from().is_empty() {
            return any(&inner.triggers);
        }
        let own = select.aliases();
        let mut pairs = pairs(&select.filter, &own, scope);
        let mut minds_nulls = false;
        if let Some(left) = left
            && self.functions.plain(query).is_some()
            && !self.functions.any_returns_set
        {
            let values = match &left.0[..] {
                [Node::Parens(row)] if select.outputs.len() > 1 => row.split(","),
                _ => vec![left.clone()],
            };
            let is_usable = |(inner, outer): &Pair| {
                let is_late = self.functions.has_aggregate(outer)
                    || outer.calls().iter().any(|call| call.is_window);
                is_within(inner, &own) && is_within(outer, scope) && !is_late
            };
            let compared = select
                .outputs
                .iter()
                .map(|output| output.expr.clone())
                .zip(values)
                .filter(is_usable);
            if is_condition {
                pairs.extend(compared);
            } else if pairs.is_empty() && select.outputs.len() == 1 {
                pairs.extend(compared);
                minds_nulls = true;
            }
        }
        matching(inner, pairs, minds_nulls)
    }

    fn of_any_subquery(&self, expr: &Expr) -> Vec<Trigger> {
        let triggers = |(query, _)| any(&self.of_subquery(query, &Aliases::new(), None, false));
        expr.subqueries().into_iter().flat_map(triggers).collect()
    }

    fn columns(&self, table: &TableRef) -> Vec<String> {
        column_names(table, &self.relations[&table.name])
    }

    /// Finds the column that a name in USING stands for.
    fn resolve(&self, item: &FromItem, name: &String) -> Option<Expr> {
        match item {
            FromItem::Table(table) => {
                self.columns(table).contains(name).then(|| Expr::column(&table.alias, name))
            }
            FromItem::Subquery { .. } | FromItem::Generated { .. } => None,
            FromItem::Join(join) => match (join.kind, join.using.contains(name)) {
                (JoinKind::Full, true) => None,
                (JoinKind::Right, true) => self.resolve(&join.right, name),
                (_, true) => self.resolve(&join.left, name),
                (_, false) => {
                    self.resolve(&join.left, name).or_else(|| self.resolve(&join.right, name))
                }
            },
        }
    }
}

/// What a FROM item calls its table's columns.
pub fn column_names(table: &TableRef, relation: &Relation) -> Vec<String> {
    let own = relation.columns.iter().map(|column| column.name.clone());
    table.columns.iter().cloned().chain(own.skip(table.columns.len())).collect()
}

/// The equalities among the conditions that have inner columns on one side, and outer ones on the other.
fn pairs(conditions: &[Expr], inner: &Aliases, outer: &Aliases) -> Vec<Pair> {
    let equalities = conditions.iter().filter_map(Expr::equality);
    let both_ways =
        equalities.flat_map(|(left, right)| [(left.clone(), right.clone()), (right, left)]);
    both_ways.filter(|(left, right)| is_within(left, inner) && is_within(right, outer)).collect()
}

fn is_within(expr: &Expr, scope: &Aliases) -> bool {
    let aliases = expr.aliases();
    !aliases.is_empty() && aliases.is_subset(scope) && expr.subqueries().is_empty()
}

fn matching(inner: Source, pairs: Vec<Pair>, minds_nulls: bool) -> Vec<Trigger> {
    let (inner_exprs, outer_exprs) =
        pairs.iter().map(|(inner, outer)| (inner.to_string(), outer.to_string())).unzip();
    vec![Trigger::Match(
        Match { inner, inner_exprs, outer_exprs, columns: Vec::new(), minds_nulls }.into(),
    )]
}

fn any(triggers: &[Trigger]) -> Vec<Trigger> {
    triggers.iter().flat_map(Trigger::tables).map(|table| Trigger::Any(table.clone())).collect()
}

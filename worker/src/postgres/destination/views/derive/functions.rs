//! Tells aggregates from other functions, which the text of a query does not.

use std::collections::HashSet;

use crate::postgres::destination::views::syntax::{
    Body, Call, Distinct, Expr, Node, Query, Select,
};

/// What the catalog says of the functions that a query calls.
#[derive(Clone, Default)]
pub struct Functions {
    pub aggregates: HashSet<String>,
    pub any_returns_set: bool,
}

impl Functions {
    pub fn is_aggregate(&self, call: &Call) -> bool {
        !call.is_window && call.function.last().is_some_and(|name| self.aggregates.contains(name))
    }

    pub fn has_aggregate(&self, expr: &Expr) -> bool {
        let mut nodes = expr.levels().into_iter().flat_map(|level| &level.0);
        nodes.any(|node| matches!(node, Node::Aggregate(_)))
            || expr.calls().iter().any(|call| self.is_aggregate(call))
    }

    pub fn is_grouped(&self, select: &Select) -> bool {
        !select.groups.is_empty()
            || select.having.is_some()
            || select.late_exprs().any(|expr| self.has_aggregate(expr))
    }

    /// Returns the SELECT of a query in which each joined row gives its own result rows.
    pub fn plain<'q>(&self, query: &'q Query) -> Option<&'q Select> {
        let Body::Select(select) = &query.body else { return None };
        let has_windows = select.late_exprs().flat_map(Expr::calls).any(|call| call.is_window);
        let is_plain = query.limit.is_none()
            && select.distinct == Distinct::No
            && !has_windows
            && !self.is_grouped(select);
        is_plain.then_some(select)
    }
}

//! Splits a grouping into running totals, which rows can be added to and taken from, and a last step that
//! computes the outputs from those totals.

use super::functions::Functions;
use crate::model::Name;
use crate::postgres::connect::Reply;
use crate::postgres::destination::views::catalog::Describer;
use crate::postgres::destination::views::stage::Role;
use crate::postgres::destination::views::syntax::{
    Body, Call, Expr, FromItem, Node, Output, Query, Select, TableRef,
};

pub struct Totals {
    /// Gives the totals of any set of joined rows.
    pub partial: Query,
    pub keys: Vec<String>,
    pub roles: Vec<Role>,
    /// Gives the original query's result from the table of totals.
    pub finishing: Query,
}

impl Totals {
    /// Returns `None` if some aggregate cannot be kept exact by adding and subtracting. `table` will have the totals.
    pub async fn split(
        describer: &Describer<'_>,
        functions: &Functions,
        query: &Query,
        table: &Name,
    ) -> Reply<Option<Self>> {
        let Body::Select(select) = &query.body else { return Ok(None) };
        if functions.any_returns_set && select.groups.iter().any(|key| !key.calls().is_empty()) {
            return Ok(None);
        }
        let late = || select.late_exprs().chain(query.order.iter().map(|sort| &sort.expr));
        let calls = Vec::from_iter(
            late().flat_map(Expr::calls).filter(|call| functions.is_aggregate(call)),
        );
        if !calls.iter().all(may_be_total) {
            return Ok(None);
        }
        let summed = Vec::from_iter(
            calls.iter().filter(|call| is_sum(call)).map(|call| call.arguments.to_string()),
        );
        let types = describer
            .types(&summed, &select.from)
            .await?
            .into_iter()
            .map(|column| column.type_name);
        let types = Vec::from_iter(summed.into_iter().zip(types));
        let is_exact =
            |name: &str| ["smallint", "integer", "bigint"].contains(&name) || is_decimal(name);
        if !types.iter().all(|(_, name)| is_exact(name)) {
            return Ok(None);
        }

        let mut splitter =
            Splitter { functions, select, alias: &table.name, types, columns: Vec::new() };
        for key in &select.groups {
            splitter.column(key.bare().clone(), Role::Key);
        }
        // The first pass only finds the columns that depend on a grouped primary key, so that keys come first.
        splitter.finish(query);
        splitter.columns.retain(|(_, role)| *role == Role::Key);
        splitter.column(Expr::opaque("count(*)"), Role::Size);
        let finishing = splitter.finish(query);
        Ok(Some(splitter.into_totals(finishing, table)))
    }
}

fn may_be_total(call: &Call) -> bool {
    let is_known = matches!(&call.function[..], [name] if ["count", "sum", "avg", "min", "max"].contains(&name.as_str()));
    let has_subquery =
        call.filter.iter().chain([&call.arguments]).any(|expr| !expr.subqueries().is_empty());
    is_known && !has_subquery && !call.arguments.has("DISTINCT") && !call.arguments.has("ORDER")
}

fn is_sum(call: &Call) -> bool {
    call.function == ["sum"] || call.function == ["avg"]
}

fn is_decimal(type_name: &str) -> bool {
    type_name == "numeric" || (type_name.starts_with("numeric(") && type_name.ends_with(')'))
}

struct Splitter<'a> {
    functions: &'a Functions,
    select: &'a Select,
    /// That of the table of totals.
    alias: &'a str,
    /// Each summed expression, with its type.
    types: Vec<(String, String)>,
    columns: Vec<(Expr, Role)>,
}

impl Splitter<'_> {
    /// Returns the position of the column, which is added if it is new.
    fn column(&mut self, expr: Expr, role: Role) -> usize {
        self.columns.iter().position(|(known, _)| *known == expr).unwrap_or_else(|| {
            self.columns.push((expr, role));
            self.columns.len() - 1
        })
    }

    fn reference(&self, position: usize) -> Expr {
        Expr::column(self.alias, &format!("c{position}"))
    }

    /// Returns the query with its late expressions written in terms of the totals.
    fn finish(&mut self, query: &Query) -> Query {
        let mut select = Select {
            from: Vec::new(),
            filter: Vec::new(),
            groups: Vec::new(),
            ..self.select.clone()
        };
        let mut order = query.order.clone();
        for expr in select.parts_mut().1.chain(order.iter_mut().map(|sort| &mut sort.expr)) {
            expr.replace(&mut |expr, index, is_nested| self.replacement(expr, index, is_nested));
        }
        Query { body: Body::Select(select), order, limit: None }
    }

    fn replacement(&mut self, expr: &Expr, index: usize, is_nested: bool) -> Option<(usize, Expr)> {
        let rest = &expr.0[index..];
        let matches = |(key, role): &(Expr, Role)| {
            // What follows could make the key's last word part of something longer, such as a type.
            let goes_on =
                matches!(rest.get(key.0.len()), Some(Node::Parens(_) | Node::Brackets(_)));
            *role == Role::Key && !key.aliases().is_empty() && rest.starts_with(&key.0) && !goes_on
        };
        if let Some(position) = self.columns.iter().position(matches) {
            return Some((self.columns[position].0.0.len(), self.reference(position)));
        }
        if let Some(call) =
            expr.call_at(index).filter(|call| !is_nested && self.functions.is_aggregate(call))
        {
            return Some((call.length, self.total(&call)));
        }
        expr.column_at(index).filter(|(alias, _)| self.select.aliases().contains(alias))?;
        let position = self.column(Expr(rest[..1].to_vec()), Role::Key);
        Some((1, self.reference(position)))
    }

    /// Adds the columns that an aggregate needs, and returns its value in terms of them.
    fn total(&mut self, call: &Call) -> Expr {
        let (function, argument) = (call.function[0].as_str(), call.arguments.to_string());
        let condition = call.filter.as_ref().map(Expr::to_string);
        let filter = condition
            .as_ref()
            .map(|condition| format!(" FILTER (WHERE {condition})"))
            .unwrap_or_default();
        let partial = |splitter: &mut Self, function: &str, role: Role| {
            let position =
                splitter.column(Expr::opaque(format!("{function}({argument}){filter}")), role);
            splitter.reference(position)
        };
        let sql = match function {
            "count" => {
                format!("coalesce(sum({}), 0)::bigint", partial(self, "count", Role::Sum(None)))
            }
            "min" => format!("min({})", partial(self, "min", Role::Min)),
            "max" => format!("max({})", partial(self, "max", Role::Max)),
            _ => {
                let type_name = self
                    .types
                    .iter()
                    .find(|(summed, _)| *summed == argument)
                    .map(|(_, name)| name.clone());
                let type_name = type_name.unwrap_or_default();
                let scale = is_decimal(&type_name)
                    .then(|| self.column(scale_of(&argument, condition.as_deref()), Role::Scale));
                let count = partial(self, "count", Role::Sum(None));
                // A total that has lost all its values is 0, and so is one that never had any.
                let total = self.column(
                    Expr::opaque(format!("coalesce(sum({argument}){filter}, 0)")),
                    Role::Sum(scale),
                );
                let sum = format!("sum({}) FILTER (WHERE {count} > 0)", self.reference(total));
                match (function, type_name.as_str()) {
                    ("avg", _) => format!("{sum} / nullif(sum({count}), 0)"),
                    (_, "smallint" | "integer") => format!("({sum})::bigint"),
                    _ => sum,
                }
            }
        };
        Expr(vec![Node::Aggregate(sql)])
    }

    fn into_totals(self, mut finishing: Query, table: &Name) -> Totals {
        let is_key = |position: &usize| self.columns[*position].1 == Role::Key;
        let keys = Vec::from_iter((0..self.columns.len()).filter(is_key));
        if let Body::Select(select) = &mut finishing.body {
            let table =
                TableRef { name: table.clone(), alias: self.alias.into(), columns: Vec::new() };
            select.from = vec![FromItem::Table(table)];
            select.groups = keys.iter().map(|&position| self.reference(position)).collect();
        }
        let grouped = (1..)
            .zip(&self.columns)
            .filter(|(_, (_, role))| matches!(role, Role::Key | Role::Scale));
        let mut partial = Select {
            groups: grouped.map(|(number, _)| Expr::opaque(format!("{number}"))).collect(),
            having: Some(Expr::opaque("count(*) > 0")),
            from: self.select.from.clone(),
            filter: self.select.filter.clone(),
            ..Select::default()
        };
        for (expr, _) in &self.columns {
            partial.outputs.push(Output { expr: expr.clone(), name: "total".into() });
        }
        Totals {
            keys: keys.iter().map(|&position| self.columns[position].0.to_string()).collect(),
            roles: self.columns.iter().map(|(_, role)| *role).collect(),
            partial: partial.into(),
            finishing,
        }
    }
}

/// See [`Role::Scale`]. It is NULL for a value that is not summed.
fn scale_of(value: &str, condition: Option<&str>) -> Expr {
    let scale = format!(
        "coalesce(scale({value}), CASE WHEN ({value}) = 'NaN' THEN -1 ELSE sign({value})::int - 3 END)"
    );
    Expr::opaque(match condition {
        Some(condition) => format!("CASE WHEN {condition} THEN {scale} END"),
        None => scale,
    })
}

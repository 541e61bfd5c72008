//! Turns the tokens of a printed query into a [`Query`]. A WITH query becomes a subquery wherever it is used.

use std::vec::IntoIter;

use super::lexer::{Token, lex};
use super::query::{
    Body, Distinct, Expr, FromItem, Join, JoinKind, Node, Output, Query, Select, Sort, TableRef,
};
use super::unsupported::Unsupported;
use crate::model::Name;

const MAX_DEPTH: usize = 100;
/// WITH queries that each use the one before twice would otherwise grow without bound.
const MAX_INLINED_BYTES: usize = 1 << 20;

const SELECT_CLAUSES: [&str; 5] = ["FROM", "WHERE", "GROUP", "HAVING", "WINDOW"];
const LIMIT_WORDS: [&str; 3] = ["OFFSET", "LIMIT", "FETCH"];
const JOIN_WORDS: [&str; 5] = ["JOIN", "LEFT", "RIGHT", "FULL", "CROSS"];
const SORT_WORDS: [&str; 3] = ["DESC", "USING", "NULLS"];

type Parsed<T> = Result<T, Unsupported>;

pub fn parse(sql: &str) -> Parsed<Query> {
    let nodes = nest(&mut lex(sql).into_iter(), 0)?;
    Parser::default().query(&nodes.0)
}

/// Reads up to the next closing bracket.
fn nest(tokens: &mut IntoIter<Token>, depth: usize) -> Parsed<Expr> {
    if depth > MAX_DEPTH {
        return Err(Unsupported(format!("more than {MAX_DEPTH} levels of nesting")));
    }
    let mut nodes = Vec::new();
    while let Some(token) = tokens.next() {
        if token.is(")") || token.is("]") {
            break;
        } else if token.is("(") {
            nodes.push(Node::Parens(nest(tokens, depth + 1)?));
        } else if token.is("[") {
            nodes.push(Node::Brackets(nest(tokens, depth + 1)?));
        } else {
            nodes.push(Node::Token(token));
        }
    }
    Ok(Expr(nodes))
}

#[derive(Default)]
struct Parser {
    /// The WITH queries in scope, each with its name and the names of its columns.
    ctes: Vec<(String, Vec<String>, Query)>,
    inlined_bytes: usize,
}

impl Parser {
    fn query(&mut self, mut nodes: &[Node]) -> Parsed<Query> {
        let outer_ctes = self.ctes.len();
        if nodes.first().is_some_and(|first| first.is("WITH")) {
            nodes = self.with_clause(&nodes[1..])?;
        }
        if nodes.iter().any(|node| node.is("INTERSECT") || node.is("EXCEPT")) {
            return Err("INTERSECT or EXCEPT".into());
        }
        let (nodes, limit) = cut(nodes, &LIMIT_WORDS);
        let (nodes, order) = cut(nodes, &["ORDER"]);
        let mut query = match nodes {
            [Node::Parens(inner)] => self.query(&inner.0)?,
            _ if nodes.iter().any(|node| node.is("UNION")) => self.union(nodes)?,
            _ => self.select(nodes)?.into(),
        };
        for item in self.list(order.get(2..).unwrap_or_default())? {
            let (expr, direction) = cut(&item.0, &SORT_WORDS);
            let direction = Expr(direction.to_vec()).to_string();
            query.order.push(Sort { expr: Expr(expr.to_vec()), direction });
        }
        if !limit.is_empty() {
            let limit = self.expr(limit)?;
            if !limit.subqueries().is_empty() {
                return Err("a subquery in LIMIT or OFFSET".into());
            }
            query.limit = Some(limit);
        }
        self.ctes.truncate(outer_ctes);
        Ok(query)
    }

    /// Returns what follows the clause.
    fn with_clause<'n>(&mut self, mut nodes: &'n [Node]) -> Parsed<&'n [Node]> {
        if nodes.first().is_some_and(|first| first.is("RECURSIVE")) {
            return Err("WITH RECURSIVE".into());
        }
        loop {
            let (head, rest) = cut(nodes, &["AS"]);
            let (name, columns) = alias(head)?;
            let start = rest.iter().position(|node| matches!(node, Node::Parens(_)));
            let [Node::Parens(body), rest @ ..] = &rest[start.ok_or_else(unknown)?..] else {
                return Err(unknown());
            };
            let query = self.query(&body.0)?;
            self.ctes.push((name, columns, query));
            match rest {
                [comma, next @ ..] if comma.is(",") => nodes = next,
                _ => return Ok(rest),
            }
        }
    }

    fn union(&mut self, nodes: &[Node]) -> Parsed<Query> {
        let mut parts = nodes.split(|node| node.is("UNION"));
        let mut branches = vec![self.query(parts.next().unwrap_or_default())?];
        for part in parts {
            match part {
                [all, branch @ ..] if all.is("ALL") => branches.push(self.query(branch)?),
                _ => return Err("UNION without ALL".into()),
            }
        }
        Ok(Query { body: Body::UnionAll(branches), order: Vec::new(), limit: None })
    }

    fn select(&mut self, nodes: &[Node]) -> Parsed<Select> {
        let mut select = Select::default();
        let (head, mut rest) = cut(nodes, &SELECT_CLAUSES);
        let outputs = match head {
            [first, ..] if first.is("VALUES") => return Err("a VALUES list outside FROM".into()),
            [_, distinct, on, Node::Parens(keys), outputs @ ..]
                if distinct.is("DISTINCT") && on.is("ON") =>
            {
                select.distinct = Distinct::On(self.list(&keys.0)?);
                outputs
            }
            [_, distinct, outputs @ ..] if distinct.is("DISTINCT") => {
                select.distinct = Distinct::Rows;
                outputs
            }
            [_, outputs @ ..] => outputs,
            [] => return Err(unknown()),
        };
        select.outputs = self.list(outputs)?.into_iter().map(output).collect();
        while let [keyword, others @ ..] = rest {
            let clause;
            (clause, rest) = cut(others, &SELECT_CLAUSES);
            if keyword.is("FROM") {
                for item in clause.split(|node| node.is(",")) {
                    select.from.push(self.item(item)?);
                }
            } else if keyword.is("WHERE") {
                select.filter = self.expr(clause)?.conjuncts();
            } else if keyword.is("GROUP") {
                select.groups = self.list(clause.get(1..).unwrap_or_default())?;
            } else if keyword.is("HAVING") {
                select.having = Some(self.expr(clause)?);
            } else {
                select.windows = Some(self.expr(clause)?);
            }
        }
        let is_grouping_set = |group: &Expr| {
            ["ROLLUP", "CUBE", "GROUPING"].iter().any(|word| group.has(word))
                || group.bare().0.is_empty()
        };
        if select.groups.iter().any(is_grouping_set) {
            return Err("GROUPING SETS, ROLLUP or CUBE".into());
        }
        Ok(select)
    }

    fn item(&mut self, nodes: &[Node]) -> Parsed<FromItem> {
        let is_lateral = nodes.first().is_some_and(|first| first.is("LATERAL"));
        match &nodes[usize::from(is_lateral)..] {
            [Node::Parens(inner), names @ ..] if is_query(inner) && !inner.has("VALUES") => {
                let (alias, columns) = alias(names)?;
                Ok(FromItem::Subquery {
                    query: self.query(&inner.0)?.into(),
                    alias,
                    columns,
                    is_lateral,
                })
            }
            [Node::Parens(inner)] => self.join(&inner.0),
            [Node::Parens(inner), ..] if !inner.has("VALUES") => Err("an alias for a join".into()),
            [only, ..] if only.is("ONLY") => Err("FROM ONLY".into()),
            [Node::Token(name)] => self.table(name, None),
            [Node::Token(name @ Token::Name(_)), names @ ..]
                if !matches!(names, [Node::Parens(_), ..]) =>
            {
                self.table(name, Some(alias(names)?))
            }
            _ => {
                let name = nodes.iter().rev().find_map(single_name).ok_or_else(unknown)?;
                let text = match nodes {
                    [Node::Parens(rows), names @ ..] => {
                        Expr([&[Node::Parens(self.expr(&rows.0)?)], names].concat())
                    }
                    _ => self.expr(nodes)?,
                };
                Ok(FromItem::Generated { text, alias: name })
            }
        }
    }

    fn table(&mut self, name: &Token, names: Option<(String, Vec<String>)>) -> Parsed<FromItem> {
        let parts = name.parts().ok_or_else(unknown)?;
        let (alias, columns) = names.unwrap_or((parts[parts.len() - 1].clone(), Vec::new()));
        if let [schema, table] = &parts[..] {
            if !columns.is_empty() {
                return Err("an alias that renames a table's columns".into());
            }
            return Ok(FromItem::Table(TableRef {
                name: Name::new(schema, table),
                alias,
                columns,
            }));
        }
        let (_, own_columns, query) =
            self.ctes.iter().rfind(|(cte, ..)| *cte == parts[0]).ok_or_else(unknown)?;
        self.inlined_bytes += query.to_string().len();
        if self.inlined_bytes > MAX_INLINED_BYTES {
            return Err("too many uses of WITH queries".into());
        }
        let columns = if columns.is_empty() { own_columns.clone() } else { columns };
        Ok(FromItem::Subquery { query: query.clone().into(), alias, columns, is_lateral: false })
    }

    fn join(&mut self, nodes: &[Node]) -> Parsed<FromItem> {
        let (left, rest) = cut(nodes, &JOIN_WORDS);
        let (words, rest) = cut(rest, &["JOIN"]);
        let (right, condition) = cut(rest.get(1..).ok_or_else(unknown)?, &["ON", "USING"]);
        let kind = match words.first() {
            Some(word) if word.is("LEFT") => JoinKind::Left,
            Some(word) if word.is("RIGHT") => JoinKind::Right,
            Some(word) if word.is("FULL") => JoinKind::Full,
            _ => JoinKind::Inner,
        };
        let (on, using) = match condition {
            [] => (Vec::new(), Vec::new()),
            [keyword, on @ ..] if keyword.is("ON") => (self.expr(on)?.conjuncts(), Vec::new()),
            [_, Node::Parens(columns)] => {
                (Vec::new(), columns.0.iter().filter_map(single_name).collect())
            }
            _ => return Err("an alias for a join".into()),
        };
        Ok(FromItem::Join(
            Join { kind, left: self.item(left)?, right: self.item(right)?, on, using }.into(),
        ))
    }

    fn list(&mut self, nodes: &[Node]) -> Parsed<Vec<Expr>> {
        Ok(self.expr(nodes)?.split(","))
    }

    /// Parses the subqueries, and leaves the rest as it is.
    fn expr(&mut self, nodes: &[Node]) -> Parsed<Expr> {
        let mut parsed = Vec::new();
        for node in nodes {
            parsed.push(match node {
                Node::Parens(inner) if is_query(inner) && !inner.has("VALUES") => {
                    Node::Subquery(self.query(&inner.0)?.into())
                }
                Node::Parens(inner) => Node::Parens(self.expr(&inner.0)?),
                Node::Brackets(inner) => Node::Brackets(self.expr(&inner.0)?),
                _ => node.clone(),
            });
        }
        Ok(Expr(parsed))
    }
}

/// Splits before the first of the keywords. IS DISTINCT FROM is always in parentheses, but WITHIN GROUP is not.
fn cut<'n>(nodes: &'n [Node], keywords: &[&str]) -> (&'n [Node], &'n [Node]) {
    let is_cut = |index: &usize| {
        keywords.iter().any(|keyword| nodes[*index].is(keyword))
            && (*index == 0 || !nodes[index - 1].is("WITHIN"))
    };
    nodes.split_at((0..nodes.len()).find(is_cut).unwrap_or(nodes.len()))
}

fn is_query(inner: &Expr) -> bool {
    ["SELECT", "UNION", "INTERSECT", "EXCEPT"].iter().any(|word| inner.has(word))
}

fn single_name(node: &Node) -> Option<String> {
    let Node::Token(token) = node else { return None };
    token.parts()?.pop()
}

/// Reads `name` or `name (columns)`.
fn alias(nodes: &[Node]) -> Parsed<(String, Vec<String>)> {
    let (name, columns) = match nodes {
        [name] => (name, Vec::new()),
        [name, Node::Parens(columns)] => (name, columns.0.iter().filter_map(single_name).collect()),
        _ => return Err(unknown()),
    };
    Ok((single_name(name).ok_or_else(unknown)?, columns))
}

fn output(expr: Expr) -> Output {
    let (value, name) = cut(&expr.0, &["AS"]);
    let name = name.last().or(value.last()).and_then(single_name);
    Output { expr: Expr(value.to_vec()), name: name.unwrap_or("?column?".into()) }
}

fn unknown() -> Unsupported {
    "a clause that Penstock does not know".into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLES: [&str; 2] = [
        "WITH w(n) AS ( SELECT t.a FROM public.t) SELECT DISTINCT ON (w.n) w.n, ( SELECT max(u.b) AS max FROM public.u WHERE (u.a = w.n)) AS m
         FROM (w LEFT JOIN public.v x USING (n)) WHERE ((w.n > 1) AND (x.c IS NULL)) ORDER BY w.n DESC LIMIT 3",
        "SELECT t.a FROM public.t, LATERAL unnest(t.b) e(e) GROUP BY t.a HAVING (count(*) > 1) UNION ALL ( SELECT 1 ORDER BY 1::integer)",
    ];

    #[test]
    fn a_subquery_knows_which_outer_aliases_it_uses() {
        let query = parse(SAMPLES[0]).unwrap();
        let Body::Select(select) = &query.body else { panic!("{query}") };
        assert_eq!(query.output_names(), ["n", "m"]);
        assert_eq!(select.filter.len(), 2);
        assert_eq!(
            select.outputs[1].expr.subqueries()[0].0.free_aliases(),
            ["w".to_owned()].into()
        );
        assert!(query.free_aliases().is_empty());
    }

    #[test]
    fn deep_nesting_is_refused() {
        let refusal = parse(&format!("SELECT {}", "(".repeat(100_000))).unwrap_err();
        assert_eq!(refusal, "more than 100 levels of nesting".into());
    }

    #[test]
    fn fuzzed_queries_do_not_panic() {
        crate::fuzz::text(&SAMPLES, |text| {
            parse(text).is_ok_and(|query| query.free_aliases().is_empty())
        });
    }
}

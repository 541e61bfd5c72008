//! A query as a tree of clauses, which prints as SQL again.

use std::collections::BTreeSet;
use std::fmt;

use super::lexer::Token;
use crate::model::Name;
use crate::postgres::sql::{identifier, join, qualified};

pub type Aliases = BTreeSet<String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expr(pub Vec<Node>);

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Token(Token),
    Parens(Expr),
    Brackets(Expr),
    Subquery(Box<Query>),
    /// An aggregate that has been rewritten, as SQL.
    Aggregate(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub body: Body,
    pub order: Vec<Sort>,
    /// The OFFSET, LIMIT and FETCH clauses, if there are any.
    pub limit: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Select(Select),
    UnionAll(Vec<Query>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    pub distinct: Distinct,
    pub outputs: Vec<Output>,
    pub from: Vec<FromItem>,
    /// The conditions of WHERE, which are joined by AND.
    pub filter: Vec<Expr>,
    pub groups: Vec<Expr>,
    pub having: Option<Expr>,
    /// What follows the word WINDOW.
    pub windows: Option<Expr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Distinct {
    #[default]
    No,
    Rows,
    On(Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub expr: Expr,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sort {
    pub expr: Expr,
    /// Such as `DESC NULLS LAST`.
    pub direction: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FromItem {
    Table(TableRef),
    Subquery {
        query: Box<Query>,
        alias: String,
        columns: Vec<String>,
        is_lateral: bool,
    },
    /// A function or a VALUES list. `text` is the whole item.
    Generated {
        text: Expr,
        alias: String,
    },
    Join(Box<Join>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableRef {
    /// A hidden table has no schema here, because the search path finds it.
    pub name: Name,
    pub alias: String,
    /// Other names for its columns. It is empty if they keep their own.
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub left: FromItem,
    pub right: FromItem,
    pub on: Vec<Expr>,
    pub using: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

impl From<Select> for Query {
    fn from(select: Select) -> Self {
        Self { body: Body::Select(select), order: Vec::new(), limit: None }
    }
}

impl Query {
    pub fn output_names(&self) -> Vec<String> {
        match &self.body {
            Body::Select(select) => {
                select.outputs.iter().map(|output| output.name.clone()).collect()
            }
            Body::UnionAll(branches) => branches[0].output_names(),
        }
    }

    /// The aliases of enclosing queries that it refers to.
    pub fn free_aliases(&self) -> Aliases {
        match &self.body {
            Body::Select(select) => {
                let mut aliases = select.free_in_from();
                let sorted = self.order.iter().map(|sort| &sort.expr).chain(&self.limit);
                aliases.extend(select.exprs().chain(sorted).flat_map(Expr::aliases));
                &aliases - &select.aliases()
            }
            Body::UnionAll(branches) => branches.iter().flat_map(Self::free_aliases).collect(),
        }
    }
}

impl Select {
    /// The expressions of every clause but FROM.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.filter.iter().chain(&self.groups).chain(self.late_exprs())
    }

    /// The expressions that are evaluated after any grouping.
    pub fn late_exprs(&self) -> impl Iterator<Item = &Expr> {
        let distinct_on = match &self.distinct {
            Distinct::On(exprs) => &exprs[..],
            Distinct::No | Distinct::Rows => &[],
        };
        let outputs = self.outputs.iter().map(|output| &output.expr);
        outputs.chain(&self.having).chain(&self.windows).chain(distinct_on)
    }

    /// The FROM clause, and the expressions of the others.
    pub fn parts_mut(&mut self) -> (&mut [FromItem], impl Iterator<Item = &mut Expr>) {
        let distinct_on = match &mut self.distinct {
            Distinct::On(exprs) => &mut exprs[..],
            Distinct::No | Distinct::Rows => &mut [],
        };
        let outputs = self.outputs.iter_mut().map(|output| &mut output.expr);
        let late = outputs.chain(&mut self.having).chain(&mut self.windows).chain(distinct_on);
        (&mut self.from, self.filter.iter_mut().chain(&mut self.groups).chain(late))
    }

    pub fn aliases(&self) -> Aliases {
        self.from.iter().flat_map(FromItem::aliases).collect()
    }

    pub fn free_in_from(&self) -> Aliases {
        &Aliases::from_iter(self.from.iter().flat_map(FromItem::free_aliases)) - &self.aliases()
    }

    /// The clauses before FROM.
    pub fn head(&self) -> String {
        let distinct = match &self.distinct {
            Distinct::No => String::new(),
            Distinct::Rows => "DISTINCT ".into(),
            Distinct::On(exprs) => format!("DISTINCT ON ({}) ", list(exprs, ", ")),
        };
        let output = |output: &Output| format!("{} AS {}", output.expr, identifier(&output.name));
        format!("SELECT {distinct}{}", join(self.outputs.iter().map(output), ", "))
    }

    /// The clauses after WHERE.
    pub fn tail(&self) -> String {
        clause("GROUP BY", &self.groups, ", ")
            + &clause("HAVING", self.having.as_slice(), "")
            + &clause("WINDOW", self.windows.as_slice(), "")
    }
}

impl FromItem {
    pub fn aliases(&self) -> Aliases {
        match self {
            Self::Table(TableRef { alias, .. })
            | Self::Subquery { alias, .. }
            | Self::Generated { alias, .. } => [alias.clone()].into(),
            Self::Join(join) => &join.left.aliases() | &join.right.aliases(),
        }
    }

    /// Has the item read `query` instead of the table with this alias, if it has one outside any subquery.
    pub fn replace_table(&mut self, alias: &str, query: &str) {
        match self {
            Self::Table(table) if table.alias == alias => {
                let text = format!("({query}) AS {}", alias_sql(alias, &table.columns));
                *self = Self::Generated { text: Expr::opaque(&text), alias: alias.into() };
            }
            Self::Join(join) => {
                join.left.replace_table(alias, query);
                join.right.replace_table(alias, query);
            }
            _ => {}
        }
    }

    /// The aliases outside this item that it refers to.
    pub fn free_aliases(&self) -> Aliases {
        match self {
            Self::Table(_) => Aliases::new(),
            Self::Subquery { query, .. } => query.free_aliases(),
            Self::Generated { text, .. } => text.aliases(),
            Self::Join(join) => {
                let mut aliases = &join.left.free_aliases() | &join.right.free_aliases();
                aliases.extend(join.on.iter().flat_map(Expr::aliases));
                &aliases - &self.aliases()
            }
        }
    }
}

impl Expr {
    /// The aliases that it refers to, apart from those that its subqueries define.
    pub fn aliases(&self) -> Aliases {
        let mut aliases = Aliases::new();
        for (index, node) in self.0.iter().enumerate() {
            match node {
                Node::Token(_) => aliases.extend(self.column_at(index).map(|(alias, _)| alias)),
                Node::Parens(inner) | Node::Brackets(inner) => aliases.extend(inner.aliases()),
                Node::Subquery(query) => aliases.extend(query.free_aliases()),
                Node::Aggregate(_) => {}
            }
        }
        aliases
    }

    /// Returns the alias and the name, if the node is a column and not a function, a type or a collation.
    pub fn column_at(&self, index: usize) -> Option<(String, String)> {
        let Node::Token(token) = &self.0[index] else { return None };
        let [alias, column] = <[String; 2]>::try_from(token.parts()?).ok()?;
        let follows = |text| index > 0 && self.0[index - 1].is(text);
        let is_called = matches!(self.0.get(index + 1), Some(Node::Parens(_)));
        (!follows("::") && !follows("COLLATE") && !is_called).then_some((alias, column))
    }
}

impl Node {
    pub fn is(&self, text: &str) -> bool {
        matches!(self, Self::Token(token) if token.is(text))
    }
}

/// How a FROM clause names a table.
pub fn table_sql(name: &Name) -> String {
    if name.schema.is_empty() { identifier(&name.name) } else { qualified(name) }
}

pub fn from_clause(items: &[FromItem]) -> String {
    clause("FROM", items, ", ")
}

fn list(items: &[impl ToString], separator: &str) -> String {
    join(items.iter().map(ToString::to_string), separator)
}

/// Prints nothing if there are no items.
fn clause(keyword: &str, items: &[impl ToString], separator: &str) -> String {
    if items.is_empty() { String::new() } else { format!(" {keyword} {}", list(items, separator)) }
}

fn alias_sql(alias: &str, columns: &[String]) -> String {
    if columns.is_empty() {
        identifier(alias)
    } else {
        format!("{} ({})", identifier(alias), names(columns))
    }
}

fn names(columns: &[String]) -> String {
    join(columns.iter().map(|name| identifier(name)), ", ")
}

impl Query {
    /// The clauses after the last SELECT's own.
    pub fn tail(&self) -> String {
        clause("ORDER BY", &self.order, ", ") + &clause("", self.limit.as_slice(), "")
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = match &self.body {
            Body::Select(select) => {
                select.head()
                    + &clause("FROM", &select.from, ", ")
                    + &clause("WHERE", &select.filter, " AND ")
                    + &select.tail()
            }
            Body::UnionAll(branches) => format!("({})", list(branches, ") UNION ALL (")),
        };
        write!(f, "{body}{}", self.tail())
    }
}

impl fmt::Display for Sort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.expr, self.direction)
    }
}

impl fmt::Display for FromItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(TableRef { name, alias, columns }) => {
                write!(f, "{} AS {}", table_sql(name), alias_sql(alias, columns))
            }
            Self::Subquery { query, alias, columns, is_lateral } => {
                let lateral = if *is_lateral { "LATERAL " } else { "" };
                write!(f, "{lateral}({query}) AS {}", alias_sql(alias, columns))
            }
            Self::Generated { text, .. } => text.fmt(f),
            Self::Join(join) => {
                let Join { kind, left, right, on, using } = &**join;
                let condition = match (&on[..], &using[..]) {
                    ([], []) => "ON true".into(),
                    (_, []) => format!("ON {}", list(on, " AND ")),
                    _ => format!("USING ({})", names(using)),
                };
                let kind = match kind {
                    JoinKind::Inner => "INNER",
                    JoinKind::Left => "LEFT",
                    JoinKind::Right => "RIGHT",
                    JoinKind::Full => "FULL",
                };
                write!(f, "({left} {kind} JOIN {right} {condition})")
            }
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&list(&self.0, " "))
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(token) => token.fmt(f),
            Self::Parens(inner) => write!(f, "({inner})"),
            Self::Brackets(inner) => write!(f, "[{inner}]"),
            Self::Subquery(query) => write!(f, "({query})"),
            Self::Aggregate(sql) => write!(f, "({sql})"),
        }
    }
}

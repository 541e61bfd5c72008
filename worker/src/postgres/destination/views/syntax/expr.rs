//! Finds and replaces the few things in an expression that maintenance has to know of.

use super::lexer::{Token, lex};
use super::query::{Body, Expr, FromItem, Node, Query};

/// A call of a function, with any WITHIN GROUP, FILTER and OVER.
pub struct Call {
    pub function: Vec<String>,
    pub arguments: Expr,
    pub filter: Option<Expr>,
    pub is_window: bool,
    /// How many nodes it takes.
    pub length: usize,
}

/// Given an expression, an index in it and whether it is in a subquery, says how many nodes to replace
/// there, and with what.
pub type Replacer<'a> = dyn FnMut(&Expr, usize, bool) -> Option<(usize, Expr)> + 'a;

impl Expr {
    /// Wraps SQL that nothing has to look into.
    pub fn opaque(sql: impl Into<String>) -> Self {
        Self(vec![Node::Token(Token::Other(sql.into()))])
    }

    pub fn column(alias: &str, name: &str) -> Self {
        Self(vec![Node::Token(Token::name(&[alias, name]))])
    }

    pub fn in_parens(self) -> Self {
        Self(vec![Node::Parens(self)])
    }

    /// The expression without the parentheses around all of it.
    pub fn bare(&self) -> &Self {
        match &self.0[..] {
            [Node::Parens(inner)] if !inner.has(",") => inner.bare(),
            _ => self,
        }
    }

    /// Whether a token is there, outside any parentheses.
    pub fn has(&self, text: &str) -> bool {
        self.0.iter().any(|node| node.is(text))
    }

    pub fn split(&self, separator: &str) -> Vec<Self> {
        let parts = self.0.split(|node| node.is(separator)).filter(|part| !part.is_empty());
        parts.map(|part| Self(part.to_vec())).collect()
    }

    /// Splits a condition at each AND.
    pub fn conjuncts(&self) -> Vec<Self> {
        let bare = self.bare();
        if bare.has("AND") {
            bare.split("AND").iter().flat_map(Self::conjuncts).collect()
        } else {
            vec![self.clone()]
        }
    }

    /// Returns the two sides of `a = b`.
    pub fn equality(&self) -> Option<(Self, Self)> {
        let bare = self.bare();
        let is_equals = |operator: &Expr| operator.0.last().is_some_and(|last| last.is("="));
        let (index, length) = (0..bare.0.len()).find_map(|index| match &bare.0[index..] {
            [node, ..] if node.is("=") => Some((index, 1)),
            [node, Node::Parens(name), ..] if node.is("OPERATOR") && is_equals(name) => {
                Some((index, 2))
            }
            _ => None,
        })?;
        let (left, right) =
            (Self(bare.0[..index].to_vec()), Self(bare.0[index + length..].to_vec()));
        let is_plain = !right.has("ANY") && !right.has("ALL") && bare.subqueries().is_empty();
        is_plain.then_some((left, right))
    }

    /// Returns the alias and the name of a column that stands alone, or is only cast to text.
    pub fn as_column(&self) -> Option<(String, String)> {
        let bare = self.bare();
        match &bare.0[..] {
            [_] => bare.column_at(0),
            [Node::Parens(inner), cast, Node::Token(name)]
                if cast.is("::") && lex("text").contains(name) =>
            {
                inner.as_column()
            }
            _ => None,
        }
    }

    pub fn call_at(&self, index: usize) -> Option<Call> {
        let [Node::Token(name), Node::Parens(arguments), rest @ ..] = &self.0[index..] else {
            return None;
        };
        let mut rest = rest;
        let mut filter = None;
        if let [within, _, _, others @ ..] = rest
            && within.is("WITHIN")
        {
            rest = others;
        }
        if let [keyword, Node::Parens(condition), others @ ..] = rest
            && keyword.is("FILTER")
        {
            filter = condition.split("WHERE").pop();
            rest = others;
        }
        Some(Call {
            function: name.parts()?,
            arguments: arguments.clone(),
            filter,
            is_window: rest.first().is_some_and(|node| node.is("OVER")),
            length: self.0.len() - index - rest.len(),
        })
    }

    /// This expression and those in its parentheses, but not those of its subqueries.
    pub fn levels(&self) -> Vec<&Self> {
        let mut levels = vec![self];
        for node in &self.0 {
            if let Node::Parens(inner) | Node::Brackets(inner) = node {
                levels.extend(inner.levels());
            }
        }
        levels
    }

    pub fn calls(&self) -> Vec<Call> {
        let calls = |level: &Self| {
            Vec::from_iter((0..level.0.len()).filter_map(|index| level.call_at(index)))
        };
        self.levels().into_iter().flat_map(calls).collect()
    }

    /// Its own subqueries, each with the left side if it is in `left IN (subquery)`.
    pub fn subqueries(&self) -> Vec<(&Query, Option<Self>)> {
        let mut found = Vec::new();
        for level in self.levels() {
            for (index, node) in level.0.iter().enumerate() {
                let Node::Subquery(query) = node else { continue };
                let left = match &level.0[..index] {
                    [left @ .., last] if last.is("IN") => Some(Self(left.to_vec())),
                    _ => None,
                };
                found.push((&**query, left));
            }
        }
        found
    }

    pub fn subqueries_mut(&mut self) -> Vec<&mut Query> {
        let mut found = Vec::new();
        for node in &mut self.0 {
            match node {
                Node::Token(_) | Node::Aggregate(_) => {}
                Node::Parens(inner) | Node::Brackets(inner) => found.extend(inner.subqueries_mut()),
                Node::Subquery(query) => found.push(&mut **query),
            }
        }
        found
    }

    /// Replaces parts, from the outside in.
    pub fn replace(&mut self, replacer: &mut Replacer) {
        self.replace_at_depth(replacer, false);
    }

    fn replace_at_depth(&mut self, replacer: &mut Replacer, is_nested: bool) {
        let mut index = 0;
        while index < self.0.len() {
            if let Some((length, Self(nodes))) = replacer(self, index, is_nested) {
                let next = index + nodes.len();
                self.0.splice(index..index + length, nodes);
                index = next;
                continue;
            }
            match &mut self.0[index] {
                Node::Token(_) | Node::Aggregate(_) => {}
                Node::Parens(inner) | Node::Brackets(inner) => {
                    inner.replace_at_depth(replacer, is_nested)
                }
                Node::Subquery(query) => {
                    for expr in query.all_exprs_mut() {
                        expr.replace_at_depth(replacer, true);
                    }
                }
            }
            index += 1;
        }
    }
}

impl Query {
    /// The expressions of every clause, with those of its branches and its FROM items.
    fn all_exprs_mut(&mut self) -> Vec<&mut Expr> {
        let mut exprs =
            Vec::from_iter(self.order.iter_mut().map(|sort| &mut sort.expr).chain(&mut self.limit));
        match &mut self.body {
            Body::Select(select) => {
                let (from, others) = select.parts_mut();
                exprs.extend(others);
                exprs.extend(from.iter_mut().flat_map(FromItem::all_exprs_mut));
            }
            Body::UnionAll(branches) => {
                exprs.extend(branches.iter_mut().flat_map(Self::all_exprs_mut))
            }
        }
        exprs
    }
}

impl FromItem {
    fn all_exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Table(_) => Vec::new(),
            Self::Subquery { query, .. } => query.all_exprs_mut(),
            Self::Generated { text, .. } => vec![text],
            Self::Join(join) => {
                let sides = join.left.all_exprs_mut().into_iter().chain(join.right.all_exprs_mut());
                sides.chain(&mut join.on).collect()
            }
        }
    }
}

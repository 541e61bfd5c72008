//! Carries an expression from one engine to another, if it is known to mean the same there.
//!
//! This is a short list of what is allowed, and anything else is left to the user. Division, `LIKE`,
//! `lower` and the order of text, for example, all differ between the engines. The input is what a
//! catalog prints, and every operation in the output has brackets of its own.

#[cfg(test)]
mod tests;

use std::cell::Cell;

use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, InTarget,
    UnaryOperator, Value,
};
use sqlparser::dialect::{self, MySqlDialect, PostgreSqlDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::object::{Flavor, SchemaObject};
use crate::model::value::{Kind, Limit};

/// Why an object is left out if [`translate`] returns `None`.
pub const UNTRANSLATED: &str = "its expression is not known to mean the same on the target";

/// Long chains of operators nest deeply, and both the parser and the translation recurse.
const MAX_BYTES: usize = 4096;
const MAX_DEPTH: u32 = 100;

/// What a value is on the target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sort {
    Boolean,
    Integer,
    Decimal,
    Float,
    Text {
        /// Whether the target takes the same texts to be equal as the source does.
        compares_alike: bool,
    },
    /// An enum's label.
    Label,
    Date,
    Timestamp {
        digits: u32,
        zoned: bool,
    },
    Uuid,
    Json,
    /// It can be given as a string, and nothing else is known of it.
    Opaque,
    /// Not even its constants are written alike.
    Unknown,
}

impl Sort {
    pub fn of(kind: Kind, compares_alike: bool) -> Self {
        match kind {
            Kind::Boolean => Self::Boolean,
            Kind::Integer { .. } => Self::Integer,
            Kind::Decimal { .. } | Kind::Number => Self::Decimal,
            Kind::Float { .. } => Self::Float,
            Kind::Text { .. } => Self::Text { compares_alike },
            Kind::Date => Self::Date,
            Kind::Timestamp { digits, zoned } => Self::Timestamp { digits, zoned },
            Kind::Uuid => Self::Uuid,
            Kind::Json => Self::Json,
            Kind::Time { .. } | Kind::Duration { .. } => Self::Opaque,
            Kind::Bytes { .. } | Kind::Bits { .. } => Self::Unknown,
        }
    }

    fn is_exact_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal)
    }

    fn is_number(self) -> bool {
        self.is_exact_number() || self == Self::Float
    }
}

/// How a target writes the parts of an expression.
pub trait Dialect {
    /// The quoted name and the sort of the target's column for this source column.
    fn column(&self, name: &str) -> Option<(String, Sort)>;
    fn string(&self, text: &str) -> String;
    /// `text` is a date and a time, in UTC if `zoned`.
    fn timestamp(&self, text: &str, zoned: bool) -> String;
    fn now(&self, digits: u32, zoned: bool) -> String;
    fn random_uuid(&self) -> Option<String>;
    /// The result is NULL if any part is.
    fn concat(&self, parts: Vec<String>) -> String;
    /// Makes arithmetic with this integer use 64 bits.
    fn widen(&self, integer: String) -> String;
}

/// Translates the object's expression, whose value has to be of the sort `wanted`.
pub fn translate(
    object: &SchemaObject,
    source: Flavor,
    wanted: Sort,
    target: &impl Dialect,
) -> Option<String> {
    if object.text.len() > MAX_BYTES {
        return None;
    }
    let dialect: &dyn dialect::Dialect = match source {
        Flavor::Postgres => &PostgreSqlDialect {},
        Flavor::Mysql | Flavor::Mariadb => &MySqlDialect {},
    };
    let mut parser = Parser::new(dialect).try_with_sql(&object.text).ok()?;
    let expression = parser.parse_expr().ok()?;
    if parser.peek_token().token != Token::EOF {
        return None;
    }
    Translator { object, source, target, depth: Cell::new(0) }.value(&expression, wanted)
}

/// A constant has no sort until it meets a column.
enum Term {
    Typed(String, Sort),
    Number(String),
    String(String),
    Null,
    Now,
    NewUuid,
}

struct Translator<'a, D> {
    object: &'a SchemaObject,
    source: Flavor,
    target: &'a D,
    depth: Cell<u32>,
}

impl<D: Dialect> Translator<'_, D> {
    fn value(&self, expression: &Expr, wanted: Sort) -> Option<String> {
        self.coerce(self.term(expression)?, wanted)
    }

    fn term(&self, expression: &Expr) -> Option<Term> {
        self.depth.update(|depth| depth + 1);
        let term = if self.depth.get() <= MAX_DEPTH { self.read(expression) } else { None };
        self.depth.update(|depth| depth - 1);
        term
    }

    fn read(&self, expression: &Expr) -> Option<Term> {
        let condition = |sql: String| Some(Term::Typed(format!("({sql})"), Sort::Boolean));
        match expression {
            Expr::Nested(inner) => self.term(inner),
            Expr::Value(value) => constant(&value.value),
            Expr::Prefixed { prefix, value } if prefix.value.starts_with('_') => self.term(value),
            Expr::Identifier(name) => self.column(&name.value),
            Expr::Cast { expr, data_type, .. } => self.cast(expr, &data_type.to_string()),
            Expr::Function(function) => self.call(function),
            Expr::IsNull(inner) => condition(format!("{} IS NULL", self.typed(inner)?.0)),
            Expr::IsNotNull(inner) => condition(format!("{} IS NOT NULL", self.typed(inner)?.0)),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                condition(format!("NOT {}", self.value(expr, Sort::Boolean)?))
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match self.term(expr)? {
                Term::Number(digits) if !digits.starts_with('-') => {
                    Some(Term::Number(format!("-{digits}")))
                }
                _ => None,
            },
            Expr::BinaryOp { left, op, right } => self.operation(left, op, right),
            Expr::Between { expr, negated: false, low, high } => {
                let above = self.comparison(expr, &BinaryOperator::GtEq, low)?;
                let below = self.comparison(expr, &BinaryOperator::LtEq, high)?;
                condition(format!("{above} AND {below}"))
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                condition(self.membership(expr, *negated, list)?)
            }
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                condition(self.membership(left, false, elements(right)?)?)
            }
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => {
                condition(self.membership(left, true, elements(right)?)?)
            }
            _ => None,
        }
    }

    fn typed(&self, expression: &Expr) -> Option<(String, Sort)> {
        match self.term(expression)? {
            Term::Typed(sql, sort) => Some((sql, sort)),
            _ => None,
        }
    }

    /// A domain's check calls its column VALUE.
    fn column(&self, name: &str) -> Option<Term> {
        let name = if self.object.domain.is_some() { self.object.columns.first()? } else { name };
        let (sql, sort) = self.target.column(name)?;
        Some(Term::Typed(sql, sort))
    }

    /// PostgreSQL prints its implicit casts. Only those that change no value are understood.
    fn cast(&self, inner: &Expr, to: &str) -> Option<Term> {
        let to = to.to_lowercase();
        if self.source != Flavor::Postgres || to.contains('(') {
            return None;
        }
        let term = self.term(inner)?;
        let keeps_value = match (&term, to.as_str()) {
            (Term::String(text), "integer" | "bigint" | "numeric") if is_decimal(text) => {
                return Some(Term::Number(text.clone()));
            }
            (Term::Number(digits), "smallint" | "integer" | "bigint") => !digits.contains('.'),
            (Term::Number(_), "numeric" | "double precision")
            | (Term::String(_) | Term::Null, _) => true,
            (Term::Typed(_, Sort::Text { .. }), "text" | "character varying") => true,
            (Term::Typed(_, Sort::Integer), "bigint") => true,
            (Term::Typed(_, sort), "numeric") => sort.is_exact_number(),
            _ => false,
        };
        keeps_value.then_some(term)
    }

    fn operation(&self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Option<Term> {
        use BinaryOperator::*;
        match operator {
            And | Or => {
                let [left, right] = [left, right].map(|side| self.value(side, Sort::Boolean));
                Some(Term::Typed(format!("({} {operator} {})", left?, right?), Sort::Boolean))
            }
            Eq | NotEq | Lt | LtEq | Gt | GtEq => {
                Some(Term::Typed(self.comparison(left, operator, right)?, Sort::Boolean))
            }
            Plus | Minus | Multiply => {
                let ((left, left_sort), (right, right_sort)) =
                    (self.factor(left)?, self.factor(right)?);
                let sort = if left_sort == right_sort { left_sort } else { Sort::Decimal };
                let left = if sort == Sort::Integer { self.target.widen(left) } else { left };
                Some(Term::Typed(format!("({left} {operator} {right})"), sort))
            }
            StringConcat if self.source == Flavor::Postgres => self.concat(&[left, right]),
            _ => None,
        }
    }

    fn factor(&self, expression: &Expr) -> Option<(String, Sort)> {
        match self.term(expression)? {
            Term::Typed(sql, sort) if sort.is_exact_number() => Some((sql, sort)),
            Term::Number(digits) if digits.contains('.') => Some((digits, Sort::Decimal)),
            Term::Number(digits) => Some((digits, Sort::Integer)),
            _ => None,
        }
    }

    fn comparison(&self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Option<String> {
        let terms = [self.term(left)?, self.term(right)?];
        let is_ordering = !matches!(operator, BinaryOperator::Eq | BinaryOperator::NotEq);
        let sort = comparable_sort(&terms, is_ordering)?;
        let [left, right] = terms.map(|term| self.coerce(term, sort));
        Some(format!("({} {operator} {})", left?, right?))
    }

    fn membership(&self, subject: &Expr, is_negated: bool, list: &[Expr]) -> Option<String> {
        let terms = [subject].into_iter().chain(list).map(|item| self.term(item));
        let terms: Vec<Term> = terms.collect::<Option<_>>()?;
        let sort = comparable_sort(&terms, false)?;
        let values: Vec<String> =
            terms.into_iter().map(|term| self.coerce(term, sort)).collect::<Option<_>>()?;
        let operator = if is_negated { "NOT IN" } else { "IN" };
        Some(format!("{} {operator} ({})", values[0], values[1..].join(", ")))
    }

    fn concat(&self, parts: &[&Expr]) -> Option<Term> {
        let sort = Sort::Text { compares_alike: false };
        let parts = parts.iter().map(|part| self.value(part, sort)).collect::<Option<_>>()?;
        Some(Term::Typed(self.target.concat(parts), sort))
    }

    fn call(&self, function: &Function) -> Option<Term> {
        let is_postgres = self.source == Flavor::Postgres;
        let arguments = arguments(function)?;
        let name = function.name.to_string().to_lowercase();
        match (name.as_str(), &arguments[..]) {
            ("now" | "current_timestamp" | "localtimestamp", [] | [_]) => Some(Term::Now),
            ("current_date" | "curdate", []) => {
                Some(Term::Typed("CURRENT_DATE".into(), Sort::Date))
            }
            ("uuid" | "gen_random_uuid", []) => Some(Term::NewUuid),
            ("json_object", []) => Some(Term::String("{}".into())),
            ("json_array", []) => Some(Term::String("[]".into())),
            // PostgreSQL's concat skips NULL, and MySQL's length counts bytes.
            ("concat", [_, ..]) if !is_postgres => self.concat(&arguments),
            ("char_length" | "length", [text]) if is_postgres || name != "length" => {
                let text = self.value(text, Sort::Text { compares_alike: false })?;
                Some(Term::Typed(format!("char_length({text})"), Sort::Integer))
            }
            ("coalesce" | "ifnull", [first, second]) => {
                let (first, sort) = self.typed(first)?;
                let second = match self.term(second)? {
                    Term::Typed(_, other) if other != sort => return None,
                    Term::Number(digits) if sort == Sort::Integer && digits.contains('.') => {
                        return None;
                    }
                    term => self.coerce(term, sort)?,
                };
                Some(Term::Typed(format!("coalesce({first}, {second})"), sort))
            }
            _ => None,
        }
    }

    fn coerce(&self, term: Term, wanted: Sort) -> Option<String> {
        match (term, wanted) {
            (Term::Null, _) => Some("NULL".into()),
            (Term::Now, Sort::Timestamp { digits, zoned }) => Some(self.target.now(digits, zoned)),
            (Term::NewUuid, Sort::Uuid | Sort::Text { .. }) => self.target.random_uuid(),
            (Term::Number(text) | Term::String(text), Sort::Boolean) => match text.as_str() {
                "0" => Some("FALSE".into()),
                "1" => Some("TRUE".into()),
                _ => None,
            },
            // MySQL prints a number's default in quotes.
            (Term::Number(text) | Term::String(text), sort) if sort.is_number() => {
                is_decimal(&text).then_some(text)
            }
            (Term::String(text), Sort::Date | Sort::Timestamp { .. }) => {
                let zoned = matches!(wanted, Sort::Timestamp { zoned: true, .. });
                let text = text.strip_suffix("+00").unwrap_or(&text);
                Limit::Calendar.admits(text.as_bytes()).then(|| self.target.timestamp(text, zoned))
            }
            (Term::String(text), sort) if sort != Sort::Unknown => {
                (!text.contains('\0')).then(|| self.target.string(&text))
            }
            (Term::Typed(sql, own), wanted) => is_same_family(own, wanted).then_some(sql),
            _ => None,
        }
    }
}

/// The sort in which both engines compare these terms alike, if there is one.
fn comparable_sort(terms: &[Term], is_ordering: bool) -> Option<Sort> {
    let is_empty_string = |term: &Term| matches!(term, Term::String(text) if text.is_empty());
    let mut sorts = Vec::new();
    for term in terms {
        match term {
            Term::Typed(_, sort) => sorts.push(*sort),
            Term::Now | Term::NewUuid => return None,
            _ => {}
        }
    }
    let is_comparable = |sort: &Sort| match *sort {
        Sort::Text { compares_alike } => {
            !is_ordering && (compares_alike || terms[1..].iter().all(is_empty_string))
        }
        Sort::Boolean | Sort::Label => !is_ordering,
        Sort::Uuid | Sort::Json | Sort::Opaque | Sort::Unknown => false,
        _ => true,
    };
    sorts.first().copied().filter(|_| sorts.iter().all(is_comparable))
}

fn is_same_family(one: Sort, other: Sort) -> bool {
    match (one, other) {
        (Sort::Text { .. }, Sort::Text { .. }) => true,
        (Sort::Timestamp { zoned, .. }, Sort::Timestamp { zoned: other, .. }) => zoned == other,
        (Sort::Label | Sort::Json | Sort::Opaque | Sort::Unknown, _) => {
            one == Sort::Label && one == other
        }
        _ => one == other || (one.is_exact_number() && other.is_exact_number()),
    }
}

fn constant(value: &Value) -> Option<Term> {
    match value {
        Value::Number(digits, _) if is_decimal(digits) => Some(Term::Number(digits.clone())),
        Value::SingleQuotedString(text) => Some(Term::String(text.clone())),
        Value::SingleQuotedByteStringLiteral(bit) if bit == "0" || bit == "1" => {
            Some(Term::Number(bit.clone()))
        }
        Value::Boolean(value) => Some(Term::Number(u8::from(*value).to_string())),
        Value::Null => Some(Term::Null),
        _ => None,
    }
}

fn is_decimal(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    [whole, fraction]
        .iter()
        .all(|part| !part.is_empty() && part.bytes().all(|c| c.is_ascii_digit()))
}

/// The elements of an array, as PostgreSQL prints the list of an IN.
fn elements(expression: &Expr) -> Option<&[Expr]> {
    match expression {
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => elements(inner),
        Expr::Array(array) if !array.elem.is_empty() => Some(&array.elem),
        _ => None,
    }
}

fn arguments(function: &Function) -> Option<Vec<&Expr>> {
    let list = match &function.args {
        FunctionArguments::None => return Some(Vec::new()),
        FunctionArguments::List(list) => &list.args,
        FunctionArguments::Subquery(_) => return None,
    };
    let plain = list.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => Some(expression),
        _ => None,
    });
    plain.collect()
}

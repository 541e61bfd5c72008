//! What a logged statement does to a table. The log has only its text.
//!
//! A statement is harmless if it does not name the table, or is known to leave its rows alone.

use std::cell::OnceCell;

use sqlparser::tokenizer::Token;

use super::event::Query;
use crate::model::Name;
use crate::mysql::source::tokens::{is_keyword, name, outside_brackets, statement_tokens};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Nothing,
    Truncated,
    /// By DML in statement format.
    Written,
    /// It is another table now, or its rows or the columns in use may have changed.
    Altered,
}

/// The words between a verb and its table. All are reserved, and so cannot be the table's name.
const MODIFIERS: &[&str] = &[
    "delayed",
    "exists",
    "high_priority",
    "if",
    "ignore",
    "into",
    "low_priority",
    "not",
    "or",
    "replace",
    "table",
];

/// These could be, so they count only in DDL, and up to the word TABLE.
const BEFORE_TABLE: &[&str] = &["online", "tables", "temporary"];

pub struct Statement<'a> {
    query: Query<'a>,
    database: String,
    lower_case: String,
    /// `None` if the text cannot be cut into words.
    tokens: OnceCell<Option<Vec<Token>>>,
    folds_names: bool,
}

/// A statement's first word in lower case, the words up to its subject, and all after the first.
struct Parts<'t> {
    verb: String,
    modifiers: &'t [Token],
    subject: &'t [Token],
    rest: &'t [Token],
}

impl<'a> Statement<'a> {
    pub fn new(query: Query<'a>, folds_names: bool) -> Self {
        Self {
            database: String::from_utf8_lossy(query.database).into(),
            lower_case: String::from_utf8_lossy(&query.sql).to_ascii_lowercase(),
            tokens: OnceCell::new(),
            query,
            folds_names,
        }
    }

    /// `is_idle` judges the clauses, if it alters the table.
    pub fn effect(&self, table: &Name, is_idle: &dyn Fn(&[Token]) -> bool) -> Effect {
        if !self.may_name(&table.name) && !self.may_name(&table.schema) {
            return Effect::Nothing;
        }
        // In another character set, only a name in ASCII can be recognised.
        let is_legible = str::from_utf8(&self.query.sql).is_ok() || table.to_string().is_ascii();
        let in_reach = self.may_name(&table.schema) || self.is_same(&self.database, &table.schema);
        match self.tokens().filter(|_| is_legible) {
            Some(tokens) => {
                parts(tokens).map_or(Effect::Nothing, |parts| self.effect_of(parts, table, is_idle))
            }
            None if self.may_name(&table.name) && in_reach => Effect::Altered,
            None => Effect::Nothing,
        }
    }

    /// What follows the name, if it is an ALTER TABLE of this table.
    pub fn clauses_for(&self, table: &Name) -> Option<&[Token]> {
        let parts = parts(self.may_name(&table.name).then(|| self.tokens())??)?;
        self.after_name(parts.subject, table)
            .filter(|_| parts.verb == "alter" && parts.has("table"))
    }

    fn tokens(&self) -> Option<&[Token]> {
        self.tokens
            .get_or_init(|| statement_tokens(&String::from_utf8_lossy(&self.query.sql)))
            .as_deref()
    }

    fn may_name(&self, name: &str) -> bool {
        let parts = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        parts.map(str::to_ascii_lowercase).all(|part| self.lower_case.contains(&part))
    }

    fn effect_of(&self, parts: Parts, table: &Name, is_idle: &dyn Fn(&[Token]) -> bool) -> Effect {
        let Parts { subject, rest, .. } = parts;
        let before = |word| {
            rest.split(outside_brackets(|token| is_keyword(token, &[word]))).next().unwrap_or(rest)
        };
        let (is_subject, anywhere) =
            (self.after_name(subject, table), |tokens| self.names(tokens, table));
        let when = |holds: bool, effect| if holds { effect } else { Effect::Nothing };

        match &*parts.verb {
            // It may be a temporary table of that name, and the sweep finds out.
            "truncate" if self.query.temporary => when(is_subject.is_some(), Effect::Altered),
            "truncate" => when(is_subject.is_some(), Effect::Truncated),
            "insert" | "replace" => when(is_subject.is_some(), Effect::Written),
            "update" => when(anywhere(before("set")), Effect::Written),
            "delete" => when(anywhere(before("where")), Effect::Written),
            "load" | "with" => when(anywhere(rest), Effect::Written),
            "create" | "drop" if parts.has("temporary") => Effect::Nothing,
            "create" | "drop" if self.is_database(subject, table) => {
                when(parts.verb == "drop" || parts.has("replace"), Effect::Altered)
            }
            "create" => when(
                parts.has("table") && !parts.has("exists") && is_subject.is_some(),
                Effect::Altered,
            ),
            "drop" | "rename" => {
                when((parts.has("table") || parts.has("tables")) && anywhere(rest), Effect::Altered)
            }
            "alter" if parts.has("table") => match is_subject {
                Some(clauses) => when(parts.has("ignore") || !is_idle(clauses), Effect::Altered),
                // Another table can take its name, or swap a partition with it.
                None => {
                    let takes =
                        |at: usize| is_keyword(&subject[at], &["rename", "to", "as", "table"]);
                    let named = (0..subject.len()).any(|at| {
                        takes(at) && self.after_name(&subject[at + 1..], table).is_some()
                    });
                    when(named, Effect::Altered)
                }
            },
            "alter" | "analyze" | "flush" | "grant" | "optimize" | "release" | "revoke"
            | "savepoint" => Effect::Nothing,
            _ => when(anywhere(rest), Effect::Altered),
        }
    }

    fn is_same(&self, a: &str, b: &str) -> bool {
        a == b || self.folds_names && a.to_lowercase() == b.to_lowercase()
    }

    fn is_database(&self, tokens: &[Token], table: &Name) -> bool {
        let Some((what, rest)) = tokens.split_first() else { return false };
        is_keyword(what, &["database", "schema"])
            && rest.iter().filter_map(name).any(|name| self.is_same(name, &table.schema))
    }

    /// What follows the table, if the tokens start with its name.
    fn after_name<'t>(&self, tokens: &'t [Token], table: &Name) -> Option<&'t [Token]> {
        let (schema, bare, rest) = match tokens {
            [schema, Token::Period, bare, rest @ ..] => (name(schema)?, name(bare)?, rest),
            [bare, rest @ ..] => (&*self.database, name(bare)?, rest),
            [] => return None,
        };
        (self.is_same(schema, &table.schema) && self.is_same(bare, &table.name)).then_some(rest)
    }

    fn names(&self, tokens: &[Token], table: &Name) -> bool {
        let starts_name = |at: &usize| *at == 0 || tokens[at - 1] != Token::Period;
        (0..tokens.len())
            .filter(starts_name)
            .any(|at| self.after_name(&tokens[at..], table).is_some())
    }
}

fn parts(tokens: &[Token]) -> Option<Parts<'_>> {
    let (Token::Word(verb), rest) = tokens.split_first()? else { return None };
    let verb = verb.value.to_ascii_lowercase();
    if verb == "set" {
        // MariaDB's SET STATEMENT ... FOR.
        return parts(&rest[rest.iter().position(|token| is_keyword(token, &["for"]))? + 1..]);
    }
    let mut is_early = ["alter", "create", "drop", "rename"].contains(&&*verb);
    let is_modifier = |token: &&Token| {
        let holds = is_keyword(token, MODIFIERS) || is_early && is_keyword(token, BEFORE_TABLE);
        is_early &= !is_keyword(token, &["table", "tables"]);
        holds
    };
    let (modifiers, subject) = rest.split_at(rest.iter().take_while(is_modifier).count());
    Some(Parts { verb, modifiers, subject, rest })
}

impl Parts<'_> {
    fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|token| is_keyword(token, &[modifier]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_recognised_wherever_a_statement_changes_it() {
        use Effect::*;
        let cases: &[(&[u8], Effect)] = &[
            (b"TRUNCATE tables", Truncated),
            (b"TRUNCATE TABLE online.tables /* \xe9 */", Truncated),
            (b"INSERT INTO tables VALUES (1)", Written),
            (b"INSERT INTO tables_old VALUES (_binary'\xff')", Nothing),
            (b"DELETE x FROM (SELECT id FROM u WHERE f) d JOIN tables x USING (id)", Written),
            (b"DELETE FROM u WHERE id IN (SELECT id FROM tables)", Nothing),
            (b"ALTER ONLINE TABLE tables DROP v", Altered),
            (b"SET STATEMENT a = 1 FOR DROP TABLES u, tables", Altered),
            (b"DROP TEMPORARY TABLE IF EXISTS tables", Nothing),
            (b"CREATE TABLE u LIKE tables", Nothing),
        ];
        for &(sql, effect) in cases {
            let statement = Statement::new(
                Query { database: b"online", sql: sql.into(), temporary: false },
                false,
            );
            assert_eq!(
                statement.effect(&Name::new("online", "tables"), &|_| false),
                effect,
                "{}",
                sql.escape_ascii()
            );
        }
    }
}

//! What a logged statement does to a table. The log has only its text.
//!
//! A statement is harmless only if it is known to leave the table's rows alone, or is out of reach of
//! the table's database. One that is not understood causes a sweep.

use std::cell::OnceCell;

use super::event::Query;
use crate::model::Name;
use crate::mysql::lexer::{self, Syntax, Token, outside_brackets};
use crate::mysql::session::Server;
use crate::mysql::source::tokens::STABLE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Nothing,
    Truncated,
    /// By DML in statement format.
    Written,
    /// It is another table now, or its rows or the columns in use may have changed.
    Altered,
    /// It is not named, but a trigger, a view or a function may have written it, and logged no rows.
    MaybeWritten,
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

/// Besides those that a filter may use, these words before a bracket call no stored function.
const BUILT_IN: &[&str] = &[
    "all",
    "any",
    "as",
    "avg",
    "bit_xor",
    "count",
    "exists",
    "from",
    "group_concat",
    "index",
    "join",
    "key",
    "max",
    "min",
    "now",
    "on",
    "select",
    "sum",
    "using",
    "value",
    "values",
    "where",
];

/// The first words of the statements that write no table's rows.
const WRITE_NO_ROWS: &[&str] = &[
    "flush",
    "grant",
    "install",
    "optimize",
    "release",
    "revoke",
    "savepoint",
    "set",
    "uninstall",
];

pub struct Statement<'a> {
    query: Query<'a>,
    database: String,
    lower_case: String,
    /// `None` if the text cannot be cut into words.
    tokens: OnceCell<Option<Vec<Token>>>,
    folds_names: bool,
    is_mariadb: bool,
}

/// A statement's first word in lower case, the words up to its subject, and all after the first.
struct Parts<'t> {
    verb: String,
    modifiers: &'t [Token],
    subject: &'t [Token],
    rest: &'t [Token],
}

impl<'a> Statement<'a> {
    pub fn new(query: Query<'a>, server: &Server) -> Self {
        Self {
            database: String::from_utf8_lossy(query.database).into(),
            lower_case: String::from_utf8_lossy(&query.sql).to_ascii_lowercase(),
            tokens: OnceCell::new(),
            query,
            folds_names: server.folds_table_names,
            is_mariadb: server.is_mariadb,
        }
    }

    /// `is_idle` judges the clauses, if it alters the table.
    pub fn effect(&self, table: &Name, is_idle: &dyn Fn(&[Token]) -> bool) -> Effect {
        if !self.may_name(&table.schema) && !self.is_same(&self.database, &table.schema) {
            return Effect::Nothing;
        }
        // In another character set, only a name in ASCII can be recognised.
        let is_legible = str::from_utf8(&self.query.sql).is_ok() || table.to_string().is_ascii();
        match self.tokens().filter(|_| is_legible).map(parts) {
            Some(Some(parts)) => self.effect_of(parts, table, is_idle),
            Some(None) if self.tokens().is_some_and(<[Token]>::is_empty) => Effect::Nothing,
            _ if self.may_name(&table.name) => Effect::Altered,
            _ => Effect::MaybeWritten,
        }
    }

    /// What follows the name, if it is an ALTER TABLE of this table.
    pub fn clauses_for(&self, table: &Name) -> Option<&[Token]> {
        let parts = parts(self.may_name(&table.name).then(|| self.tokens())??)?;
        self.after_name(parts.subject, table)
            .filter(|_| parts.verb == "alter" && parts.has("table"))
    }

    fn tokens(&self) -> Option<&[Token]> {
        let cut = || {
            let Query { sql, syntax, .. } = &self.query;
            // In Shift JIS, GBK and Big5, the second byte of a character may look like either of these.
            let may_mislead = |pair: &[u8]| !pair[0].is_ascii() && matches!(pair[1], b'\\' | b'`');
            if str::from_utf8(sql).is_err() && sql.windows(2).any(may_mislead) {
                return None;
            }
            lexer::tokens(
                &String::from_utf8_lossy(sql),
                Syntax { is_mariadb: self.is_mariadb, ..*syntax },
            )
        };
        self.tokens.get_or_init(cut).as_deref()
    }

    fn may_name(&self, name: &str) -> bool {
        let parts = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        parts.map(str::to_ascii_lowercase).all(|part| self.lower_case.contains(&part))
    }

    fn effect_of(&self, parts: Parts, table: &Name, is_idle: &dyn Fn(&[Token]) -> bool) -> Effect {
        let Parts { subject, rest, .. } = parts;
        let before = |word| {
            rest.split(outside_brackets(|token| token.is_keyword(&[word]))).next().unwrap_or(rest)
        };
        let (is_subject, anywhere) =
            (self.after_name(subject, table), |tokens| self.names(tokens, table));
        let when = |holds: bool, effect| if holds { effect } else { Effect::Nothing };

        let written = |is_named: bool| match is_named {
            true => Effect::Written,
            false => when(self.may_reach(&parts, table), Effect::MaybeWritten),
        };

        match &*parts.verb {
            // It may be a temporary table of that name, and the sweep finds out.
            "truncate" if self.query.temporary => when(anywhere(rest), Effect::Altered),
            "truncate" if is_subject.is_some() => Effect::Truncated,
            "truncate"
                if split_name(subject, "").is_some_and(|(.., after)| is_end_of_truncate(after)) =>
            {
                Effect::Nothing
            }
            "truncate" => when(self.may_name(&table.name), Effect::Altered),
            "insert" | "replace" => written(is_subject.is_some()),
            "update" => written(anywhere(before("set"))),
            "delete" => written(anywhere(before("where"))),
            "load" | "with" => written(anywhere(rest)),
            "create" | "drop" if parts.has("temporary") => Effect::Nothing,
            "create" | "drop" if self.is_database(subject, table) => {
                when(parts.verb == "drop" || parts.has("replace"), Effect::Altered)
            }
            "create" if parts.has("table") && !parts.has("exists") && is_subject.is_some() => {
                Effect::Altered
            }
            "create" if parts.has("table") => {
                when(calls_stored_function(&rest[before("select").len()..]), Effect::MaybeWritten)
            }
            "create" => Effect::Nothing,
            "drop" | "rename" => {
                when((parts.has("table") || parts.has("tables")) && anywhere(rest), Effect::Altered)
            }
            "alter" if parts.has("table") => match is_subject {
                Some(clauses) => when(parts.has("ignore") || !is_idle(clauses), Effect::Altered),
                // Another table can take its name, or swap a partition with it.
                None => {
                    let takes =
                        |at: usize| subject[at].is_keyword(&["rename", "to", "as", "table"]);
                    let named = (0..subject.len()).any(|at| {
                        takes(at) && self.after_name(&subject[at + 1..], table).is_some()
                    });
                    when(named, Effect::Altered)
                }
            },
            "alter" | "analyze" => Effect::Nothing,
            verb if WRITE_NO_ROWS.contains(&verb) => Effect::Nothing,
            _ if anywhere(rest) => Effect::Altered,
            "repair" => Effect::Nothing,
            // The server logs a function that writes as a SELECT of that function.
            _ => Effect::MaybeWritten,
        }
    }

    /// Whether DML that does not name the table may write it all the same. A user cannot see the
    /// triggers of a table, so any table or view of the same database may lead to it.
    fn may_reach(&self, parts: &Parts, table: &Name) -> bool {
        let writes_one_table = |(.., after): &(&str, &str, &[Token])| match &*parts.verb {
            "insert" | "replace" => true,
            "update" => after.first().is_some_and(|next| next.is_keyword(&["set"])),
            "delete" => {
                after.first().is_none_or(|next| next.is_keyword(&["where", "order", "limit"]))
            }
            _ => false,
        };
        let subject = match parts.subject {
            [from, rest @ ..] if from.is_keyword(&["from"]) => rest,
            subject => subject,
        };
        let Some((schema, _, after)) = split_name(subject, &self.database).filter(writes_one_table)
        else {
            let names_schema = parts
                .rest
                .iter()
                .filter_map(Token::name)
                .any(|name| self.is_same(name, &table.schema));
            return names_schema || self.is_same(&self.database, &table.schema);
        };
        self.is_same(schema, &table.schema) || calls_stored_function(after)
    }

    fn is_same(&self, a: &str, b: &str) -> bool {
        a == b || self.folds_names && a.to_lowercase() == b.to_lowercase()
    }

    fn is_database(&self, tokens: &[Token], table: &Name) -> bool {
        let Some((what, rest)) = tokens.split_first() else { return false };
        what.is_keyword(&["database", "schema"])
            && rest.iter().filter_map(Token::name).any(|name| self.is_same(name, &table.schema))
    }

    /// What follows the table, if the tokens start with its name.
    fn after_name<'t>(&self, tokens: &'t [Token], table: &Name) -> Option<&'t [Token]> {
        let (schema, bare, rest) = split_name(tokens, &self.database)?;
        (self.is_same(schema, &table.schema) && self.is_same(bare, &table.name)).then_some(rest)
    }

    fn names(&self, tokens: &[Token], table: &Name) -> bool {
        let starts_name = |at: &usize| *at == 0 || tokens[at - 1] != Token::Symbol('.');
        (0..tokens.len())
            .filter(starts_name)
            .any(|at| self.after_name(&tokens[at..], table).is_some())
    }
}

/// The database and the name that the tokens start with, and what follows.
fn split_name<'n, 't: 'n>(
    tokens: &'t [Token],
    database: &'n str,
) -> Option<(&'n str, &'n str, &'t [Token])> {
    match tokens {
        [schema, Token::Symbol('.'), bare, rest @ ..] => Some((schema.name()?, bare.name()?, rest)),
        [Token::Symbol('.'), bare, rest @ ..] | [bare, rest @ ..] => {
            Some((database, bare.name()?, rest))
        }
        [] => None,
    }
}

fn is_end_of_truncate(tokens: &[Token]) -> bool {
    tokens
        .first()
        .is_none_or(|token| *token == Token::Symbol(';') || token.is_keyword(&["wait", "nowait"]))
}

fn calls_stored_function(tokens: &[Token]) -> bool {
    let stable = Vec::from_iter(STABLE.split_whitespace());
    tokens.windows(3).any(|window| match window {
        [before, function, Token::Symbol('(')] if function.name().is_some() => {
            *before == Token::Symbol('.')
                || !function.is_keyword(&stable) && !function.is_keyword(BUILT_IN)
        }
        _ => false,
    })
}

fn parts(tokens: &[Token]) -> Option<Parts<'_>> {
    let (Token::Word(verb), rest) = tokens.split_first()? else { return None };
    let verb = verb.to_ascii_lowercase();
    // MariaDB runs the statement after SET STATEMENT ... FOR, and also the one after ANALYZE.
    let inner = match (&*verb, rest.first()) {
        ("set", Some(next)) if next.is_keyword(&["statement"]) => {
            Some(rest.iter().position(outside_brackets(|token| token.is_keyword(&["for"])))? + 1)
        }
        ("analyze", _) => rest.iter().take(4).position(|token| {
            token.is_keyword(&["delete", "insert", "replace", "select", "update"])
        }),
        _ => None,
    };
    if let Some(start) = inner.filter(|start| *start < rest.len()) {
        return parts(&rest[start..]);
    }
    let mut is_early = ["alter", "create", "drop", "rename"].contains(&&*verb);
    let is_modifier = |token: &&Token| {
        let holds = token.is_keyword(MODIFIERS) || is_early && token.is_keyword(BEFORE_TABLE);
        is_early &= !token.is_keyword(&["table", "tables"]);
        holds
    };
    let (modifiers, subject) = rest.split_at(rest.iter().take_while(is_modifier).count());
    Some(Parts { verb, modifiers, subject, rest })
}

impl Parts<'_> {
    fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|token| token.is_keyword(&[modifier]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect(database: &str, sql: &[u8], table: &str) -> Effect {
        let (database, syntax) = (database.as_bytes(), Syntax::default());
        let query = Query { database, sql: sql.into(), temporary: false, syntax };
        Statement::new(query, &Server::default()).effect(&Name::new("online", table), &|_| false)
    }

    #[test]
    fn a_table_is_recognised_wherever_a_statement_changes_it() {
        use Effect::*;
        let cases: &[(&[u8], Effect)] = &[
            (b"TRUNCATE tables", Truncated),
            (b"TRUNCATE TABLE online.tables /* \xe9 */", Truncated),
            (b"TRUNCATE .tables", Truncated),
            (b"TRUNCATE [tables]", Altered),
            (b"TRUNCATE tables_old", Nothing),
            (b"INSERT INTO tables VALUES (1)", Written),
            (b"ANALYZE FORMAT=JSON UPDATE tables SET v = 1", Written),
            (b"ANALYZE TABLE tables", Nothing),
            (b"DELETE x FROM (SELECT id FROM u WHERE f) d JOIN tables x USING (id)", Written),
            (b"ALTER ONLINE TABLE tables DROP v", Altered),
            (b"SET STATEMENT a = 1 FOR DROP TABLES u, tables", Altered),
            (b"DROP TEMPORARY TABLE IF EXISTS tables", Nothing),
            (b"CREATE TABLE u LIKE tables", Nothing),
            (b"CREATE TABLE u (id int(11)) SELECT f()", MaybeWritten),
            (b"INSERT INTO tables_old VALUES (_binary'\xff')", MaybeWritten),
            (b"DELETE FROM u WHERE id IN (SELECT id FROM tables)", MaybeWritten),
            (b"SELECT `online`.`f`()", MaybeWritten),
            (
                b"REPLACE INTO percona.checksums (a) SELECT COUNT(*) FROM tables FORCE INDEX (i)",
                Nothing,
            ),
            (b"UPDATE `percona`.`checksums` SET chunk_time = '0.1' WHERE db = 'online'", Nothing),
            (b"DELETE FROM percona.checksums WHERE db = 'online'", Nothing),
            (b"UPDATE other.u SET v = f()", MaybeWritten),
            (b"UPDATE other.u, w SET w.v = 1", MaybeWritten),
            (b"DELETE FROM other.u USING other.u JOIN w", MaybeWritten),
            (b"INSERT INTO other.u SELECT f(id) FROM tables", MaybeWritten),
            (b"ALTER TABLE u COMMENT '\x95\\', RENAME tables, COMMENT '\x95\\'", Altered),
        ];
        for &(sql, expected) in cases {
            assert_eq!(effect("online", sql, "tables"), expected, "{}", sql.escape_ascii());
        }
        assert_eq!(effect("online", b"TRUNCATE 2024events", "2024events"), Truncated);
        assert_eq!(effect("mysql", b"UPDATE heartbeat SET v = 1", "tables"), Nothing);
    }
}

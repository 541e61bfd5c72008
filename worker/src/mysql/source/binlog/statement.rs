//! Works out from a logged statement's text what the statement does to a table.
//!
//! A statement counts as harmless only if it is known to leave the table's rows alone, or cannot reach
//! the table's database. A statement that is not understood causes a resync.

use std::cell::OnceCell;

use super::event::Query;
use super::statement_parts::{Parts, split_name};
use crate::model::Name;
use crate::mysql::lexer::{self, Syntax, Token};
use crate::mysql::server::Server;
use crate::mysql::source::functions::DETERMINISTIC;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Nothing,
    Truncated,
    /// DML in statement format wrote to the table.
    Written,
    /// The table was replaced, or its rows or the columns in use may have changed.
    Altered,
    /// The statement does not name the table, but may have written to it through a trigger, a view or a
    /// function, without logging rows.
    MaybeWritten,
}

/// Before a bracket, neither these words nor those in [`DETERMINISTIC`] call a stored function.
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

/// A statement that starts with one of these words writes no rows.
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
    /// This is `None` if the text cannot be split into tokens.
    tokens: OnceCell<Option<Vec<Token>>>,
    folds_names: bool,
    is_mariadb: bool,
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

    /// If the statement alters `table`, `is_harmless` is asked about the clauses after the table's name.
    pub fn effect(&self, table: &Name, is_harmless: &dyn Fn(&[Token]) -> bool) -> Effect {
        if !self.may_name(&table.schema) && !self.is_same(&self.database, &table.schema) {
            return Effect::Nothing;
        }
        // If the statement is not in UTF-8, only a name in ASCII can be recognised.
        let is_legible = str::from_utf8(&self.query.sql).is_ok() || table.to_string().is_ascii();
        if is_legible && let Some(tokens) = self.tokens() {
            if tokens.is_empty() {
                return Effect::Nothing;
            }
            if let Some(parts) = Parts::parse(tokens) {
                return self.effect_of(&parts, table, is_harmless);
            }
        }
        if self.may_name(&table.name) { Effect::Altered } else { Effect::MaybeWritten }
    }

    /// Returns the clauses after the table's name, if the statement is an ALTER TABLE of `table`.
    pub fn clauses_for(&self, table: &Name) -> Option<&[Token]> {
        if !self.may_name(&table.name) {
            return None;
        }
        let parts = Parts::parse(self.tokens()?)?;
        if parts.verb != "alter" || !parts.has("table") {
            return None;
        }
        self.after_name(parts.subject, table).map(only_clauses)
    }

    /// Whether it is an ALTER IGNORE TABLE, which deletes or changes the rows that stand in its way.
    pub fn ignores_errors(&self) -> bool {
        self.tokens().and_then(Parts::parse).is_some_and(|parts| parts.has("ignore"))
    }

    fn tokens(&self) -> Option<&[Token]> {
        self.tokens.get_or_init(|| self.tokenize()).as_deref()
    }

    fn tokenize(&self) -> Option<Vec<Token>> {
        let Query { sql, syntax, .. } = &self.query;
        // In Shift JIS, GBK and Big5, a character's second byte may look like a backslash or a backtick.
        let may_mislead = |pair: &[u8]| !pair[0].is_ascii() && matches!(pair[1], b'\\' | b'`');
        if str::from_utf8(sql).is_err() && sql.windows(2).any(may_mislead) {
            return None;
        }
        lexer::tokens(
            &String::from_utf8_lossy(sql),
            Syntax { is_mariadb: self.is_mariadb, ..*syntax },
        )
    }

    /// This quick test needs no tokens. If it returns false, the statement certainly lacks the name.
    fn may_name(&self, name: &str) -> bool {
        let parts = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        parts.map(str::to_ascii_lowercase).all(|part| self.lower_case.contains(&part))
    }

    fn effect_of(
        &self,
        parts: &Parts,
        table: &Name,
        is_harmless: &dyn Fn(&[Token]) -> bool,
    ) -> Effect {
        let mentions = |tokens| self.mentions(tokens, table);
        let write = |names_table: bool| {
            if names_table {
                Effect::Written
            } else {
                Effect::MaybeWritten.only_if(self.may_reach(parts, table))
            }
        };
        match &*parts.verb {
            "truncate" => self.effect_of_truncate(parts, table),
            "insert" | "replace" => write(self.after_name(parts.subject, table).is_some()),
            "update" => write(mentions(parts.before("set"))),
            "delete" => write(mentions(parts.before("where"))),
            "load" | "with" => write(mentions(parts.rest)),
            "create" | "drop" if parts.has("temporary") => Effect::Nothing,
            "create" | "drop" if self.is_database(parts.subject, table) => {
                Effect::Altered.only_if(parts.verb == "drop" || parts.has("replace"))
            }
            "create" if parts.has("table") => self.effect_of_create_table(parts, table),
            "drop" | "rename" => {
                let is_about_tables = parts.has("table") || parts.has("tables");
                Effect::Altered.only_if(is_about_tables && mentions(parts.rest))
            }
            "alter" if parts.has("table") => self.effect_of_alter_table(parts, table, is_harmless),
            "create" | "alter" | "analyze" => Effect::Nothing,
            verb if WRITE_NO_ROWS.contains(&verb) => Effect::Nothing,
            verb => {
                if mentions(parts.rest) {
                    return Effect::Altered;
                }
                // The server logs a call of a function that writes as a SELECT of that function.
                Effect::MaybeWritten.only_if(verb != "repair")
            }
        }
    }

    fn effect_of_truncate(&self, parts: &Parts, table: &Name) -> Effect {
        if self.query.temporary {
            // The name may belong to a temporary table. Only a resync can tell.
            return Effect::Altered.only_if(self.mentions(parts.rest, table));
        }
        if self.after_name(parts.subject, table).is_some() {
            return Effect::Truncated;
        }
        let names_another_table =
            split_name(parts.subject, "").is_some_and(|(.., after)| is_end_of_truncate(after));
        Effect::Altered.only_if(!names_another_table && self.may_name(&table.name))
    }

    fn effect_of_create_table(&self, parts: &Parts, table: &Name) -> Effect {
        if !parts.has("exists") && self.after_name(parts.subject, table).is_some() {
            return Effect::Altered;
        }
        let select = &parts.rest[parts.before("select").len()..];
        Effect::MaybeWritten.only_if(calls_stored_function(select))
    }

    fn effect_of_alter_table(
        &self,
        parts: &Parts,
        table: &Name,
        is_harmless: &dyn Fn(&[Token]) -> bool,
    ) -> Effect {
        if let Some(clauses) = self.after_name(parts.subject, table).map(only_clauses) {
            return Effect::Altered.only_if(parts.has("ignore") || !is_harmless(clauses));
        }
        // Another table can take this table's name, or exchange a partition with this table.
        let is_named = parts.subject.iter().enumerate().any(|(index, token)| {
            token.is_keyword(&["rename", "to", "as", "table"])
                && self.after_name(&parts.subject[index + 1..], table).is_some()
        });
        Effect::Altered.only_if(is_named)
    }

    /// Whether DML that does not name the table may still write to it. The user cannot see triggers, so
    /// a write to any table or view in the same database may reach the table.
    fn may_reach(&self, parts: &Parts, table: &Name) -> bool {
        let subject = match parts.subject {
            [from, rest @ ..] if from.is_keyword(&["from"]) => rest,
            subject => subject,
        };
        if let Some((schema, _, after)) = split_name(subject, &self.database)
            && writes_one_table(&parts.verb, after)
        {
            return self.is_same(schema, &table.schema) || calls_stored_function(after);
        }
        let mut names = parts.rest.iter().filter_map(Token::name);
        names.any(|name| self.is_same(name, &table.schema))
            || self.is_same(&self.database, &table.schema)
    }

    fn is_same(&self, a: &str, b: &str) -> bool {
        a == b || self.folds_names && a.to_lowercase() == b.to_lowercase()
    }

    fn is_database(&self, tokens: &[Token], table: &Name) -> bool {
        let Some((what, rest)) = tokens.split_first() else { return false };
        what.is_keyword(&["database", "schema"])
            && rest.iter().filter_map(Token::name).any(|name| self.is_same(name, &table.schema))
    }

    /// Returns the tokens after the table's name, if `tokens` start with that name.
    fn after_name<'t>(&self, tokens: &'t [Token], table: &Name) -> Option<&'t [Token]> {
        let (schema, bare, rest) = split_name(tokens, &self.database)?;
        (self.is_same(schema, &table.schema) && self.is_same(bare, &table.name)).then_some(rest)
    }

    fn mentions(&self, tokens: &[Token], table: &Name) -> bool {
        (0..tokens.len()).any(|index| {
            let follows_dot = index > 0 && tokens[index - 1] == Token::Symbol('.');
            !follows_dot && self.after_name(&tokens[index..], table).is_some()
        })
    }
}

impl Effect {
    fn only_if(self, condition: bool) -> Self {
        if condition { self } else { Self::Nothing }
    }
}

/// Whether DML writes only to the first table that it names. `after` follows that name.
fn writes_one_table(verb: &str, after: &[Token]) -> bool {
    match verb {
        "insert" | "replace" => true,
        "update" => after.first().is_some_and(|next| next.is_keyword(&["set"])),
        "delete" => after.first().is_none_or(|next| next.is_keyword(&["where", "order", "limit"])),
        _ => false,
    }
}

/// Takes MariaDB's lock timeout and a last semicolon off what follows the name in an ALTER TABLE.
fn only_clauses(tokens: &[Token]) -> &[Token] {
    match tokens.strip_suffix(&[Token::Symbol(';')]).unwrap_or(tokens) {
        [first, clauses @ ..] if first.is_keyword(&["nowait"]) => clauses,
        [first, _seconds, clauses @ ..] if first.is_keyword(&["wait"]) => clauses,
        clauses => clauses,
    }
}

fn is_end_of_truncate(tokens: &[Token]) -> bool {
    tokens
        .first()
        .is_none_or(|token| *token == Token::Symbol(';') || token.is_keyword(&["wait", "nowait"]))
}

fn calls_stored_function(tokens: &[Token]) -> bool {
    let deterministic = Vec::from_iter(DETERMINISTIC.split_whitespace());
    tokens.windows(3).any(|window| match window {
        [before, function, Token::Symbol('(')] if function.name().is_some() => {
            *before == Token::Symbol('.')
                || !function.is_keyword(&deterministic) && !function.is_keyword(BUILT_IN)
        }
        _ => false,
    })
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
    fn a_rename_is_found_behind_a_lock_timeout_and_before_a_semicolon() {
        for sql in [
            "ALTER TABLE t NOWAIT CHANGE a b text, ADD a text",
            "ALTER TABLE t WAIT 10 RENAME COLUMN a TO b",
            "ALTER TABLE t RENAME COLUMN a TO b;",
        ] {
            let query = Query {
                database: b"app",
                sql: sql.as_bytes().into(),
                temporary: false,
                syntax: Syntax::default(),
            };
            let statement = Statement::new(query, &Server::default());
            let clauses = statement.clauses_for(&Name::new("app", "t")).unwrap();
            assert_eq!(
                super::super::clauses::renames(clauses),
                [("a".into(), "b".into())],
                "{sql}"
            );
        }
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

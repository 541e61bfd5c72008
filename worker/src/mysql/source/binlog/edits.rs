//! Translates the clauses of an ALTER TABLE into edits, from which the planner can tell that no row
//! needs to be read again. A clause that is not understood in full becomes an unknown edit.

use penstock_crds::state::TableEdit;

use super::clauses::{self, has_word};
use crate::model::{Name, Plan};
use crate::mysql::lexer::Token;

/// With one of these words in its definition, the server computes a column's values or adds a key.
const COMPUTING_WORDS: &[&str] = &["as", "auto_increment", "generated", "key", "primary", "serial"];
/// These words follow ADD or DROP where no column is meant.
const OTHER_OBJECTS: &[&str] = &["primary", "partition", "period", "system"];

pub fn of(clauses: &[Token], plan: &Plan) -> Vec<TableEdit> {
    if removes_partitions(clauses) {
        return vec![TableEdit::RemoveRows { partition: None }];
    }
    let mut is_understood = !clauses::add_cascade(clauses) && clauses::keep_engine(clauses);
    let mut edits = Vec::new();
    for clause in clauses::each(clauses).filter(|clause| !clauses::is_harmless(clause, plan)) {
        match of_clause(clause, plan) {
            Some(edit) => edits.push(edit),
            None => is_understood = false,
        }
    }
    // The server drops columns first, and adds them last, whatever the order of the clauses.
    let (mut ordered, rest): (Vec<_>, Vec<_>) =
        edits.into_iter().partition(|edit| matches!(edit, TableEdit::DropColumn { .. }));
    let renames = clauses::renames(clauses);
    if !renames.is_empty() {
        ordered.push(TableEdit::RenameColumns(renames));
    }
    ordered.extend(rest.into_iter().filter(|edit| !matches!(edit, TableEdit::RenameColumns(_))));
    if !is_understood {
        ordered.push(unknown(&plan.source.name));
    }
    ordered
}

pub fn unknown(table: &Name) -> TableEdit {
    TableEdit::Unknown(format!(
        "a statement on the source replaced {table}, or may have changed its rows or the columns in use"
    ))
}

/// Such a statement has no other clause.
fn removes_partitions(clauses: &[Token]) -> bool {
    matches!(clauses, [verb, what, ..] if verb.is_keyword(&["drop", "truncate"]) && what.is_keyword(&["partition"]))
}

fn of_clause(clause: &[Token], plan: &Plan) -> Option<TableEdit> {
    let [verb, rest @ ..] = clause else { return None };
    // IF EXISTS may make a clause do nothing.
    if rest.first()?.is_keyword(OTHER_OBJECTS) || has_word(rest, &["exists"]) {
        return None;
    }
    if verb.is_keyword(&["rename"]) {
        return clauses::rename(clause).map(|_| TableEdit::RenameColumns(Vec::new()));
    }
    let mut subject = clauses::skip_optional_words(rest);
    if verb.is_keyword(&["change"]) {
        subject = subject.get(1..)?;
    }
    let (name, definition) = subject.split_first()?;
    let name = name.name()?.to_owned();
    if has_word(definition, COMPUTING_WORDS) {
        None
    } else if verb.is_keyword(&["drop"]) {
        Some(TableEdit::DropColumn { name })
    } else if verb.is_keyword(&["modify", "change"]) {
        Some(TableEdit::ModifyColumn { name })
    } else if verb.is_keyword(&["add"]) && may_store_default(plan, &name) {
        Some(TableEdit::AddColumn { name, default: constant_default(definition)? })
    } else {
        None
    }
}

/// An edit is stored in the table's cursor, where no value of an excluded or masked column may go.
fn may_store_default(plan: &Plan, name: &str) -> bool {
    let is_same = |other: &str| other.to_lowercase() == name.to_lowercase();
    match plan.source.columns.iter().find(|column| is_same(&column.name)) {
        Some(column) => plan.reveals(&column.name),
        None => plan.takes_new_columns,
    }
}

/// Returns `Some(None)` if the column's default is NULL or missing, and `None` if it is no plain constant.
fn constant_default(definition: &[Token]) -> Option<Option<String>> {
    // An old TIMESTAMP takes the current time as its default without saying so.
    let is_timestamp = definition.first()?.is_keyword(&["timestamp"]);
    let Some(start) = definition.iter().position(|token| token.is_keyword(&["default"])) else {
        return (!is_timestamp || has_word(definition, &["null"])).then_some(None);
    };
    let is_digits = |word: &String| word.bytes().all(|byte| byte.is_ascii_digit());
    let (sign, tokens) = match &definition[start + 1..] {
        [Token::Symbol('-'), rest @ ..] => ("-", rest),
        tokens => ("", tokens),
    };
    let (value, rest) = match tokens {
        [Token::Word(whole), Token::Symbol('.'), Token::Word(fraction), rest @ ..]
            if is_digits(whole) && is_digits(fraction) =>
        {
            (Some(format!("{sign}{whole}.{fraction}")), rest)
        }
        [Token::Word(number), rest @ ..] if is_digits(number) => {
            (Some(format!("{sign}{number}")), rest)
        }
        _ if !sign.is_empty() => return None,
        [word, rest @ ..] if word.is_keyword(&["null"]) => (None, rest),
        [word, rest @ ..] if word.is_keyword(&["true"]) => (Some("1".into()), rest),
        [word, rest @ ..] if word.is_keyword(&["false"]) => (Some("0".into()), rest),
        // Other characters depend on the character sets of the session and of the column.
        [Token::Text(Some(text)), rest @ ..] if text.is_ascii() => (Some(text.clone()), rest),
        _ => return None,
    };
    let ends_there =
        rest.first().is_none_or(|next| matches!(next, Token::Word(_) | Token::Symbol(';')));
    (ends_there && !has_word(rest, &["default"])).then_some(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixtures::{plan, source_table, table_spec};
    use crate::mysql::lexer::{Syntax, tokens};

    fn edits(clauses: &str) -> String {
        let spec = table_spec(json!({"excludeColumns": ["secret"]}));
        let plan = plan(&spec, source_table(&["id", "a", "b", "secret"]));
        let print = |edit| match edit {
            TableEdit::AddColumn { name, default } => {
                format!("add {name}={}", default.unwrap_or("NULL".into()))
            }
            TableEdit::DropColumn { name } => format!("drop {name}"),
            TableEdit::RenameColumns(pairs) => format!("rename {pairs:?}").replace('"', ""),
            TableEdit::ModifyColumn { name } => format!("modify {name}"),
            TableEdit::RemoveRows { .. } => "remove rows".into(),
            TableEdit::Unknown(_) => "unknown".into(),
        };
        let edits = of(&tokens(clauses, Syntax::default()).unwrap(), &plan);
        Vec::from_iter(edits.into_iter().map(print)).join("; ")
    }

    #[test]
    fn plain_clauses_are_understood() {
        for (clauses, expected) in [
            ("ADD c int, ALGORITHM = INSTANT", "add c=NULL"),
            ("ADD COLUMN c bool NOT NULL DEFAULT false AFTER id", "add c=0"),
            ("ADD c decimal(5, 2) DEFAULT -1.5", "add c=-1.5"),
            ("ADD c varchar(9) DEFAULT 'it''s' COMMENT 'x'", "add c=it's"),
            ("ADD a int DEFAULT 1, DROP a", "drop a; add a=1"),
            ("CHANGE a c varchar(9), RENAME COLUMN b TO a", "rename [(a, c), (b, a)]; modify c"),
            ("MODIFY a text, ADD INDEX (b)", "modify a"),
            ("DROP PARTITION p1, p2", "remove rows"),
        ] {
            assert_eq!(edits(clauses), expected, "{clauses}");
        }
    }

    #[test]
    fn anything_else_is_unknown() {
        for clauses in [
            "ADD c int AUTO_INCREMENT UNIQUE",
            "ADD c int AS (id + 1)",
            "ADD c datetime DEFAULT now()",
            "ADD c timestamp",
            "ADD c int DEFAULT (rand())",
            "ADD c int DEFAULT 1e3",
            "ADD c int DEFAULT 1 + 1",
            r"ADD c text DEFAULT 'a\nb'",
            "ADD c text DEFAULT 'a' 'b'",
            "ADD c text DEFAULT 'é'",
            "ADD (c int, d int)",
            "ADD IF NOT EXISTS c int DEFAULT 1",
            "DROP PRIMARY KEY",
            "RENAME TO other",
            "CONVERT TO CHARACTER SET latin1",
            "EXCHANGE PARTITION p WITH TABLE other",
            "ENGINE = BLACKHOLE",
        ] {
            assert_eq!(edits(clauses), "unknown", "{clauses}");
        }
    }
}

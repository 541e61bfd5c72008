//! Works out what a statement does to the names and the order of a table's columns, in both directions.

use super::clauses::{self, HARMLESS_CLAUSES, INDEX_WORDS, has_word};
use super::statement::{Effect, Statement};
use crate::model::Name;
use crate::mysql::lexer::Token;

#[derive(Clone)]
pub enum ColumnChanges {
    Known(Vec<Change>),
    /// The statement replaces the table, or is not understood in full.
    Unknown,
}

#[derive(Clone)]
pub enum Change {
    Add {
        name: String,
        place: Option<Placement>,
    },
    Drop {
        name: String,
    },
    Rename {
        old: String,
        new: String,
    },
    /// CHANGE or MODIFY, which also gives the column a new definition.
    Redefine {
        old: String,
        new: String,
        place: Option<Placement>,
    },
}

#[derive(Clone)]
pub enum Placement {
    First,
    After(String),
}

impl ColumnChanges {
    /// Returns `None` if the statement neither alters nor replaces the table.
    pub fn of(statement: &Statement, table: &Name) -> Option<Self> {
        if statement.effect(table, &|_| false) != Effect::Altered {
            return None;
        }
        Some(statement.clauses_for(table).and_then(parse).map_or(Self::Unknown, Self::Known))
    }

    /// Whether an ENUM or a SET may have other labels afterwards.
    pub fn may_change_labels(&self) -> bool {
        let Self::Known(changes) = self else { return true };
        changes.iter().any(|change| matches!(change, Change::Redefine { .. }))
    }

    /// Returns the names after the statement. As on the server, the old columns are first dropped or
    /// renamed where they stand. Columns are then added or moved in the order of the clauses.
    pub fn apply(&self, before: &[String]) -> Option<Vec<String>> {
        let Self::Known(changes) = self else { return None };
        let mut kept = Vec::from_iter(before.iter().cloned().map(Some));
        for change in changes {
            match change {
                Change::Add { .. } => {}
                Change::Drop { name } => kept[position(before, name)?] = None,
                Change::Rename { old, new } | Change::Redefine { old, new, .. } => {
                    kept[position(before, old)?] = Some(new.clone());
                }
            }
        }
        let mut names = Vec::from_iter(kept.into_iter().flatten());
        for change in changes {
            let (name, place) = match change {
                Change::Add { name, place } => (name, place),
                Change::Redefine { new, place: place @ Some(_), .. } => {
                    names.remove(position(&names, new)?);
                    (new, place)
                }
                _ => continue,
            };
            let index = match place {
                None => names.len(),
                Some(Placement::First) => 0,
                Some(Placement::After(other)) => position(&names, other)? + 1,
            };
            names.insert(index, name.clone());
        }
        Some(names)
    }

    /// Returns the names before the statement. A statement does not say where a column that it drops or
    /// moves used to be.
    pub fn undo(&self, after: &[String]) -> Option<Vec<String>> {
        let Self::Known(changes) = self else { return None };
        let mut names = Vec::from_iter(after.iter().cloned().map(Some));
        for change in changes {
            match change {
                Change::Add { name, .. } => names[position(after, name)?] = None,
                Change::Rename { old, new } | Change::Redefine { old, new, place: None } => {
                    names[position(after, new)?] = Some(old.clone());
                }
                Change::Drop { .. } | Change::Redefine { .. } => return None,
            }
        }
        Some(names.into_iter().flatten().collect())
    }
}

fn position(names: &[String], name: &str) -> Option<usize> {
    names.iter().position(|other| other.eq_ignore_ascii_case(name))
}

fn parse(clauses: &[Token]) -> Option<Vec<Change>> {
    // A statement about partitions has no other clause.
    if clauses.get(1).is_some_and(|what| what.is_keyword(&["partition"])) {
        return Some(Vec::new());
    }
    let about_columns = clauses::each(clauses).filter(|clause| !leaves_columns_alone(clause));
    about_columns.map(parse_clause).collect()
}

fn leaves_columns_alone(clause: &[Token]) -> bool {
    match clause {
        [] => true,
        [verb, what, ..] if verb.is_keyword(&["add", "drop", "rename"]) => {
            what.is_keyword(INDEX_WORDS)
        }
        [verb, ..] => verb.is_keyword(HARMLESS_CLAUSES) || verb.is_keyword(&["alter", "convert"]),
    }
}

fn parse_clause(clause: &[Token]) -> Option<Change> {
    let [verb, rest @ ..] = clause else { return None };
    // IF EXISTS may make a clause do nothing. The other two words are MariaDB's, for versioned tables.
    if has_word(rest, &["exists"]) || rest.first()?.is_keyword(&["period", "system"]) {
        return None;
    }
    // Any other name depends on the character set of the session.
    let name = |token: &Token| token.name().filter(|name| name.is_ascii()).map(String::from);
    Some(match (&*verb.name()?.to_ascii_lowercase(), clauses::skip_optional_words(rest)) {
        ("add", [new, definition @ ..]) => {
            Change::Add { name: name(new)?, place: placement(definition)? }
        }
        ("drop", [old, ..]) => Change::Drop { name: name(old)? },
        ("rename", [old, _, new]) if rest[0].is_keyword(&["column"]) => {
            Change::Rename { old: name(old)?, new: name(new)? }
        }
        ("change", [old, new, definition @ ..]) | ("modify", [old @ new, definition @ ..]) => {
            Change::Redefine { old: name(old)?, new: name(new)?, place: placement(definition)? }
        }
        _ => return None,
    })
}

/// Returns `Some(None)` if the definition has neither FIRST nor AFTER, and `None` if that is unclear.
fn placement(definition: &[Token]) -> Option<Option<Placement>> {
    if !has_word(definition, &["first", "after"]) {
        return Some(None);
    }
    match definition {
        // Neither word is reserved, so either could be the name of the table that is referred to.
        _ if has_word(definition, &["references"]) => None,
        [.., word, other] if word.is_keyword(&["after"]) => {
            Some(Some(Placement::After(other.name()?.into())))
        }
        [.., word] if word.is_keyword(&["first"]) => Some(Some(Placement::First)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mysql::lexer::{Syntax, tokens};

    fn changes(clauses: &str) -> ColumnChanges {
        parse(&tokens(clauses, Syntax::default()).unwrap())
            .map_or(ColumnChanges::Unknown, ColumnChanges::Known)
    }

    fn names(text: &str) -> Vec<String> {
        text.split(' ').map(String::from).collect()
    }

    // An end-to-end test compares the same with what real servers do.
    #[test]
    fn a_statement_is_followed_forwards_and_unless_it_drops_or_moves_a_column_backwards() {
        for (clauses, after, can_undo) in [
            ("ADD d int, ADD COLUMN e int FIRST, ADD f int AFTER `A`", "e a f b c d", true),
            ("ADD first int AFTER c, ADD after int AFTER first", "a b c first after", true),
            ("CHANGE a b int, RENAME COLUMN b TO a, MODIFY c text", "b a c", true),
            ("ADD INDEX (a), DROP PRIMARY KEY, ALTER b SET DEFAULT 1, FORCE", "a b c", true),
            ("DROP PARTITION p1, p2", "a b c", true),
            ("ADD a int, DROP a", "b c a", false),
            ("ADD d int AFTER e, CHANGE a e int AFTER c", "d b c e", false),
        ] {
            assert_eq!(changes(clauses).apply(&names("a b c")), Some(names(after)), "{clauses}");
            assert_eq!(
                changes(clauses).undo(&names(after)),
                can_undo.then(|| names("a b c")),
                "{clauses}"
            );
        }
    }

    #[test]
    fn anything_else_is_unknown() {
        for clauses in [
            "ADD (d int, e int)",
            "ADD IF NOT EXISTS d int",
            "ADD d int REFERENCES first",
            "ADD d int FIRST PARTITION BY KEY ()",
            "ADD é int",
            "ADD SYSTEM VERSIONING",
            "DROP missing",
            "NOWAIT DROP a",
            "RENAME TO other",
            "RENAME other.t",
        ] {
            assert_eq!(changes(clauses).apply(&names("a b c")), None, "{clauses}");
        }
    }
}

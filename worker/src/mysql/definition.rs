//! A column as `SHOW CREATE TABLE` prints it.
//!
//! `MODIFY` replaces a column's whole definition. Whatever it does not repeat is dropped: the default,
//! `ON UPDATE`, the collation, the comment.

use std::collections::HashMap;

use mysql_async::Value;

use super::lexer::{self, Syntax, Token};
use super::session::Session;
use super::sql::qualified;
use super::types::Type;
use crate::model::{Kind, Name, Result};

#[derive(Clone, Debug, Default)]
pub struct Definition {
    /// The type, with its character set and collation.
    value_type: String,
    /// What follows the type. A piece has no white space outside quotes and brackets.
    attributes: Vec<String>,
}

pub async fn show_create(session: &mut Session, table: &Name) -> Result<String> {
    let (_, text): (Value, Vec<u8>) =
        session.one(&format!("SHOW CREATE TABLE {}", qualified(table))).await?;
    Ok(String::from_utf8_lossy(&text).into())
}

/// By column name.
pub fn parse(create_table: &str, is_mariadb: bool) -> HashMap<String, Definition> {
    let tokens = lexer::spanned(create_table, Syntax { is_mariadb, ..Syntax::default() });
    let (mut definitions, mut depth, mut end) = (HashMap::new(), 0, 0);
    let (mut name, mut pieces) = (None, Vec::<String>::new());
    for (token, span) in tokens.unwrap_or_default() {
        depth -= i32::from(token == Token::Symbol(')'));
        match (depth, &token) {
            (0, Token::Symbol(')')) | (1, Token::Symbol(',')) => {
                let pieces = std::mem::take(&mut pieces);
                definitions.extend(name.take().map(|name| (name, Definition::of(&pieces[1..]))));
            }
            (0, _) => {}
            (1, Token::Quoted(column)) if pieces.is_empty() => {
                name = Some(column.clone());
                pieces.push(String::new());
            }
            _ => match pieces.last_mut() {
                Some(piece) if depth > 1 || token == Token::Symbol(')') || span.start == end => {
                    piece.push_str(&create_table[end..span.end])
                }
                _ => pieces.push(create_table[span.clone()].into()),
            },
        }
        depth += i32::from(token == Token::Symbol('('));
        end = span.end;
    }
    definitions
}

impl Definition {
    fn of(pieces: &[String]) -> Self {
        let (mut value_type, mut attributes) =
            (Vec::from_iter(pieces.first().cloned()), Vec::new());
        let words = Vec::from_iter(pieces.iter().skip(1).map(String::as_str));
        let mut rest = &words[..];
        while let Some(first) = rest.first() {
            let (count, is_type) = match rest {
                ["unsigned" | "zerofill", ..] => (1, true),
                ["COLLATE", _, ..] => (2, true),
                ["CHARACTER", "SET", _, ..] => (3, true),
                ["NOT" | "DEFAULT", "NULL", ..] => (2, false),
                ["NULL", ..] => (1, false),
                _ => {
                    attributes.push(first.to_string());
                    (1, false)
                }
            };
            value_type.extend(is_type.then(|| rest[..count].join(" ")));
            rest = &rest[count..];
        }
        Self { value_type: value_type.join(" "), attributes }
    }

    /// The definition with another nullability, and with another type if `to` has one and its text.
    pub fn changed(&self, to: Option<(&Type, &str)>, nullable: bool) -> String {
        let mut attributes = self.attributes.clone();
        if let Some((held, _)) = to {
            adapt(&mut attributes, held);
        }
        let (value_type, attributes) =
            (to.map_or(&*self.value_type, |(_, text)| text), attributes.join(" "));
        let text = match (attributes.starts_with("GENERATED"), nullable) {
            (true, true) => format!("{value_type} {attributes}"),
            (true, false) => format!("{value_type} {attributes} NOT NULL"),
            (false, true) => format!("{value_type} NULL {attributes}"),
            (false, false) => format!("{value_type} NOT NULL {attributes}"),
        };
        text.trim_end().into()
    }

    /// Only what any type can have, and the counter.
    pub fn bare(&self) -> Self {
        let attributes = self.attributes.iter().filter(|piece| *piece == "AUTO_INCREMENT");
        Self { attributes: attributes.cloned().collect(), ..self.clone() }
    }
}

/// The server wants the current time in the column's own precision, and a large type's default in brackets.
fn adapt(attributes: &mut [String], to: &Type) {
    let is_large = to.name.ends_with("text") || to.name.ends_with("blob") || to.kind == Kind::Json;
    for at in 1..attributes.len() {
        let is_clock = attributes[at].to_lowercase().starts_with("current_timestamp");
        match to.kind {
            Kind::Timestamp { digits, .. } if is_clock => {
                attributes[at] = format!("CURRENT_TIMESTAMP({digits})")
            }
            _ if is_large
                && attributes[at - 1] == "DEFAULT"
                && !attributes[at].starts_with('(') =>
            {
                attributes[at] = format!("({})", attributes[at])
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_column_keeps_its_other_attributes() {
        let columns = parse(
            "CREATE TABLE `t` (
               `a` timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP COMMENT 'NOT NULL, (',
               `b, c` varchar(10) CHARACTER SET latin1 COLLATE latin1_bin NOT NULL DEFAULT 'x''y' /*!80023 INVISIBLE */,
               `d` decimal(5,2) unsigned DEFAULT (-(1 + 1)) CHECK (`d` is not NULL),
               `e` int GENERATED ALWAYS AS ((`d` * 2)) VIRTUAL,
               PRIMARY KEY (`a`)
             ) ENGINE=InnoDB",
            false,
        );
        let retyped = |name: &str, to: &str| {
            columns[name].changed(Some((&Type::parse(to).unwrap(), to)), false)
        };
        assert_eq!(columns.len(), 4);
        assert_eq!(
            retyped("a", "datetime(6)"),
            "datetime(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6) COMMENT 'NOT NULL, ('"
        );
        assert_eq!(retyped("b, c", "longtext"), "longtext NOT NULL DEFAULT ('x''y') INVISIBLE");
        assert_eq!(
            columns["b, c"].changed(None, true),
            "varchar(10) CHARACTER SET latin1 COLLATE latin1_bin NULL DEFAULT 'x''y' INVISIBLE"
        );
        assert_eq!(
            columns["d"].changed(None, true),
            "decimal(5,2) unsigned NULL DEFAULT (-(1 + 1)) CHECK (`d` is not NULL)"
        );
        assert_eq!(
            retyped("e", "bigint"),
            "bigint GENERATED ALWAYS AS ((`d` * 2)) VIRTUAL NOT NULL"
        );
    }
}

//! Parses and edits a column's definition, as `SHOW CREATE TABLE` prints it.
//!
//! `ALTER TABLE ... MODIFY` replaces the whole definition. The statement must therefore repeat the
//! default, `ON UPDATE`, the collation and the comment, or the server drops them.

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
    /// The pieces after the type, other than its nullability. White space outside quotes and brackets
    /// separates the pieces.
    attributes: Vec<String>,
}

pub async fn show_create(session: &mut Session, table: &Name) -> Result<String> {
    let (_, text): (Value, Vec<u8>) =
        session.one(&format!("SHOW CREATE TABLE {}", qualified(table))).await?;
    Ok(String::from_utf8_lossy(&text).into())
}

/// Returns the definition of each column, by the column's name.
pub fn parse(create_table: &str, is_mariadb: bool) -> HashMap<String, Definition> {
    let tokens = lexer::spanned(create_table, Syntax { is_mariadb, ..Syntax::default() });
    let mut definitions = HashMap::new();
    let mut depth = 0;
    let mut previous_end = 0;
    // These describe the current item of the table's list. Only a column has a `name`.
    let mut name = None;
    let mut pieces = Vec::<String>::new();
    for (token, span) in tokens.unwrap_or_default() {
        if token == Token::Symbol(')') {
            depth -= 1;
        }
        match (depth, &token) {
            (0, Token::Symbol(')')) | (1, Token::Symbol(',')) => {
                if let Some(name) = name.take() {
                    definitions.insert(name, Definition::from_pieces(&pieces[1..]));
                }
                pieces.clear();
            }
            (0, _) => {}
            (1, Token::Quoted(column)) if pieces.is_empty() => {
                name = Some(column.clone());
                pieces.push(String::new());
            }
            _ => {
                let continues_piece =
                    depth > 1 || token == Token::Symbol(')') || span.start == previous_end;
                match pieces.last_mut() {
                    Some(piece) if continues_piece => {
                        piece.push_str(&create_table[previous_end..span.end])
                    }
                    _ => pieces.push(create_table[span.clone()].into()),
                }
            }
        }
        if token == Token::Symbol('(') {
            depth += 1;
        }
        previous_end = span.end;
    }
    definitions
}

impl Definition {
    fn from_pieces(pieces: &[String]) -> Self {
        let mut value_type = Vec::from_iter(pieces.first().cloned());
        let mut attributes = Vec::new();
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
            if is_type {
                value_type.push(rest[..count].join(" "));
            }
            rest = &rest[count..];
        }
        Self { value_type: value_type.join(" "), attributes }
    }

    /// Prints the definition with the given nullability. `to` gives a new type and its SQL text.
    pub fn changed(&self, to: Option<(&Type, &str)>, nullable: bool) -> String {
        let mut attributes = self.attributes.clone();
        let mut value_type = self.value_type.as_str();
        if let Some((new_type, text)) = to {
            adapt_attributes(&mut attributes, new_type);
            value_type = text;
        }
        let attributes = attributes.join(" ");
        let text = match (attributes.starts_with("GENERATED"), nullable) {
            (true, true) => format!("{value_type} {attributes}"),
            (true, false) => format!("{value_type} {attributes} NOT NULL"),
            (false, true) => format!("{value_type} NULL {attributes}"),
            (false, false) => format!("{value_type} NOT NULL {attributes}"),
        };
        text.trim_end().into()
    }

    /// Drops every attribute but AUTO_INCREMENT, because a new type may not allow the others.
    pub fn bare(&self) -> Self {
        let attributes = self.attributes.iter().filter(|piece| *piece == "AUTO_INCREMENT");
        Self { attributes: attributes.cloned().collect(), ..self.clone() }
    }
}

/// The server requires CURRENT_TIMESTAMP to have the column's precision, and the default of a TEXT,
/// BLOB or JSON column to be in brackets.
fn adapt_attributes(attributes: &mut [String], to: &Type) {
    let is_large = to.name.ends_with("text") || to.name.ends_with("blob") || to.kind == Kind::Json;
    for index in 1..attributes.len() {
        let follows_default = attributes[index - 1] == "DEFAULT";
        let piece = &mut attributes[index];
        if let Kind::Timestamp { digits, .. } = to.kind
            && piece.to_lowercase().starts_with("current_timestamp")
        {
            *piece = format!("CURRENT_TIMESTAMP({digits})");
        } else if is_large && follows_default && !piece.starts_with('(') {
            *piece = format!("({piece})");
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

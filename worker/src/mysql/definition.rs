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
    pub value_type: String,
    pub is_not_null: bool,
    /// The pieces after the type, other than its nullability. White space outside quotes and brackets
    /// separates the pieces.
    pub attributes: Vec<String>,
}

pub async fn show_create(session: &mut Session, table: &Name) -> Result<String> {
    let (_, text): (Value, Vec<u8>) =
        session.one(&format!("SHOW CREATE TABLE {}", qualified(table))).await?;
    Ok(String::from_utf8_lossy(&text).into())
}

/// A CREATE TABLE statement, cut at the white space outside quotes and brackets.
#[derive(Default)]
pub struct Statement {
    /// The pieces of each column, index and constraint.
    pub items: Vec<Vec<String>>,
    /// The pieces after the list: the table's options, and its partitions.
    pub options: Vec<String>,
}

pub fn split(create_table: &str, is_mariadb: bool) -> Statement {
    let tokens = lexer::spanned(create_table, Syntax { is_mariadb, ..Syntax::default() });
    let mut statement = Statement::default();
    let mut pieces = Vec::<String>::new();
    let mut depth = 0;
    let mut previous_end = 0;
    let mut is_past_list = false;
    for (token, span) in tokens.unwrap_or_default() {
        if token == Token::Symbol(')') {
            depth -= 1;
        }
        match (is_past_list, depth, &token) {
            (false, 0, Token::Symbol(')')) | (false, 1, Token::Symbol(',')) => {
                statement.items.push(std::mem::take(&mut pieces));
                is_past_list = depth == 0;
            }
            (false, 0, _) => {}
            _ => {
                let is_nested = depth > i32::from(!is_past_list);
                let continues_piece =
                    is_nested || token == Token::Symbol(')') || span.start == previous_end;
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
    statement.options = pieces;
    statement
}

/// Returns the definition of each column, by the column's name.
pub fn parse(create_table: &str, is_mariadb: bool) -> HashMap<String, Definition> {
    split(create_table, is_mariadb).items.iter().filter_map(|item| column(item)).collect()
}

/// An index that is not unique, as SHOW CREATE TABLE prints it.
pub struct PlainIndex {
    /// It is quoted.
    pub name: String,
    /// The quoted columns, in brackets.
    pub parts: String,
}

pub fn plain_indexes(create_table: &str, is_mariadb: bool) -> Vec<PlainIndex> {
    let index = |item: &Vec<String>| match &item[..] {
        [key, name, parts, ..] if key == "KEY" => {
            Some(PlainIndex { name: name.clone(), parts: parts.clone() })
        }
        _ => None,
    };
    split(create_table, is_mariadb).items.iter().filter_map(index).collect()
}

/// Returns the name and the definition, if the item is a column.
pub fn column(item: &[String]) -> Option<(String, Definition)> {
    let (name, pieces) = item.split_first()?;
    let name = name.strip_prefix('`')?.strip_suffix('`')?.replace("``", "`");
    Some((name, Definition::from_pieces(pieces)))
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
        let is_not_null = words.windows(2).any(|pair| pair == ["NOT", "NULL"]);
        Self { value_type: value_type.join(" "), is_not_null, attributes }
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

    /// Drops every attribute but the generation expression, without which the column would be another.
    pub fn plain(&self) -> Self {
        let length =
            if self.attributes.first().is_some_and(|piece| piece == "GENERATED") { 5 } else { 0 };
        Self { attributes: self.attributes.iter().take(length).cloned().collect(), ..self.clone() }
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
    let is_large = to.needs_bracketed_default();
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

//! Reads a table's defaults, indexes, constraints and partitions from `SHOW CREATE TABLE`, on either side.
//!
//! Unlike `information_schema`, that statement shows them all to any user who may read the table.

use super::definition::{self, Definition};
use super::lexer::{self, Syntax, Token};
use super::sequences;
use crate::model::Name;
use crate::model::objects::{
    DefaultValue, Detail, Flavor, ForeignKey, Index, IndexPart, SchemaObject, TableSchema,
};

pub fn flavor(is_mariadb: bool) -> Flavor {
    if is_mariadb { Flavor::Mariadb } else { Flavor::Mysql }
}

pub fn parse(table: &Name, create_table: &str, is_mariadb: bool) -> TableSchema {
    let statement = definition::split(create_table, is_mariadb);
    let columns =
        Vec::from_iter(statement.items.iter().filter_map(|item| definition::column(item)));
    let parser = Parser { table, columns: columns.iter().map(|(name, _)| name.as_str()).collect() };
    let mut schema = TableSchema::new(flavor(is_mariadb));
    for (name, definition) in &columns {
        schema.objects.extend(parser.attributes(name, definition));
    }
    for item in statement.items.iter().filter(|item| definition::column(item).is_none()) {
        schema.objects.extend(parser.index_or_constraint(&words(item)));
    }

    let options = words(&statement.options);
    let end = options.iter().position(|word| *word == "PARTITION").unwrap_or(options.len());
    let (options, partitioning) = options.split_at(end);
    let option = |name: &str| options.iter().find_map(|word| word.strip_prefix(name));
    schema.collation = option("COLLATE=").map(String::from);
    schema.objects.extend(
        option("COMMENT=").map(|text| SchemaObject::new("", Detail::Comment, unquote(text))),
    );
    if !partitioning.is_empty() {
        schema.objects.push(parser.expression("", Detail::Partitioning, &partitioning.join(" ")));
    }
    schema
}

struct Parser<'a> {
    table: &'a Name,
    columns: Vec<&'a str>,
}

impl Parser<'_> {
    fn attributes(&self, column: &str, definition: &Definition) -> Vec<SchemaObject> {
        let attribute = |detail, text: &str| {
            let mut object = self.expression(column, detail, text);
            object.columns.retain(|name| name != column);
            object.columns.insert(0, column.into());
            object
        };
        let mut objects =
            Vec::from_iter(definition.is_not_null.then(|| attribute(Detail::NotNull, "")));
        let mut others = Vec::new();
        let words = words(&definition.attributes);
        let mut rest = &words[..];
        loop {
            rest = match rest {
                ["GENERATED", "ALWAYS", "AS", expression, storage, rest @ ..] => {
                    objects.push(attribute(
                        Detail::Generated { is_stored: *storage != "VIRTUAL" },
                        expression,
                    ));
                    rest
                }
                ["DEFAULT", value, rest @ ..] => {
                    objects.push(attribute(Detail::Default(DefaultValue::default()), value));
                    rest
                }
                ["AUTO_INCREMENT", rest @ ..] => {
                    let sequences = vec![sequences::of_auto_increment(self.table)];
                    let default = DefaultValue { sequences, is_next_value: true, identity: None };
                    objects.push(attribute(Detail::Default(default), "AUTO_INCREMENT"));
                    rest
                }
                ["ON", "UPDATE", value, rest @ ..] => {
                    objects.push(attribute(Detail::OnUpdate, value));
                    rest
                }
                ["COMMENT", text, rest @ ..] => {
                    objects.push(SchemaObject::of_column(column, Detail::Comment, unquote(text)));
                    rest
                }
                [other, rest @ ..] => {
                    others.push(*other);
                    rest
                }
                [] => break,
            };
        }
        if !others.is_empty() {
            objects.push(attribute(Detail::Options, &others.join(" ")));
        }
        objects
    }

    fn index_or_constraint(&self, words: &[&str]) -> Option<SchemaObject> {
        let plain = Index { is_valid: true, ..Index::default() };
        match words {
            ["PRIMARY", "KEY", rest @ ..] => {
                self.index("PRIMARY", rest, Index { is_unique: true, is_primary: true, ..plain })
            }
            ["UNIQUE", "KEY", name, rest @ ..] => {
                self.index(name, rest, Index { is_unique: true, ..plain })
            }
            ["KEY", name, rest @ ..] => self.index(name, rest, plain),
            [method, "KEY", name, rest @ ..] => {
                self.index(name, rest, Index { method: Some(method.to_string()), ..plain })
            }
            [
                "CONSTRAINT",
                name,
                "FOREIGN",
                "KEY",
                columns,
                "REFERENCES",
                parent,
                referenced,
                rules @ ..,
            ] => {
                let mut parent = names_in(parent);
                let key = ForeignKey {
                    parent: Name {
                        name: parent.pop()?,
                        schema: parent.pop().unwrap_or(self.table.schema.clone()),
                    },
                    referenced: names_in(referenced),
                    on_delete: action(rules, "DELETE"),
                    on_update: action(rules, "UPDATE"),
                    matches_full: false,
                    deferral: None,
                    is_valid: true,
                };
                Some(self.expression(&names_in(name).pop()?, Detail::ForeignKey(key), columns))
            }
            ["CONSTRAINT", name, "CHECK", condition] => Some(self.expression(
                &names_in(name).pop()?,
                Detail::Check { is_valid: true },
                condition,
            )),
            ["CONSTRAINT", name, ..] => {
                Some(SchemaObject::new(names_in(name).pop()?, Detail::OtherConstraint, ""))
            }
            _ => None,
        }
    }

    /// `rest` is the list of parts, and then the index's options.
    fn index(&self, name: &str, rest: &[&str], index: Index) -> Option<SchemaObject> {
        let tokens = tokens(rest.first()?.strip_prefix('(')?.strip_suffix(')')?);
        let mut is_separator = lexer::outside_brackets(|token| *token == Token::Symbol(','));
        let parts = tokens.split(|token| is_separator(token)).map(|part| IndexPart {
            column: match part.first() {
                Some(Token::Quoted(column)) => Some(column.clone()),
                _ => None,
            },
            prefix: match part {
                [Token::Quoted(_), Token::Symbol('('), Token::Word(length), ..] => {
                    length.parse().ok()
                }
                _ => None,
            },
            is_descending: part.last().is_some_and(|token| token.is_keyword(&["desc"])),
        });
        let detail = Detail::Index(Index { parts: parts.collect(), ..index });
        let object = self.expression(&names_in(name).pop()?, detail, rest[0]);
        Some(SchemaObject { text: rest.join(" "), ..object })
    }

    fn expression(&self, name: &str, detail: Detail, text: &str) -> SchemaObject {
        let mut object = SchemaObject::new(name, detail, text);
        let tokens = tokens(text);
        // The server quotes a column's name everywhere but in some partition clauses.
        let may_be_bare = object.detail == Detail::Partitioning;
        for token in tokens.iter().filter(|token| may_be_bare || matches!(token, Token::Quoted(_)))
        {
            let is_named =
                |column: &&&str| token.name().is_some_and(|name| name.eq_ignore_ascii_case(column));
            if let Some(column) = self.columns.iter().find(is_named)
                && !object.columns.iter().any(|other| other == column)
            {
                object.columns.push(column.to_string());
            }
        }
        object
    }
}

fn words(pieces: &[String]) -> Vec<&str> {
    pieces.iter().map(String::as_str).collect()
}

fn tokens(text: &str) -> Vec<Token> {
    lexer::tokens(text, Syntax::default()).unwrap_or_default()
}

fn names_in(text: &str) -> Vec<String> {
    tokens(text).iter().filter_map(Token::name).map(String::from).collect()
}

fn action(rules: &[&str], event: &str) -> Option<String> {
    let words = rules.split(|word| *word == "ON").find(|rule| rule.first() == Some(&event))?;
    Some(words[1..].join(" "))
}

/// Reads a string as the server prints it.
fn unquote(literal: &str) -> String {
    let inside =
        literal.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')).unwrap_or(literal);
    let mut text = String::new();
    let mut chars = inside.chars();
    while let Some(next) = chars.next() {
        text.extend(match next {
            '\'' => chars.next(),
            '\\' => match chars.next() {
                Some('n') => Some('\n'),
                Some('r') => Some('\r'),
                // PostgreSQL cannot store a NUL.
                Some('0') => None,
                other => other,
            },
            other => Some(other),
        });
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREATE_TABLE: &str = r"CREATE TABLE `t` (
      `id` int NOT NULL AUTO_INCREMENT,
      `a``b` varchar(9) DEFAULT 'id, (' COMMENT 'it''s\\a\nKEY' /*!80023 INVISIBLE */,
      `twice` int GENERATED ALWAYS AS ((`id` * 2)) STORED NOT NULL,
      `at` timestamp NULL DEFAULT NULL ON UPDATE CURRENT_TIMESTAMP,
      PRIMARY KEY (`id`),
      UNIQUE KEY `u` (`a``b`(3) DESC,((`id` + `twice`))) COMMENT '`at`',
      FULLTEXT KEY `words` (`a``b`),
      CONSTRAINT `f` FOREIGN KEY (`twice`, `id`) REFERENCES `other`.`p` (`x`, `y`) ON DELETE SET NULL ON UPDATE CASCADE,
      CONSTRAINT `c` CHECK ((`id` > 0)),
      CONSTRAINT `off` CHECK ((`id` > 1)) /*!80016 NOT ENFORCED */
    ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin COMMENT='no PARTITION here'
    /*!50100 PARTITION BY HASH (id) PARTITIONS 2 */";

    #[test]
    fn every_object_is_found_with_its_columns() {
        let schema = parse(&Name::new("shop", "t"), CREATE_TABLE, false);
        let found = schema.objects.iter().map(|object| {
            format!("{} [{}] {}", object.label(), object.columns.join(","), object.text)
        });
        assert_eq!(
            Vec::from_iter(found),
            [
                "NOT NULL of column id [id] ",
                "default of column id [id] AUTO_INCREMENT",
                "default of column a`b [a`b] 'id, ('",
                "comment of column a`b [a`b] it's\\a\nKEY",
                "options of column a`b [a`b] INVISIBLE",
                "NOT NULL of column twice [twice] ",
                "generation expression of column twice [twice,id] ((`id` * 2))",
                "ON UPDATE of column at [at] CURRENT_TIMESTAMP",
                "index PRIMARY [id] (`id`)",
                "index u [a`b,id,twice] (`a``b`(3) DESC,((`id` + `twice`))) COMMENT '`at`'",
                "index words [a`b] (`a``b`)",
                "foreign key f [twice,id] (`twice`, `id`)",
                "check c [id] ((`id` > 0))",
                "constraint off [] ",
                "comment [] no PARTITION here",
                "partitioning [id] PARTITION BY HASH (id) PARTITIONS 2",
            ]
        );
        let (_, key) = schema.foreign_keys().next().unwrap();
        assert_eq!(key.parent, Name::new("other", "p"));
        assert_eq!(
            [key.on_delete.as_deref(), key.on_update.as_deref()],
            [Some("SET NULL"), Some("CASCADE")]
        );
        let (_, unique) = schema.indexes().nth(1).unwrap();
        assert_eq!(
            unique.parts[0],
            IndexPart { column: Some("a`b".into()), prefix: Some(3), is_descending: true }
        );
        assert_eq!(unique.parts[1].column, None);
    }

    #[test]
    fn fuzzed_definitions() {
        crate::fuzz::text(&[CREATE_TABLE], |text| {
            let [mysql, mariadb] = [false, true].map(|is_mariadb| {
                let schema = parse(&Name::new("shop", "t"), text, is_mariadb);
                schema.renamed(&|column| Some(format!("{column}`2"))).objects
            });
            !mysql.is_empty() && !mariadb.is_empty()
        });
    }
}

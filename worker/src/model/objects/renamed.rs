//! Gives a table's objects the column names that the target has.

use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::tokenizer::{Token, Tokenizer};

use super::object::{Detail, Flavor, SchemaObject, TableSchema};

const TYPE_WORDS: [&str; 6] = ["bit", "character", "double", "time", "with", "without"];

impl TableSchema {
    /// `new_name` returns a column's name on the target, if that is another. The columns that a foreign key
    /// refers to keep their names.
    pub fn renamed(&self, new_name: &impl Fn(&str) -> Option<String>) -> Self {
        let rename = |name: &String| new_name(name).unwrap_or_else(|| name.clone());
        let mut schema = self.clone();
        schema.meanings =
            self.meanings.iter().map(|(name, meaning)| (rename(name), meaning.clone())).collect();
        for object in &mut schema.objects {
            if object.is_attribute() && object.name == object.columns[0] {
                object.name = rename(&object.name);
            }
            if let Detail::Index(index) = &mut object.detail {
                for part in &mut index.parts {
                    part.column = part.column.as_ref().map(rename);
                }
            }
            if object.detail != Detail::Comment
                && object.columns.iter().any(|name| new_name(name).is_some())
            {
                object.text = renamed_text(self.flavor, object, new_name);
            }
            object.columns = object.columns.iter().map(rename).collect();
        }
        schema
    }
}

/// The text is as a catalog prints it, in which a name has the letter case that its column has.
fn renamed_text(
    flavor: Flavor,
    object: &SchemaObject,
    new_name: impl Fn(&str) -> Option<String>,
) -> String {
    let (dialect, quote): (&dyn Dialect, _) = match flavor {
        Flavor::Postgres => (&PostgreSqlDialect {}, "\""),
        Flavor::Mysql | Flavor::Mariadb => (&MySqlDialect {}, "`"),
    };
    let Ok(tokens) = Tokenizer::new(dialect, &object.text).with_unescape(false).tokenize() else {
        return object.text.clone();
    };
    let mut text = String::new();
    for (index, token) in tokens.iter().enumerate() {
        let name = match token {
            Token::Word(word) if names_a_column(flavor, &tokens, index) => new_name(&word.value),
            _ => None,
        };
        text += &match name {
            Some(name) => format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2))),
            None => token.to_string(),
        };
    }
    text
}

/// A function, a type or an index may have the same name as a column.
fn names_a_column(flavor: Flavor, tokens: &[Token], index: usize) -> bool {
    let is_quoted = matches!(&tokens[index], Token::Word(word) if word.quote_style.is_some());
    // Such as the last words of `time with time zone`, `character varying` or `double precision`.
    let continues_type = matches!(&tokens[..index], [.., Token::Word(before), Token::Whitespace(_)]
        if before.quote_style.is_none() && TYPE_WORDS.contains(&before.value.as_str()));
    if continues_type && !is_quoted {
        return false;
    }
    match (tokens[..index].last(), &tokens[index + 1..]) {
        (Some(Token::DoubleColon | Token::Period), _)
        | (_, [Token::Whitespace(_), Token::LParen, ..]) => false,
        // MySQL quotes every column, and a parenthesis after one has the length of an index's prefix.
        _ if flavor != Flavor::Postgres => is_quoted,
        (_, following) => following.first() != Some(&Token::LParen),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_of_a_types_name_is_no_column() {
        let text = r#"("time" > '2020-01-01'::timestamp with time zone AND zone <> ''::character varying)"#;
        let object = SchemaObject::new("rule", Detail::Check { is_valid: true }, text);
        let new_name =
            |name: &str| ["time", "zone", "varying"].contains(&name).then(|| name.to_uppercase());
        assert_eq!(
            renamed_text(Flavor::Postgres, &object, new_name),
            r#"("TIME" > '2020-01-01'::timestamp with time zone AND "ZONE" <> ''::character varying)"#
        );
    }
}

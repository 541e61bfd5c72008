//! Splits SQL that PostgreSQL has printed into tokens.

use std::fmt;

use crate::postgres::sql::{identifier, join};

const OPERATOR_CHARS: &str = "+-*/<>=~!@#%^&|`?";

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// An identifier with its qualifiers. Each part is as it was printed, with any quotes.
    Name(Vec<String>),
    /// A keyword, an operator, a literal or punctuation.
    Other(String),
}

impl Token {
    pub fn name(parts: &[&str]) -> Self {
        Self::Name(parts.iter().map(|part| identifier(part)).collect())
    }

    /// The parts of a name, without their quotes.
    pub fn parts(&self) -> Option<Vec<String>> {
        let Self::Name(parts) = self else { return None };
        let unquote =
            |part: &String| match part.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                Some(quoted) => quoted.replace("\"\"", "\""),
                None => part.clone(),
            };
        Some(parts.iter().map(unquote).collect())
    }

    pub fn is(&self, text: &str) -> bool {
        matches!(self, Self::Other(own) if own == text)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(parts) => f.write_str(&join(parts.iter().cloned(), ".")),
            Self::Other(text) => f.write_str(text),
        }
    }
}

pub fn lex(sql: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut rest = sql.trim_start();
    while let Some(first) = rest.chars().next() {
        if starts_identifier(rest) {
            tokens.push(Token::Name(take_name(&mut rest)));
        } else {
            let length = match first {
                '\'' => quoted_length(rest, '\''),
                '0'..='9' => number_length(rest),
                'A'..='Z' => length_while(rest, is_word_char),
                ':' if rest.starts_with("::") => 2,
                _ if is_operator_char(first) => length_while(rest, is_operator_char),
                _ => first.len_utf8(),
            };
            tokens.push(Token::Other(take(&mut rest, length)));
        }
        rest = rest.trim_start();
    }
    tokens
}

/// An identifier that has a capital is always quoted.
fn starts_identifier(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_lowercase() || first == '_' || first == '"')
}

fn take_name(rest: &mut &str) -> Vec<String> {
    let mut parts = Vec::new();
    loop {
        let length = match rest.chars().next() {
            Some('"') => quoted_length(rest, '"'),
            Some('*') => 1,
            _ => length_while(rest, is_word_char),
        };
        parts.push(take(rest, length));
        match rest.strip_prefix('.') {
            Some(next) if starts_identifier(next) || is_whole_row(next) => *rest = next,
            _ => return parts,
        }
    }
}

/// Tells `alias.*` from `OPERATOR(schema.*=)`.
fn is_whole_row(text: &str) -> bool {
    text.strip_prefix('*').is_some_and(|rest| !rest.starts_with(is_operator_char))
}

fn take(rest: &mut &str, length: usize) -> String {
    let (taken, others) = rest.split_at(length);
    *rest = others;
    taken.into()
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut length = 0;
    // A doubled quote reads like two quoted texts in a row.
    while text[length..].starts_with(quote) {
        length = text[length + 1..].find(quote).map_or(text.len(), |end| length + end + 2);
    }
    length
}

fn number_length(text: &str) -> usize {
    let length = length_while(text, |c| c.is_ascii_digit() || c == '.');
    match text[length..].strip_prefix("e+").or(text[length..].strip_prefix("e-")) {
        Some(exponent) => length + 2 + length_while(exponent, |c| c.is_ascii_digit()),
        None => length,
    }
}

fn length_while(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$'
}

fn is_operator_char(c: char) -> bool {
    OPERATOR_CHARS.contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_one_token_whatever_it_contains() {
        let tokens = lex(r#"("a.""b".c ->> 'it''s (FROM'::text) AS "é", t.*, 1.5"#);
        let texts = Vec::from_iter(tokens.iter().map(Token::to_string));
        let expected = [
            "(",
            r#""a.""b".c"#,
            "->>",
            "'it''s (FROM'",
            "::",
            "text",
            ")",
            "AS",
            "\"é\"",
            ",",
            "t.*",
            ",",
            "1.5",
        ];
        assert_eq!(texts, expected);
        assert_eq!(tokens[1].parts().unwrap(), ["a.\"b", "c"]);
    }
}

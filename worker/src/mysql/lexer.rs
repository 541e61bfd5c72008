//! Splits a statement into the same tokens as the server does.
//!
//! A general SQL tokenizer differs in ways that can hide a table's name. It reads `2024events` as a
//! number and a word, and knows neither the session's `sql_mode` nor which comments the server executes.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A keyword, a bare name or a number.
    Word(String),
    /// The content of backticks, or of double quotes, which mark a name under ANSI_QUOTES.
    Quoted(String),
    /// A string in single quotes. Its content is left out if it has a backslash, whose meaning varies.
    Text(Option<String>),
    Symbol(char),
}

/// The settings that change how the server splits a statement.
#[derive(Clone, Copy, Default)]
pub struct Syntax {
    pub is_mariadb: bool,
    pub ansi_quotes: bool,
    pub no_backslash_escapes: bool,
}

impl Token {
    pub fn is_keyword(&self, keywords: &[&str]) -> bool {
        matches!(self, Self::Word(word) if keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword)))
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Word(name) | Self::Quoted(name) => Some(name),
            Self::Text(_) | Self::Symbol(_) => None,
        }
    }
}

/// Returns the tokens without white space and comments, or `None` if a quote or a comment is not closed.
pub fn tokens(sql: &str, syntax: Syntax) -> Option<Vec<Token>> {
    Some(spanned(sql, syntax)?.into_iter().map(|(token, _)| token).collect())
}

/// Like [`tokens`], but also returns each token's byte range in `sql`.
pub fn spanned(sql: &str, syntax: Syntax) -> Option<Vec<(Token, Range<usize>)>> {
    let mut tokens = Vec::new();
    let mut rest = sql;
    let mut is_in_executed_comment = false;
    while let Some(first) = rest.chars().next() {
        if matches!(first, ' ' | '\t'..='\r') {
            rest = &rest[1..];
        } else if starts_line_comment(rest) {
            rest = rest.split_once('\n').map_or("", |(_, next_line)| next_line);
        } else if let Some(inside) = strip_executed_comment_start(rest, syntax) {
            // The version needs no check: the server logs a comment that it skipped as an ordinary one.
            is_in_executed_comment = true;
            rest = without_version(inside);
        } else if let Some(inside) = rest.strip_prefix("/*") {
            rest = inside.split_once("*/")?.1;
        } else if is_in_executed_comment && rest.starts_with("*/") {
            is_in_executed_comment = false;
            rest = &rest[2..];
        } else {
            let start = sql.len() - rest.len();
            let (token, following) = first_token(rest, syntax)?;
            rest = following;
            tokens.push((token, start..sql.len() - rest.len()));
        }
    }
    Some(tokens)
}

/// Returns the token that `text` starts with, and the text after that token.
fn first_token(text: &str, syntax: Syntax) -> Option<(Token, &str)> {
    let first = text.chars().next()?;
    let after_first = &text[first.len_utf8()..];
    if matches!(first, '`' | '"' | '\'') {
        let is_string = first == '\'' || (first == '"' && !syntax.ansi_quotes);
        let has_escapes = is_string && !syntax.no_backslash_escapes;
        let (content, following) = unquote(after_first, first, has_escapes)?;
        let is_plain = !text[..text.len() - following.len()].contains('\\');
        let token = if first == '\'' {
            Token::Text(is_plain.then_some(content))
        } else {
            Token::Quoted(content)
        };
        Some((token, following))
    } else if is_word_part(first) {
        let end = text.find(|c| !is_word_part(c)).unwrap_or(text.len());
        Some((Token::Word(text[..end].into()), &text[end..]))
    } else {
        Some((Token::Symbol(first), after_first))
    }
}

/// Both servers execute the content of `/*! ... */`, and MariaDB also executes `/*M! ... */`.
fn strip_executed_comment_start(text: &str, syntax: Syntax) -> Option<&str> {
    if syntax.is_mariadb && text.starts_with("/*M!") {
        return text.strip_prefix("/*M!");
    }
    text.strip_prefix("/*!")
}

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii()
}

/// Two dashes start a comment only before white space, so `1--1` is a subtraction.
fn starts_line_comment(text: &str) -> bool {
    let ends_dashes =
        |after: &str| after.chars().next().is_none_or(|c| c == ' ' || c.is_ascii_control());
    text.starts_with('#') || text.strip_prefix("--").is_some_and(ends_dashes)
}

/// Skips the server version, of five or six digits, that an executed comment may start with.
fn without_version(text: &str) -> &str {
    match text.bytes().take_while(u8::is_ascii_digit).count() {
        ..=4 => text,
        6 => &text[6..],
        _ => &text[5..],
    }
}

/// Returns the text up to the closing quote, and the text after that quote.
fn unquote(text: &str, quote: char, has_escapes: bool) -> Option<(String, &str)> {
    let mut content = String::new();
    let mut chars = text.chars();
    loop {
        let next = chars.next()?;
        let is_escape = next == '\\' && has_escapes;
        let is_doubled_quote = next == quote && chars.as_str().starts_with(quote);
        if is_escape || is_doubled_quote {
            content.push(chars.next()?);
        } else if next == quote {
            return Some((content, chars.as_str()));
        } else {
            content.push(next);
        }
    }
}

/// Restricts `test` to tokens outside brackets. The result must be called on every token, in order.
pub fn outside_brackets(test: impl Fn(&Token) -> bool) -> impl FnMut(&Token) -> bool {
    let mut depth = 0;
    move |token| {
        match token {
            Token::Symbol('(') => depth += 1,
            Token::Symbol(')') => depth -= 1,
            _ => {}
        }
        depth == 0 && test(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_end_where_the_server_ends_them() {
        let plain = Syntax::default();
        for (sql, syntax, names) in [
            ("2024events d.1e3 0x1g $a a$b é世 a@b", plain, "2024events|d|1e3|0x1g|$a|a$b|é世|a|b"),
            ("a--b -- c\nd#e\nf/* g */h/*+ i */", plain, "a|b|d|f|h"),
            ("/*!50100a*/ /*!2024b */ /*M!100100 c */", plain, "a|2024b"),
            ("/*M!100100c*/", Syntax { is_mariadb: true, ..plain }, "c"),
            (r"`a``b\` 'x\'y''z' c", plain, r"a`b\|c"),
            (r"'x\' a 'y'", Syntax { no_backslash_escapes: true, ..plain }, "a"),
            (r#""a\" b"#, Syntax { ansi_quotes: true, ..plain }, r"a\|b"),
        ] {
            let tokens = tokens(sql, syntax).unwrap();
            assert_eq!(Vec::from_iter(tokens.iter().filter_map(Token::name)).join("|"), names);
        }
        assert_eq!(["'a", "`a", "/* a"].map(|sql| tokens(sql, plain)), [None, None, None]);
    }
}

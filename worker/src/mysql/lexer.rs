//! Cuts a statement into tokens where the server does.
//!
//! A general SQL tokenizer differs in ways that hide a table's name: it reads `2024events` as a number
//! and a word, and knows neither the session's `sql_mode` nor which comments the server executes.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A keyword, a bare name or a number.
    Word(String),
    /// In backticks, or in the double quotes that mark a name under ANSI_QUOTES.
    Quoted(String),
    /// In single quotes.
    Text,
    Symbol(char),
}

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
            Self::Text | Self::Symbol(_) => None,
        }
    }
}

/// Without white space and comments. `None` if a quote or a comment is not closed.
pub fn tokens(sql: &str, syntax: Syntax) -> Option<Vec<Token>> {
    Some(spanned(sql, syntax)?.into_iter().map(|(token, _)| token).collect())
}

/// Each token with its place in the text.
pub fn spanned(sql: &str, syntax: Syntax) -> Option<Vec<(Token, Range<usize>)>> {
    let (mut tokens, mut rest, mut is_in_executed_comment) = (Vec::new(), sql, false);
    while let Some(first) = rest.chars().next() {
        let (start, after) = (sql.len() - rest.len(), &rest[first.len_utf8()..]);
        let executed =
            rest.strip_prefix("/*!").or(rest.strip_prefix("/*M!").filter(|_| syntax.is_mariadb));
        let (token, following) = match first {
            ' ' | '\t'..='\r' => (None, after),
            _ if starts_line_comment(rest) => {
                (None, rest.split_once('\n').map_or("", |(_, next)| next))
            }
            // The server logs one that it skipped as an ordinary comment.
            '/' if let Some(inside) = executed => {
                is_in_executed_comment = true;
                (None, without_version(inside))
            }
            '/' if after.starts_with('*') => (None, after[1..].split_once("*/")?.1),
            '*' if is_in_executed_comment && after.starts_with('/') => {
                is_in_executed_comment = false;
                (None, &after[1..])
            }
            '`' | '"' | '\'' => {
                let is_text = first == '\'' || first == '"' && !syntax.ansi_quotes;
                let (text, following) =
                    unquote(after, first, is_text && !syntax.no_backslash_escapes)?;
                (Some(if first == '\'' { Token::Text } else { Token::Quoted(text) }), following)
            }
            _ if is_word_part(first) => {
                let (word, following) =
                    rest.split_at(rest.find(|c| !is_word_part(c)).unwrap_or(rest.len()));
                (Some(Token::Word(word.into())), following)
            }
            _ => (Some(Token::Symbol(first)), after),
        };
        rest = following;
        tokens.extend(token.map(|token| (token, start..sql.len() - rest.len())));
    }
    Some(tokens)
}

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii()
}

/// Two dashes need white space after them, so that `1--1` is a sum.
fn starts_line_comment(text: &str) -> bool {
    let ends_dashes =
        |after: &str| after.chars().next().is_none_or(|c| c == ' ' || c.is_ascii_control());
    text.starts_with('#') || text.strip_prefix("--").is_some_and(ends_dashes)
}

/// A version has five or six digits.
fn without_version(text: &str) -> &str {
    match text.bytes().take_while(u8::is_ascii_digit).count() {
        ..=4 => text,
        6 => &text[6..],
        _ => &text[5..],
    }
}

/// The text up to the closing quote, and what follows that.
fn unquote(text: &str, quote: char, has_escapes: bool) -> Option<(String, &str)> {
    let (mut inside, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            '\\' if has_escapes => inside.push(chars.next()?),
            c if c != quote => inside.push(c),
            _ if chars.as_str().starts_with(quote) => inside.push(chars.next()?),
            _ => return Some((inside, chars.as_str())),
        }
    }
}

/// A test for each token in turn, which holds only outside brackets.
pub fn outside_brackets(test: impl Fn(&Token) -> bool) -> impl FnMut(&Token) -> bool {
    let mut depth = 0;
    move |token| {
        depth += i32::from(*token == Token::Symbol('(')) - i32::from(*token == Token::Symbol(')'));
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

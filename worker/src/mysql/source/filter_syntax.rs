//! Checks a filter's text without the server, and finds the columns that the filter reads.

use std::collections::BTreeSet;

use penstock_crds::Reason;
use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::Token;

use super::functions::DETERMINISTIC;
use crate::model::filter_text::{self, refuse};
use crate::model::{Result, SourceTable};
use crate::mysql::lexer::{self, Syntax};

const SUBQUERY_WORDS: &[&str] = &["select", "table", "values", "for"];
const SESSION_WORDS: &[&str] = &[
    "current_date",
    "current_role",
    "current_time",
    "current_timestamp",
    "current_user",
    "localtime",
    "localtimestamp",
    "utc_date",
    "utc_time",
    "utc_timestamp",
];

/// Rejects a filter whose result could depend on more than the row, and returns the filter's columns.
pub fn scan(text: &str, table: &SourceTable, sql_mode: &str) -> Result<Vec<String>> {
    let invalid = |detail: &str| refuse(Reason::InvalidFilter, &table.name, detail);
    let tokens = filter_text::tokens(&MySqlDialect {}, &table.name, text)?;
    // The tokenizer treats the content of an executable comment as code, so it has not refused one.
    if text.contains("/*!") {
        return Err(invalid("the filter contains a comment"));
    }
    for (index, token) in tokens.iter().enumerate() {
        if let Some(mode) = mode_that_changes(token, text)
            && sql_mode.contains(mode)
        {
            let detail = format!(
                "the source's sql_mode has {mode}, which gives {token} another meaning than it has in a filter"
            );
            return Err(invalid(&detail)
                .fix("Use backticks for names, single quotes without backslashes for text, and CONCAT or OR in place of ||."));
        }
        if matches!(token, Token::Placeholder(_)) {
            return Err(invalid("the filter contains a parameter placeholder"));
        }
        if let Some(detail) = instability(&tokens, index) {
            return Err(refuse(Reason::UnstableFilter, &table.name, detail));
        }
    }
    Ok(named_columns(text, table))
}

/// Says why the token at `index` makes the filter depend on more than the row, if it does.
fn instability(tokens: &[Token], index: usize) -> Option<String> {
    let token = &tokens[index];
    let following = &tokens[index + 1..];
    let is_qualified = index > 0 && tokens[index - 1] == Token::Period;
    if token.to_string().starts_with('@') {
        return Some("the filter reads a variable".into());
    }
    if !is_qualified && is_keyword(token, SUBQUERY_WORDS) && !is_substring_length(&tokens[..=index])
    {
        return Some("the filter has a subquery, or reads a sequence".into());
    }
    // Without an argument, UNIX_TIMESTAMP() returns the current time.
    let reads_clock =
        is_keyword(token, &["unix_timestamp"]) && following.get(1) == Some(&Token::RParen);
    if reads_clock || (!is_qualified && is_keyword(token, SESSION_WORDS)) {
        return Some(format!("{token} depends on the time or on the session"));
    }
    if let (Token::Word(function), Some(Token::LParen)) = (token, following.first()) {
        let deterministic = Vec::from_iter(DETERMINISTIC.split_whitespace());
        if is_qualified || !is_keyword(token, &deterministic) {
            return Some(format!(
                "{}() is not known to depend only on its arguments",
                function.value
            ));
        }
    }
    None
}

/// Returns every column whose name is a word of the filter. A false match only costs an extra value.
fn named_columns(text: &str, table: &SourceTable) -> Vec<String> {
    let mut columns = BTreeSet::new();
    for (token, span) in lexer::spanned(text, Syntax::default()).unwrap_or_default() {
        // In a filter, double quotes enclose a string and never a name.
        if text[span].starts_with('"') {
            continue;
        }
        if let Some(word) = token.name() {
            let names = table.columns.iter().map(|column| &column.name);
            columns.extend(names.filter(|name| name.to_lowercase() == word.to_lowercase()));
        }
    }
    columns.into_iter().cloned().collect()
}

/// The worker's sessions use the default syntax. This returns the `sql_mode` under which the token
/// would mean something else to the user.
fn mode_that_changes(token: &Token, text: &str) -> Option<&'static str> {
    match token {
        Token::DoubleQuotedString(_) => Some("ANSI_QUOTES"),
        Token::StringConcat => Some("PIPES_AS_CONCAT"),
        Token::SingleQuotedString(_) if text.contains('\\') => Some("NO_BACKSLASH_ESCAPES"),
        _ => None,
    }
}

/// Whether the last token is the FOR of `SUBSTRING(a FROM b FOR c)`, and not of `NEXT VALUE FOR`.
fn is_substring_length(tokens: &[Token]) -> bool {
    matches!(tokens, [.., before, last] if is_keyword(last, &["for"]) && !is_keyword(before, &["value"]))
}

fn is_keyword(token: &Token, keywords: &[&str]) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none()
        && keywords.iter().any(|keyword| word.value.eq_ignore_ascii_case(keyword)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_filters() {
        let table = SourceTable::default();
        let samples = [
            "`a` = _utf8mb4'x\\'' AND substring(b FROM 1 FOR 2) IN (\"y\", 0x1f, b'1')",
            "t.a ->> '$.k' <=> 1e3",
        ];
        crate::fuzz::text(&samples, |text| scan(text, &table, "").is_ok());
    }
}

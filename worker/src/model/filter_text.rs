//! The checks on a row filter's SQL text that are the same for every database.
//!
//! The text is only tokenized, never parsed. A parser could group operators differently from the
//! server, so the server gets the text exactly as the user wrote it.

use std::cell::RefCell;
use std::collections::HashMap;

use penstock_crds::{Problem, Reason};
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use super::{Column, Filter, Name, Result, SourceTable};

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 64;

/// Caches the filters that passed validation, so that each catalog poll does not validate them again.
/// The key is the table and the filter's text.
#[derive(Default)]
pub struct ValidatedFilters(RefCell<HashMap<(Name, String), ValidFilter>>);

struct ValidFilter {
    filter: Filter,
    /// The table's columns when the filter passed. If they change, the filter is validated again.
    columns: Vec<Column>,
}

impl ValidatedFilters {
    /// Returns the cached filter, or runs `validate` and caches its result.
    pub async fn get_or(
        &self,
        table: &SourceTable,
        text: &str,
        validate: impl Future<Output = Result<Filter>>,
    ) -> Result<Filter> {
        let key = (table.name.clone(), text.to_owned());
        if let Some(cached) = self.0.borrow().get(&key)
            && cached.columns == table.columns
        {
            return Ok(cached.filter.clone());
        }
        let filter = validate.await?;
        let entry = ValidFilter { filter: filter.clone(), columns: table.columns.clone() };
        self.0.borrow_mut().insert(key, entry);
        Ok(filter)
    }
}

/// Builds a problem about the row filter of `table`.
pub fn refuse(reason: Reason, table: &Name, detail: impl std::fmt::Display) -> Problem {
    reason.at(format!("filter of {table}"), detail)
}

/// Returns the filter's tokens without white space. It fails if the text could be more than one
/// expression, or could affect the SQL that the filter is inserted into.
pub fn tokens(dialect: &dyn Dialect, table: &Name, text: &str) -> Result<Vec<Token>> {
    tokenize(dialect, "the filter", text)
        .map_err(|detail| refuse(Reason::InvalidFilter, table, detail))
}

/// Like [`tokens`], for any expression. `what` names it in the error.
pub fn tokenize(
    dialect: &dyn Dialect,
    what: &str,
    text: &str,
) -> std::result::Result<Vec<Token>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("{what} is longer than {MAX_BYTES} bytes"));
    }
    if text.contains('\0') {
        return Err(format!("{what} contains a NUL character"));
    }
    let mut tokens = Tokenizer::new(dialect, text).tokenize().map_err(|error| error.to_string())?;
    let mut depth = 0;
    for token in &tokens {
        match token {
            Token::Whitespace(
                Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_),
            ) => return Err(format!("{what} contains a comment, which is not allowed")),
            Token::SemiColon => {
                return Err(format!("{what} contains a semicolon, which is not allowed"));
            }
            Token::Placeholder(name) if name.starts_with('$') => {
                return Err(format!("{what} contains a $ parameter, which is not allowed"));
            }
            Token::LParen | Token::LBracket => {
                if depth == MAX_DEPTH {
                    return Err(format!("{what} nests deeper than {MAX_DEPTH} levels"));
                }
                depth += 1;
            }
            Token::RParen | Token::RBracket => {
                if depth == 0 {
                    return Err(format!("{what} closes a parenthesis or bracket that is not open"));
                }
                depth -= 1;
            }
            _ => {}
        }
    }
    if depth > 0 {
        return Err(format!("{what} leaves a parenthesis or bracket open"));
    }
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    if tokens.is_empty() {
        return Err(format!("{what} is empty"));
    }
    Ok(tokens)
}

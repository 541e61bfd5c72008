//! What every dialect asks of a filter's text. It is only ever tokenized: a parser would group
//! operators unlike the server, so the server gets the text as it was written.

use std::cell::RefCell;
use std::collections::HashMap;

use penstock_crds::{Problem, Reason};
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use super::{Column, Filter, Name, Result, SourceTable};

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 64;

/// The filters that have passed, so that a catalog poll does not ask again.
#[derive(Default)]
pub struct Vetted(RefCell<HashMap<(Name, String), Passed>>);

/// A filter, and the columns that its table had when it passed.
type Passed = (Vec<Column>, Filter);

impl Vetted {
    pub async fn get_or(
        &self,
        table: &SourceTable,
        text: &str,
        vet: impl Future<Output = Result<Filter>>,
    ) -> Result<Filter> {
        let key = (table.name.clone(), text.to_owned());
        if let Some((_, filter)) =
            self.0.borrow().get(&key).filter(|(then, _)| *then == table.columns)
        {
            return Ok(filter.clone());
        }
        let filter = vet.await?;
        self.0.borrow_mut().insert(key, (table.columns.clone(), filter.clone()));
        Ok(filter)
    }
}

pub fn refuse(reason: Reason, table: &Name, detail: impl std::fmt::Display) -> Problem {
    reason.at(format!("filter of {table}"), detail)
}

/// The tokens of exactly one expression, without the white space.
pub fn tokens(dialect: &dyn Dialect, table: &Name, text: &str) -> Result<Vec<Token>> {
    tokenize(dialect, text).map_err(|detail| refuse(Reason::InvalidFilter, table, detail))
}

fn tokenize(dialect: &dyn Dialect, text: &str) -> std::result::Result<Vec<Token>, String> {
    if text.len() > MAX_BYTES || text.contains('\0') {
        return Err(format!("it is longer than {MAX_BYTES} bytes, or holds a NUL character"));
    }
    let mut tokens = Tokenizer::new(dialect, text).tokenize().map_err(|error| error.to_string())?;
    let mut depth = 0;
    for token in &tokens {
        match token {
            Token::Whitespace(
                Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_),
            ) => return Err("it has a comment".into()),
            Token::SemiColon => return Err("it has a semicolon".into()),
            Token::Placeholder(name) if name.starts_with('$') => {
                return Err("it has a parameter".into());
            }
            Token::LParen | Token::LBracket if depth == MAX_DEPTH => {
                return Err(format!("it nests deeper than {MAX_DEPTH} levels"));
            }
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => {
                depth = depth.checked_sub(1).ok_or("it closes a bracket that is not open")?
            }
            _ => {}
        }
    }
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    match (depth, tokens.is_empty()) {
        (0, false) => Ok(tokens),
        (0, true) => Err("it is empty".into()),
        _ => Err("it leaves a bracket open".into()),
    }
}

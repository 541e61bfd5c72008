//! Scans a row filter's text for the columns, functions, operators and strings that it mentions, and
//! refuses what the text alone shows to depend on more than the row.

use std::collections::BTreeSet;

use penstock_crds::Reason;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::Token;

use crate::model::filter_text::{self, refuse};
use crate::model::{Name, Result};

const SUBQUERY_WORDS: &[&str] = &["select", "table"];
const SESSION_WORDS: &[&str] = &[
    "current_catalog",
    "current_date",
    "current_role",
    "current_schema",
    "current_time",
    "current_timestamp",
    "current_user",
    "localtime",
    "localtimestamp",
    "session_user",
    "system_user",
    "user",
];

#[derive(Debug, Default, PartialEq)]
pub struct Mentions {
    /// Every word that could be a column. A false match only makes each row carry one more value.
    pub columns: BTreeSet<String>,
    pub functions: Vec<String>,
    pub operators: Vec<String>,
    pub strings: Vec<String>,
}

pub fn scan(text: &str, table: &Name, is_column: impl Fn(&str) -> bool) -> Result<Mentions> {
    let tokens = filter_text::tokens(&PostgreSqlDialect {}, table, text)?;
    let mut mentions = Mentions::default();
    for (index, token) in tokens.iter().enumerate() {
        let Some((word, quoted)) = word(token) else {
            match token {
                Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => {
                    mentions.strings.push(text.clone())
                }
                Token::DollarQuotedString(text) => mentions.strings.push(text.value.clone()),
                other => mentions.operators.push(other.to_string()),
            }
            continue;
        };
        let next = tokens.get(index + 1);
        let is_field = index > 0 && tokens[index - 1] == Token::Period;
        let is_keyword = |words: &[&str]| !quoted && !is_field && words.contains(&word.as_str());
        if is_keyword(SUBQUERY_WORDS) {
            return Err(refuse(Reason::UnstableFilter, table, "the filter has a subquery"));
        } else if is_keyword(SESSION_WORDS) {
            return Err(refuse(
                Reason::UnstableFilter,
                table,
                format!("{word} depends on the current time or the session"),
            ));
        } else if next == Some(&Token::LParen) {
            mentions.functions.push(word);
        } else if word == table.name
            && !is_field
            && (next == Some(&Token::Period) || !is_column(&word))
        {
            // The table's name is allowed only as the qualifier of one of its columns.
            let field = match next {
                Some(Token::Period) => tokens.get(index + 2).and_then(self::word),
                _ => None,
            };
            if !field.is_some_and(|(field, _)| is_column(&field)) {
                let problem =
                    refuse(Reason::InvalidFilter, table, "the filter refers to the whole row");
                return Err(problem.fix("Name each column that the filter needs."));
            }
        } else if is_column(&word) {
            mentions.columns.insert(word);
        }
    }
    Ok(mentions)
}

/// Returns a word as the server reads it, folded to lower case unless quoted, and whether it was quoted.
fn word(token: &Token) -> Option<(String, bool)> {
    match token {
        Token::Word(word) if word.quote_style.is_some() => Some((word.value.clone(), true)),
        Token::Word(word) => Some((word.value.to_ascii_lowercase(), false)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(text: &str) -> Result<Mentions> {
        super::scan(text, &Name::new("public", "orders"), |name| {
            ["region", "Total", "user"].contains(&name)
        })
    }

    #[test]
    fn finds_columns_and_functions_as_the_server_reads_names() {
        let mentions =
            scan(r#"LOWER(orders.Region) = 'a; -- (select' AND "Total" > 0 AND "user" <> E'\')'"#)
                .unwrap();
        assert_eq!(Vec::from_iter(mentions.columns), ["Total", "region", "user"]);
        assert_eq!(mentions.functions, ["lower"]);
    }

    #[test]
    fn refuses_anything_but_one_expression() {
        let deep = format!("{}1{}", "(".repeat(65), ")".repeat(65));
        let long = "1 + ".repeat(20_000);
        for text in [
            "",
            "true; true",
            "true -- x",
            "/**/true",
            "true) OR (true",
            "(true",
            "region = $1",
            "'",
            "orders IS NULL",
            "f(orders.*)",
            "orders.to_json",
            &deep,
            &long,
        ] {
            assert_eq!(scan(text).unwrap_err().reason, Reason::InvalidFilter, "{text:.40}");
        }
    }

    #[test]
    fn refuses_what_depends_on_more_than_the_row() {
        for text in [
            "region IN (SELECT 1)",
            "EXISTS (TABLE x)",
            "d > CURRENT_DATE",
            "region = user",
            "localtime(0) > t",
        ] {
            assert_eq!(scan(text).unwrap_err().reason, Reason::UnstableFilter, "{text}");
        }
    }

    #[test]
    fn fuzzed_filters() {
        let samples = [
            "t.a = E'x\\n' AND (lower(\"B\") <> ALL (ARRAY[$q$y$q$, U&'\\0061']))",
            "a::numeric(5, 2) BETWEEN 1e3 AND .5 OR a ->> 'k' ~* x'1f'",
        ];
        crate::fuzz::text(&samples, |text| scan(text).is_ok());
    }
}

//! What can be told about a filter from its text.

use std::collections::BTreeSet;

use penstock_crds::Reason;
use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::Token;

use crate::model::condition::{self, refuse};
use crate::model::{Result, SourceTable};
use crate::mysql::lexer::{self, Syntax};

/// The catalog does not say which functions depend on their arguments alone, so these are the ones
/// that do, in both servers, after the operators and type names that a bracket can follow.
pub const STABLE: &str = "
    and or xor not in is between like rlike regexp escape case when then else div mod of interval row binary char
    nchar decimal datetime time float double varchar
    abs acos adddate addtime ascii asin atan atan2 bin bin_to_uuid bit_count bit_length cast ceil ceiling char_length
    character_length coalesce concat concat_ws conv convert cos cot crc32 date date_add date_format date_sub datediff
    day dayname dayofmonth dayofweek dayofyear degrees elt exp export_set extract field find_in_set floor format
    from_base64 from_days from_unixtime greatest hex hour if ifnull inet6_aton inet6_ntoa inet_aton inet_ntoa insert
    instr is_ipv4 is_ipv6 is_uuid isnull json_array json_contains json_contains_path json_depth json_exists
    json_extract json_keys json_length json_object json_overlaps json_query json_quote json_search json_type
    json_unquote json_valid json_value last_day lcase least left length ln locate log log10 log2 lower lpad ltrim
    make_set makedate maketime mbrcontains mbrintersects mbrwithin md5 microsecond mid minute month monthname nullif oct
    octet_length ord period_add period_diff pi point position pow power quarter quote radians regexp_instr regexp_like
    regexp_replace regexp_substr repeat replace reverse right round rpad rtrim sec_to_time second sha sha1 sha2 sign
    sin soundex space sqrt st_astext st_contains st_distance st_distance_sphere st_geomfromtext st_intersects
    st_latitude st_longitude st_srid st_within st_x st_y str_to_date strcmp subdate substr substring substring_index
    subtime tan time_format time_to_sec timediff timestamp timestampadd timestampdiff to_base64 to_days to_seconds trim
    truncate ucase unhex unix_timestamp upper uuid_to_bin week weekday weekofyear year yearweek";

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

/// Returns the columns that the filter may read. One too many costs only a cell.
pub fn scan(text: &str, table: &SourceTable, sql_mode: &str) -> Result<Vec<String>> {
    let invalid = |detail: String| refuse(Reason::InvalidFilter, &table.name, detail);
    let unstable = |detail: String| refuse(Reason::UnstableFilter, &table.name, detail);
    let tokens = condition::tokens(&MySqlDialect {}, &table.name, text)?;
    // The tokenizer reads what is in these, as a server may.
    if text.contains("/*!") {
        return Err(invalid("it has a comment".into()));
    }
    let (mut columns, stable) = (BTreeSet::new(), Vec::from_iter(STABLE.split_whitespace()));
    for (at, token) in tokens.iter().enumerate() {
        let after = &tokens[at + 1..];
        let is_field = at > 0 && tokens[at - 1] == Token::Period;
        match token {
            _ if let Some(mode) =
                changed_by(token, text).filter(|mode| sql_mode.contains(mode)) =>
            {
                return Err(invalid(format!("the server's {mode} gives {token} another meaning than it has in a filter"))
                    .fix("Use backticks for names, single quotes without backslashes for text, and CONCAT or OR."));
            }
            Token::Placeholder(_) => return Err(invalid("it has a parameter".into())),
            _ if token.to_string().starts_with('@') => {
                return Err(unstable("it reads a variable".into()));
            }
            _ if !is_field
                && is_keyword(token, SUBQUERY_WORDS)
                && !is_substring_length(&tokens[..=at]) =>
            {
                return Err(unstable("it has a subquery, or reads a sequence".into()));
            }
            _ if !is_field && is_keyword(token, SESSION_WORDS)
                || is_keyword(token, &["unix_timestamp"])
                    && after.get(1) == Some(&Token::RParen) =>
            {
                return Err(unstable(format!("{token} depends on time or the session")));
            }
            Token::Word(word)
                if after.first() == Some(&Token::LParen)
                    && (is_field || !is_keyword(token, &stable)) =>
            {
                let detail =
                    format!("{}() is not known to depend on its arguments alone", word.value);
                return Err(unstable(detail));
            }
            _ => {}
        }
    }
    for (token, span) in lexer::spanned(text, Syntax::default()).unwrap_or_default() {
        // Double quotes hold text here, never a name.
        if let Some(word) = token.name().filter(|_| !text[span].starts_with('"')) {
            let named = table.columns.iter().map(|column| &column.name);
            columns.extend(named.filter(|name| name.to_lowercase() == word.to_lowercase()));
        }
    }
    Ok(columns.into_iter().cloned().collect())
}

/// Sessions have the default syntax. This is the mode under which a token would mean something else.
fn changed_by(token: &Token, text: &str) -> Option<&'static str> {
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

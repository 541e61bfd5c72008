//! Reads a partition's `FOR VALUES` clause, so that its rows can be found without reading the others.

use penstock_crds::state::PartitionBounds;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::model::{Column, Kind};

/// `column` is at `position` in the key. Returns `None` unless every target compares the bounds as the
/// source does, which rules out hashes, a default partition and ranges of text.
pub fn parse(clause: &str, column: &Column, position: usize) -> Option<PartitionBounds> {
    let mut words = Vec::new();
    let mut values = Vec::new();
    for token in Tokenizer::new(&PostgreSqlDialect {}, clause).tokenize().ok()? {
        match token {
            Token::Number(text, _) | Token::SingleQuotedString(text) => values.push(Some(text)),
            Token::Word(word) if word.value.ends_with("VALUE") => values.push(None),
            Token::Word(word) => words.push(word.value),
            Token::LParen | Token::RParen | Token::Comma | Token::Whitespace(_) => {}
            _ => return None,
        }
    }
    let is_ordered = values.iter().flatten().all(|value| is_ordered_alike(column.kind, value));
    let is_plain_text = ["text", "varchar"].contains(&column.value_type.name.name.as_str())
        && column.collation.is_none();
    match (words.join(" ").as_str(), &values[..]) {
        ("FOR VALUES FROM TO", [from, to]) if is_ordered => {
            Some(PartitionBounds::Range { column: position, from: from.clone(), to: to.clone() })
        }
        ("FOR VALUES IN", _) if is_ordered || is_plain_text => {
            let values = values.into_iter().collect::<Option<_>>()?;
            Some(PartitionBounds::List { column: position, values })
        }
        _ => None,
    }
}

/// An infinite value, or a year that does not have four digits, exists only in PostgreSQL.
fn is_ordered_alike(kind: Kind, value: &str) -> bool {
    let has_letters = value.chars().any(char::is_alphabetic);
    match kind {
        Kind::Integer { .. } => !has_letters,
        Kind::Date | Kind::Timestamp { .. } => !has_letters && value.find('-') == Some(4),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::text_column;

    #[test]
    fn only_bounds_that_any_target_can_look_up_are_kept() {
        let text = text_column(1, "region");
        let number = Column { kind: Kind::Integer { bits: 32, signed: true }, ..text.clone() };
        let day = Column { kind: Kind::Date, ..text.clone() };
        let range = |from: Option<&str>, to: Option<&str>| {
            let [from, to] = [from, to].map(|end| end.map(String::from));
            Some(PartitionBounds::Range { column: 1, from, to })
        };
        let list = PartitionBounds::List { column: 1, values: vec!["eu".into(), "it's".into()] };
        for (clause, column, expected) in [
            ("FOR VALUES FROM ('-5') TO (10)", &number, range(Some("-5"), Some("10"))),
            ("FOR VALUES FROM (MINVALUE) TO ('2026-02-01')", &day, range(None, Some("2026-02-01"))),
            ("FOR VALUES IN ('eu', 'it''s')", &text, Some(list)),
            ("FOR VALUES FROM ('2026-02-01') TO ('infinity')", &day, None),
            ("FOR VALUES FROM ('a') TO ('n')", &text, None),
            ("FOR VALUES IN ('eu', NULL)", &text, None),
            ("FOR VALUES WITH (modulus 2, remainder 0)", &number, None),
            ("DEFAULT", &number, None),
        ] {
            assert_eq!(parse(clause, column, 1), expected, "{clause}");
        }
    }

    #[test]
    fn fuzzed_bounds() {
        let day = Column { kind: Kind::Date, ..text_column(1, "day") };
        let samples =
            ["FOR VALUES FROM (MINVALUE) TO ('2026-02-01')", "FOR VALUES IN ('2026-02-01')"];
        crate::fuzz::text(&samples, |clause| parse(clause, &day, 0).is_some());
    }
}

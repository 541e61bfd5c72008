//! Parses column types, as the catalog prints them or a spec writes them, and finds each type's [`Kind`].

use std::fmt;

use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use super::sql::{list, literal};
use crate::model::{Kind, Name, Shape, ValueType, digest};

const SPATIAL: [&str; 8] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
];

/// A column type. Display widths and ZEROFILL are dropped, so types that store the same values are equal.
#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub name: String,
    /// The numbers in the type's brackets, such as a length, or a precision and a scale.
    pub sizes: Vec<u32>,
    pub labels: Vec<String>,
    pub kind: Kind,
}

impl Type {
    /// Whether it is a TEXT or a BLOB, of which an index can have only a prefix.
    pub fn is_large(&self) -> bool {
        self.name.ends_with("text") || self.name.ends_with("blob")
    }

    /// Whether a column of this type takes only an expression as its default, and no plain constant.
    pub fn needs_bracketed_default(&self) -> bool {
        self.is_large() || self.kind == Kind::Json
    }

    /// Returns `None` unless Penstock can read and write values of the type.
    pub fn parse(declaration: &str) -> Option<Self> {
        let mut words = Vec::new();
        let mut sizes = Vec::new();
        let mut labels = Vec::new();
        for token in Tokenizer::new(&MySqlDialect {}, declaration).tokenize().ok()? {
            match token {
                Token::Word(word) => words.push(word.value.to_ascii_lowercase()),
                Token::Number(number, _) => sizes.push(number.parse().ok()?),
                Token::SingleQuotedString(label) => labels.push(label),
                Token::LParen | Token::RParen | Token::Comma => {}
                Token::Whitespace(Whitespace::Space) => {}
                // MariaDB marks compressed columns and old temporal formats with comments.
                _ => return None,
            }
        }
        let (name, attributes) = words.split_first()?;
        let name = match name.as_str() {
            "bool" | "boolean" => "tinyint",
            "integer" => "int",
            "numeric" => "decimal",
            "geomcollection" => "geometrycollection",
            name => name,
        };
        let is_known = |word: &String| ["unsigned", "zerofill", "precision"].contains(&&**word);
        let needs_labels = matches!(name, "enum" | "set");
        let has_labels = !labels.is_empty();
        if !attributes.iter().all(is_known) || has_labels != needs_labels {
            return None;
        }
        let signed = !attributes.iter().any(|word| word == "unsigned");
        let kind = kind(name, &sizes, signed)?;
        let sizes = match kind {
            Kind::Integer { .. } => Vec::new(),
            Kind::Decimal { precision, scale } => vec![precision, scale],
            Kind::Duration { digits: 0 } | Kind::Timestamp { digits: 0, .. } => Vec::new(),
            _ => sizes,
        };
        Some(Self { name: name.into(), sizes, labels, kind })
    }

    /// Whether the type exists only in MariaDB.
    pub fn is_mariadb_only(&self) -> bool {
        matches!(&*self.name, "uuid" | "inet4" | "inet6")
    }

    /// Whether the catalog may have printed a label wrongly. The catalog stores at most three bytes
    /// for a character, and prints a longer character as `?`.
    pub fn may_have_garbled_labels(&self) -> bool {
        self.labels.iter().any(|label| label.contains('?'))
    }
}

fn kind(name: &str, sizes: &[u32], signed: bool) -> Option<Kind> {
    let integer = |bits| Kind::Integer { bits, signed };
    let digits = sizes.first().copied().unwrap_or(0);
    // This gives the size limit of a TEXT or BLOB type. The LONG types count as unlimited.
    let large = |suffix| match name.strip_suffix(suffix)? {
        "tiny" => Some(Some(0xff)),
        "" => Some(Some(0xffff)),
        "medium" => Some(Some(0xff_ffff)),
        "long" => Some(None),
        _ => None,
    };
    Some(match (name, sizes) {
        ("tinyint", _) => integer(8),
        ("smallint", _) | ("year", [] | [4]) => integer(16),
        ("mediumint", _) => integer(24),
        ("int", _) => integer(32),
        ("bigint", _) => integer(64),
        ("float", [] | [_, _]) => Kind::Float { bits: 32 },
        ("double", [] | [_, _]) => Kind::Float { bits: 64 },
        ("decimal", &[precision @ 1..=65]) => Kind::Decimal { precision, scale: 0 },
        ("decimal", &[precision @ 1..=65, scale]) if scale <= precision => {
            Kind::Decimal { precision, scale }
        }
        ("bit", &[length @ 1..=64]) => Kind::Bits { length },
        ("date", []) => Kind::Date,
        ("time", [] | [0..=6]) => Kind::Duration { digits },
        ("datetime", [] | [0..=6]) => Kind::Timestamp { digits, zoned: false },
        ("timestamp", [] | [0..=6]) => Kind::Timestamp { digits, zoned: true },
        ("char" | "varchar", &[chars]) => Kind::Text { max_chars: Some(chars) },
        ("binary" | "varbinary", &[bytes]) => Kind::Bytes { max: Some(bytes) },
        ("enum" | "set", []) => Kind::Text { max_chars: None },
        ("json", []) => Kind::Json,
        ("uuid", []) => Kind::Uuid,
        ("inet4" | "inet6", []) => Kind::Text { max_chars: Some(45) },
        (_, []) if SPATIAL.contains(&name) => Kind::Bytes { max: None },
        (_, []) => match large("text") {
            Some(max_chars) => Kind::Text { max_chars },
            None => Kind::Bytes { max: large("blob")? },
        },
        _ => return None,
    })
}

/// Prints what [`Type::parse`] reads back.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name.to_uppercase())?;
        let sizes = self.sizes.iter().map(u32::to_string);
        let arguments = list(sizes.chain(self.labels.iter().map(|label| literal(label))));
        if !arguments.is_empty() {
            write!(f, "({arguments})")?;
        }
        let unsigned = matches!(self.kind, Kind::Integer { signed: false, .. });
        f.write_str(if unsigned { " UNSIGNED" } else { "" })
    }
}

/// MySQL's types have no ids, so a fingerprint of the normalised declaration serves as the id.
pub fn value_type(declaration: &str) -> ValueType {
    let normal = Type::parse(declaration).map_or(declaration.into(), |parsed| parsed.to_string());
    ValueType {
        label_ids: Vec::new(),
        id: u32::from_str_radix(&digest(&normal)[..8], 16).expect("a digest is hex"),
        name: Name::new("", normal),
        modifier: -1,
        declaration: declaration.into(),
        shape: Shape::Base { portable: false, is_range: false },
        padded: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_normalised_and_read_back() {
        for (declared, normal) in [
            ("int(5) unsigned zerofill", "INT UNSIGNED"),
            ("Numeric( 9 )", "DECIMAL(9, 0)"),
            ("datetime(0)", "DATETIME"),
            ("geomcollection", "GEOMETRYCOLLECTION"),
            (r"enum('a''b','x\\%','n\nl','')", "ENUM('a''b', 'x\\\\%', 'n\nl', '')"),
        ] {
            let parsed = Type::parse(declared).unwrap();
            assert_eq!(parsed.to_string(), normal);
            assert_eq!(Type::parse(normal), Some(parsed));
        }
    }

    /// The ids are part of the fingerprints that released workers have stored.
    #[test]
    fn type_ids_stay_as_they_were_stored() {
        let declarations = ["int(11) unsigned", "decimal(9,2)", "enum('a','b')", "vector(3)"];
        assert_eq!(
            declarations.map(|declared| value_type(declared).id),
            [1500921200, 1777833203, 2663349869, 979503105]
        );
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "varchar", "int; DROP", "int NOT NULL", "time /* mariadb-5.3 */", "enum"] {
            assert_eq!(Type::parse(text), None, "{text}");
        }
    }

    #[test]
    fn fuzzed_declarations() {
        let samples = [
            "int(5) unsigned",
            "decimal(9,2)",
            "datetime(6)",
            "bit(3)",
            "varchar(9)",
            "set('a''b','c')",
        ];
        crate::fuzz::text(&samples, |text| Type::parse(text).is_some());
    }
}

//! The type that each kind gets, and which existing types hold it. `docs/mysql.md` follows this.

use crate::model::{Column, Kind, Plan};
use crate::mysql::session::Server;
use crate::mysql::sql::{identifier, list, names, qualified};

/// InnoDB's limits: the bytes of a key, less room for its fixed-size parts, and of a row's short text.
const KEY_BYTES: u32 = 3072;
const FIXED_PART_BYTES: u32 = 36;
const INLINE_BYTES: u32 = 6000;
const CHAR_BYTES: u32 = 4;

/// The only collation under which distinct text is always distinct: binary, and without padding.
pub fn exact_collation(server: &Server) -> &'static str {
    if server.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }
}

/// The type of fixed size that holds the kind, if there is one.
fn fixed(kind: Kind) -> Option<String> {
    Some(match kind {
        Kind::Boolean => "BOOLEAN".into(),
        Kind::Integer { bits: ..=16 } => "SMALLINT".into(),
        Kind::Integer { bits: ..=32 } => "INT".into(),
        Kind::Integer { .. } => "BIGINT".into(),
        Kind::Float { bits: ..=32 } => "FLOAT".into(),
        Kind::Float { .. } => "DOUBLE".into(),
        Kind::Decimal { precision: precision @ 1..=65, scale: scale @ ..=30 } => {
            format!("DECIMAL({precision},{scale})")
        }
        Kind::Bits { length: length @ ..=64 } => format!("BIT({length})"),
        Kind::Date => "DATE".into(),
        Kind::Time { digits } => format!("TIME({digits})"),
        Kind::Timestamp { digits, .. } => format!("DATETIME({digits})"),
        Kind::Uuid => "CHAR(36) CHARACTER SET ascii".into(),
        Kind::Decimal { .. } | Kind::Bits { .. } | Kind::Bytes | Kind::Text { .. } => return None,
    })
}

/// The type for each replicated column, in the plan's order.
pub fn declarations(plan: &Plan) -> Vec<String> {
    // A float is not found again by its text, so in a key it is kept as text.
    let in_key =
        |column: &Column| fixed(column.kind).filter(|_| !matches!(column.kind, Kind::Float { .. }));
    let variable = plan.key().iter().filter(|column| in_key(column).is_none()).count() as u32;
    let share = KEY_BYTES.saturating_sub(FIXED_PART_BYTES * (plan.key_width as u32 - variable))
        / variable.max(1);
    let key = plan.key().iter().map(|column| {
        in_key(column).unwrap_or_else(|| match column.kind {
            Kind::Bytes => format!("VARBINARY({share})"),
            Kind::Text { max_chars: Some(chars) } => {
                format!("VARCHAR({})", chars.min(share / CHAR_BYTES))
            }
            _ => format!("VARCHAR({})", share / CHAR_BYTES),
        })
    });

    let mut inline = 0;
    let others = plan.replicated()[plan.key_width..].iter().map(|column| {
        fixed(column.kind).unwrap_or_else(|| match column.kind {
            Kind::Bytes => "LONGBLOB".into(),
            Kind::Text { max_chars: Some(chars @ ..=255) }
                if inline + chars * CHAR_BYTES <= INLINE_BYTES =>
            {
                inline += chars * CHAR_BYTES;
                format!("VARCHAR({chars})")
            }
            _ => "LONGTEXT".into(),
        })
    });
    key.chain(others).collect()
}

pub fn create(plan: &Plan, server: &Server) -> String {
    let mut columns: Vec<_> = plan.replicated().iter().zip(declarations(plan)).collect();
    columns.sort_by_key(|(column, _)| column.id);
    format!(
        "CREATE TABLE {} ({}, PRIMARY KEY ({})) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = {}",
        qualified(&plan.target),
        list(
            columns
                .into_iter()
                .map(|(column, declaration)| format!("{} {declaration}", identifier(&column.name)))
        ),
        names(plan.key()),
        exact_collation(server),
    )
}

/// A column of the target, as `information_schema` describes it.
pub struct Existing {
    pub name: String,
    pub data_type: String,
    pub declaration: String,
    /// Characters of text, bytes of binary, or digits or bits of a number.
    pub size: u64,
    /// Digits after the point.
    pub scale: u32,
    pub collation: Option<String>,
    pub nullable: bool,
    /// Whether a row can be inserted without it.
    pub optional: bool,
    pub generated: bool,
}

/// Such a column takes any kind, in the source's own spelling.
pub fn is_text(data_type: &str) -> bool {
    matches!(data_type, "varchar" | "tinytext" | "text" | "mediumtext" | "longtext")
}

impl Existing {
    /// Whether it holds every value of the kind. A `unique` column has to be short enough to index,
    /// so its lengths are checked value by value, and it has to print each value as the source does.
    pub fn holds(&self, kind: Kind, unique: bool) -> bool {
        let (size, scale, signed) = (self.size, self.scale, !self.declaration.contains("unsigned"));
        let integer_bits = ["tinyint", "smallint", "mediumint", "int", "bigint"]
            .into_iter()
            .zip([8, 16, 24, 32, 64]);
        let integer_bits = integer_bits
            .filter(|(name, _)| *name == self.data_type)
            .map(|(_, bits)| bits)
            .sum::<u32>();
        match (kind, self.data_type.as_str()) {
            (Kind::Uuid, "char" | "varchar") => size >= 36,
            (_, text) if is_text(text) => {
                let chars = if text == "varchar" { size } else { size / u64::from(CHAR_BYTES) };
                let short_enough =
                    matches!(kind, Kind::Text { max_chars: Some(max) } if u64::from(max) <= chars);
                self.collation.as_deref().is_some_and(|name| name.starts_with("utf8mb4"))
                    && (unique || text == "longtext" || short_enough)
            }
            (Kind::Boolean, _) => integer_bits > 0,
            (Kind::Integer { bits }, _) => signed && integer_bits >= bits,
            // FLOAT(M,D) and DOUBLE(M,D) round.
            (Kind::Float { bits }, name) => {
                !unique
                    && self.declaration == name
                    && (name == "double" || name == "float" && bits <= 32)
            }
            (Kind::Decimal { precision, scale: needed }, "decimal") => {
                signed
                    && scale >= needed
                    && size - u64::from(scale) >= u64::from(precision - needed)
                    && (!unique || scale == needed)
            }
            (Kind::Bytes, name) => name == "longblob" || unique && name == "varbinary",
            (Kind::Bits { length }, "bit") => size >= length.into(),
            (Kind::Date, "date") => true,
            (Kind::Time { digits }, "time") | (Kind::Timestamp { digits, .. }, "datetime") => {
                scale >= digits
            }
            _ => false,
        }
    }
}

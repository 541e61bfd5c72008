//! The MySQL type that each replicated column gets. The manual's page on types follows this file.

use std::collections::HashSet;

use super::admission::{CHAR_BYTES, Declaration, admission, native_type};
use crate::model::objects::Meaning;
use crate::model::{Checked, Column, Kind, Name, Plan, Problems, Result, Scope};
use crate::mysql::session::Session;
use crate::mysql::sql::{DIALECT, list, literal};
use crate::mysql::types::Type;

/// InnoDB's limit on the size of a key.
const KEY_BYTES: u32 = 3072;
/// The room to leave in a key for each column of fixed size.
const FIXED_PART_BYTES: u32 = 36;
/// How much of an InnoDB row may go to short text, which is stored inside the row.
const INLINE_BYTES: u32 = 6000;

/// How much of MySQL's limit of 64 KiB for a row may go to long VARCHARs.
const ROW_BYTES: u32 = 48_000;
/// The length of a column that has to be indexed whole, if its source has no limit.
const IDENTIFIER_CHARS: u32 = 255;
pub const TABLE_OPTIONS: &str = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4";

/// Chooses types from those that the target server offers.
pub struct Mapping {
    pub is_mariadb: bool,
    collations: HashSet<String>,
}

impl Mapping {
    pub async fn load(session: &mut Session) -> Result<Self> {
        // MariaDB lists its newer collations without their character sets.
        let sql = "SELECT collation_name FROM information_schema.collations
                   /*M!101000 UNION SELECT full_collation_name FROM information_schema.collation_character_set_applicability */";
        let collations = session.query(sql).await?.into_iter().collect();
        Ok(Self { is_mariadb: session.server.is_mariadb, collations })
    }

    /// The only collation under which distinct text is always distinct: binary, and without padding.
    pub fn exact_collation(&self) -> Name {
        Name::new("utf8mb4", if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" })
    }

    /// The type for a column that a scope adds. It has room for any other scope of the same sort.
    pub fn scope_type(&self, scope: &Scope) -> String {
        if scope.is_number() {
            return "BIGINT".into();
        }
        format!("VARCHAR({}) COLLATE {}", Scope::MAX_CHARS, self.exact_collation().name)
    }

    pub fn has_collation(&self, name: &str) -> bool {
        self.collations.contains(name)
    }

    /// A type for each replicated column: the one that the spec chooses, or else the source's own, or
    /// else one that can store the column's values.
    pub fn declarations(&self, plan: &Plan) -> Checked<Vec<Declaration>> {
        let key_share = key_share(plan);
        let mut inline_room = INLINE_BYTES;
        let mut row_room = ROW_BYTES;
        let mut declarations = Vec::new();
        let mut problems = Problems::default();
        for (position, column) in plan.written().iter().enumerate() {
            if let Some(chosen) = plan.chosen_type(position) {
                declarations.extend(problems.note(self.chosen(plan, position, chosen)));
            } else if let Some(natural) = self.natural(plan, position, &mut row_room) {
                declarations.push(natural);
            } else if let Some(native) = self.native(plan, column) {
                declarations.push(native);
            } else if position < plan.key_width {
                declarations.push(self.mapped(column, &key_type(column.kind, key_share)));
            } else {
                declarations.push(self.mapped(column, &value_type(column.kind, &mut inline_room)));
            }
        }
        problems.or(declarations)
    }

    /// Fails unless the server has the type that the spec chose, and that type can store the column.
    fn chosen(&self, plan: &Plan, position: usize, type_name: &str) -> Result<Declaration> {
        let Some(chosen) = self.parse(type_name) else {
            return Err(plan.unusable_type(position, false));
        };
        if admission(plan, position, &chosen, position < plan.key_width).is_none() {
            return Err(plan.unusable_type(position, true));
        }
        plan.check_window_type(position, chosen.data_type.kind)?;
        Ok(chosen)
    }

    /// The type that a person would pick for a complete table's column, where that is another than the usual.
    fn natural(&self, plan: &Plan, position: usize, row_room: &mut u32) -> Option<Declaration> {
        let column = &plan.written()[position];
        let meaning = plan.meaning(position);
        if meaning == Some(&Meaning::Json) && !self.is_mariadb {
            return self.parse("JSON");
        }
        if plan.source.dialect == DIALECT || !plan.may_choose_type(position) {
            return None;
        }
        let spelled =
            |name: &str| Some(Declaration { spelling: Some(name.into()), ..self.parse(name)? });
        match (meaning, column.kind) {
            (Some(Meaning::Boolean), _) => spelled("TINYINT(1)"),
            (Some(Meaning::Json), _) => Some(Declaration { collation: None, ..spelled("JSON")? }),
            (Some(Meaning::Enum(labels)), _)
                if labels.iter().all(|label| is_plain_label(label)) =>
            {
                self.parse(&format!("ENUM({})", list(labels.iter().map(|label| literal(label)))))
            }
            (Some(Meaning::Identifier), Kind::Bytes { .. }) => {
                self.parse(&format!("VARBINARY({IDENTIFIER_CHARS})"))
            }
            (Some(Meaning::Identifier), Kind::Text { max_chars }) => self.parse(&format!(
                "VARCHAR({})",
                max_chars.unwrap_or(IDENTIFIER_CHARS).min(KEY_BYTES / CHAR_BYTES)
            )),
            (_, Kind::Text { max_chars: Some(chars @ 256..) })
                if chars.saturating_mul(CHAR_BYTES) <= *row_room =>
            {
                *row_room -= chars * CHAR_BYTES;
                self.parse(&format!("VARCHAR({chars})"))
            }
            (_, Kind::Number) => self.parse("DECIMAL(65,30)"),
            _ => None,
        }
    }

    /// A MySQL source's own type, if this server has that type and stores its values unchanged.
    fn native(&self, plan: &Plan, column: &Column) -> Option<Declaration> {
        let mut data_type = native_type(plan, column)?;
        let has_collation = match &column.collation {
            Some(collation) => self.collations.contains(&collation.name),
            None => true,
        };
        let has_too_many_decimals =
            !self.is_mariadb && matches!(data_type.kind, Kind::Decimal { scale: 31.., .. });
        if !self.has_type(&data_type)
            || !has_collation
            || has_too_many_decimals
            || data_type.kind == Kind::Json
            || data_type.may_have_garbled_labels()
        {
            return None;
        }
        // FLOAT(M,D) and DOUBLE(M,D) round.
        let is_float = matches!(data_type.kind, Kind::Float { .. });
        if is_float {
            data_type.sizes.clear();
        }
        let spelling =
            (plan.is_complete && !is_float).then(|| column.value_type.declaration.clone());
        Some(Declaration { data_type, collation: column.collation.clone(), spelling })
    }

    fn mapped(&self, column: &Column, type_name: &str) -> Declaration {
        let mut declaration = self.parse(type_name).expect("the mapping names only known types");
        if column.kind == Kind::Uuid {
            declaration.collation = Some(Name::new("ascii", "ascii_bin"));
        }
        declaration
    }

    fn parse(&self, type_name: &str) -> Option<Declaration> {
        let mut data_type = Type::parse(type_name)?;
        if !self.has_type(&data_type) {
            return None;
        }
        // MariaDB's JSON is another name for LONGTEXT.
        if self.is_mariadb && data_type.kind == Kind::Json {
            data_type = Type::parse("longtext")?;
        }
        let is_text = matches!(data_type.kind, Kind::Text { .. }) && !data_type.is_mariadb_only();
        Some(Declaration::new(data_type, is_text.then(|| self.exact_collation())))
    }

    fn has_type(&self, data_type: &Type) -> bool {
        self.is_mariadb || !data_type.is_mariadb_only()
    }
}

/// An ENUM trims its labels, and the catalog cannot print every character.
fn is_plain_label(label: &str) -> bool {
    !label.ends_with(' ')
        && label.chars().all(|c| c != '?' && c != '\\' && (' '..='\u{ffff}').contains(&c))
}

/// The bytes that each key column of variable size may use.
fn key_share(plan: &Plan) -> u32 {
    let variable = plan.key().iter().filter(|column| fixed_key_type(column.kind).is_none()).count();
    let fixed_bytes = FIXED_PART_BYTES * (plan.key_width - variable) as u32;
    let scope_bytes = plan.added_scope().map_or(0, |_| Scope::MAX_CHARS * CHAR_BYTES);
    KEY_BYTES.saturating_sub(fixed_bytes + scope_bytes) / variable.max(1) as u32
}

/// The type of fixed size that can store the kind, if there is one.
fn fixed_type(kind: Kind) -> Option<String> {
    Some(match kind {
        Kind::Boolean => "TINYINT".into(),
        Kind::Integer { bits: ..=16, .. } => "SMALLINT".into(),
        Kind::Integer { bits: ..=32, .. } => "INT".into(),
        Kind::Integer { .. } => "BIGINT".into(),
        Kind::Float { bits: ..=32 } => "FLOAT".into(),
        Kind::Float { .. } => "DOUBLE".into(),
        Kind::Decimal { precision: precision @ 1..=65, scale: scale @ ..=30 } => {
            format!("DECIMAL({precision},{scale})")
        }
        Kind::Bits { length: length @ ..=64 } => format!("BIT({length})"),
        Kind::Date => "DATE".into(),
        Kind::Time { digits } | Kind::Duration { digits } => format!("TIME({digits})"),
        Kind::Timestamp { digits, .. } => format!("DATETIME({digits})"),
        Kind::Uuid => "CHAR(36)".into(),
        _ => return None,
    })
}

/// A float may be NaN, and a key cannot be set to NULL in its place, so a key stores a float as text.
fn fixed_key_type(kind: Kind) -> Option<String> {
    match kind {
        Kind::Float { .. } => None,
        _ => fixed_type(kind),
    }
}

fn key_type(kind: Kind, key_share: u32) -> String {
    if let Some(fixed) = fixed_key_type(kind) {
        return fixed;
    }
    if let Kind::Bytes { .. } = kind {
        return format!("VARBINARY({key_share})");
    }
    let chars = kind.max_chars().unwrap_or(u32::MAX).min(key_share / CHAR_BYTES);
    format!("VARCHAR({chars})")
}

/// The type for a column outside the key. Short text uses up `inline_room` while there is any.
fn value_type(kind: Kind, inline_room: &mut u32) -> String {
    if let Some(fixed) = fixed_type(kind) {
        return fixed;
    }
    match kind {
        Kind::Bytes { .. } => "LONGBLOB".into(),
        Kind::Text { max_chars: Some(chars @ ..=255) } if chars * CHAR_BYTES <= *inline_room => {
            *inline_room -= chars * CHAR_BYTES;
            format!("VARCHAR({chars})")
        }
        _ => "LONGTEXT".into(),
    }
}

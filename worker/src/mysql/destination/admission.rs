//! Which MySQL types can store a replicated column, and what each value then has to satisfy.

use std::fmt;

use crate::model::{Column, Fit, Kind, Limit, Name, Plan, ValueType, is_subsequence};
use crate::mysql::catalog::Attribute;
use crate::mysql::sql::DIALECT;
use crate::mysql::types::Type;

/// The most bytes that a character takes in `utf8mb4`.
pub const CHAR_BYTES: u32 = 4;

/// A type, with the collation that it needs if it is text.
#[derive(PartialEq)]
pub struct Declaration {
    pub data_type: Type,
    pub collation: Option<Name>,
    /// How to write the type, if that says more than `data_type` does, as `tinyint(1)` does.
    pub spelling: Option<String>,
}

impl Declaration {
    pub fn new(data_type: Type, collation: Option<Name>) -> Self {
        Self { data_type, collation, spelling: None }
    }

    /// The declaration of an existing column, unless its type is unknown.
    pub fn of(attribute: &Attribute) -> Option<Self> {
        let data_type = Type::parse(&attribute.declaration)?;
        Some(Self::new(data_type, attribute.collation.clone()))
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.spelling {
            Some(spelling) => f.write_str(spelling)?,
            None => self.data_type.fmt(f)?,
        }
        match &self.collation {
            Some(collation) => write!(f, " COLLATE {}", collation.name),
            None => Ok(()),
        }
    }
}

/// The column's type on the source, if the source is MySQL too.
pub fn native_type(plan: &Plan, column: &Column) -> Option<Type> {
    if plan.source.dialect != DIALECT {
        return None;
    }
    Type::parse(&column.value_type.declaration)
}

/// What a target column asks of each value, or `None` if the column cannot be used.
///
/// The column may be narrower than its source if the spec chose its type. A unique column may be
/// too, because it has to be short enough to index, but it must format values as the source does.
pub fn admission(
    plan: &Plan,
    position: usize,
    target: &Declaration,
    is_unique: bool,
) -> Option<Vec<Limit>> {
    let column = &plan.written()[position];
    let target_type = &target.data_type;
    let native = native_type(plan, column);
    let target_charset = charset(&target.collation);
    let same_charset = native.is_some() && target_charset == charset(&column.collation);
    let is_unicode = target_charset.is_none_or(|charset| charset == "utf8mb4");
    // The server refuses a character that the column lacks, which is check enough for the way back.
    if !(same_charset || is_unicode || column.kind == Kind::Uuid || plan.is_reverse) {
        return None;
    }
    if native.as_ref().is_some_and(|native| is_same_type(native, target_type, same_charset)) {
        return limits_of_same_type(target_type);
    }

    let way_back = || fit_way_back(column.kind, target_type).filter(|_| plan.is_reverse);
    let Fit { mut limits, reformatted: is_reformatted } =
        fit(column.kind, target_type).or_else(way_back)?;
    let must_keep_format = if plan.is_reverse { position < plan.key_width } else { is_unique };
    if must_keep_format && is_reformatted {
        return None;
    }
    if !limits.iter().all(|limit| may_impose(plan, position, limit, is_unique)) {
        return None;
    }
    // Another database has values that MySQL cannot store, such as NaN and dates BC.
    if native.is_none() {
        match target_type.kind {
            Kind::Float { .. } | Kind::Decimal { .. } => limits.push(Limit::Finite),
            Kind::Date | Kind::Timestamp { .. } => limits.push(Limit::Calendar),
            _ => {}
        }
    }
    Some(limits)
}

/// A collation's name has the character set in the place of a schema.
fn charset(collation: &Option<Name>) -> Option<&str> {
    collation.as_ref().map(|collation| collation.schema.as_str())
}

fn is_same_type(source: &Type, target: &Type, same_charset: bool) -> bool {
    source.name == target.name
        && source.sizes == target.sizes
        && source.kind == target.kind
        && is_subsequence(&source.labels, &target.labels)
        // A TEXT type is limited in bytes, so its character set decides how much fits.
        && (same_charset || !source.name.ends_with("text"))
        && source.kind != Kind::Json
}

fn limits_of_same_type(target: &Type) -> Option<Vec<Limit>> {
    if target.may_have_garbled_labels() {
        None
    } else if target.name == "enum" {
        // An enum that was given a wrong value in a lenient session contains the empty string.
        Some(vec![Limit::Labels(target.labels.clone())])
    } else {
        Some(Vec::new())
    }
}

/// Whether the target's column may reject the values that break this limit.
fn may_impose(plan: &Plan, position: usize, limit: &Limit, is_unique: bool) -> bool {
    if plan.may_narrow(position) {
        true
    } else if plan.mask(position).is_some() {
        *limit == Limit::Unpadded
    } else {
        is_unique && matches!(limit, Limit::Chars(_) | Limit::Octets(_))
    }
}

/// Extends [`Kind::fit`] with the quirks of MySQL's types.
fn fit(source: Kind, target: &Type) -> Option<Fit> {
    let fit_with_limit = |kind: Kind, limit: Option<Limit>| {
        let mut fit = source.fit(kind)?;
        fit.limits.extend(limit);
        Some(fit)
    };
    match (&*target.name, target.kind) {
        ("year" | "binary" | "set" | "inet4" | "inet6", _) => None,
        // FLOAT(M,D) and DOUBLE(M,D) round.
        (_, Kind::Float { .. }) if !target.sizes.is_empty() => None,
        (name, Kind::Bytes { .. }) if name != "varbinary" && !name.ends_with("blob") => None,
        (_, Kind::Integer { .. }) if source == Kind::Boolean => Some(Fit::default()),
        ("char", kind) => fit_with_limit(kind, (source != Kind::Uuid).then_some(Limit::Unpadded)),
        ("enum", kind) => fit_with_limit(kind, Some(Limit::Labels(target.labels.clone()))),
        ("tinytext" | "text" | "mediumtext", Kind::Text { max_chars: Some(bytes) }) => {
            let may_overflow = source.max_chars().is_none_or(|chars| chars > bytes / CHAR_BYTES);
            let limit = may_overflow.then_some(Limit::Bytes(bytes));
            fit_with_limit(Kind::Text { max_chars: None }, limit)
        }
        ("json", kind) => fit_with_limit(kind, Some(Limit::JsonShortNumbers)),
        // Sessions are in UTC, so DATETIME and TIMESTAMP both keep the time that they are given.
        (name, Kind::Timestamp { digits, .. }) => {
            let Kind::Timestamp { zoned, .. } = source else { return None };
            let limit = (name == "timestamp").then_some(Limit::UnixTime);
            fit_with_limit(Kind::Timestamp { digits, zoned }, limit)
        }
        (_, kind) => source.fit(kind),
    }
}

/// Lets the reverse replication write the types that a migration has replaced with others. The limits
/// cover what the server would change without a warning.
fn fit_way_back(source: Kind, target: &Type) -> Option<Fit> {
    let limits = match (&*target.name, source, target.kind) {
        ("year", Kind::Integer { .. }, _) => vec![Limit::Year],
        ("binary", Kind::Bytes { .. }, Kind::Bytes { max }) => {
            Vec::from_iter(max.map(Limit::Octets))
        }
        (_, Kind::Bytes { .. }, Kind::Bytes { .. })
        | ("set" | "inet4" | "inet6", Kind::Text { .. }, _) => Vec::new(),
        (_, Kind::Float { .. }, Kind::Float { .. }) => match target.sizes[..] {
            [precision, scale] => {
                vec![Limit::Digits { whole: precision.saturating_sub(scale), scale }]
            }
            _ => return None,
        },
        (_, Kind::Text { .. }, Kind::Duration { digits }) => vec![Limit::Fraction(digits)],
        (_, Kind::Boolean, Kind::Bits { length: 1 }) => Vec::new(),
        _ => return None,
    };
    Some(Fit { limits, reformatted: false })
}

/// The kind that a column's values are bound as, and read back as, in a target column of this type.
pub fn travels_as(column: &Column, target_type: &ValueType) -> Kind {
    let Some(target) = Type::parse(&target_type.declaration) else { return column.kind };
    match (column.kind, target.kind) {
        (_, Kind::Text { .. } | Kind::Json) => target.kind,
        (Kind::Boolean | Kind::Float { .. } | Kind::Timestamp { .. }, _) => column.kind,
        _ => target.kind,
    }
}

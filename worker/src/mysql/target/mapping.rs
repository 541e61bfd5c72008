//! The type that each column gets, and which existing types hold it. `docs/types.md` follows this.

use std::collections::HashSet;

use crate::model::{
    Checked, Column, Fit, Kind, Limit, Name, Plan, Problems, Result, ValueType, is_subsequence,
};
use crate::mysql::DIALECT;
use crate::mysql::session::Session;
use crate::mysql::sql::{identifier, list, names, qualified};
use crate::mysql::types::Type;

/// InnoDB's limits: the bytes of a key, less room for its fixed-size parts, and of a row's short text.
const KEY_BYTES: u32 = 3072;
const FIXED_PART_BYTES: u32 = 36;
const INLINE_BYTES: u32 = 6000;
const CHAR_BYTES: u32 = 4;

pub const OPTIONS: &str = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4";

/// A type, with the collation that it needs if it is text.
#[derive(PartialEq)]
pub struct Declaration {
    pub held: Type,
    pub collation: Option<Name>,
}

impl std::fmt::Display for Declaration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.held)?;
        self.collation.iter().try_for_each(|collation| write!(f, " COLLATE {}", collation.name))
    }
}

/// What the target server offers.
pub struct Mapping {
    is_mariadb: bool,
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

    pub fn create(&self, plan: &Plan) -> Checked<String> {
        let declarations = self.declarations(plan)?;
        let define = |at: usize| {
            let null = if at < plan.key_width { "NOT NULL" } else { "NULL" };
            format!("{} {} {null}", identifier(&plan.written()[at].name), declarations[at])
        };
        let key = (!plan.is_keyless()).then(|| format!("PRIMARY KEY ({})", names(plan.key())));
        Ok(format!(
            "CREATE TABLE {} ({}) {OPTIONS}",
            qualified(&plan.target),
            list(plan.table_order().map(define).chain(key))
        ))
    }

    /// For each replicated column, the type that the spec chooses or else one that holds its values.
    pub fn declarations(&self, plan: &Plan) -> Checked<Vec<Declaration>> {
        let variable = plan.key().iter().filter(|column| fixed_key(column.kind).is_none()).count();
        let key_share = KEY_BYTES
            .saturating_sub(FIXED_PART_BYTES * (plan.key_width - variable) as u32)
            / variable.max(1) as u32;
        let mut inline_room = INLINE_BYTES;
        let declare = |(at, column): (usize, &Column)| -> Result<Declaration> {
            if let Some(chosen) = plan.chosen_type(at) {
                let chosen = self.parse(chosen).ok_or_else(|| plan.unusable_type(at, false))?;
                let admitted = admission(plan, at, &chosen, at < plan.key_width).is_some();
                return admitted.then_some(chosen).ok_or_else(|| plan.unusable_type(at, true));
            }
            Ok(self.kept(plan, column).unwrap_or_else(|| {
                let text = match at < plan.key_width {
                    true => for_key(column.kind, key_share),
                    false => for_value(column.kind, &mut inline_room),
                };
                let mapped = self.parse(&text).expect("the mapping names only known types");
                let ascii = (column.kind == Kind::Uuid).then(|| Name::new("ascii", "ascii_bin"));
                Declaration { collation: ascii.or(mapped.collation), ..mapped }
            }))
        };
        let mut problems = Problems::default();
        let declarations = plan.written().iter().enumerate().map(declare);
        let declarations = declarations.filter_map(|declared| problems.note(declared)).collect();
        problems.or(declarations)
    }

    fn parse(&self, text: &str) -> Option<Declaration> {
        let held = Type::parse(text).filter(|held| self.is_mariadb || !held.is_mariadbs())?;
        // MariaDB's JSON is another name for this.
        let held = if self.is_mariadb && held.kind == Kind::Json {
            Type::parse("longtext")?
        } else {
            held
        };
        let is_text = matches!(held.kind, Kind::Text { .. }) && !held.is_mariadbs();
        Some(Declaration { held, collation: is_text.then(|| self.exact_collation()) })
    }

    /// A MySQL source's own type, if this server has it and stores what it is given.
    fn kept(&self, plan: &Plan, column: &Column) -> Option<Declaration> {
        let mut held =
            own_type(plan, column).filter(|held| self.is_mariadb || !held.is_mariadbs())?;
        if let Kind::Float { .. } = held.kind {
            held.sizes.clear();
        }
        let collation = column.collation.clone();
        let known = collation.iter().all(|collation| self.collations.contains(&collation.name));
        let is_too_fine =
            !self.is_mariadb && matches!(held.kind, Kind::Decimal { scale: 31.., .. });
        (known && !is_too_fine && held.kind != Kind::Json && !held.has_doubtful_labels())
            .then_some(Declaration { held, collation })
    }
}

fn own_type(plan: &Plan, column: &Column) -> Option<Type> {
    Type::parse(&column.value_type.declaration).filter(|_| plan.source.dialect == DIALECT)
}

/// The type of fixed size that holds the kind, if there is one.
fn fixed(kind: Kind) -> Option<String> {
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

/// A key cannot be set to NULL, so a float, which may be NaN, is kept there as text.
fn fixed_key(kind: Kind) -> Option<String> {
    fixed(kind).filter(|_| !matches!(kind, Kind::Float { .. }))
}

fn for_key(kind: Kind, share: u32) -> String {
    fixed_key(kind).unwrap_or_else(|| match kind {
        Kind::Bytes { .. } => format!("VARBINARY({share})"),
        _ => format!("VARCHAR({})", kind.max_chars().unwrap_or(u32::MAX).min(share / CHAR_BYTES)),
    })
}

fn for_value(kind: Kind, inline_room: &mut u32) -> String {
    fixed(kind).unwrap_or_else(|| match kind {
        Kind::Bytes { .. } => "LONGBLOB".into(),
        Kind::Text { max_chars: Some(chars @ ..=255) } if chars * CHAR_BYTES <= *inline_room => {
            *inline_room -= chars * CHAR_BYTES;
            format!("VARCHAR({chars})")
        }
        _ => "LONGTEXT".into(),
    })
}

/// What a column of the target asks of each value, or `None` if it cannot be used.
///
/// It may be narrower than its source if the spec chose it. So may a `unique` one, which has to be
/// short enough to index, but that has to print each value as the source does.
pub fn admission(plan: &Plan, at: usize, to: &Declaration, unique: bool) -> Option<Vec<Limit>> {
    let (column, held) = (&plan.written()[at], &to.held);
    let own = own_type(plan, column);
    let charset = |collation: &Option<Name>| collation.as_ref().map(|name| name.schema.clone());
    let same_charset = own.is_some() && charset(&to.collation) == charset(&column.collation);
    let is_unicode = charset(&to.collation).is_none_or(|charset| charset == "utf8mb4");
    if !(same_charset || is_unicode || column.kind == Kind::Uuid) {
        return None;
    }
    let is_same = |own: &Type| {
        (&own.name, &own.sizes, own.kind) == (&held.name, &held.sizes, held.kind)
            && is_subsequence(&own.labels, &held.labels)
            && (same_charset || !own.name.ends_with("text"))
            && own.kind != Kind::Json
    };
    if own.as_ref().is_some_and(is_same) {
        // An enum that was given a wrong value in a lenient session holds the empty string.
        let labels = (held.name == "enum").then(|| Limit::Labels(held.labels.clone()));
        return (!held.has_doubtful_labels()).then(|| Vec::from_iter(labels));
    }

    let Fit { mut limits, respelt } = fit(column.kind, held)?;
    let is_length = |limit: &Limit| matches!(limit, Limit::Chars(_) | Limit::Octets(_));
    let allowed = |limit: &Limit| {
        plan.may_narrow(at)
            || plan.mask(at).map_or(unique && is_length(limit), |_| *limit == Limit::Unpadded)
    };
    if unique && respelt || !limits.iter().all(allowed) {
        return None;
    }
    limits.extend(match held.kind {
        Kind::Float { .. } | Kind::Decimal { .. } if own.is_none() => Some(Limit::Finite),
        Kind::Date | Kind::Timestamp { .. } if own.is_none() => Some(Limit::Calendar),
        _ => None,
    });
    Some(limits)
}

/// What [`Kind::fit`] says, with the ways of MySQL's own types.
fn fit(from: Kind, held: &Type) -> Option<Fit> {
    let narrowed = |to: Kind, limit: Option<Limit>| {
        let mut fit = from.fit(to)?;
        fit.limits.extend(limit);
        Some(fit)
    };
    match (&*held.name, held.kind) {
        ("year" | "binary" | "set" | "inet4" | "inet6", _) => None,
        // FLOAT(M,D) and DOUBLE(M,D) round.
        (_, Kind::Float { .. }) if !held.sizes.is_empty() => None,
        (name, Kind::Bytes { .. }) if name != "varbinary" && !name.ends_with("blob") => None,
        (_, Kind::Integer { .. }) if from == Kind::Boolean => Some(Fit::default()),
        ("char", to) => narrowed(to, (from != Kind::Uuid).then_some(Limit::Unpadded)),
        ("enum", to) => narrowed(to, Some(Limit::Labels(held.labels.clone()))),
        ("tinytext" | "text" | "mediumtext", Kind::Text { max_chars: Some(bytes) }) => {
            let short = from.max_chars().is_some_and(|chars| chars <= bytes / CHAR_BYTES);
            narrowed(Kind::Text { max_chars: None }, (!short).then_some(Limit::Bytes(bytes)))
        }
        ("json", to) => narrowed(to, Some(Limit::JsonShortNumbers)),
        // Sessions are in UTC, so both types keep the time that they are given.
        (name, Kind::Timestamp { digits, .. }) => {
            let Kind::Timestamp { zoned, .. } = from else { return None };
            narrowed(
                Kind::Timestamp { digits, zoned },
                (name == "timestamp").then_some(Limit::UnixTime),
            )
        }
        (_, to) => from.fit(to),
    }
}

/// The kind that a column's values are bound as, and read back as, in a target column of this type.
pub fn travels_as(column: &Column, held: &ValueType) -> Kind {
    match (column.kind, Type::parse(&held.declaration).map_or(column.kind, |held| held.kind)) {
        (_, to @ (Kind::Text { .. } | Kind::Json)) => to,
        (from @ (Kind::Boolean | Kind::Float { .. } | Kind::Timestamp { .. }), _) => from,
        (_, to) => to,
    }
}

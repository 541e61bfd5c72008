//! The PostgreSQL type for a column of another database, and the types that the spec chooses.
//! The manual's page on types follows this file.

use std::collections::{BTreeSet, HashMap};

use penstock_crds::Reason;
use tokio_postgres::Statement;

use super::fit::{Fit, fit};
use crate::model::objects::{Meaning, Names};
use crate::model::{Kind, Limit, Name, Plan, Result, Shape, Side, ValueType};
use crate::postgres::connect::Session;
use crate::postgres::error::{Failure, explain};
use crate::postgres::kinds;
use crate::postgres::sql::{DIALECT, MAX_NAME_BYTES};
use crate::postgres::types::Types;

/// A longer limit comes from the way the source stores text, and is not one that anybody chose.
const MAX_VARCHAR: u32 = 16_383;

/// The type that can store every value of a replicated column.
pub fn declaration(plan: &Plan, position: usize) -> String {
    let column = &plan.written()[position];
    if plan.source.dialect == DIALECT {
        return column.value_type.declaration.clone();
    }
    match natural_kind(plan, position) {
        Kind::Boolean => "boolean".into(),
        Kind::Integer { bits, signed } => match bits + u32::from(!signed) {
            ..=16 => "smallint".into(),
            17..=32 => "integer".into(),
            33..=64 => "bigint".into(),
            _ => "numeric(20,0)".into(),
        },
        Kind::Float { bits: ..=32 } => "real".into(),
        Kind::Float { .. } => "double precision".into(),
        Kind::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
        Kind::Number => "numeric".into(),
        Kind::Bytes { .. } => "bytea".into(),
        Kind::Bits { length } => format!("bit({length})"),
        Kind::Date => "date".into(),
        Kind::Time { digits } => format!("time({digits})"),
        Kind::Duration { .. } => "interval".into(),
        Kind::Timestamp { digits, zoned: false } => format!("timestamp({digits})"),
        Kind::Timestamp { digits, zoned: true } => format!("timestamptz({digits})"),
        Kind::Uuid => "uuid".into(),
        Kind::Json => "jsonb".into(),
        Kind::Text { max_chars: Some(chars @ 1..=MAX_VARCHAR) } => format!("varchar({chars})"),
        Kind::Text { .. } => "text".into(),
    }
}

/// The kind that a new column of another engine's table gets. In a complete table it may be narrower than
/// the source's.
pub fn natural_kind(plan: &Plan, position: usize) -> Kind {
    match (plan.meaning(position), plan.written()[position].kind) {
        (Some(Meaning::Boolean), _) => Kind::Boolean,
        (Some(Meaning::Json), _) => Kind::Json,
        // Such a column mostly has ids, and a numeric would make a slow and unusual key.
        (_, Kind::Integer { bits: 64, signed: false }) if plan.is_complete => {
            Kind::Integer { bits: 64, signed: true }
        }
        (_, kind) => kind,
    }
}

/// The type that a complete table gets for a MySQL ENUM, if PostgreSQL can have its labels.
pub fn enum_type(plan: &Plan, position: usize) -> Option<ValueType> {
    let Meaning::Enum(labels) = plan.meaning(position)? else { return None };
    let is_usable = |label: &String| label.len() <= MAX_NAME_BYTES && !label.contains('\0');
    if plan.source.dialect == DIALECT || !labels.iter().all(is_usable) {
        return None;
    }
    let (target, column) = (&plan.target, &plan.written()[position]);
    let name = Names::shortened(target, &format!("{}_{}_enum", target.name, column.name));
    let name = Name::new(&target.schema, name);
    Some(ValueType {
        name,
        shape: Shape::Enum(labels.clone()),
        ..ValueType::clone(&column.value_type)
    })
}

/// How well a target type stores a replicated column, and what each value has to satisfy.
pub struct Admission {
    pub fit: Fit,
    pub limits: Vec<Limit>,
}

/// Returns `None` if the replicated column at `position` cannot be stored in `target_type`.
pub fn admission(plan: &Plan, position: usize, target_type: &ValueType) -> Option<Admission> {
    let is_foreign = plan.source.dialect != DIALECT;
    let direct_fit = if is_foreign {
        Fit::Lossy
    } else {
        fit(&plan.written()[position].value_type, target_type)
    };
    let admission = if direct_fit != Fit::Lossy {
        Admission { fit: direct_fit, limits: Vec::new() }
    } else if is_foreign || plan.may_narrow(position) {
        admission_by_kind(plan, position, target_type)?
    } else {
        return None;
    };

    // Rows are matched by the text of their keys, so a key must not be reformatted.
    let worst_allowed = if position < plan.key_width { Fit::Wider } else { Fit::Reformatted };
    (admission.fit <= worst_allowed).then_some(admission)
}

/// Compares the kinds of the two types. The target's may be narrower only if the spec chose it.
fn admission_by_kind(plan: &Plan, position: usize, target_type: &ValueType) -> Option<Admission> {
    let source_kind = plan.written()[position].kind;
    let target_kind = kinds::stored_unchanged(target_type);
    let by_kind = match (&target_type.base().shape, source_kind) {
        (Shape::Enum(labels), Kind::Text { .. }) => {
            crate::model::Fit { limits: vec![Limit::Labels(labels.clone())], reformatted: false }
        }
        // The old database gets back the text that it once printed, and checks that itself.
        (_, Kind::Text { .. })
            if plan.is_reverse
                && target_kind.is_none_or(|kind| source_kind.fit(kind).is_none()) =>
        {
            crate::model::Fit {
                limits: Vec::from_iter(kinds::length_limit(target_type)),
                reformatted: false,
            }
        }
        _ => source_kind.fit(target_kind?)?,
    };
    let mut limits = by_kind.limits;
    if !limits.is_empty() && !plan.may_narrow(position) {
        return None;
    }

    if matches!(source_kind, Kind::Text { .. } | Kind::Json) {
        let is_jsonb = target_type.base().name.name == "jsonb";
        limits.push(if is_jsonb { Limit::JsonOfPlainText } else { Limit::PlainText });
    } else if plan.source.dialect != DIALECT
        && matches!(target_kind, Some(Kind::Date | Kind::Timestamp { .. }))
    {
        limits.push(Limit::Calendar);
    }
    let fit = if by_kind.reformatted { Fit::Reformatted } else { Fit::Wider };
    Some(Admission { fit, limits })
}

/// The types that `tables[].columns` name, as the server reads them.
pub struct ChosenTypes(HashMap<String, ValueType>);

impl ChosenTypes {
    pub async fn load(session: &Session, plans: &[&Plan]) -> Result<Self> {
        let settings = plans.iter().flat_map(|plan| &plan.settings);
        let names: BTreeSet<&String> =
            settings.filter_map(|setting| setting.target_type.as_ref()).collect();
        let mut types = HashMap::new();
        for name in names {
            if let Some(value_type) = resolve(session, name).await? {
                types.insert(name.clone(), value_type);
            }
        }
        Ok(Self(types))
    }

    /// The type that the spec chooses for a column, if it chooses one. Fails unless that type
    /// exists and can store the column.
    pub fn get(&self, plan: &Plan, position: usize) -> Result<Option<&ValueType>> {
        let Some(name) = plan.chosen_type(position) else { return Ok(None) };
        let Some(chosen) = self.0.get(name) else {
            return Err(plan.unusable_type(position, false));
        };
        if admission(plan, position, chosen).is_none() {
            return Err(plan.unusable_type(position, true));
        }
        plan.check_window_type(position, kinds::kind(chosen))?;
        Ok(Some(chosen))
    }
}

/// Looks up a type as the spec writes it. Returns `None` if the server knows no such type.
async fn resolve(session: &Session, name: &str) -> Result<Option<ValueType>> {
    let cast = match prepare_cast(session, name).await {
        Ok(Some(cast)) => cast,
        Ok(None) => return Ok(None),
        Err(error) if rejects_type_name(&error) => return Ok(None),
        Err(error) => return Err(explain(Side::Target, format!("type {name}"), &error)),
    };
    // A result column has the base type of a domain, so the cast gives only the modifier.
    let sql = "SELECT oid, typtype = 'd' AS is_domain FROM pg_type WHERE oid = to_regtype($1)";
    let Some(row) = session.rows(sql, &[&name]).await?.pop() else {
        let detail = "the type was dropped on the target";
        return Err(Reason::CatalogChanged.at(format!("type {name}"), detail));
    };
    let modifier = if row.get("is_domain") { -1 } else { cast.columns()[0].type_modifier() };
    let key = (row.get("oid"), modifier);
    Ok(Types::load(session, [key].into_iter()).await?.get(key))
}

async fn prepare_cast(
    session: &Session,
    name: &str,
) -> std::result::Result<Option<Statement>, Failure> {
    // `to_regtype` parses a type's name and nothing else, so no other text reaches the statement.
    let sql = "SELECT FROM to_regtype($1) AS t WHERE t IS NOT NULL";
    if session.query(sql, &[&name]).await?.is_empty() {
        return Ok(None);
    }
    let cast = format!("SELECT NULL::{name}");
    session.call(async |client| client.prepare(&cast).await).await.map(Some)
}

/// Whether the error's SQLSTATE class blames the statement, as opposed to the server or the network.
fn rejects_type_name(error: &Failure) -> bool {
    error.code().is_some_and(|state| state.code().starts_with(['2', '3', '4']))
}

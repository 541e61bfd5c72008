//! The type that another database's column gets, and the types that the spec chooses.
//! `docs/types.md` follows this.

use std::collections::{BTreeSet, HashMap};

use penstock_crds::Reason;

use super::fit::{Fit, fit};
use crate::model::{Kind, Limit, Plan, Result, Shape, Side, ValueType};
use crate::postgres::connect::Session;
use crate::postgres::error::explain;
use crate::postgres::types::Types;
use crate::postgres::{DIALECT, kinds};

/// Longer text has a limit that comes from its storage, rather than one that anybody chose.
const MAX_VARCHAR: u32 = 16_383;

/// The type that holds every value of a replicated column.
pub fn declaration(plan: &Plan, at: usize) -> String {
    let column = &plan.written()[at];
    if plan.source.dialect == DIALECT {
        return column.value_type.declaration.clone();
    }
    match column.kind {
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

/// How a column of type `held` takes a replicated column, and what it asks of each value.
pub fn admission(plan: &Plan, at: usize, held: &ValueType) -> (Fit, Vec<Limit>) {
    let (column, chosen) = (&plan.written()[at], plan.may_narrow(at));
    let foreign = plan.source.dialect != DIALECT;
    let direct = if foreign { Fit::Lossy } else { fit(&column.value_type, held) };
    if direct != Fit::Lossy || !(foreign || chosen) {
        return (direct, Vec::new());
    }
    let kind = kinds::held(held);
    let by_kind = match (&held.base().shape, column.kind) {
        (Shape::Enum(labels), Kind::Text { .. }) => {
            Some(crate::model::Fit { limits: vec![Limit::Labels(labels.clone())], respelt: false })
        }
        _ => kind.and_then(|kind| column.kind.fit(kind)),
    };
    let Some(mut by_kind) = by_kind.filter(|fit| chosen || fit.limits.is_empty()) else {
        return (Fit::Lossy, Vec::new());
    };
    by_kind.limits.extend(match (column.kind, kind) {
        (Kind::Text { .. } | Kind::Json, _) if held.base().name.name == "jsonb" => {
            Some(Limit::JsonOfPlainText)
        }
        (Kind::Text { .. } | Kind::Json, _) => Some(Limit::PlainText),
        (_, Some(Kind::Date | Kind::Timestamp { .. })) if foreign => Some(Limit::Calendar),
        _ => None,
    });
    (if by_kind.respelt { Fit::Reformatted } else { Fit::Wider }, by_kind.limits)
}

/// The types that `tables[].columns` name, as the server reads them.
pub struct Chosen(HashMap<String, ValueType>);

impl Chosen {
    pub async fn load(session: &Session, plans: &[&Plan]) -> Result<Self> {
        let settings = plans.iter().flat_map(|plan| &plan.settings);
        let mut chosen = HashMap::new();
        for text in BTreeSet::from_iter(settings.filter_map(|column| column.target_type.as_ref())) {
            chosen.extend(resolve(session, text).await?.map(|found| (text.clone(), found)));
        }
        Ok(Self(chosen))
    }

    /// Fails unless the type exists and can take the column.
    pub fn get(&self, plan: &Plan, at: usize) -> Result<Option<&ValueType>> {
        let Some(text) = plan.chosen_type(at) else { return Ok(None) };
        let found = self.0.get(text);
        let worst = if at < plan.key_width { Fit::Wider } else { Fit::Reformatted };
        match found.filter(|found| admission(plan, at, found).0 <= worst) {
            Some(found) => Ok(Some(found)),
            None => Err(plan.unusable_type(at, found.is_some())),
        }
    }
}

async fn resolve(session: &Session, text: &str) -> Result<Option<ValueType>> {
    let resolved = async {
        // This parses a type's name and nothing else, so only such a name goes on into a statement.
        let sql = "SELECT FROM to_regtype($1) AS t WHERE t IS NOT NULL";
        match session.query(sql, &[&text]).await?.is_empty() {
            true => Ok(None),
            false => session
                .call(async |client| client.prepare(&format!("SELECT NULL::{text}")).await)
                .await
                .map(Some),
        }
    };
    let statement = match resolved.await {
        Ok(Some(statement)) => statement,
        Err(error) if error.code().is_none_or(|code| !code.code().starts_with(['2', '3', '4'])) => {
            return Err(explain(Side::Target, format!("type {text}"), &error));
        }
        _ => return Ok(None),
    };
    // A result column has a domain's base type, so it gives only the modifier.
    let sql = "SELECT oid, typtype = 'd' FROM pg_type WHERE oid = to_regtype($1)";
    let Some(row) = session.rows(sql, &[&text]).await?.pop() else {
        return Err(Reason::CatalogChanged.at(format!("type {text}"), "it was dropped"));
    };
    let key = (row.get(0), if row.get(1) { -1 } else { statement.columns()[0].type_modifier() });
    Ok(Types::load(session, [key].into_iter()).await?.get(key))
}

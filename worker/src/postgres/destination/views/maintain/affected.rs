//! Turns the changes of a stage's inputs into conditions that select the joined rows that they affect.

use foldhash::HashSet;
use indexmap::IndexMap;

use super::change::{Change, Changes, Sessions};
use super::copy::CopiedRows;
use super::values::{Params, Values, as_text, magnitude};
use crate::model::{Cell, Row, RowBuffer};
use crate::postgres::connect::Reply;
use crate::postgres::destination::views::stage::{
    Column, Match, Scope, Source, Trigger, numbered, union_all,
};
use crate::postgres::sql::join;

/// Each way in which a key's columns can be NULL needs a query of its own.
const MAX_NULL_PATTERNS: usize = 16;

/// Selects the rows in which some expressions are NULL, and the others have one of a set of values.
pub struct Probe {
    nulls: Vec<String>,
    exprs: Vec<String>,
    values: Values,
    /// If the expressions are a table's key: that table's alias, and a copy of the rows with those values.
    copy: Option<(String, CopiedRows)>,
}

impl Probe {
    /// Selects the joined rows that a changed row of one table is part of.
    fn of_rows(alias: &str, locator: &[String], change: &Change) -> Option<Self> {
        let copy = match change {
            Change::Copied(_, rows) => Some((alias.into(), rows.clone())),
            Change::Rows(_) | Change::All => None,
        };
        Some(Self {
            nulls: Vec::new(),
            exprs: locator.into(),
            values: change.locators()?.clone(),
            copy,
        })
    }

    /// Returns probes that select exactly the rows whose expressions are not distinct from one of the `values`.
    /// IS NOT DISTINCT FROM would say the same, but cannot use an index.
    pub fn not_distinct(exprs: &[String], values: &Values) -> Option<Vec<Self>> {
        let mut buffer = RowBuffer::default();
        let mut patterns = IndexMap::<Vec<bool>, Vec<Row>>::new();
        for row in &values.rows {
            let pattern = row.cells().map(|cell| cell == Cell::Null).collect();
            let cells = Vec::from_iter(row.cells().filter(|cell| *cell != Cell::Null));
            patterns.entry(pattern).or_default().push(buffer.row(cells.into_iter()));
        }
        patterns.sort_keys();
        let probe = |(is_null, rows): (Vec<bool>, Vec<Row>)| {
            let (nulls, others): (Vec<usize>, Vec<usize>) =
                (0..exprs.len()).partition(|&position| is_null[position]);
            let pick = |positions: &[usize]| {
                positions.iter().map(|&position| exprs[position].clone()).collect()
            };
            let decoders =
                others.iter().map(|&position| values.decoders[position].clone()).collect();
            Self {
                nulls: pick(&nulls),
                exprs: pick(&others),
                values: Values { decoders, rows },
                copy: None,
            }
        };
        (patterns.len() <= MAX_NULL_PATTERNS).then(|| patterns.into_iter().map(probe).collect())
    }

    pub fn condition(&self, params: &mut Params) -> String {
        let nulls = self.nulls.iter().map(|expr| format!("({expr}) IS NOT DISTINCT FROM NULL"));
        let among = (!self.exprs.is_empty()).then(|| params.among(&self.exprs, &self.values));
        format!("({})", join(nulls.chain(among), " AND "))
    }

    pub fn scope(&self, params: &mut Params) -> Scope {
        let Some((alias, rows)) = &self.copy else { return Scope::of(self.condition(params)) };
        // The comment gives each order of magnitude a plan of its own.
        let query = format!("{} /* {} */", rows.query(params), magnitude(self.values.rows.len()));
        // A full join also has rows in which the table has no part.
        let condition = format!("{} IS DISTINCT FROM NULL", self.exprs[0]);
        Scope { condition, stand_in: Some((alias.clone(), query)) }
    }
}

/// Returns one scope for each probe. No row is in two of them.
pub fn disjoint_scopes(probes: &[Probe], params: &mut Params) -> Vec<Scope> {
    let mut scopes = Vec::from_iter(probes.iter().map(|probe| probe.scope(params)));
    for later in 1..probes.len() {
        let exclusion = format!(" AND {} IS NOT TRUE", probes[later - 1].condition(params));
        scopes[later..].iter_mut().for_each(|scope| scope.condition += &exclusion);
    }
    scopes
}

/// Returns probes that together select the affected rows, or `None` if those may be any.
pub async fn probes(
    sessions: Sessions<'_>,
    source: &Source,
    changes: &Changes,
) -> Reply<Option<Vec<Probe>>> {
    if source.tables().iter().any(|table| matches!(changes.get(table), Some(Change::All))) {
        return Ok(None);
    }
    let mut probes = Vec::new();
    for trigger in &source.triggers {
        let found = match trigger {
            _ if !trigger.tables().iter().any(|table| changes.contains_key(table)) => continue,
            Trigger::Row { table, alias, locator } => {
                Probe::of_rows(alias, locator, &changes[table]).map(|probe| vec![probe])
            }
            Trigger::Match(matched) => {
                Box::pin(probes_of_match(sessions, matched, changes)).await?
            }
            Trigger::Any(_) => None,
        };
        let Some(found) = found else { return Ok(None) };
        probes.extend(found);
    }
    // The largest comes last, because no rows are then checked against it.
    probes.sort_by_key(|probe| magnitude(probe.values.rows.len()));
    Ok(Some(probes))
}

async fn probes_of_match(
    sessions: Sessions<'_>,
    matched: &Match,
    changes: &Changes,
) -> Reply<Option<Vec<Probe>>> {
    let Match { inner, inner_exprs, outer_exprs, columns, minds_nulls } = matched;
    let Some(mut values) = affected_values(sessions, inner, inner_exprs, columns, changes).await?
    else {
        return Ok(None);
    };
    if values.rows.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let has_null = |row: &Row| row.cells().any(|cell| cell == Cell::Null);
    if outer_exprs.is_empty() || (*minds_nulls && values.rows.iter().any(has_null)) {
        return Ok(None);
    }
    values.rows.retain(|row| !has_null(row));
    if *minds_nulls {
        // NULL NOT IN (subquery) is true only while the subquery has no rows.
        values.rows.push(RowBuffer::default().row([Cell::Null].into_iter()));
    }
    Ok(Probe::not_distinct(outer_exprs, &values))
}

/// Returns the values that expressions have in the affected rows, before or after. `columns` has their types.
pub async fn affected_values(
    sessions: Sessions<'_>,
    source: &Source,
    exprs: &[String],
    columns: &[Column],
    changes: &Changes,
) -> Reply<Option<Values>> {
    let Some(probes) = probes(sessions, source, changes).await? else { return Ok(None) };
    if probes.is_empty() {
        return Ok(Some(Values::of_text(columns, Vec::new())));
    }
    let mut params = Params::default();
    let select = |probe: &Probe| {
        format!("SELECT {} {}", exprs.join(", "), source.sql(&probe.scope(&mut params)))
    };
    let selects = union_all(probes.iter().map(select));
    let sql = if exprs.is_empty() {
        format!("SELECT FROM ({selects}) AS affected LIMIT 1")
    } else {
        format!(
            "SELECT DISTINCT * FROM ({}) AS texts ({})",
            as_text(&selects, columns),
            numbered(exprs.len()).join(", ")
        )
    };
    let rows = sessions.fetch(&params, &sql).await?;
    let distinct =
        |(before, after): (Vec<Row>, Vec<Row>)| HashSet::from_iter(before.into_iter().chain(after));
    Ok(rows.map(|rows| Values::of_text(columns, distinct(rows).into_iter().collect())))
}

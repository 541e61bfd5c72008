//! Turns each declared view into a [`View`]: checks what it reads and calls, and derives its stages.

use std::collections::HashMap;
use std::rc::Rc;

use penstock_crds::{Problem, Reason, Refresh, ViewSpec};

use super::catalog::{self, Describer, Stamp};
use super::declare::{
    Declared, declare_all, depends_on_broken, not_replicated, rejection, stand_in,
};
use super::derive::{Deriver, Functions, Refusal, break_ties};
use super::logged::natural_key;
use super::stage::{Relation, Stage};
use super::syntax::{self, Token, Unsupported};
use super::view::{Input, View, object};
use crate::connector::ViewRequest;
use crate::model::{Name, Plan, Result, digest};
use crate::postgres::connect::Session;
use crate::postgres::sql::{join, qualified};

/// Raised whenever the same query would get other hidden tables, so that those are built again.
const LAYOUT: u32 = 1;

/// A function is `unstable` if its result can change while its arguments do not. The stable functions that
/// are let through depend only on settings, such as the time zone, which every session pins.
const FUNCTIONS: &str = r"
    SELECT DISTINCT proname::text, prokind = 'a' AS is_aggregate, proretset,
           provolatile = 'v' OR provolatile = 's' AND NOT (pronamespace = 'pg_catalog'::regnamespace AND pronargs > 0 AND proname ~
               '^(date|time|interval|extract|overlaps|make_|in_range|generate_series|to_(char|date|number|timestamp|json)|json|array_to_|row_to_json|concat|format$|textanycat|anytextcat|quote_|convert|length$|money|numeric)'
           ) AS is_unstable
    FROM pg_rewrite, regexp_matches(ev_action::text, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') AS found, pg_proc p
    WHERE ev_class = to_regclass($1) AND p.oid = found[1]::oid ORDER BY 1";

const DEFINITION: &str = r"
    SELECT pg_get_viewdef(ev_class), CASE
               WHEN tree ~ '\{SQLVALUEFUNCTION' THEN 'a value that changes by itself, such as CURRENT_DATE'
               WHEN tree ~ '\{TABLESAMPLECLAUSE' THEN 'TABLESAMPLE'
               WHEN tree ~ '\{GROUPINGFUNC' THEN 'GROUPING'
               WHEN tree ~ ':agglevelsup [1-9]' THEN 'an aggregate of an outer query inside a subquery' END,
           tree ~ ':hasForUpdate true'
    FROM pg_rewrite, LATERAL (SELECT ev_action::text AS tree) AS printed WHERE ev_class = to_regclass($1)";

/// Returns a result for each view of the request, and the order in which to build them. The session has an
/// open transaction, which has to be rolled back.
pub async fn plan_views(
    session: &Session,
    request: &ViewRequest<'_>,
    stamps: &HashMap<Name, Stamp>,
) -> Result<(Vec<Result<Rc<View>>>, Vec<usize>)> {
    let (declared, problems) = declare_all(session, request).await?;
    let mut views: HashMap<usize, Result<Rc<View>>> =
        problems.into_iter().map(|(index, problem)| (index, Err(problem))).collect();
    // The server prints a name without its schema only if this path finds it.
    session.batch("SET LOCAL search_path = pg_catalog").await?;
    for view in &declared {
        let planned = Planner { session, request, stamps, earlier: &views }.plan(view).await?;
        views.insert(view.index, planned.map(Rc::new));
    }
    let results = (0..request.views.len()).filter_map(|index| views.remove(&index));
    Ok((results.collect(), declared.iter().map(|view| view.index).collect()))
}

struct Planner<'a> {
    session: &'a Session,
    request: &'a ViewRequest<'a>,
    stamps: &'a HashMap<Name, Stamp>,
    earlier: &'a HashMap<usize, Result<Rc<View>>>,
}

/// What the catalog says of a view's query.
struct Definition {
    query: String,
    functions: Functions,
    /// What keeps it from being incremental, whatever its structure.
    obstacle: Option<String>,
    locks_rows: bool,
}

impl Planner<'_> {
    /// The outer result is about the server, and the inner one about the view.
    async fn plan(&self, declared: &Declared) -> Result<Result<View>> {
        let (name, spec) = &self.request.views[declared.index];
        let Definition { query, functions, mut obstacle, locks_rows } =
            self.definition(name).await?;
        let columns = catalog::columns(self.session, &stand_in(name))
            .await
            .map_err(|error| self.session.failure(&error))?;
        if locks_rows || columns.is_empty() {
            let detail = if locks_rows {
                "the query locks rows, with FOR UPDATE or FOR SHARE"
            } else {
                "the query has no columns"
            };
            return Ok(Err(Reason::InvalidView.at(object(name), detail)));
        }
        // The server has replaced such a string with the time at which it read the query.
        if let Some(word) = declared.clock_words.iter().find(|word| !query.contains(*word)) {
            let problem = Reason::InvalidView
                .at(object(name), format!("the time {word} would be read only once"));
            return Ok(Err(
                problem.fix("Write now() or CURRENT_DATE instead. The view's mode is then Full.")
            ));
        }
        let has_whole_rows = syntax::lex(&query)
            .iter()
            .filter_map(Token::parts)
            .any(|parts| parts[parts.len() - 1] == "*");
        let mut inputs = Vec::new();
        let mut basis = Vec::new();
        for (table, used) in &declared.reads {
            let mut input = if let Some(index) =
                self.request.views.iter().position(|(view, _)| view == table)
            {
                let Ok(view) = &self.earlier[&index] else {
                    return Ok(Err(depends_on_broken(name, table)));
                };
                if !declared.qualified_views.contains(table)
                    && let Some(problem) = self.ambiguity(name, table)
                {
                    return Ok(Err(problem));
                }
                if !view.is_incremental() {
                    obstacle.get_or_insert(format!("the Full view {table} as an input"));
                }
                basis.push(view.fingerprint.clone());
                Input {
                    table: view.table.clone(),
                    used: used.clone(),
                    is_read_whole: false,
                    is_view: true,
                }
            } else {
                if self.stamps.get(table).is_some_and(|stamp| stamp.has_heirs) {
                    obstacle.get_or_insert(format!(
                        "the table {table}, which other tables inherit from"
                    ));
                }
                match self.mirror(name, table, used).await? {
                    Ok(input) => input,
                    Err(problem) => return Ok(Err(problem)),
                }
            };
            if has_whole_rows {
                input.is_read_whole = true;
                input.used = input.table.columns.iter().map(|column| column.name.clone()).collect();
            }
            if !input.is_view {
                basis.push(self.stamp_of(&input));
            }
            inputs.push(input);
        }

        let fingerprint =
            digest(&(LAYOUT, name, &query, &basis, spec.refresh == Some(Refresh::Full)));
        let mut view = View {
            table: Relation {
                name: name.clone(),
                key: (0..columns.len()).collect(),
                columns,
                is_hashed: true,
            },
            natural_key: natural_key(&query, &functions),
            query,
            inputs,
            stages: Vec::new(),
            mode_reason: String::new(),
            fingerprint,
            is_built: Rc::default(),
        };
        let stages = match (spec.refresh, obstacle) {
            (Some(Refresh::Full), _) => Ok(Vec::new()),
            (_, Some(obstacle)) => Err(Unsupported(obstacle)),
            (_, None) => self.derive(&view, &functions).await?,
        };
        if let Ok(query) = syntax::parse(&view.query)
            && query.limit.is_some()
        {
            view.query = break_ties(query).to_string();
        }
        Ok(choose_mode(view, spec, stages))
    }

    /// The server finds a view by its bare name in any schema, and before any table.
    fn ambiguity(&self, view: &Name, read: &Name) -> Option<Problem> {
        let table = &self.request.mirrors.iter().find(|plan| plan.target.name == read.name)?.target;
        let detail =
            format!("{} in the query can mean the table {table} or the view {read}", read.name);
        Some(Reason::InvalidView.at(object(view), detail).fix("Write the name with its schema."))
    }

    async fn definition(&self, view: &Name) -> Result<Definition> {
        let stand_in = stand_in(view);
        let row = self.session.row(DEFINITION, &[&stand_in]).await?;
        let mut obstacle: Option<String> = row.get(1);
        let mut functions = Functions::default();
        for function in self.session.rows(FUNCTIONS, &[&stand_in]).await? {
            let name: String = function.get("proname");
            functions.any_returns_set |= function.get::<_, bool>("proretset");
            if function.get("is_unstable") {
                obstacle.get_or_insert(format!(
                    "the function {name}, which is volatile or depends on the time or a setting"
                ));
            }
            if function.get("is_aggregate") {
                functions.aggregates.insert(name);
            }
        }
        Ok(Definition {
            query: self.inner_query(row.get(0)),
            functions,
            obstacle,
            locks_rows: row.get(2),
        })
    }

    /// Takes the user's query out of the one that it was declared in, and has it name the other views' tables.
    fn inner_query(&self, printed: &str) -> String {
        let tokens = syntax::lex(printed);
        let start = tokens.iter().position(|token| token.is("(")).map_or(0, |index| index + 1);
        let tokens =
            &tokens[start..tokens.iter().rposition(|token| token.is(")")).unwrap_or(start)];
        let tables = HashMap::<String, &Name>::from_iter(
            self.request.views.iter().map(|(name, _)| (stand_in(name), name)),
        );
        let rename = |(index, token): (usize, &Token)| match tables.get(&token.to_string()) {
            Some(table) if matches!(tokens.get(index + 1), Some(Token::Name(_))) => {
                qualified(table)
            }
            Some(table) => format!("{} {token}", qualified(table)),
            None => token.to_string(),
        };
        join(tokens.iter().enumerate().map(rename), " ")
    }

    async fn mirror(&self, view: &Name, table: &Name, used: &[String]) -> Result<Result<Input>> {
        let Some(plan): Option<&&Plan> =
            self.request.mirrors.iter().find(|plan| plan.target == *table)
        else {
            let detail = format!(
                "the query reads {table}, which is neither one of this pipeline's replicated tables nor one of its views"
            );
            return Ok(Err(Reason::InvalidView.at(object(view), detail)));
        };
        if plan.scope().is_some() {
            let detail = format!(
                "the query reads {table}, of which the pipeline owns only a scope, so it would miss the changes of the other rows"
            );
            let fix = "Replicate the whole table onwards with another pipeline, and give that pipeline the view.";
            return Ok(Err(Reason::InvalidView.at(object(view), detail).fix(fix)));
        }
        if let Some(column) = used.iter().find(|column| plan.position(column).is_none()) {
            return Ok(Err(not_replicated(view, table, column)));
        }
        let columns = catalog::columns(self.session, &qualified(table))
            .await
            .map_err(|error| self.session.failure(&error))?;
        let key = if plan.is_keyless() { plan.written() } else { plan.written_key() };
        let key = key
            .iter()
            .filter_map(|wanted| columns.iter().position(|column| column.name == wanted.name))
            .collect();
        let table = Relation { name: table.clone(), columns, key, is_hashed: plan.is_keyless() };
        Ok(Ok(Input { table, used: used.into(), is_read_whole: false, is_view: false }))
    }

    /// Leaves out the columns that the view has nothing to do with, so that they can change freely.
    fn stamp_of(&self, Input { table, used, .. }: &Input) -> String {
        let key = Vec::from_iter(table.key_columns().into_iter().map(|column| column.name));
        let mut stamp = self.stamps.get(&table.name).cloned().unwrap_or_default();
        stamp.columns.retain(|(name, _)| used.contains(name) || key.contains(name));
        digest(&(stamp, key))
    }

    async fn derive(
        &self,
        view: &View,
        functions: &Functions,
    ) -> Result<Result<Vec<Stage>, Unsupported>> {
        let query = match syntax::parse(&view.query) {
            Ok(query) => query,
            Err(construct) => return Ok(Err(construct)),
        };
        let inputs = view.inputs.iter().map(|input| input.table.clone()).collect();
        let views = Vec::from_iter(
            self.request.views.iter().map(|(name, _)| name).filter(|name| view.reads(name)),
        );
        let stand_ins = views.into_iter().map(|name| (qualified(name), stand_in(name))).collect();
        let describer = Describer { session: self.session, stand_ins };
        let deriver = Deriver::new(
            &describer,
            functions,
            format!("_penstock_view_{}", view.fingerprint),
            inputs,
        );
        self.session.batch("SAVEPOINT derive").await?;
        let derived = deriver.derive(query).await;
        self.session.batch("ROLLBACK TO derive; RELEASE derive").await?;
        match derived {
            Ok(stages) => Ok(Ok(stages)),
            Err(Refusal::Unsupported(construct)) => Ok(Err(construct)),
            Err(Refusal::Failure(error)) => {
                let problem = rejection(self.request, view.name(), &error)?;
                Ok(Err(Unsupported(format!(
                    "a form that cannot be split into steps ({})",
                    problem.detail
                ))))
            }
        }
    }
}

fn choose_mode(
    mut view: View,
    spec: &ViewSpec,
    stages: Result<Vec<Stage>, Unsupported>,
) -> Result<View> {
    match stages {
        Ok(stages) => view.stages = stages,
        Err(Unsupported(construct)) if spec.refresh == Some(Refresh::Incremental) => {
            return Err(Reason::InvalidView
                .at(
                    object(view.name()),
                    format!("refresh is Incremental, but the query has {construct}"),
                )
                .fix("Set refresh to Auto or Full, or rewrite the query. docs/reference/views.md lists what can be incremental."));
        }
        Err(Unsupported(construct)) => view.mode_reason = format!("the query has {construct}"),
    }
    if let Some(last) = view.stages.last_mut() {
        view.table.key = last.table.key.clone();
        last.table = view.table.clone();
        view.mode_reason = "every part of the query can be maintained".into();
    } else if view.mode_reason.is_empty() {
        view.mode_reason = "the spec says refresh: Full".into();
    }
    Ok(view)
}

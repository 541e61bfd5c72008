//! Checks a spec's shapes against the tables in the log, and prepares what serving them needs.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use foldhash::HashMap;
use indexmap::IndexMap;
use penstock_crds::{FeedSpec, Problem, Reason, RequiresSpec, ShapeSpec};

use crate::model::changelog::{COPY_COLUMN, LoggedColumn, LoggedKind, LoggedTable};
use crate::model::{Name, Result, digest};
use crate::postgres::changelog::Lookup;

/// A request's query has these beside the shape's parameters.
const RESERVED_PARAMETERS: [&str; 2] = ["access_token", "last_event_id"];

pub type LoggedTables = BTreeMap<String, LoggedTable>;

pub struct Shape {
    pub name: String,
    /// Differs if the shape selects or shows anything else. It is the same on every replica.
    pub id: String,
    /// Those that clients get, in the table's order.
    pub columns: Vec<LoggedColumn>,
    pub rows: Selection,
    pub requires: Option<Selection>,
    pub warning: Option<Problem>,
}

/// The rows of one table in which some columns have a client's values.
pub struct Selection {
    /// The table's name in the log.
    pub table: String,
    pub lookup: Lookup,
    /// Where the value for each compared column comes from.
    pub inputs: Vec<Input>,
}

pub enum Input {
    Parameter(String),
    Claim(String),
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Parameter(name) => write!(f, "the parameter {name}"),
            Self::Claim(name) => write!(f, "the claim {name}"),
        }
    }
}

impl Selection {
    pub fn comparisons(&self) -> impl Iterator<Item = (&LoggedColumn, &Input)> {
        self.lookup.compared.iter().zip(&self.inputs)
    }
}

impl Shape {
    pub fn selections(&self) -> impl Iterator<Item = &Selection> {
        [Some(&self.rows), self.requires.as_ref()].into_iter().flatten()
    }
}

#[derive(Default)]
pub struct Shapes {
    pub by_name: IndexMap<String, Result<Rc<Shape>>>,
    /// For each table, the shapes that show it or require it.
    pub by_table: HashMap<String, Vec<Rc<Shape>>>,
    /// The names of the tables that the spec mentions, without their schemas.
    pub table_names: Vec<String>,
}

impl Shapes {
    pub fn compile(spec: &FeedSpec, tables: &LoggedTables) -> Self {
        let mut shapes = Self::default();
        for shape in &spec.shapes {
            let compiler = Compiler { feed: spec, shape, tables };
            let is_repeated =
                spec.shapes.iter().filter(|other| other.name == shape.name).count() > 1;
            let compiled = if is_repeated {
                Err(compiler.invalid("two shapes have this name").fix("Rename one of them."))
            } else {
                compiler.compile().map(Rc::new)
            };
            for shape in compiled.iter() {
                for selection in shape.selections() {
                    let users = shapes.by_table.entry(selection.table.clone()).or_default();
                    if users.last().is_none_or(|last| !Rc::ptr_eq(last, shape)) {
                        users.push(shape.clone());
                    }
                }
            }
            let mentioned =
                shape.requires.iter().map(|requires| &requires.table).chain([&shape.table]);
            shapes
                .table_names
                .extend(mentioned.filter_map(|text| Some(Name::parse(text, "").ok()?.name)));
            shapes.by_name.insert(shape.name.clone(), compiled);
        }
        shapes.table_names.sort();
        shapes.table_names.dedup();
        shapes
    }

    /// Whether this very shape is still served.
    pub fn has(&self, shape: &Shape) -> bool {
        matches!(self.by_name.get(&shape.name), Some(Ok(own)) if own.id == shape.id)
    }
}

/// Whether a name in the spec stands for `table`. Unless the spec has a schema, a bare name fits in any.
pub fn names(spec: &FeedSpec, text: &str, table: &Name) -> bool {
    Name::parse(text, spec.database.schema.as_ref().unwrap_or(&table.schema)).as_ref() == Ok(table)
}

struct Compiler<'a> {
    feed: &'a FeedSpec,
    shape: &'a ShapeSpec,
    tables: &'a LoggedTables,
}

impl Compiler<'_> {
    fn invalid(&self, detail: impl fmt::Display) -> Problem {
        Reason::InvalidShape.at(format!("shape {}", self.shape.name), detail)
    }

    fn compile(&self) -> Result<Shape> {
        let ShapeSpec { name, table, parameters, claims, requires, .. } = self.shape;
        let parameters = parameters.as_deref().unwrap_or_default();
        if let Some(name) =
            parameters.iter().find(|name| RESERVED_PARAMETERS.contains(&name.as_str()))
        {
            return Err(self
                .invalid(format!("a parameter cannot be called {name}"))
                .fix("Serve a view that gives the column another name."));
        }
        let (table, logged) = self.find_table(table)?;
        let columns = self.shown_columns(&table, logged)?;
        let parameters = parameters.iter().map(|name| (name, name));
        let rows = self.select(table, logged, parameters, claims.iter().flatten(), &columns)?;
        let requires =
            requires.as_ref().map(|requires| self.compile_requires(requires)).transpose()?;
        let compared = Vec::from_iter(
            [Some(&rows), requires.as_ref()]
                .into_iter()
                .flatten()
                .map(|one| (&one.table, &one.lookup.compared)),
        );
        Ok(Shape {
            name: name.clone(),
            id: digest(&(self.shape, &columns, compared)),
            warning: self.unfiltered_tenant(&rows, logged),
            columns,
            rows,
            requires,
        })
    }

    /// If `requires` compares a second claim beside the user's id, that is usually the tenant. Comparing it only
    /// there lets a member of one tenant's project 1 see every tenant's project 1.
    fn unfiltered_tenant(&self, rows: &Selection, logged: &LoggedTable) -> Option<Problem> {
        let claims =
            self.shape.requires.as_ref()?.claims.as_ref().filter(|claims| claims.len() > 1)?;
        let has =
            |columns: &[LoggedColumn], name: &str| columns.iter().any(|column| column.name == name);
        let is_filtered = |name: &str| has(&rows.lookup.compared, name);
        if claims.keys().any(|column| is_filtered(column)) {
            return None;
        }
        let (column, claim) = claims
            .iter()
            .find(|(column, claim)| *claim != "sub" && has(&logged.columns, column))?;
        let detail = format!(
            "only the required row has to match the claim {claim}, so a client gets rows of {} with any {column}",
            rows.table
        );
        Some(
            Reason::WeakAuth
                .at(format!("shape {}", self.shape.name), detail)
                .fix(format!("Give the shape itself claims: {{{column}: {claim}}}.")),
        )
    }

    fn compile_requires(
        &self,
        RequiresSpec { table, parameters, claims }: &RequiresSpec,
    ) -> Result<Selection> {
        let (table, logged) = self.find_table(table)?;
        if logged.kind == LoggedKind::FullView {
            return Err(self
                .invalid(format!("it requires a row of {table}, a Full view, in which a row stays until the next refresh"))
                .fix("Require a row of a table or of an incremental view."));
        }
        let is_unknown =
            |name: &&String| !self.shape.parameters.iter().flatten().any(|own| own == *name);
        if let Some(name) = parameters.iter().flat_map(BTreeMap::values).find(is_unknown) {
            return Err(self
                .invalid(format!(
                    "requires uses the parameter {name}, which the shape does not have"
                ))
                .fix("List it in the shape's parameters."));
        }
        let selection =
            self.select(table, logged, parameters.iter().flatten(), claims.iter().flatten(), &[])?;
        if selection.inputs.is_empty() {
            return Err(self
                .invalid("requires compares no column, so any row would give everyone access")
                .fix("Give requires its claims and parameters."));
        }
        Ok(selection)
    }

    fn find_table(&self, text: &str) -> Result<(Name, &LoggedTable)> {
        Name::parse(text, "")?;
        let listed = self.tables.iter().filter(|(_, table)| table.is_listed);
        let listed = listed.filter_map(|(name, table)| Some((Name::parse(name, "").ok()?, table)));
        let mut found = Vec::from_iter(listed.filter(|(name, _)| names(self.feed, text, name)));
        match (found.pop(), found.pop()) {
            (Some((name, table)), None) if table.columns.is_empty() => {
                Err(Reason::TableNotReady.at(format!("shape {}", self.shape.name), format!("the pipeline has not finished the first copy or build of {name}")))
            }
            (Some(found), None) => Ok(found),
            (Some((one, _)), Some((other, _))) => Err(self.invalid(format!("{text} fits both {one} and {other}")).fix("Write it as schema.name.")),
            (None, _) => Err(self
                .invalid(format!("the change log has no table {text}. It has {}", self.some_tables()))
                .fix("Use the name of one of the Pipeline's target tables or views. A table needs a key, and changelog.tables must not leave it out.")),
        }
    }

    fn some_tables(&self) -> String {
        const SHOWN: usize = 10;
        let listed = self.tables.iter().filter(|(_, table)| table.is_listed);
        let names = Vec::from_iter(listed.map(|(name, _)| name.as_str()));
        match names.len() {
            0 => "none".into(),
            1..=SHOWN => names.join(", "),
            count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
        }
    }

    fn find_column<'t>(
        &self,
        table: &Name,
        logged: &'t LoggedTable,
        name: &str,
    ) -> Result<&'t LoggedColumn> {
        logged.columns.iter().find(|column| column.name == name).ok_or_else(|| {
            let known = Vec::from_iter(logged.columns.iter().map(|column| column.name.as_str()));
            self.invalid(format!("{table} has no replicated column {name}"))
                .fix(format!("Use one of these: {}.", known.join(", ")))
        })
    }

    fn shown_columns(&self, table: &Name, logged: &LoggedTable) -> Result<Vec<LoggedColumn>> {
        let Some(listed) = &self.shape.columns else { return Ok(logged.columns.clone()) };
        for name in listed {
            self.find_column(table, logged, name)?;
        }
        let is_shown =
            |column: &&LoggedColumn| listed.contains(&column.name) || column.name == COPY_COLUMN;
        if let Some(hidden) =
            logged.columns.iter().find(|column| column.is_key && !is_shown(column))
        {
            return Err(self
                .invalid(format!(
                    "columns leaves out {}, which clients need to tell the rows of {table} apart",
                    hidden.name
                ))
                .fix(format!(
                    "Add {} to columns. To keep it from clients, serve a view without that column.",
                    hidden.name
                )));
        }
        Ok(logged.columns.iter().filter(is_shown).cloned().collect())
    }

    /// Each of the `parameters` and `claims` is a column, and the name of what it has to equal.
    fn select<'s>(
        &self,
        table: Name,
        logged: &LoggedTable,
        parameters: impl Iterator<Item = (&'s String, &'s String)>,
        claims: impl Iterator<Item = (&'s String, &'s String)>,
        shown: &[LoggedColumn],
    ) -> Result<Selection> {
        let parameters = parameters.map(|(column, name)| (column, Input::Parameter(name.clone())));
        let claims = claims.map(|(column, name)| (column, Input::Claim(name.clone())));
        let (mut compared, mut inputs) = (Vec::new(), Vec::new());
        for (name, input) in parameters.chain(claims) {
            let column = self.find_column(&table, logged, name)?;
            if !column.is_comparable {
                let is_text = matches!(column.type_name.as_str(), "text" | "varchar" | "bpchar");
                let cause = if is_text {
                    "a nondeterministic collation".into()
                } else {
                    format!("the type {}", column.type_name)
                };
                return Err(self
                    .invalid(format!("column {name} of {table} has {cause}, in which equal values can be written differently"))
                    .fix("Compare an integer, a uuid, a boolean, an enum, or text with a deterministic collation. A view can cast the column."));
            }
            if matches!(input, Input::Claim(_)) && self.feed.auth.public == Some(true) {
                return Err(self
                    .invalid("it uses claims, but the Feed is public and reads no token")
                    .fix("Set auth.jwksUrl or auth.secretRef, or remove the claims."));
            }
            compared.push(column.clone());
            inputs.push(input);
        }
        Ok(Selection {
            table: table.to_string(),
            lookup: Lookup::new(table, compared, shown),
            inputs,
        })
    }
}

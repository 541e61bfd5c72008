//! Names a spec's views, and has the target check their queries against the mirrors.

use penstock_crds::{PipelineSpec, Problem, Reason, ViewSpec};

use crate::connector::{ViewOutline, ViewRequest, ViewStore};
use crate::model::{Name, Plan, Result};

pub struct PlannedView {
    pub spec: ViewSpec,
    /// That of its table.
    pub name: Name,
    pub outline: Result<ViewOutline>,
}

/// Whether a query could be reading the table. Only the target knows for sure.
pub fn may_read(view: &ViewSpec, table: &Name) -> bool {
    view.query.to_lowercase().contains(&table.name.to_lowercase().replace('"', "\"\""))
}

/// Whether a table is that of one of the spec's views.
pub fn is_view(spec: &PipelineSpec, table: &Name) -> bool {
    view_names(spec).any(|name| name == *table)
}

/// Leaves out the names that are not valid.
pub fn view_names(spec: &PipelineSpec) -> impl Iterator<Item = Name> {
    spec.view_list().iter().filter_map(|view| Name::parse(&view.name, default_schema(spec)).ok())
}

pub fn default_schema(spec: &PipelineSpec) -> &str {
    spec.target.schema.as_deref().unwrap_or("public")
}

/// `store` is `None` if the target cannot have views. `tables` are all that the pipeline writes, and the
/// target lacks the `missing` ones.
pub async fn plan_views(
    store: Option<&mut impl ViewStore>,
    spec: &PipelineSpec,
    tables: &[&Plan],
    missing: &[&Plan],
) -> Result<Vec<PlannedView>> {
    let schema = default_schema(spec);
    let mut named: Vec<(Name, &ViewSpec, Option<Problem>)> = Vec::new();
    for view in spec.view_list() {
        let (name, problem) = match Name::parse(&view.name, schema) {
            Ok(name) => {
                let earlier = Vec::from_iter(named.iter().map(|(name, ..)| name));
                let problem = conflict(&name, &earlier, tables);
                (name, problem)
            }
            Err(problem) => (Name::new(schema, &view.name), Some(problem)),
        };
        named.push((name, view, problem));
    }
    let is_read = |plan: &&Plan| {
        !plan.is_history() && spec.view_list().iter().any(|view| may_read(view, &plan.target))
    };
    let request = ViewRequest {
        views: named
            .iter()
            .filter(|(.., problem)| problem.is_none())
            .map(|(name, view, _)| (name.clone(), *view))
            .collect(),
        schema,
        mirrors: tables.iter().copied().filter(is_read).collect(),
        missing: missing.iter().copied().filter(is_read).collect(),
    };
    let mut outlines = match store {
        Some(store) => store.plan(&request).await?.into_iter(),
        None => Vec::new().into_iter(),
    };
    let planned = |(name, spec, problem): (Name, &ViewSpec, Option<Problem>)| {
        let outline = problem
            .map(Err)
            .or_else(|| outlines.next())
            .unwrap_or_else(|| Err(needs_postgres(&name)));
        PlannedView { spec: spec.clone(), name, outline }
    };
    Ok(named.into_iter().map(planned).collect())
}

fn conflict(name: &Name, earlier: &[&Name], tables: &[&Plan]) -> Option<Problem> {
    let detail = if name.is_reserved() {
        "names that start with _penstock_ are reserved"
    } else if earlier.iter().any(|other| other.name == name.name) {
        "another view has this name, and views need different names even in different schemas"
    } else if tables.iter().any(|plan| plan.target == *name) {
        "an entry of spec.tables writes to a table of this name"
    } else {
        return None;
    };
    Some(
        Reason::TargetConflict
            .at(format!("view {name}"), detail)
            .fix("Give the view another name."),
    )
}

fn needs_postgres(name: &Name) -> Problem {
    Reason::Unsupported
        .at(format!("view {}", name.name), "views need a PostgreSQL target")
        .fix("Remove spec.views, or replicate to PostgreSQL. The source may be any database.")
}

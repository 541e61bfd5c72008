//! Views: target tables that hold the results of queries over the mirrors.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;

use penstock_crds::{ViewMode, ViewSpec};

use crate::model::{Name, Plan, Result};

/// The views of a spec, and what they may read.
pub struct ViewRequest<'a> {
    /// Each has the name of its table.
    pub views: Vec<(Name, &'a ViewSpec)>,
    /// The schema of the names in a query that have none.
    pub schema: &'a str,
    pub mirrors: Vec<&'a Plan>,
    /// Those of the mirrors whose target tables do not exist yet.
    pub missing: Vec<&'a Plan>,
}

/// What the engine has to know of a view whose query the target has accepted.
#[derive(Clone)]
pub struct ViewOutline {
    pub mode: ViewMode,
    pub mode_reason: String,
    /// The mirrors and the views that it reads.
    pub inputs: Vec<Name>,
    /// The indexes that it needs on those and that they lack, in words.
    pub new_indexes: Vec<String>,
    /// Whether its table has been built for this query. An incremental view is then maintained by each commit,
    /// until one in which its query fails.
    pub is_built: Rc<Cell<bool>>,
    /// Whether its query failed when it last ran.
    pub has_failed: bool,
}

/// How a view's table differs from the result of its query.
pub struct ViewDifference {
    pub rows: u64,
    pub missing: u64,
    pub extra: u64,
}

/// The methods that name a view need it to be among those that were planned last, and without a problem.
pub trait ViewStore {
    /// Checks the queries, and works out how to keep each view current. Nothing is changed.
    /// The results are in the order of the request.
    async fn plan(&mut self, request: &ViewRequest<'_>) -> Result<Vec<Result<ViewOutline>>>;

    /// Has every commit from now on maintain the planned views that are built, and no others.
    async fn adopt_plan(&mut self) -> Result<()>;

    /// Whether a table of the plan has been altered, truncated or replaced since.
    async fn is_plan_outdated(&mut self) -> Result<bool>;

    /// Makes the view's table equal to its query, writing only the rows that differ. The stream goes on
    /// meanwhile. The views that it reads have to be built.
    async fn build(&mut self, view: &Name) -> Result<()>;

    /// Has the view built again if its table, or anything that is kept for it, has a wrong row.
    async fn audit(&mut self, view: &Name) -> Result<()>;

    /// Runs the view's query, to see whether it fails.
    async fn try_query(&mut self, view: &Name) -> Result<()>;

    /// Compares within one snapshot. Returns `None` if the table lacks some of the query's columns.
    async fn compare(&mut self, view: &Name) -> Result<Option<ViewDifference>>;
}

/// The store of a target that cannot have views.
impl ViewStore for Infallible {
    async fn plan(&mut self, _: &ViewRequest<'_>) -> Result<Vec<Result<ViewOutline>>> {
        match *self {}
    }

    async fn adopt_plan(&mut self) -> Result<()> {
        match *self {}
    }

    async fn is_plan_outdated(&mut self) -> Result<bool> {
        match *self {}
    }

    async fn build(&mut self, _: &Name) -> Result<()> {
        match *self {}
    }

    async fn audit(&mut self, _: &Name) -> Result<()> {
        match *self {}
    }

    async fn try_query(&mut self, _: &Name) -> Result<()> {
        match *self {}
    }

    async fn compare(&mut self, _: &Name) -> Result<Option<ViewDifference>> {
        match *self {}
    }
}

//! The engine's handle on a pipeline's views.

use std::collections::HashMap;
use std::rc::Rc;

use penstock_crds::{Reason, ViewMode};

use super::build::{Builder, storage};
use super::catalog::{self, Stamp};
use super::indexes::describe_missing;
use super::live::Tools;
use super::logged;
use super::maintain::compare;
use super::ownership::find_obstacle;
use super::plan::plan_views;
use super::records::{Record, Records};
use super::settings;
use super::stage::Relation;
use super::tidy::drop_unneeded;
use super::view::{View, failure};
use crate::connector::{ViewDifference, ViewOutline, ViewRequest, ViewStore};
use crate::model::{Name, Result};
use crate::postgres::connect::Session;
use crate::postgres::destination::connection::Target;
use crate::postgres::destination::control::{self, Fence};
use crate::postgres::destination::provision;

pub struct Views<'a> {
    target: &'a Target,
    /// Without a fence, views can only be planned and compared.
    fence: Option<&'a Fence>,
    /// It is opened for the first view, and dropped after a failure, which ends any transaction.
    session: Option<Session>,
    /// The views that were planned last, in the order in which they can be built.
    planned: Vec<Rc<View>>,
    stamps: HashMap<Name, Stamp>,
    /// Whether any table or index may be left over from an earlier plan.
    is_untidy: bool,
}

impl<'a> Views<'a> {
    pub fn new(target: &'a Target, fence: Option<&'a Fence>) -> Self {
        Self {
            target,
            fence,
            session: None,
            planned: Vec::new(),
            stamps: HashMap::new(),
            is_untidy: false,
        }
    }

    async fn records(&self) -> Result<Records> {
        let Target { session, id, .. } = self.target;
        let schema = match self.fence {
            Some(fence) => fence.control_schema.clone(),
            None => control::locate(session, id).await?.unwrap_or("public".into()),
        };
        Ok(Records { schema, pipeline: id.clone() })
    }

    async fn open_session(&self) -> Result<Session> {
        settings::open_session(self.target, &self.records().await?.schema).await
    }

    async fn take_session(&mut self) -> Result<Session> {
        match self.session.take() {
            Some(session) => Ok(session),
            None => self.open_session().await,
        }
    }

    fn view(&self, name: &Name) -> Rc<View> {
        self.planned
            .iter()
            .find(|view| view.name() == name)
            .expect("the view has been planned")
            .clone()
    }

    fn fence(&self) -> &'a Fence {
        self.fence.expect("only a worker changes views")
    }

    /// A view whose fingerprint is unchanged stays the one that commits maintain.
    async fn outline(
        &self,
        session: &Session,
        view: &mut Rc<View>,
        record: Option<&Record>,
    ) -> Result<ViewOutline> {
        if let Some(same) = self.planned.iter().find(|old| old.fingerprint == view.fingerprint) {
            *view = same.clone();
        }
        let storage = storage(session, view, &self.records().await?).await?;
        let is_recorded = record.is_some_and(|record| {
            record.fingerprint.as_ref() == Some(&view.fingerprint) && record.storage == storage
        });
        let was_planned = self.planned.iter().any(|old| Rc::ptr_eq(old, view));
        view.is_built.set(is_recorded && (view.is_built.get() || !was_planned));
        Ok(ViewOutline {
            mode: if view.is_incremental() { ViewMode::Incremental } else { ViewMode::Full },
            mode_reason: view.mode_reason.clone(),
            inputs: view.inputs.iter().map(|input| input.table.name.clone()).collect(),
            new_indexes: describe_missing(session, view)
                .await
                .map_err(|error| session.failure(&error))?,
            is_built: view.is_built.clone(),
            has_failed: record.is_some_and(|record| record.has_failed),
        })
    }

    /// Has commits no longer maintain these views, nor those that depend on them.
    async fn stop(&self, views: &[Name], has_failed: bool) -> Result<()> {
        let (session, records) = (&self.target.session, self.records().await?);
        let mut state = self.target.views.lock().await;
        self.fence().check(session).await?;
        for view in views {
            let mut stopped = state.with_dependents(view);
            stopped.extend(
                self.planned
                    .iter()
                    .filter(|other| other.reads(view))
                    .map(|other| other.name().clone()),
            );
            for name in &stopped {
                records.stop(session, name, has_failed && name == view).await?;
            }
            state.remove(&stopped);
            self.planned
                .iter()
                .filter(|other| stopped.contains(other.name()))
                .for_each(|other| other.is_built.set(false));
        }
        Ok(())
    }

    async fn tidy(&mut self, session: &Session) -> Result<()> {
        match drop_unneeded(session, &self.records().await?, &self.planned).await {
            Err(problem) if problem.reason == Reason::Blocked => {}
            tidied => {
                tidied?;
                self.is_untidy = false;
            }
        }
        Ok(())
    }

    async fn run_build(&self, session: &Session, view: &Rc<View>) -> Result<()> {
        let (fence, records) = (self.fence(), &self.records().await?);
        let old_columns = &records
            .read_own(session)
            .await?
            .remove(view.name())
            .map(|record| record.columns)
            .unwrap_or_default();
        if !view.is_built.get() {
            fence.check(session).await?;
            records.begin_build(session, view).await?;
            self.stop(std::slice::from_ref(view.name()), false).await?;
        }
        let builder = Builder { view, old_columns, session, fence, records, log: &self.target.log };
        if view.is_incremental() {
            builder.build_stages(&self.target.views, &self.open_session().await?).await
        } else {
            builder.refresh().await
        }
    }

    async fn difference(
        session: &Session,
        view: &View,
        table: &Relation,
        query: &str,
    ) -> Result<ViewDifference> {
        let counts = session
            .query_once(&compare(table, query))
            .await
            .map_err(|error| failure(view.name(), &error))?;
        let [rows, missing, extra] = [0, 1, 2].map(|column| counts[0].get::<_, i64>(column) as u64);
        Ok(ViewDifference { rows, missing, extra })
    }
}

impl ViewStore for Views<'_> {
    async fn plan(&mut self, request: &ViewRequest<'_>) -> Result<Vec<Result<ViewOutline>>> {
        if request.views.is_empty() {
            self.planned.clear();
            self.stamps.clear();
            return Ok(Vec::new());
        }
        let session = self.take_session().await?;
        let names = request
            .mirrors
            .iter()
            .map(|plan| &plan.target)
            .chain(request.views.iter().map(|(name, _)| name));
        let stamps = catalog::stamps(&session, &Vec::from_iter(names)).await?;
        session.batch("BEGIN").await?;
        provision::create_for_dry_run(self.target, &session, &request.mirrors, &request.missing)
            .await?;
        let (mut views, order) = plan_views(&session, request, &stamps).await?;
        session.batch("ROLLBACK").await?;

        let records = self.records().await?.read(&session).await?;
        let claims = control::claims(&session, &self.target.id).await?;
        let mut outlines = Vec::new();
        for ((name, _), planned) in request.views.iter().zip(&mut views) {
            if let Some(problem) =
                find_obstacle(&session, name, &self.target.id, records.get(name), &claims).await?
            {
                *planned = Err(problem);
            }
            outlines.push(match planned {
                Ok(view) => Ok(self.outline(&session, view, records.get(name)).await?),
                Err(problem) => Err(problem.clone()),
            });
        }
        self.planned = order.into_iter().filter_map(|index| views[index].clone().ok()).collect();
        self.stamps = stamps;
        self.session = Some(session);
        Ok(outlines)
    }

    async fn adopt_plan(&mut self) -> Result<()> {
        let records = self.records().await?;
        let recorded = records.read_own(&self.target.session).await?;
        let live = self.target.views.clone();
        let incremental = self.planned.iter().filter(|view| view.is_incremental());
        live.watch(
            incremental
                .flat_map(|view| &view.inputs)
                .map(|input| input.table.name.clone())
                .collect(),
        );
        if self.planned.iter().any(|view| view.is_incremental())
            && live.lock().await.tools.is_none()
        {
            let tools = Tools {
                committed: self.open_session().await?,
                settings: settings::for_transaction(self.target, &records.schema).await?,
                records,
            };
            live.lock().await.tools = Some(tools);
        }

        let mut built: Vec<&Rc<View>> = Vec::new();
        for view in &self.planned {
            let is_ready = |name: &Name| built.iter().any(|other| other.name() == name);
            if view.is_built.get()
                && view.inputs.iter().all(|input| !input.is_view || is_ready(&input.table.name))
            {
                built.push(view);
            }
        }
        let is_stale = |(name, record): &(&Name, &Record)| {
            record.fingerprint.is_some() && built.iter().all(|view| view.name() != *name)
        };
        let stale = Vec::from_iter(recorded.iter().filter(is_stale).map(|(name, _)| name.clone()));
        if !stale.is_empty() {
            self.stop(&stale, false).await?;
        }
        let mut state = live.lock().await;
        for view in built.into_iter().filter(|view| view.is_incremental() && view.is_built.get()) {
            state.put(view, view.stages.len());
        }
        self.is_untidy = !recorded.is_empty();
        self.target
            .log
            .set_views(self.planned.iter().map(|view| logged::describe(view)).collect())
            .await
    }

    async fn is_plan_outdated(&mut self) -> Result<bool> {
        if self.stamps.is_empty() && !self.is_untidy {
            return Ok(false);
        }
        let session = self.take_session().await?;
        if self.is_untidy {
            self.tidy(&session).await?;
        }
        let stamps = catalog::stamps(&session, &Vec::from_iter(self.stamps.keys())).await?;
        self.session = Some(session).filter(|_| !stamps.is_empty());
        Ok(stamps != self.stamps)
    }

    async fn build(&mut self, name: &Name) -> Result<()> {
        let (view, session) = (self.view(name), self.take_session().await?);
        if let Err(problem) = self.run_build(&session, &view).await {
            drop(session);
            if problem.reason != Reason::TargetUnavailable {
                self.stop(std::slice::from_ref(name), problem.reason == Reason::ViewFailed).await?;
            }
            return Err(problem);
        }
        self.stamps.extend(catalog::stamps(&session, &[name]).await?);
        self.session = Some(session);
        Ok(())
    }

    async fn audit(&mut self, name: &Name) -> Result<()> {
        let (view, session) = (self.view(name), self.take_session().await?);
        for stage in &view.stages {
            let difference =
                Self::difference(&session, &view, &stage.table, &stage.query()).await?;
            if difference.missing + difference.extra > 0 {
                self.stop(std::slice::from_ref(name), false).await?;
                break;
            }
        }
        self.session = Some(session);
        Ok(())
    }

    async fn try_query(&mut self, name: &Name) -> Result<()> {
        let (view, session) = (self.view(name), self.take_session().await?);
        let sql = format!("SELECT count(result.*) FROM ({}) AS result", view.query);
        session.query_once(&sql).await.map(drop).map_err(|error| failure(name, &error))
    }

    async fn compare(&mut self, name: &Name) -> Result<Option<ViewDifference>> {
        let (view, session) = (self.view(name), self.take_session().await?);
        let mut is_ready = true;
        for table in view
            .inputs
            .iter()
            .filter(|input| input.is_view)
            .map(|input| &input.table)
            .chain([&view.table])
        {
            let found = catalog::columns(&session, &table.sql())
                .await
                .map_err(|error| session.failure(&error))?;
            is_ready &= table.columns.iter().all(|column| found.contains(column));
        }
        let difference = if is_ready {
            Some(Self::difference(&session, &view, &view.table, &view.query).await?)
        } else {
            None
        };
        self.session = Some(session);
        Ok(difference)
    }
}

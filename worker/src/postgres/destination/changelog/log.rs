//! The change log that all of a worker's connections to the target share, and what one transaction adds to it.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;
use penstock_crds::Document;
use penstock_crds::state::TableCursor;
use tokio::sync::{Mutex, MutexGuard};

use super::difference::{Reader, ViewChange};
use super::entries::Entries;
use super::states::{LoggedView, Wanted};
use super::touched::Touched;
use super::upkeep::Upkeep;
use crate::connector::LogRequest;
use crate::model::changelog::{LogAction, LogPosition, LogState, LoggedKind, LoggedTable};
use crate::model::{Name, Result, Table, TableId};
use crate::postgres::changelog::records::{CHANNEL, Records};
use crate::postgres::changelog::select::describe;
use crate::postgres::connect::Session;
use crate::postgres::destination::control::Fence;

/// It does nothing until it is opened, which it is only if the spec has a log.
#[derive(Default)]
pub struct ChangeLog {
    open: OnceCell<(Mutex<OpenLog>, Upkeep)>,
    /// The tables whose changes are logged row by row.
    logged: RefCell<HashSet<String>>,
}

pub(super) struct OpenLog {
    pub request: LogRequest,
    pub records: Records,
    pub fence: Fence,
    /// Sees what is committed. It also commits the markers that belong to no other transaction.
    pub committed: Session,
    pub head: LogPosition,
    pub tables: BTreeMap<String, LoggedTable>,
    /// Each comes after the views that it reads. `None` until they have been planned.
    pub views: Option<Vec<LoggedView>>,
}

/// What a transaction has done.
#[derive(Default)]
pub struct Commit<'a> {
    pub touched: Touched,
    /// The cursors that it stores, each with its key.
    pub cursors: &'a [(String, TableCursor)],
    pub position: Option<&'a str>,
    pub view_changes: Vec<ViewChange>,
    /// The view that it builds or refreshes.
    pub built_view: Option<&'a Name>,
    /// The views that it stops maintaining.
    pub stopped_views: &'a [Name],
    /// A mirror that is about to lose rows to DDL.
    pub altered: Option<&'a Name>,
}

/// Holds the log's lock. Dropping it, when the transaction has failed, leaves the log as it was.
pub struct Appended<'a> {
    log: MutexGuard<'a, OpenLog>,
    logged: &'a RefCell<HashSet<String>>,
    head: LogPosition,
    changed: BTreeMap<String, LoggedTable>,
}

impl ChangeLog {
    pub(super) fn start(&self, log: OpenLog, upkeep: Upkeep) {
        self.logged.replace(
            log.tables
                .iter()
                .filter(|(_, table)| table.is_logged())
                .map(|(name, _)| name.clone())
                .collect(),
        );
        let _ = self.open.set((Mutex::new(log), upkeep));
    }

    pub fn is_open(&self) -> bool {
        self.open.get().is_some()
    }

    pub fn logs(&self, table: &Table) -> bool {
        self.logged.borrow().contains(table.id().cursor_key())
    }

    pub async fn set_views(&self, views: Vec<LoggedView>) -> Result<()> {
        let Some((log, _)) = self.open.get() else { return Ok(()) };
        log.lock().await.views = Some(views);
        self.commit_markers(Commit::default()).await
    }

    /// Changes if a mirror beneath the view gets a mask, or other columns.
    pub async fn layouts_beneath(&self, view: &Name) -> Vec<String> {
        let Some((log, _)) = self.open.get() else { return Vec::new() };
        let log = log.lock().await;
        let mut reached = vec![view];
        for other in log.views.iter().flatten().rev() {
            if reached.contains(&&other.name) {
                reached.extend(&other.inputs);
            }
        }
        let tables = reached.iter().filter_map(|name| log.tables.get(&name.to_string()));
        let mirrors = tables.filter(|table| table.kind == LoggedKind::Mirror);
        mirrors.map(|table| table.layout.clone()).collect()
    }

    pub async fn tend(&self, lag: Duration) -> Result<bool> {
        let Some((_, upkeep)) = self.open.get() else { return Ok(false) };
        upkeep.tend(lag).await
    }

    /// Adds to the log in the transaction that `session` has open. Returns `None` if there is no log.
    pub async fn append(
        &self,
        session: &Session,
        commit: Commit<'_>,
    ) -> Result<Option<Appended<'_>>> {
        let Some((log, _)) = self.open.get() else { return Ok(None) };
        let log = log.lock().await;
        let (head, changed) = log.append(session, commit).await?;
        Ok(Some(Appended { log, logged: &self.logged, head, changed }))
    }

    /// Logs, in a transaction of its own, what has happened without a change of any row.
    pub async fn commit_markers(&self, commit: Commit<'_>) -> Result<()> {
        let Some((log, _)) = self.open.get() else { return Ok(()) };
        let log = log.lock().await;
        log.committed.batch("BEGIN").await?;
        let appending = async {
            let appended = log.append(&log.committed, commit).await?;
            log.fence.hold(&log.committed).await?;
            Ok(appended)
        };
        let appended: Result<_> = appending.await;
        log.committed.batch(if appended.is_ok() { "COMMIT" } else { "ROLLBACK" }).await?;
        let (head, changed) = appended?;
        Appended { log, logged: &self.logged, head, changed }.confirm();
        Ok(())
    }
}

impl Appended<'_> {
    /// A row that a reader has seen must survive a crash, so the commit then has to wait for the disk.
    pub fn has_rows(&self) -> bool {
        self.head != self.log.head
    }

    /// To be called once the transaction has committed.
    pub fn confirm(mut self) {
        self.log.head = self.head;
        for (name, table) in self.changed {
            let logged = &mut self.logged.borrow_mut();
            if table.is_logged() {
                logged.insert(name.clone())
            } else {
                logged.remove(&name)
            };
            self.log.tables.insert(name, table);
        }
    }
}

impl OpenLog {
    /// Returns the new end of the log, and the tables whose records have changed.
    async fn append(
        &self,
        session: &Session,
        mut commit: Commit<'_>,
    ) -> Result<(LogPosition, BTreeMap<String, LoggedTable>)> {
        let mut wanted = self.decide(&commit)?;
        let mut entries = Entries::after(self.head, &self.request.table, session, commit.position);
        let mut changed = BTreeMap::new();
        // A table that pauses or starts over in this commit has none of its rows logged.
        let logged_throughout = |name: &str, wanted: &BTreeMap<String, Wanted>| {
            let table = self.tables.get(name).filter(|table| table.is_logged())?;
            let marker = wanted.get(name).and_then(|wanted| wanted.marker(table));
            matches!(marker, None | Some(LogAction::Status)).then_some(table)
        };

        for place in 0..commit.touched.tables.len() {
            let (name, touched) = commit.touched.tables.get_index(place).expect("it is in range");
            let Some(table) = logged_throughout(name, &wanted) else { continue };
            let name = name.clone();
            if touched.is_truncated {
                entries.push_marker(
                    LogAction::Truncate,
                    &name,
                    changed.entry(name.clone()).or_insert(table.clone()),
                );
            }
            let reader = Reader {
                before: &self.committed,
                after: session,
                table: &name,
                columns: &table.columns,
            };
            let mut keys = commit.touched.keys_of(session, place).await?;
            while let Some(page) = keys.next_page(session).await? {
                reader.log_keys(&commit.touched.tables[place], &page, &mut entries).await?;
            }
        }
        for change in &commit.view_changes {
            let name = change.view.to_string();
            let Some(table) = logged_throughout(&name, &wanted) else { continue };
            let reader = Reader {
                before: &self.committed,
                after: session,
                table: &name,
                columns: &table.columns,
            };
            if !reader.log_view(change, &mut entries).await?
                && let Some(wanted) = wanted.get_mut(&name)
            {
                wanted.is_rewritten = true;
            }
        }

        for (name, wanted) in wanted {
            let unknown = LoggedTable::default();
            let old = self.tables.get(&name).unwrap_or(&unknown);
            if !wanted.differs_from(old) {
                continue;
            }
            let table = changed.entry(name.clone()).or_insert(old.clone());
            let marker = wanted.marker(old);
            if marker == Some(LogAction::Snapshot) {
                table.columns = describe(
                    session,
                    &Name::parse(&name, "")?,
                    &wanted.columns,
                    wanted.key.as_deref(),
                )
                .await?;
            }
            (table.state, table.is_listed, table.kind, table.layout) =
                (wanted.state, wanted.is_listed, wanted.kind, wanted.layout);
            if let Some(action) = marker {
                entries.push_marker(action, &name, table);
            }
        }
        entries.send().await?;
        let head = if entries.last.seq > self.head.seq { entries.last } else { self.head };
        self.save(session, head, &changed).await?;
        Ok((head, changed))
    }

    /// Works out how each view, and each mirror that the commit has news of, should be on record.
    fn decide(&self, commit: &Commit) -> Result<BTreeMap<String, Wanted>> {
        let unknown = LoggedTable::default();
        let old = |name: &str| self.tables.get(name).unwrap_or(&unknown);
        let mut wanted = BTreeMap::new();
        for (name, cursor) in
            commit.cursors.iter().filter(|(key, _)| TableId::target_in(key) == key)
        {
            let is_selected = self.request.lists(&Name::parse(name, "")?);
            wanted.insert(name.clone(), Wanted::of_mirror(old(name), cursor, is_selected));
        }
        if let Some(name) = commit.altered.map(Name::to_string) {
            wanted.insert(name.clone(), Wanted::paused(old(&name)));
        }
        let Some(views) = &self.views else { return Ok(wanted) };
        for view in views {
            let state = |input: &Name| {
                let name = input.to_string();
                wanted.get(&name).map_or(old(&name).state, |wanted: &Wanted| wanted.state)
            };
            let inputs = Vec::<LogState>::from_iter(view.inputs.iter().map(state));
            let is_maintained = view.is_incremental
                && view.is_built.get()
                && !commit.stopped_views.contains(&view.name);
            let is_current = is_maintained || commit.built_view == Some(&view.name);
            let name = view.name.to_string();
            let decided = Wanted::of_view(
                old(&name),
                view,
                &inputs,
                is_current,
                self.request.lists(&view.name),
            );
            wanted.insert(name, decided);
        }
        for (name, table) in
            self.tables.iter().filter(|(_, table)| table.kind != LoggedKind::Mirror)
        {
            wanted
                .entry(name.clone())
                .or_insert_with(|| Wanted { is_listed: false, ..Wanted::paused(table) });
        }
        Ok(wanted)
    }

    async fn save(
        &self,
        session: &Session,
        head: LogPosition,
        changed: &BTreeMap<String, LoggedTable>,
    ) -> Result<()> {
        let (Records { logs, tables }, log) = (&self.records, self.request.table.to_string());
        if !changed.is_empty() {
            let sql = format!(
                "INSERT INTO {tables} SELECT $1, unnest($2::text[]), unnest($3::text[])
                 ON CONFLICT (log, target) DO UPDATE SET description = excluded.description"
            );
            let (names, descriptions): (Vec<&String>, Vec<String>) =
                changed.iter().map(|(name, table)| (name, table.encode())).unzip();
            session.rows(&sql, &[&log, &names, &descriptions]).await?;
        }
        if head != self.head {
            let sql = format!(
                "UPDATE {logs} SET head = $2, stamp = $3 WHERE log = $1 RETURNING pg_notify('{CHANNEL}', '')"
            );
            session.rows(&sql, &[&log, &head.seq, &head.stamp]).await?;
        }
        Ok(())
    }
}

//! Penstock as a contender.

use std::time::Duration;

use penstock_e2e::{Link, Relay, Store, Worker, await_that};

use crate::contest::{Contender, await_mark, copy_folder};
use crate::table::Table;
use crate::variants::Variant;
use crate::workload::Workload;

const ONE_WAY_DELAY: Duration = Duration::from_millis(5);

pub struct Penstock<'a> {
    pub link: Link<Box<dyn Store + 'a>, Box<dyn Store + 'a>>,
    workload: &'a Workload,
    variant: Variant,
    worker: Option<Worker>,
    /// How often the servers have been started.
    starts: u32,
}

impl<'a> Penstock<'a> {
    /// `ports` are those of the two servers.
    pub fn new(
        workload: &'a Workload,
        variant: Variant,
        source: Box<dyn Store + 'a>,
        target: Box<dyn Store + 'a>,
        ports: [u16; 2],
    ) -> Self {
        let link = Link::join(source, target, "", &variant.spec(&workload.tables));
        if variant == Variant::Distant {
            for port in ports {
                let relay = Relay::to(port, ONE_WAY_DELAY);
                link.edit(&format!(":{port}/"), &format!(":{}/", relay.port));
            }
        }
        std::fs::create_dir(link.path(".penstock")).unwrap();
        Self { link, workload, variant, worker: None, starts: 0 }
    }
}

/// Whether every table is synced. The query is cheap enough to run a hundred times a second.
pub fn is_synced(target: &dyn Store) -> bool {
    target.holds(
        r#"count(*) > 0 AND count(*) = count(CASE WHEN t.cursor LIKE '%"synced"%' THEN 1 END) FROM _penstock_tables AS t"#,
    )
}

/// Whether every table also has its indexes, after which it is analyzed.
pub fn is_complete(target: &dyn Store) -> bool {
    target.holds(
        r#"count(*) > 0 AND count(*) = count(CASE WHEN t.cursor LIKE '%"isAnalyzed":true%' THEN 1 END) FROM _penstock_tables AS t"#,
    )
}

fn has_built_view(target: &dyn Store) -> bool {
    is_synced(target) && target.holds("fingerprint IS NOT NULL FROM _penstock_views")
}

impl Contender for Penstock<'_> {
    fn name(&self) -> &'static str {
        self.variant.name()
    }

    /// Saves and restores the state folder together with the servers.
    fn prepare(&mut self) {
        let state = self.link.path(".penstock");
        let saved = self.link.path("saved");
        match self.starts.cmp(&self.workload.work.preparatory_runs()) {
            std::cmp::Ordering::Less => {}
            std::cmp::Ordering::Equal => copy_folder(&state, &saved),
            std::cmp::Ordering::Greater => copy_folder(&saved, &state),
        }
        self.starts += 1;
    }

    fn copy(&mut self) {
        self.worker = Some(self.link.start());
        let is_done = match self.variant {
            Variant::Complete => is_complete,
            Variant::Viewed => has_built_view,
            _ => is_synced,
        };
        await_that("the copy", || is_done(&self.link.target));
    }

    fn catch_up(&mut self) {
        self.worker = Some(self.link.start());
        await_mark(&self.link.target);
    }

    fn process(&self) -> Option<&Worker> {
        self.worker.as_ref()
    }

    fn stop(&mut self) {
        self.worker.take().unwrap().terminate().expect(0, &[]);
    }

    fn target(&self) -> Option<&dyn Store> {
        Some(&self.link.target)
    }

    fn checks(&self) -> Vec<[String; 2]> {
        let check = |table: &Table| self.variant.check(table, &self.link.source, &self.link.target);
        self.workload.tables.iter().map(check).chain(self.workload.index_check()).collect()
    }
}

//! Keeps the tail connected, looks for what would make requests fail, and sums both up in a report.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use penstock_crds::state::FeedReport;
use penstock_crds::{FeedSpec, Problem};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::check::inspect;
use super::pool::connect;
use super::shapes::Shapes;
use super::state::Feed;
use super::tail;
use crate::config::FeedConfig;
use crate::connector::Findings;
use crate::model::Forever;

const RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// Grants, indexes and keys are looked at this often, and sooner if the shapes change or something is wrong.
const INSPECTION_INTERVAL: Duration = Duration::from_secs(60);
const RECHECK_INTERVAL: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_millis(100);
/// The pipeline says every two seconds how current the log is. Changes count as late beyond this.
const ON_TIME: Duration = Duration::from_secs(10);
/// A table is not ready for a moment after each schema change, which is not worth a report.
const NOT_READY_GRACE: Duration = Duration::from_secs(5);

pub struct Monitor<'a> {
    feed: &'a Feed,
    /// Why the tail has no connection.
    failure: RefCell<Option<Problem>>,
    /// The time up to which the hub has the source's changes.
    current_at: Cell<Instant>,
    /// The shapes that were last inspected, and what was found.
    inspected: RefCell<Option<(Rc<Shapes>, Findings)>>,
    /// When every shape was last seen to be ready.
    ready_at: Cell<Option<Instant>>,
}

impl<'a> Monitor<'a> {
    pub fn new(feed: &'a Feed) -> Self {
        Self {
            feed,
            failure: RefCell::default(),
            current_at: Instant::now().into(),
            inspected: RefCell::default(),
            ready_at: Cell::new(None),
        }
    }

    pub async fn follow(
        &self,
        config: &FeedConfig,
        mut specs: watch::Receiver<Rc<FeedSpec>>,
    ) -> Infallible {
        let Feed { hub, pool, is_following, .. } = self.feed;
        loop {
            let on_current = |time| {
                self.current_at.set(time);
                self.failure.take();
                is_following.set(true);
            };
            let following =
                async { tail::follow(&connect(config).await?, hub, &mut specs, on_current).await };
            let Err(problem): Forever = following.await;
            is_following.set(false);
            self.failure.replace(Some(problem));
            pool.close_idle();
            // A narrower shape has to apply even now.
            hub.set_spec(specs.borrow().clone());
            sleep(RECONNECT_DELAY).await;
        }
    }

    pub async fn inspect(&self) -> Infallible {
        let mut next = Instant::now();
        loop {
            if self.feed.is_following.get() && (!self.is_inspected() || Instant::now() >= next) {
                let shapes = self.feed.hub.shapes();
                let findings = self.findings(&shapes).await;
                let is_clean = findings.problems.is_empty() && findings.warnings.is_empty();
                next =
                    Instant::now() + if is_clean { INSPECTION_INTERVAL } else { RECHECK_INTERVAL };
                self.inspected.replace(Some((shapes, findings)));
            }
            sleep(TICK).await;
        }
    }

    async fn findings(&self, shapes: &Shapes) -> Findings {
        let Feed { auth, pool, .. } = self.feed;
        let mut findings = Findings {
            problems: Vec::from_iter(auth.refresh().await.err()),
            warnings: Vec::from_iter(auth.warning()),
        };
        match pool.lease().await {
            Ok(lease) => match inspect(&lease, shapes, &mut findings).await {
                Ok(()) => lease.give_back(),
                Err(problem) => findings.problems.push(problem),
            },
            Err(_) => findings.problems.extend(pool.failure()),
        }
        findings
    }

    /// Whether the findings are about the shapes that are served now.
    pub fn is_inspected(&self) -> bool {
        self.inspected
            .borrow()
            .as_ref()
            .is_some_and(|(shapes, _)| Rc::ptr_eq(shapes, &self.feed.hub.shapes()))
    }

    /// It also tells the streams and the metrics how late changes are.
    pub fn report(&self, generation: i64) -> FeedReport {
        let Feed { is_following, delay, metrics, .. } = self.feed;
        let age = self.current_at.get().elapsed();
        // Whole multiples, so that the streams are not woken every second.
        let seconds = age.as_secs() / ON_TIME.as_secs() * ON_TIME.as_secs();
        delay.send_if_modified(|old| std::mem::replace(old, seconds) != seconds);
        metrics.delay.set(seconds as i64);
        metrics.following.set(is_following.get().into());

        let inspected = self.inspected.borrow();
        let findings = inspected.as_ref().map(|(_, findings)| findings);
        let found = findings
            .iter()
            .flat_map(|findings| &findings.problems)
            .min_by_key(|problem| problem.reason.is_transient());
        FeedReport {
            generation,
            is_following: is_following.get() && findings.is_some(),
            problem: self.failure.borrow().clone().or(found.cloned()).or(self.lasting_wait()),
            warnings: findings.map(|findings| findings.warnings.clone()).unwrap_or_default(),
            is_delayed: seconds > 0,
        }
    }

    fn lasting_wait(&self) -> Option<Problem> {
        let hub = &self.feed.hub;
        let waiting =
            hub.shapes().by_name.values().flatten().find_map(|shape| hub.check_ready(shape).err());
        if waiting.is_none() && hub.epoch() > 0 {
            self.ready_at.set(Some(Instant::now()));
        }
        waiting.filter(|_| self.ready_at.get().is_none_or(|time| time.elapsed() > NOT_READY_GRACE))
    }
}

//! What the tasks of a running Feed share.

use std::cell::Cell;

use tokio::sync::watch;

use super::auth::Auth;
use super::budget::Budget;
use super::hub::Hub;
use super::metrics::Metrics;
use super::pool::Pool;
use crate::config::FeedConfig;
use crate::model::Result;

pub struct Feed {
    pub auth: Auth,
    pub hub: Hub,
    pub pool: Pool,
    pub budget: Budget,
    pub metrics: Metrics,
    /// Whether the tail has a connection. Without one, no request is taken.
    pub is_following: Cell<bool>,
    /// How many seconds late changes are, or 0.
    pub delay: watch::Sender<u64>,
    /// Set when the replica stops: the time over which its streams should end, in milliseconds.
    pub closing: watch::Sender<Option<u64>>,
}

impl Feed {
    pub fn new(config: &FeedConfig, budget: &Budget, metrics: &Metrics) -> Result<Self> {
        Ok(Self {
            auth: Auth::new(config)?,
            hub: Hub::new(config.spec.clone(), budget.clone(), metrics.clone()),
            pool: Pool::new(config.clone()),
            budget: budget.clone(),
            metrics: metrics.clone(),
            is_following: Cell::new(false),
            delay: watch::Sender::new(0),
            closing: watch::Sender::new(None),
        })
    }

    /// Returns when it is the calling stream's turn to end. The clients then do not all reconnect at once.
    pub async fn closed(&self) {
        let period = self
            .closing
            .subscribe()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|period| *period);
        tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(
            ..=period.unwrap_or_default(),
        )))
        .await;
    }
}

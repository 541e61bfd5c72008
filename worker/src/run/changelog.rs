//! The upkeep of the change log. The commits themselves append to it.

use std::time::Duration;

use tokio::time::sleep;

use crate::connector::{Source, Target};
use crate::context::Context;
use crate::model::Forever;

const INTERVAL: Duration = Duration::from_secs(2);

pub async fn tend_log<S: Source, T: Target>(context: &Context<'_, S, T>) -> Forever {
    if context.config.spec.changelog.is_none() {
        return std::future::pending().await;
    }
    loop {
        let lag = context.status.snapshot().lag;
        if !context.target.tend_log(lag).await? {
            sleep(INTERVAL).await;
        }
    }
}

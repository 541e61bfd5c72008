//! Sends encoded changes in order, in batches, and repeats each batch until the receiver accepts it.

use std::time::Duration;

use penstock_crds::{Problem, Reason};
use tokio::time::{Instant, sleep};

use super::backoff::Backoff;
use super::change::Change;
use super::progress::Progress;

/// Failures show in the status once they have gone on for this long.
const GRACE: Duration = Duration::from_secs(3);

/// A change, in the form in which one kind of receiver gets it.
pub struct Encoded<'a, T> {
    pub change: &'a Change,
    pub bytes: usize,
    pub message: T,
}

#[derive(Clone, Copy)]
pub struct BatchSize {
    pub rows: usize,
    pub bytes: usize,
}

pub struct Failure {
    pub problem: Problem,
    /// Whether the receiver may accept the batch without one of its changes.
    pub is_about_content: bool,
    pub retry_after: Option<Duration>,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { problem, is_about_content: false, retry_after: None }
    }
}

/// The failed attempts of one lane of requests, since its last success.
pub struct Attempts<'a> {
    lane: &'a str,
    progress: &'a Progress,
    backoff: Backoff,
    failing_since: Option<Instant>,
}

impl<'a> Attempts<'a> {
    pub fn new(lane: &'a str, progress: &'a Progress) -> Self {
        Self { lane, progress, backoff: Backoff::new(), failing_since: None }
    }

    pub fn succeed(&mut self) {
        self.progress.succeed(self.lane);
        *self = Self::new(self.lane, self.progress);
    }

    /// Returns when it is time for the next attempt.
    pub async fn fail(&mut self, problem: Problem, retry_after: Option<Duration>) {
        let pause = self.backoff.next().max(retry_after.unwrap_or_default());
        let is_lasting =
            self.failing_since.get_or_insert_with(Instant::now).elapsed() + pause > GRACE;
        self.progress.fail(self.lane, problem, is_lasting);
        sleep(pause).await;
    }
}

/// How many of the first changes make a batch. That is at least one.
pub fn batch_length<T>(changes: &[Encoded<T>], size: BatchSize) -> usize {
    let mut bytes = 0;
    let fitting = changes.iter().take(size.rows).take_while(|change| {
        bytes += change.bytes;
        bytes <= size.bytes
    });
    fitting.count().max(1)
}

/// A batch that is refused for its content is halved, until one change is left to blame.
pub async fn send_in_order<T>(
    mut changes: &[Encoded<'_, T>],
    mut size: BatchSize,
    mut attempts: Attempts<'_>,
    attempt: impl AsyncFn(&[Encoded<'_, T>]) -> Result<(), Failure>,
) {
    while !changes.is_empty() {
        let (batch, rest) = changes.split_at(batch_length(changes, size));
        match attempt(batch).await {
            Ok(()) => {
                attempts.succeed();
                changes = rest;
            }
            Err(failure) if failure.is_about_content && batch.len() > 1 => {
                size.rows = batch.len() / 2
            }
            Err(failure) => {
                let retry_after = failure.retry_after;
                attempts
                    .fail(
                        if failure.is_about_content || size.rows == 1 {
                            name_the_change(failure, batch)
                        } else {
                            failure.problem
                        },
                        retry_after,
                    )
                    .await;
            }
        }
    }
}

fn name_the_change<T>(
    Failure { mut problem, is_about_content, .. }: Failure,
    batch: &[Encoded<T>],
) -> Problem {
    let [Encoded { change: Change { id, table, .. }, bytes, .. }] = batch else { return problem };
    problem.detail = format!(
        "{}. The request had only change {id} of {table}, which has {bytes} bytes",
        problem.detail
    );
    match problem.reason {
        Reason::ChangeTooLarge => {
            problem.fix(format!("Raise the receiver's limit, or add {id} to the Sink's skip."))
        }
        _ if is_about_content => problem
            .fix(format!("Have the receiver accept this change, or add {id} to the Sink's skip.")),
        _ => problem,
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use proptest::prelude::*;

    use super::*;
    use crate::sink::Metrics;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_change_is_accepted_once_and_in_order_within_the_limits(
            sizes in prop::collection::vec(1..60_usize, 0..80), rows in 1..20_usize, bytes in 1..200_usize, accepted_rows in 1..20_usize,
        ) {
            let change = Change::truncate(String::new(), "t", 0);
            let changes = Vec::from_iter(sizes.iter().enumerate().map(|(message, &bytes)| Encoded { change: &change, bytes, message }));
            let (accepted, progress) = (RefCell::new(Vec::new()), Progress::new(None, &Metrics::default()));
            futures::executor::block_on(send_in_order(&changes, BatchSize { rows, bytes }, Attempts::new("", &progress), async |batch| {
                assert!(batch.len() == 1 || (batch.len() <= rows && batch.iter().map(|one| one.bytes).sum::<usize>() <= bytes));
                if batch.len() > accepted_rows {
                    return Err(Failure { is_about_content: true, ..Reason::ChangeTooLarge.at("", "").into() });
                }
                accepted.borrow_mut().extend(batch.iter().map(|one| one.message));
                Ok(())
            }));
            prop_assert!(accepted.take().into_iter().eq(0..sizes.len()));
        }
    }
}

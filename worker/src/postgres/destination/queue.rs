//! Sends statements together without waiting for each reply, so that a transaction costs about one round trip.
//!
//! The COMMIT of a failed transaction reports success, so every reply is checked, in order. If a statement
//! cannot be sent, none of those after it is sent either.

use futures::future::try_join_all;
use futures::{FutureExt, poll};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::postgres::connect::Session;
use crate::postgres::error::Failure;

pub type Param = Box<dyn ToSql + Sync>;

pub struct Statement {
    pub sql: String,
    pub params: Vec<Param>,
}

/// Each statement is queued with a `Subject`, which lets the caller explain a failure of that statement.
pub struct Queue<Subject>(Vec<(Subject, Statement)>);

impl<Subject: Clone> Queue<Subject> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn push(&mut self, subject: Subject, statement: Statement) {
        self.0.push((subject, statement));
    }

    pub fn push_front(&mut self, subject: Subject, statement: Statement) {
        self.0.insert(0, (subject, statement));
    }

    /// Sends every queued statement, and returns the rows of the last one, or the first failure.
    pub async fn send(&mut self, session: &Session) -> Result<Vec<Row>, (Subject, Failure)> {
        let queued = std::mem::take(&mut self.0);
        let prepare = async |(subject, statement): &(Subject, Statement)| {
            session.prepared(&statement.sql).await.map_err(|error| (subject.clone(), error))
        };
        let prepared = try_join_all(queued.iter().map(prepare)).await?;

        let mut replies = Vec::new();
        for ((subject, Statement { params, .. }), statement) in queued.iter().zip(&prepared) {
            let reply = async move {
                let params = Vec::from_iter(params.iter().map(|param| &**param));
                session
                    .call(async |client| client.query(statement, &params).await)
                    .await
                    .map_err(|error| (subject.clone(), error))
            };
            // The first poll sends the statement, so polling here fixes the order in which they are sent.
            let mut reply = reply.boxed_local();
            replies.push(match poll!(&mut reply) {
                std::task::Poll::Ready(early) => std::future::ready(Ok(early?)).boxed_local(),
                std::task::Poll::Pending => reply,
            });
        }
        let mut last = Vec::new();
        for reply in replies {
            last = reply.await?;
        }
        Ok(last)
    }
}

impl From<&str> for Statement {
    fn from(sql: &str) -> Self {
        Self { sql: sql.into(), params: Vec::new() }
    }
}

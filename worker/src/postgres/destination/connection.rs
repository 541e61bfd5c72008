//! The connection to a PostgreSQL target, and the settings of the sessions that write to it.

use std::rc::Rc;

use penstock_crds::Reason;

use super::changelog::ChangeLog;
use super::views::LiveViews;
use crate::config::Endpoint;
use crate::model::{Name, Result, digest};
use crate::postgres::catalog;
use crate::postgres::connect::{Server, Session, Settings};
use crate::postgres::sql::{own_rows, qualified};

const SETTINGS: Settings = &[
    ("default_transaction_read_only", "off"),
    ("lock_timeout", "30s"),
    ("statement_timeout", "0"),
    // This frees a frozen worker's locks, should no successor come to end its sessions.
    ("idle_in_transaction_session_timeout", "180s"),
    // A query plan that was made while a table was small would scan the table once it is large.
    ("plan_cache_mode", "force_custom_plan"),
    ("random_page_cost", "1.1"),
];

pub struct Target {
    pub(super) server: Server,
    /// The heartbeat shares this session, so nothing slow may run on it.
    pub(super) session: Session,
    /// The pipeline's id.
    pub(super) id: String,
    /// Whether the user may write rows with foreign keys and triggers turned off.
    pub(super) writes_as_replica: bool,
    /// Whether DDL fires event triggers. It does not for a user who cannot leave the replica role.
    pub(super) fires_event_triggers: bool,
    pub(super) database_id: String,
    pub(super) views: Rc<LiveViews>,
    pub(super) log: Rc<ChangeLog>,
}

impl Target {
    /// Names a table that has not been described, for a query of its own rows.
    pub(super) async fn own_rows(&self, table: &Name) -> Result<String> {
        let sql = "SELECT FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'p'";
        let found = self.session.rows(sql, &[&qualified(table)]).await?;
        Ok(own_rows(table, !found.is_empty()))
    }

    pub(super) async fn open(endpoint: &Endpoint, id: &str) -> Result<Self> {
        let (server, session) = Server::find(endpoint, SETTINGS).await?;
        let writes_as_replica = prepare(&session, "replica").await?;
        let (fires_event_triggers, database_id) = tokio::try_join!(
            take_role(&session, "origin"),
            catalog::database_id(&server, &session)
        )?;
        let id = id.into();
        Ok(Self {
            server,
            session,
            id,
            writes_as_replica,
            fires_event_triggers,
            database_id,
            views: Rc::default(),
            log: Rc::default(),
        })
    }

    /// The `application_name` by which a successor finds this pipeline's sessions.
    pub(super) fn tag(&self) -> String {
        format!("penstock {}", digest(&self.id))
    }

    /// Opens a session for work that may take long, while the heartbeat has to go on.
    pub(super) async fn side_session(&self) -> Result<Session> {
        let session = self.server.session(&self.tag(), SETTINGS).await?;
        prepare(&session, "origin").await?;
        Ok(session)
    }

    pub(super) async fn another(&self) -> Result<Self> {
        Ok(Self {
            server: self.server.clone(),
            session: self.side_session().await?,
            id: self.id.clone(),
            database_id: self.database_id.clone(),
            views: self.views.clone(),
            log: self.log.clone(),
            ..*self
        })
    }

    /// Opens a session for writing rows.
    pub(super) async fn writer_session(&self) -> Result<Session> {
        let session = self.server.session(&self.tag(), SETTINGS).await?;
        let (writes_as_replica, ()) =
            tokio::try_join!(prepare(&session, "replica"), compress_quickly(&session))?;
        if writes_as_replica != self.writes_as_replica {
            let detail = "the target user's permission to set session_replication_role changed";
            return Err(Reason::CatalogChanged.at(self.server.label(), detail));
        }
        Ok(session)
    }
}

/// Readies a new session for writing, and returns whether the session has the replication role.
async fn prepare(session: &Session, role: &str) -> Result<bool> {
    let ((), has_role) = tokio::try_join!(make_durable(session), take_role(session, role))?;
    Ok(has_role)
}

/// A commit must be on disk before the source is told of it. So it waits unless it says otherwise, whatever the server's default is.
async fn make_durable(session: &Session) -> Result<()> {
    session.batch("SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'").await
}

/// Compressing large values with pglz takes most of the time of writing them. So lz4 does it, if the server has
/// lz4 and nobody has chosen a method for the server, the database, the user or the column.
async fn compress_quickly(session: &Session) -> Result<()> {
    let sql = "SELECT set_config(name, 'lz4', false) FROM pg_settings
               WHERE name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY (enumvals)";
    session.batch(sql).await
}

/// Gives the session a replication role if the user may, and returns whether it has that role.
///
/// Rows are written as `replica`, because foreign keys and triggers would act on rows that arrive out of
/// order. DDL runs as `origin`, because the target's event triggers have to see it.
async fn take_role(session: &Session, role: &str) -> Result<bool> {
    let set_role = format!("SET session_replication_role = {role}");
    let check_role = format!("SELECT current_setting('session_replication_role') = '{role}'");
    match tokio::join!(biased; session.batch(&set_role), session.once(&check_role)) {
        (Err(problem), _) if problem.reason != Reason::MissingPrivilege => Err(problem),
        (_, has_role) => Ok(has_role?.get(0)),
    }
}

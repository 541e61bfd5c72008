//! The settings of the reverse replication: the same pipeline, from its target back to its source.

use penstock_crds::state::{Cursors, Sweep};
use penstock_crds::{
    ExistingRows, PipelineSpec, Problem, Reason, Side, SourceSpec, TableSpec, TargetSpec,
};

use super::edits::SpecEdits;
use super::endpoint::{Endpoint, Endpoints};
use super::pipeline::PipelineConfig;
use crate::model::TableId;

pub struct Reversal {
    id: String,
    spec: PipelineSpec,
    endpoints: Endpoints,
    /// An edit of the spec restarts the reverse replication, so there never are any.
    edits: SpecEdits,
}

impl Reversal {
    /// It has the mirrors of the `forward` checkpoint. Without one it has no tables, which is enough to connect.
    pub fn new(config: PipelineConfig, forward: Option<&Cursors>) -> Self {
        let cursors = forward.into_iter().flat_map(|cursors| &cursors.tables);
        let mirrors = cursors.filter(|(key, cursor)| {
            TableId::target_in(key) == *key && cursor.sweep != Sweep::Retired
        });
        let tables = mirrors.map(|(name, cursor)| TableSpec {
            name: name.clone(),
            target: Some(cursor.stamps.source.clone()),
            existing_rows: Some(ExistingRows::Replace),
            ..TableSpec::default()
        });
        let spec = PipelineSpec {
            source: SourceSpec {
                connection: config.spec.target.connection.clone(),
                publication: None,
            },
            target: TargetSpec { connection: config.spec.source.connection.clone(), schema: None },
            tables: tables.collect(),
            exclude_tables: None,
            views: None,
            changelog: None,
            create_tables: None,
            type_rules: None,
            cutover: config.spec.rollback,
            reverse: None,
            rollback: None,
            ..config.spec.clone()
        };
        let endpoints = Endpoints {
            source: Endpoint { side: Side::Source, ..config.endpoints.target.clone() },
            target: Endpoint { side: Side::Target, ..config.endpoints.source.clone() },
            mask_key: None,
        };
        Self { id: format!("{}/reverse", config.id), spec, endpoints, edits: SpecEdits::default() }
    }

    pub fn config<'a>(&'a self, forward: PipelineConfig<'a>) -> PipelineConfig<'a> {
        let Self { id, spec, endpoints, edits } = self;
        PipelineConfig { id, spec, endpoints, edits, resync: forward.resync, is_reverse: true }
    }

    /// To the user, the source is still the old database. So a problem of the reverse replication calls its two
    /// sides old and new, and suggests no setting that `reverse` refuses.
    pub fn reword(mut problem: Problem) -> Problem {
        let sql = problem.sql.as_deref();
        let statements = sql.map_or("", |sql| &sql.text);
        let advice = match (problem.reason, sql) {
            (Reason::ValueDoesNotFit | Reason::TargetRejectedRow, None) => {
                "Correct or delete the row on the source.".into()
            }
            (Reason::MissingPrivilege, Some(sql)) if !sql.risky => {
                format!("Run this on the {}: ", sql.side)
            }
            _ => problem.fix.strip_suffix(statements).unwrap_or(&problem.fix).to_owned(),
        };
        let rename = |text: &str| {
            text.replace("source table", "new table")
                .replace("target table", "old table")
                .replace("the source", "the new database")
                .replace("the target", "the old database")
        };
        problem.fix = rename(&advice) + statements;
        problem.object = match rename(&problem.object).split_once(' ') {
            Some(("source", server)) => format!("new database {server}"),
            Some(("target", server)) => format!("old database {server}"),
            _ => rename(&problem.object),
        };
        problem.detail = rename(&problem.detail) + " (for the way back)";
        problem
    }

    /// Like [`Self::reword`], and gives any SQL the side that its database has in the manifest.
    pub fn restate(problem: Problem) -> Problem {
        let mut problem = Self::reword(problem);
        if let Some(sql) = &mut problem.sql {
            sql.side = match sql.side {
                Side::Source => Side::Target,
                Side::Target => Side::Source,
            };
        }
        problem
    }

    /// The name of its capture on the new database. It still fits PostgreSQL's 63 bytes.
    pub fn capture_name(forward: &Cursors) -> String {
        format!("{}r", forward.slot)
    }
}

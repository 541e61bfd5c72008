//! Compares the spec with both catalogs and the checkpoint. Nothing is changed.
//!
//! `check`, `verify`, the start of a session and the catalog poll all use this one planner, so they
//! cannot disagree about what is wrong, or about which tables need a resync.
//!
//! A problem with one table does not end the planning, so that one `check` reports every problem.

use foldhash::HashMap;
use penstock_crds::{Problem, Reason};
use tokio::task::coop::consume_budget;

use super::changelog;
use super::inputs::PlanInputs;
use super::link::Link;
use super::pipeline_plan::PipelinePlan;
use super::reshape::{self, Reshape};
use super::selection::{Selector, is_newcomer};
use super::{
    conflicts, continuity, edits, faithful_copy, fingerprint, lookalikes, objects, references,
    source_tables, table_needs, views,
};
use crate::connector::{Source, Target};
use crate::model::{
    Checked, Entry, Plan, Problems, Reference, Renames, Result, TableId, TargetTable,
};
use crate::status::Skipped;

// Span names are documented, and users' queries depend on them.
#[tracing::instrument(name = "survey", level = "debug", skip_all, err(level = "debug"))]
pub async fn plan_pipeline<S: Source, T: Target>(
    inputs: PlanInputs<'_, S, T>,
) -> Result<PipelinePlan> {
    let mut planner = Planner {
        inputs: &inputs,
        result: PipelinePlan::default(),
        reshapes: HashMap::default(),
        skipped: Vec::new(),
        failing_named: Vec::new(),
    };
    let is_log_intact = planner.check_servers().await?;
    let entries = planner.select_tables().await?;
    let candidates = planner.plan_source_tables(entries).await?;
    let mut candidates = planner.skip_lookalikes(candidates)?;
    source_tables::add_objects(
        &inputs,
        candidates.iter_mut().map(|(_, plan)| &mut **plan).collect(),
    )
    .await?;
    let candidates = planner.map_columns(candidates, is_log_intact).await?;
    planner.plan_target_tables(candidates).await?;
    planner.plan_objects().await?;
    Ok(planner.finish())
}

struct Planner<'a, S, T> {
    inputs: &'a PlanInputs<'a, S, T>,
    result: PipelinePlan,
    /// The proofs for the tables that have changed, and need no resync for it.
    reshapes: HashMap<TableId, Reshape>,
    /// The id of each table in `result.skipped`.
    skipped: Vec<TableId>,
    /// The named entries whose source tables could not be planned.
    failing_named: Vec<Entry<'a>>,
}

/// The tables that have passed every step so far.
type Candidates<'a> = Vec<(Entry<'a>, Box<Plan>)>;

impl<'a, S: Source, T: Target> Planner<'a, S, T> {
    /// Returns whether the source's log continues from the checkpoint.
    async fn check_servers(&mut self) -> Result<bool> {
        let Self { inputs, result, .. } = self;
        let (of_source, discontinuity, log_end, of_target) = tokio::join!(
            biased;
            inputs.source.check_server(inputs.capture_name()),
            continuity::find_discontinuity(inputs),
            inputs.source.log_end(),
            inputs.target.check_server(),
        );
        result.findings = of_source?;
        // A source that is not ready may refuse to say anything about its log, and its own problem says more.
        let is_unready = result.findings.problems.iter().any(|problem| {
            matches!(problem.reason, Reason::SourceMisconfigured | Reason::MissingPrivilege)
        });
        let (discontinuity, log_end) = if is_unready {
            (discontinuity.unwrap_or_default(), log_end.ok())
        } else {
            (discontinuity?, Some(log_end?))
        };
        result.taken_at = log_end.map(|end| end.to_string()).unwrap_or_default();
        let of_target = of_target?;
        result.findings.warnings.extend(of_target.warnings);

        let problems = &mut result.findings.problems;
        if !inputs.is_verifying() {
            problems.extend(of_target.problems);
        }

        problems.extend(faithful_copy::refusals(inputs.config.spec));
        let is_log_intact = discontinuity.is_none();
        let policy = inputs.policy();
        result.is_resync_requested = policy.is_requested;
        if policy.on_position_lost {
            let is_capture_altered =
                |problem: &mut Problem| problem.reason == Reason::PublicationChanged;
            let altered = problems.extract_if(.., is_capture_altered).last();
            result.lost_position =
                discontinuity.or(altered).or(continuity::missing_checkpoint(inputs));
        } else {
            problems.extend(discontinuity);
        }
        Ok(is_log_intact)
    }

    async fn select_tables(&mut self) -> Result<Vec<Entry<'a>>> {
        let PlanInputs { config, source, target, .. } = *self.inputs;
        let findings = &mut self.result.findings;
        let schema = config.spec.target.schema.as_deref().or(target.default_schema(S::DIALECT));
        let selector = Selector::parse(config.spec, source, &mut findings.problems);
        let mut entries = selector.select(source, schema, findings).await?;
        if source.instance_id() == target.instance_id() {
            entries.retain(|entry| {
                let table = entry.id.source();
                !(entry.is_wildcard_match
                    && (views::is_view(config.spec, table)
                        || changelog::is_log(config.spec, table)))
            });
        }

        let first_schema = entries.first().map(|entry| entry.id.target().schema.as_str());
        self.result.control_schema =
            schema.or(first_schema).unwrap_or(source.default_schema()).into();

        Ok(entries)
    }

    async fn plan_source_tables(&mut self, mut entries: Vec<Entry<'a>>) -> Result<Candidates<'a>> {
        let PlanInputs { config, source, target, stored, only, .. } = *self.inputs;
        let conflicts = conflicts::find(&mut entries, source, target, stored);
        let is_wanted = |entry: &Entry| only.is_none_or(|only| only.contains(&entry.id));
        // Any other table may be a parent of one that is wanted.
        let is_needed =
            |(entry, _): &(Entry, _)| config.spec.follows_foreign_keys() || is_wanted(entry);
        let (entries, conflicts): (Vec<_>, _) =
            entries.into_iter().zip(conflicts).filter(is_needed).unzip();

        let warnings = &mut self.result.findings.warnings;
        let plans = source_tables::plan_all(self.inputs, &entries, conflicts, warnings).await?;
        let mut candidates = Vec::new();
        for (entry, plan) in entries.into_iter().zip(plans).filter(|(entry, _)| is_wanted(entry)) {
            match plan {
                Ok(plan) => candidates.push((entry, plan)),
                Err(problems) => {
                    self.reject(&entry, problems)?;
                    self.failing_named.extend((!entry.is_wildcard_match).then_some(entry));
                }
            }
        }
        Ok(candidates)
    }

    fn skip_lookalikes(&mut self, candidates: Candidates<'a>) -> Result<Candidates<'a>> {
        let folds_names = self.inputs.source.folds_names();
        let named = candidates.iter().filter(|(entry, _)| !entry.is_wildcard_match);
        let named = Vec::from_iter(named.map(|(_, plan)| plan));
        let problems = Vec::from_iter(candidates.iter().map(|(entry, plan)| {
            if is_newcomer(entry, self.inputs.stored) {
                let of_failing = |named: &Entry| {
                    let cursor = self.inputs.stored?.tables.get(named.id.cursor_key())?;
                    lookalikes::of_failing(plan, named, &cursor.stamps)
                };
                named
                    .iter()
                    .find_map(|named| lookalikes::of_planned(plan, named, folds_names))
                    .or_else(|| self.failing_named.iter().find_map(of_failing))
            } else {
                None
            }
        }));

        let mut kept = Vec::new();
        for ((entry, plan), problem) in candidates.into_iter().zip(problems) {
            match problem {
                None => kept.push((entry, plan)),
                Some(problem) => self.reject(&entry, problem)?,
            }
        }
        Ok(kept)
    }

    /// Works out which of today's columns are the ones that were replicated before.
    async fn map_columns(
        &mut self,
        candidates: Candidates<'a>,
        is_log_intact: bool,
    ) -> Result<Candidates<'a>> {
        let edits = edits::find(self.inputs, &candidates, is_log_intact).await?;
        let mut kept = Vec::new();
        for ((entry, mut plan), edits) in candidates.into_iter().zip(edits) {
            consume_budget().await;
            let mapped = match self.inputs.cursor(&entry) {
                Some(cursor) => {
                    let mapped = plan.map_columns(cursor, &Renames::of(&edits));
                    if let Some(reshape) = reshape::prove(&plan, cursor, &edits) {
                        plan.set_added_values(reshape.added_values());
                        self.reshapes.insert(entry.id.clone(), reshape);
                    }
                    mapped
                }
                None => Ok(()),
            };
            match mapped {
                Ok(()) => kept.push((entry, plan)),
                Err(problem) => self.reject(&entry, problem)?,
            }
        }
        Ok(kept)
    }

    async fn plan_target_tables(&mut self, mut candidates: Candidates<'a>) -> Result<()> {
        let inputs = self.inputs;
        let ids = Vec::from_iter(candidates.iter().map(|(entry, _)| entry.id.clone()));
        let sources = Vec::from_iter(ids.iter().map(|id| id.source()));
        let (targets, upstream_links) = tokio::try_join!(
            biased;
            self.describe_targets(&mut candidates),
            inputs.source.read_links(&sources),
        )?;

        self.result.tables.reserve_exact(candidates.len());
        let mut children = Vec::new();
        for ((entry, plan), target) in candidates.into_iter().zip(targets) {
            consume_budget().await;
            let cursor = inputs.cursor(&entry);
            let link = Link::new(inputs.source, inputs.target, &plan, cursor, &upstream_links);
            let lost_position = self.result.lost_position.as_ref();
            let planned = (*plan, self.reshapes.remove(&entry.id));
            match table_needs::assess(inputs, &entry, planned, target, link, lost_position).await {
                Ok(table) => {
                    children.extend(
                        (table.plan.depth > 0).then(|| (entry, table.plan.references.clone())),
                    );
                    self.result.tables.push(table);
                }
                Err(problems) => self.reject(&entry, problems)?,
            }
        }
        self.reject_children_of_skipped(children)
    }

    /// Such a table would wait for its parents for ever.
    fn reject_children_of_skipped(
        &mut self,
        mut children: Vec<(Entry<'a>, Vec<Reference>)>,
    ) -> Result<()> {
        children.sort_by_key(|(_, references)| {
            references.iter().map(|reference| reference.parent.depth).max()
        });
        for (entry, references) in children {
            let is_parent =
                |id: &TableId| references.iter().any(|reference| reference.parent.id == *id);
            if let Some(index) = self.skipped.iter().position(is_parent) {
                self.result.tables.retain(|table| *table.id() != entry.id);
                let Skipped { table, problems } = &self.result.skipped[index];
                self.reject(&entry, references::of_parent([entry.id.source(), table], problems))?;
            }
        }
        Ok(())
    }

    /// If a target table was dropped and created again, the pipeline no longer owns its columns. Its plan
    /// then loses its column mapping, and the tables are described again.
    async fn describe_targets(
        &self,
        candidates: &mut Candidates<'a>,
    ) -> Result<Vec<Checked<Option<TargetTable>>>> {
        loop {
            let mut plans = Vec::from_iter(candidates.iter().map(|(_, plan)| &**plan));
            if let (Some(_), Some(running)) = (self.inputs.only, self.inputs.running_tables()) {
                plans.extend(running.sharing_types_with(&plans));
            }
            let targets =
                self.inputs.target.describe_tables(&plans, &self.result.control_schema).await?;
            let mut is_outdated = false;
            for ((entry, plan), target) in candidates.iter_mut().zip(&targets) {
                if let (Some(cursor), Ok(Some(target))) = (self.inputs.cursor(entry), target)
                    && plan.column_mapping.is_some()
                    && !fingerprint::is_same_target(cursor, target)
                    && !fingerprint::is_unfinished_target(cursor, target)
                {
                    plan.column_mapping = None;
                    is_outdated = true;
                }
            }
            if !is_outdated {
                return Ok(targets);
            }
        }
    }

    async fn plan_objects(&mut self) -> Result<()> {
        let Self { inputs, result, .. } = self;
        if !inputs.wants_objects() {
            return Ok(());
        }
        let mut plans = result.plans();
        if let (Some(_), Some(running)) = (inputs.only, inputs.running_tables()) {
            plans.extend(running.sharing_types_with(&plans));
        }
        let translations = inputs.target.translate(&plans).await?;
        for (table, translation) in result.tables.iter_mut().zip(translations) {
            let cursor =
                inputs.stored.and_then(|stored| stored.tables.get(table.id().cursor_key()));
            objects::compare(table, cursor, translation);
        }
        Ok(())
    }

    fn finish(self) -> PipelinePlan {
        let Self { inputs, mut result, skipped, .. } = self;
        if result.tables.is_empty() && inputs.stored.is_none() {
            // If a new pipeline would skip every table, the spec is probably wrong, so these become errors.
            for (id, table) in skipped.into_iter().zip(std::mem::take(&mut result.skipped)) {
                result.add_failing(id, table.problems);
            }
        }
        // This problem comes last, because a missing privilege can hide a checkpoint too.
        if result.lost_position.is_none() {
            result.findings.problems.extend(continuity::missing_checkpoint(inputs));
        }
        result
    }

    /// Leaves a table out of the plan: as skipped if a wildcard has just found it, and otherwise as a
    /// problem that stalls the pipeline or suspends the table. Only a transient problem ends the planning.
    fn reject(&mut self, entry: &Entry, problems: impl Into<Problems>) -> Result<()> {
        let problems: Problems = problems.into();
        if let Some(transient) = problems.iter().find(|problem| problem.reason.is_transient()) {
            return Err(transient.clone());
        }
        let table = entry.id.source().clone();
        if entry.is_wildcard_match && problems.first().reason == Reason::TableNotFound {
            // The table was dropped a moment ago, so the wildcard no longer matches it.
        } else if is_newcomer(entry, self.inputs.stored) {
            self.result.skipped.push(Skipped { table, problems });
            self.skipped.push(entry.id.clone());
        } else {
            self.result.add_failing(entry.id.clone(), problems);
        }
        Ok(())
    }
}

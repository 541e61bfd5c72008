//! Decides what each table needs, and prepares both databases for it.
//!
//! The planner (`planner.rs`) compares the spec with both catalogs and the checkpoint, and changes
//! nothing. A source's schema change is noticed in `fingerprint.rs`, `reshape` proves it cheap if it can,
//! and `resync.rs` decides between that, a resync and a stall. The DDL for the target comes from `model/schema/diff.rs`. `provision.rs`
//! then carries the plan out.

mod changelog;
mod conflicts;
mod continuity;
mod coverage;
pub mod cursor_edits;
mod edits;
mod entry_sql;
mod faithful_copy;
mod fingerprint;
mod graph;
mod inputs;
mod link;
mod lookalikes;
pub mod loops;
mod objects;
mod pipeline_plan;
mod planner;
mod provision;
mod prune_guard;
mod references;
mod reshape;
mod resync;
pub mod reverse;
mod scopes;
mod selection;
pub mod sequences;
mod source_tables;
mod sweep_cause;
mod table_needs;
pub mod target_ddl;
mod truncation;
mod views;

pub use changelog::plan_log;
pub use coverage::audit_coverage;
pub use inputs::{PlanInputs, Purpose};
pub use pipeline_plan::{ObjectPlan, PipelinePlan, PlannedTable};
pub use planner::plan_pipeline;
pub use provision::{Provisioned, provision};
pub use prune_guard::{PruneEstimate, estimate_prunes};
pub use sweep_cause::SweepCause;
pub use views::{PlannedView, may_read, plan_views};

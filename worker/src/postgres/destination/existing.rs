//! Describes a target table that exists, or says why the pipeline cannot write to it.

use penstock_crds::Reason;

use super::columns::{self, Columns};
use super::connection::Target;
use super::fit::{Fit, has_binary_form, is_scalar};
use super::inventory::Inventory;
use super::lookup_indexes::RowIndexes;
use super::unique_keys::{IndexDefinitions, check_key, find_key};
use super::{history, pending_key};
use crate::model::schema::MatchedColumns;
use crate::model::{
    Alteration, Checked, Column, Limit, Plan, Problems, Result, Side, TableMode, TargetTable,
};
use crate::postgres::catalog::Table;
use crate::postgres::checksums::hash_alike;
use crate::postgres::sql::{DIALECT, identifier};
use crate::postgres::version::BINARY_STREAM;

/// The first version with infinite intervals. Older ones read their binary form as 178 million years.
const INFINITE_INTERVALS: i32 = 17_00_00;

/// What has been read from the target once, for all of its tables.
pub struct Describer<'a> {
    pub target: &'a Target,
    pub inventory: &'a Inventory,
    pub indexes: &'a IndexDefinitions,
    pub row_indexes: &'a RowIndexes,
    /// The id of the control table that has the checkpoints, if that table exists.
    pub checkpoint_table_id: Option<u32>,
}

impl Describer<'_> {
    pub fn describe(&self, plan: &Plan, table: &Table) -> Checked<TargetTable> {
        if table.leaves().iter().any(|leaf| leaf.kind != b'r' || !leaf.logged) {
            let detail = "the target is a view, or a foreign or unlogged table, so its rows cannot be committed together with the checkpoint";
            let fix = "Replace the target with an ordinary, logged table.";
            return Err(Reason::TargetIncompatible.at(&plan.target, detail).fix(fix).into());
        }
        let described = match plan.mode {
            TableMode::History(_) => history::describe(plan, &table.relation)?,
            TableMode::Keyed | TableMode::Keyless => self.describe_mirror(plan, table)?,
        };
        let partitions =
            table.partitions.iter().filter_map(|partition| Some((partition.id, partition.file?)));
        Ok(TargetTable {
            id: table.relation.id,
            control_table_id: self.checkpoint_table_id,
            storage: table.storage(),
            partitioned: table.is_partitioned(),
            partitions: partitions.collect(),
            ..described
        })
    }

    fn describe_mirror(&self, plan: &Plan, table: &Table) -> Checked<TargetTable> {
        let relation = &table.relation;
        let matched = MatchedColumns::new(plan, columns::observe(relation));
        let mut problems = Problems::default();
        let columns = problems.note(Columns::describe(plan, relation, &matched, self.inventory));
        let key_order = check_key(plan, relation, &matched, &mut problems);
        let (Some(mut columns), Some(key_order)) = (columns, key_order) else {
            return Err(problems);
        };
        if !relation.owned {
            problems.note(self.check_without_ownership(plan, &columns.alterations));
        }

        let intervals_differ = self.intervals_differ(plan, &columns);
        if intervals_differ && plan.source.server_version >= INFINITE_INTERVALS {
            forbid_infinite_intervals(&mut columns);
        }
        if columns.limits.iter().all(Vec::is_empty) {
            columns.limits.clear();
        }
        let unique_keys = self.indexes.other_keys(plan, relation, &matched);
        let unique_columns = unique_keys.iter().flat_map(|key| &key.columns);
        let needed = unique_columns.chain(&columns.fixed).copied().collect();
        let pending_key = relation.awaits_key.then(|| {
            let has_other_key =
                matched.needs_key(plan) || find_key(plan, relation, &matched).is_some();
            pending_key::alteration(plan, self.inventory, has_other_key)
        });
        problems.or(TargetTable {
            pending_key,
            shares_checksums: shares_checksums(plan, &columns.columns, &key_order),
            has_parent: relation.has_parent,
            estimated_rows: table.estimated_rows(),
            alterations: columns.alterations,
            columns: columns.columns,
            key_order,
            scope_column: matched
                .scope_column
                .and_then(|name| Some(relation.attribute(name)?.to_column())),
            scope_extends_key: matched.scope_extends_key(plan),
            adopted: matched.adopted(plan),
            limits: columns.limits,
            needed,
            generated: columns.generated,
            fixed: columns.fixed,
            defaulted: columns.defaulted,
            unique_keys,
            folds_text: true,
            row_index: self.row_indexes.best(table, &matched),
            takes_native: columns.worst_fit == Fit::Same
                && !intervals_differ
                && can_be_sent_in_binary(plan),
            ..TargetTable::default()
        })
    }

    /// Only its owner may alter a table. Adding a label alters the enum, and not the table.
    fn check_without_ownership(&self, plan: &Plan, alterations: &[Alteration]) -> Result<()> {
        let needs_owner = |step: &&Alteration| !step.is_optional() && !step.keeps_rows();
        let sql = Alteration::script(alterations.iter().filter(needs_owner));
        if sql.is_empty() {
            return Ok(());
        }
        let user = identifier(self.target.server.user());
        let detail = format!("the table has to be altered, and user {user} does not own it");
        Err(Reason::TargetIncompatible
            .at(plan.target_table(), detail)
            .fix(format!("Make user {user} the table's owner."))
            .or_sql(Side::Target, sql))
    }

    /// Whether the table has intervals, and only one of the two servers knows infinite ones.
    fn intervals_differ(&self, plan: &Plan, columns: &Columns) -> bool {
        let source_has_infinity = plan.source.server_version >= INFINITE_INTERVALS;
        let target_has_infinity = self.target.server.version >= INFINITE_INTERVALS;
        plan.source.dialect == DIALECT
            && source_has_infinity != target_has_infinity
            && columns.columns.iter().any(|column| column.value_type.contains("interval"))
    }
}

fn forbid_infinite_intervals(columns: &mut Columns) {
    for (column, limits) in columns.columns.iter().zip(&mut columns.limits) {
        if column.value_type.base().name.name == "interval" {
            limits.push(Limit::NotInfinity);
        }
    }
}

/// Whether the source's types allow the plan's rows to travel in PostgreSQL's binary format.
fn can_be_sent_in_binary(plan: &Plan) -> bool {
    // A mask hashes a value's text form, and only for these types is the binary form the same.
    let is_text = |name: &str| ["text", "varchar", "bpchar"].contains(&name);
    plan.source.server_version >= BINARY_STREAM
        && plan.added_scope().is_none()
        && plan
            .source
            .columns
            .iter()
            .chain(&*plan.carried)
            .all(|column| has_binary_form(&column.value_type))
        && plan.hashed().all(|column| is_text(&column.value_type.base().name.name))
        && plan.carried.iter().all(|column| is_scalar(&column.value_type))
}

fn shares_checksums(plan: &Plan, columns: &[Column], key_order: &[usize]) -> bool {
    let pairs = || plan.written().iter().zip(columns);
    let is_same_type = |(source, target): (&Column, &Column)| {
        source.value_type.base().name == target.value_type.base().name
    };
    plan.source.dialect == DIALECT
        && key_order.is_sorted()
        && pairs().take(plan.key_width).all(is_same_type)
        && pairs().all(|(source, target)| hash_alike(source, target))
        && plan.references.is_empty()
        && !(0..plan.width).any(|column| plan.replaces_values(column))
}

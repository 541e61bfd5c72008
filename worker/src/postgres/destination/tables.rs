//! Finds each plan's target table, and checks that the pipeline can write to it or create it.

use penstock_crds::Reason;

use super::connection::Target;
use super::existing::Describer;
use super::inventory::Inventory;
use super::lookup_indexes::RowIndexes;
use super::unique_keys::IndexDefinitions;
use super::{access, control, create};
use crate::model::{Checked, Name, Plan, Problems, Result, TargetTable};
use crate::postgres::catalog::{self, Table};

/// The tables that the catalog has. A table that does not exist is `None`.
struct FoundTables {
    /// Each plan's target table.
    targets: Vec<Option<Table>>,
    control_schema: String,
    /// The table of checkpoints, then the table of cursors.
    control_tables: Vec<Option<Table>>,
}

/// Returns each plan's table, or `None` if the table can be created. `default_control_schema` is
/// where the control tables go if they do not exist yet.
pub async fn describe(
    target: &Target,
    plans: &[&Plan],
    default_control_schema: &str,
) -> Result<Vec<Checked<Option<TargetTable>>>> {
    let (found, mut inventory, claims) = tokio::try_join!(
        find_tables(target, plans, default_control_schema),
        Inventory::load(target, plans),
        control::claims(&target.session, &target.id)
    )?;
    inventory.note_types_in_use(plans, &found.targets);
    let control_problems = check_control_tables(target, &inventory, &found);
    let describer = Describer {
        target,
        inventory: &inventory,
        indexes: &IndexDefinitions::load(&target.session, &found.targets).await?,
        row_indexes: &RowIndexes::load(&target.session, plans, &found.targets).await?,
        checkpoint_table_id: found.control_tables[0].as_ref().map(|table| table.relation.id),
    };

    let mut described = Vec::new();
    for (plan, table) in plans.iter().zip(found.targets) {
        described.push(
            match claims.rival(&target.id, &plan.target.to_string(), plan.target_scope()) {
                Some(pipeline) => Err(plan.owned_by(pipeline).into()),
                None => describe_table(&describer, plan, table, control_problems.clone()),
            },
        );
    }
    Ok(described)
}

async fn find_tables(
    target: &Target,
    plans: &[&Plan],
    default_control_schema: &str,
) -> Result<FoundTables> {
    let control_schema = control::locate(&target.session, &target.id).await?;
    let control_schema = control_schema.unwrap_or(default_control_schema.into());
    let control_names =
        [control::PIPELINES, control::TABLES].map(|name| Name::new(&control_schema, name));
    let names: Vec<&Name> = plans.iter().map(|plan| &plan.target).chain(&control_names).collect();
    let mut targets = catalog::tables(&target.session, &names).await?;
    let control_tables = targets.split_off(plans.len());
    Ok(FoundTables { targets, control_schema, control_tables })
}

/// What keeps the user from writing the control tables, or from creating them.
fn check_control_tables(target: &Target, inventory: &Inventory, found: &FoundTables) -> Problems {
    let mut problems = Problems::default();
    for table in &found.control_tables {
        match table {
            Some(table) => problems.extend(access::missing_privileges(target, &table.relation)),
            None => problems.extend(inventory.prepare_schema(&found.control_schema).err()),
        }
    }
    problems
}

/// `problems` starts with those of the control tables, which affect every table.
fn describe_table(
    describer: &Describer,
    plan: &Plan,
    table: Option<Table>,
    mut problems: Problems,
) -> Checked<Option<TargetTable>> {
    if plan.target.is_reserved() {
        let detail = "target table names that start with _penstock_ are reserved";
        return Err(Reason::TargetConflict.at(&plan.target, detail).into());
    }
    let Some(table) = table else {
        problems.note(create::table_statements(
            plan,
            describer.inventory,
            create::KeyTiming::AtOnce,
        ));
        return problems.or(None);
    };
    problems.extend(access::obstacles(describer.target, plan, &table));
    let described = problems.note(describer.describe(plan, &table));
    problems.or(described)
}

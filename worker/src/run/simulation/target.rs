//! The simulated target's catalog, checkpoint and DDL.

use penstock_crds::state::Cursors;
use penstock_crds::{Problem, Reason};

use super::target_writer::Connection;
use super::world::{
    CODE, HISTORY_TARGET, ID, Mirror, World, chance, column_index, round_trip, table_index, world,
};
use crate::config::PipelineConfig;
use crate::connector::{
    Checkpoint, CheckpointStore, Claim, Counter, Database, DdlSession, Findings, FreeSequence,
    ObjectBuilder, SchemaWriter, SequenceWriter, Target, TargetCatalog,
};
use crate::model::objects::Translation;
use crate::model::schema::{
    ColumnCheck, MatchedColumns, NameCase, ObservedColumn, ObservedTable, SchemaChange, TypeFit,
    diff,
};
use crate::model::{
    Alteration, Checked, Generator, Links, Name, Plan, Result, Table, TargetTable, UniqueKey,
};

pub struct SimulatedTarget;

fn describe(world: &mut World, plan: &Plan) -> Checked<Option<TargetTable>> {
    if plan.is_history() {
        return Ok(world.target.history.as_ref().map(|_| TargetTable::default()));
    }
    let Some(mirror) = &mut world.target.mirrors[table_index(&plan.target.name)] else {
        return Ok(None);
    };
    // A worker that stopped between creating the table and storing its id cannot prove that the table is
    // its own, and only suggests the columns to add. This plays the user who runs that DDL.
    if plan.column_mapping.is_none() && mirror.rows.is_empty() {
        mirror.columns.extend(plan.replicated().iter().map(|column| column.name.clone()));
    }
    let mut table = TargetTable {
        alterations: alterations(plan, mirror)?,
        pending_key: mirror
            .lacks_key
            .then(|| Alteration::new(SchemaChange::AddPendingKey, String::new())),
        columns: plan.replicated().into(),
        estimated_rows: mirror.rows.len() as i64,
        shares_checksums: world.has_checksums,
        ..TargetTable::default()
    };
    if world.is_code_unique_on_target && !plan.is_keyless() {
        table.unique_keys = vec![UniqueKey::default()];
        table.needed = vec![CODE];
    }
    Ok(Some(table))
}

/// Every simulated column has the same type. The DDL of a change is the name of its column, and any default.
fn alterations(plan: &Plan, mirror: &Mirror) -> Checked<Vec<Alteration>> {
    let names = mirror.columns.iter();
    let columns = names.map(|name| ObservedColumn { name, type_name: "", required: false });
    let observed = ObservedTable {
        columns: columns.collect(),
        name_case: NameCase::Sensitive,
        unique_indexes: Vec::new(),
    };
    let matched = MatchedColumns::new(plan, observed);
    let fits = |_| ColumnCheck { obstacle: None, type_fit: TypeFit::Fits };
    let checks =
        Vec::from_iter((0..plan.width).map(|column| matched.target_name(column).map(fits)));
    diff(plan, &matched, &checks).render(|change| {
        let name = match &change {
            SchemaChange::AddColumn { column } => {
                let name = &plan.replicated()[*column].name;
                plan.added_value(*column).map_or(name.clone(), |value| format!("{name}={value}"))
            }
            SchemaChange::DropColumn { name } => name.clone(),
            other => panic!("no column is renamed or retyped, but the diff has {other:?}"),
        };
        Ok(vec![Alteration::new(change, name)])
    })
}

/// Deletes every copy of a row that was loaded twice.
fn add_key(world: &mut World, table: &Name) {
    world.flushed = None;
    let mirror = world.mirror(&table.name);
    let copies = mirror.rows.chunk_by(|one, other| one[ID] == other[ID]);
    mirror.rows = copies.filter(|copies| copies.len() == 1).flatten().copied().collect();
    mirror.lacks_key = false;
}

fn row_count(table: &Name) -> usize {
    world(|world| match table.name.as_str() {
        HISTORY_TARGET => world.target.history.as_ref().unwrap().len(),
        name => world.mirror(name).rows.len(),
    })
}

impl Target for SimulatedTarget {
    type Writer = Connection;
    type Reader = Connection;
    type Views<'a> = std::convert::Infallible;

    async fn connect(_: PipelineConfig<'_>) -> Result<Self> {
        round_trip().await?;
        Ok(Self)
    }

    async fn open_another(&self) -> Result<Self> {
        round_trip().await?;
        Ok(Self)
    }

    async fn open_writer(&self, _: Option<&()>) -> Result<Connection> {
        self.open_reader().await
    }

    async fn open_reader(&self) -> Result<Connection> {
        round_trip().await?;
        Ok(Connection::default())
    }
}

impl Database for SimulatedTarget {
    fn instance_id(&self) -> &str {
        "target"
    }

    fn database_id(&self) -> &str {
        "target"
    }

    fn folds_names(&self) -> bool {
        false
    }
}

impl TargetCatalog for SimulatedTarget {
    const DIALECT: &str = "simulated";

    fn default_schema(&self, _: &str) -> Option<&str> {
        None
    }

    async fn check_server(&self) -> Result<Findings> {
        Ok(Findings::default())
    }

    async fn describe_tables(
        &self,
        plans: &[&Plan],
        _: &str,
    ) -> Result<Vec<Checked<Option<TargetTable>>>> {
        round_trip().await?;
        Ok(plans.iter().map(|plan| world(|world| describe(world, plan))).collect())
    }

    async fn has_rows(&self, plan: &Plan, _: Option<&str>) -> Result<bool> {
        Ok(row_count(&plan.target) > 0)
    }

    async fn count_rows(&self, table: &Name, limit: i64) -> Result<i64> {
        Ok(limit.min(row_count(table) as i64))
    }
}

/// Only one worker runs at a time, so the fence has nothing to shut out.
impl CheckpointStore for SimulatedTarget {
    type Fence = ();

    async fn load_checkpoint(&self) -> Result<Option<Checkpoint>> {
        Ok(world(|world| world.target.checkpoint.clone()))
    }

    async fn fence(
        &self,
        claim: &Claim,
        seen: Option<&Checkpoint>,
        capture: &str,
        _: &str,
    ) -> Result<()> {
        let cursors = Cursors { slot: capture.into(), ..Cursors::default() };
        let new = Checkpoint { claim: claim.clone(), epoch: 0, heartbeat: 0, cursors };
        world(|world| {
            world.target.checkpoint = Some(seen.cloned().unwrap_or(new));
            world.streamed.clear();
            world.flushed = None;
        });
        round_trip().await
    }

    async fn heartbeat(&self, _: &()) -> Result<()> {
        round_trip().await
    }

    async fn write_links(&self, _: &(), _: &Links) -> Result<()> {
        round_trip().await
    }

    async fn delete_checkpoint(&self, _: ()) -> Result<()> {
        world(|world| world.target.checkpoint = None);
        round_trip().await
    }
}

impl crate::connector::ChangeLogStore for SimulatedTarget {}

impl SchemaWriter for SimulatedTarget {
    async fn dry_run_create(&self, _: &[&Plan], _: &[&Plan]) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn create_tables(&self, _: &(), _: &[&Plan], missing: &[&Plan]) -> Result<()> {
        for plan in missing {
            world(|world| {
                world.flushed = None;
                if plan.is_history() {
                    world.target.history = Some(Vec::new());
                } else {
                    let columns = plan.replicated().iter().map(|column| column.name.clone());
                    let lacks_key = !plan.is_keyless() && chance(2);
                    let mirror =
                        Mirror { columns: columns.collect(), lacks_key, ..Mirror::default() };
                    world.target.mirrors[table_index(&plan.target.name)] = Some(mirror);
                }
            });
            round_trip().await?;
        }
        Ok(())
    }

    async fn create_indexes(&self, _: &(), _: &[&Plan]) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn alter_table(&self, _: &(), table: &Name, alteration: &Alteration) -> Result<()> {
        if world(|world| world.has_faults) && chance(3) {
            return Err(Reason::Blocked.at(table, "a reader has a lock on the table"));
        }
        if alteration.change == SchemaChange::AddPendingKey {
            world(|world| add_key(world, table));
            return round_trip().await;
        }
        let statement = alteration.statement();
        let (name, default) = statement.split_once('=').unwrap_or((statement, ""));
        world(|world| {
            world.flushed = None;
            let mirror = world.mirror(&table.name);
            match alteration.change {
                SchemaChange::AddColumn { .. } => mirror.columns.insert(name.into()),
                _ => mirror.columns.remove(name),
            };
            for row in &mut mirror.rows {
                row[column_index(name)] = default.bytes().next();
            }
            mirror.rows.sort();
        });
        round_trip().await
    }
}

/// The source has no id generators, so there is nothing to carry over.
impl SequenceWriter for SimulatedTarget {
    fn carries_over(_: &Plan, _: Option<&TargetTable>, _: &Generator) -> bool {
        false
    }

    async fn dry_run_advance(&self, _: &Table, _: &[Generator]) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn advance_sequences(&self, _: &(), _: &[(Table, Vec<Counter>)]) -> Result<()> {
        round_trip().await
    }

    fn has_free_sequences(&self) -> bool {
        false
    }

    async fn advance_free_sequences(&self, _: &(), _: &[FreeSequence], _: bool) -> Result<()> {
        round_trip().await
    }
}

/// The simulated tables have no indexes or constraints.
impl ObjectBuilder for SimulatedTarget {
    type DdlSession = Self;

    async fn translate(&self, plans: &[&Plan]) -> Result<Vec<Translation>> {
        Ok(vec![Translation::default(); plans.len()])
    }

    async fn referring_keys(&self, parents: &[&Name]) -> Result<Vec<Vec<(String, Name)>>> {
        Ok(vec![Vec::new(); parents.len()])
    }

    async fn open_ddl_session(&self, _: &()) -> Result<Self> {
        self.open_another().await
    }
}

impl DdlSession for SimulatedTarget {
    async fn run(&mut self, _: &Name, _: &[String]) -> Result<()> {
        round_trip().await
    }

    async fn validate(&mut self, _: &Name, _: &[String]) -> Result<()> {
        round_trip().await
    }

    async fn analyze(&mut self, _: &Name) -> Result<()> {
        round_trip().await
    }
}

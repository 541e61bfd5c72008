//! A target that sorts keys backwards, enforces a unique key, and checks every commit.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::slice::from_ref;

use futures::{StreamExt, stream};
use penstock_crds::Problem;
use penstock_crds::state::{Cursors, KeyPart, KeyRange, Sweep};

use super::source::{filter, is_within, key_parts};
use super::world::{
    Held, Values, World, column_at, first_byte, pack, selected, table_at, trip, world,
};
use crate::engine::{self, Checkpoint, Claim, Counter, Evicted, Expect, Findings, Record, Rows};
use crate::model::schema::{
    ColumnCheck, MatchedColumns, NameCase, ObservedColumn, ObservedTable, SchemaChange, TypeFit,
    diff,
};
use crate::model::{
    Alteration, Cell, Checked, Encoding, Endpoint, Generator, Links, Mirror, Name, Plan, Result,
    Row, TargetTable, UniqueKey,
};

pub struct Target;

fn describe(world: &mut World, plan: &Plan) -> Checked<Option<TargetTable>> {
    let Some(held) = &mut world.target.tables[table_at(&plan.target.name)] else { return Ok(None) };
    // After a crash just after its creation, a table is not yet known to be the pipeline's. The diff
    // then only suggests adding a column, and the simulated user follows that advice at once.
    if let Err(problems) = alterations(plan, held) {
        for sql in problems.into_iter().filter_map(|problem| problem.sql) {
            assert!(held.rows.is_empty(), "history {}: a filled table was disowned", world.seed);
            held.columns.insert(sql.text.trim_end_matches(';').into());
        }
    }
    Ok(Some(TargetTable {
        alterations: alterations(plan, held)?,
        columns: plan.replicated().into(),
        estimated_rows: held.rows.len() as i64,
        unique_keys: Vec::from_iter(world.unique.then(UniqueKey::default)),
        needed: Vec::from_iter(world.unique.then_some(1)),
        ..TargetTable::default()
    }))
}

/// Every simulated column has the same type. A change's DDL is just the name of its column.
fn alterations(plan: &Plan, table: &Held) -> Checked<Vec<Alteration>> {
    let columns =
        table.columns.iter().map(|name| ObservedColumn { name, type_name: "", required: false });
    let observed = ObservedTable { columns: columns.collect(), name_case: NameCase::Sensitive };
    let matched = MatchedColumns::new(plan, observed);
    let fits = |_| ColumnCheck { obstacle: None, type_fit: TypeFit::Fits };
    let checks: Vec<_> =
        (0..plan.width).map(|column| matched.target_name(column).map(fits)).collect();
    diff(plan, &matched, &checks).render(|change| {
        let name = match &change {
            SchemaChange::AddColumn { column } => plan.replicated()[*column].name.clone(),
            SchemaChange::DropColumn { name } => name.clone(),
            other => unreachable!("the simulation only adds and drops columns: {other:?}"),
        };
        Ok(vec![Alteration::new(change, name)])
    })
}

impl engine::Target for Target {
    type Fence = ();
    type Writer = Connection;
    type View = Connection;

    async fn connect(_: &Endpoint, _: &str) -> Result<Self> {
        trip().await.map(|()| Self)
    }

    fn identity(&self) -> &str {
        "target"
    }

    fn default_schema(&self, _: &str) -> Option<&str> {
        None
    }

    async fn record(&self) -> Result<Option<Record>> {
        Ok(world(|world| world.target.record.clone()))
    }

    async fn describe(
        &self,
        plans: &[&Plan],
        _: &str,
    ) -> Result<Vec<Checked<Option<TargetTable>>>> {
        trip()
            .await
            .map(|()| plans.iter().map(|plan| world(|world| describe(world, plan))).collect())
    }

    async fn holds_any(&self, table: &Name, _: Option<&str>) -> Result<bool> {
        Ok(world(|world| {
            !world.target.tables[table_at(&table.name)].as_ref().unwrap().rows.is_empty()
        }))
    }

    async fn fence(&self, claim: &Claim, seen: Option<&Record>, slot: &str, _: &str) -> Result<()> {
        let cursors = Cursors { slot: slot.into(), ..Cursors::default() };
        let record = seen.cloned().unwrap_or(Record {
            claim: claim.clone(),
            epoch: 0,
            heartbeat: 0,
            cursors,
        });
        world(|world| world.target.record = Some(record));
        trip().await
    }

    async fn heartbeat(&self, _: &()) -> Result<()> {
        trip().await
    }

    fn database_id(&self) -> &str {
        self.identity()
    }

    fn folds_names(&self) -> bool {
        false
    }

    fn carries(_: &Plan, _: Option<&TargetTable>, _: &Generator) -> bool {
        false
    }

    async fn inspect(&self) -> Result<Findings> {
        Ok(Findings::default())
    }

    async fn rehearse_advance(&self, _: &Mirror, _: &[Generator]) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn rehearse(&self, _: &[&Plan], _: &[&Plan]) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn count_rows(&self, table: &Name, limit: i64) -> Result<i64> {
        let held = world(|world| world.target.tables[table_at(&table.name)].clone().unwrap());
        Ok(limit.min(held.rows.len() as i64))
    }

    async fn announce(&self, _: &(), _: &Links) -> Result<()> {
        trip().await
    }

    async fn create(&self, _: &(), _: &[&Plan], missing: &[&Plan]) -> Result<()> {
        for plan in missing {
            let columns = plan.replicated().iter().map(|column| column.name.clone()).collect();
            world(|world| {
                world.target.tables[table_at(&plan.target.name)] =
                    Some(Held { columns, ..Held::default() })
            });
            trip().await?;
        }
        Ok(())
    }

    async fn alter(&self, _: &(), table: &Name, alteration: &Alteration) -> Result<()> {
        world(|world| {
            let held = world.target.tables[table_at(&table.name)].as_mut().unwrap();
            let name = alteration.statement();
            match alteration.change {
                SchemaChange::AddColumn { .. } => held.columns.insert(name.into()),
                _ => held.columns.remove(name),
            };
            held.rows.values_mut().for_each(|row| row[column_at(name)] = None);
        });
        trip().await
    }

    async fn advance(&self, _: &(), _: &Mirror, _: &[Counter]) -> Result<()> {
        unreachable!("the simulation has only mirrors with keys")
    }

    async fn forget(&self, _: ()) -> Result<()> {
        world(|world| world.target.record = None);
        trip().await
    }

    async fn writer(
        &self,
        _: Option<&()>,
        mirrors: Rc<[Mirror]>,
        encoding: Encoding,
    ) -> Result<Connection> {
        self.view(mirrors, encoding).await
    }

    async fn view(&self, mirrors: Rc<[Mirror]>, _: Encoding) -> Result<Connection> {
        trip().await.map(|()| Connection { mirrors, pending: BTreeMap::new() })
    }
}

pub struct Connection {
    mirrors: Rc<[Mirror]>,
    /// What the open transaction has written or deleted, by mirror and key.
    pending: BTreeMap<(usize, u8), Option<Values>>,
}

fn backwards(key: u8) -> u8 {
    !key
}

fn assert_unique<'a>(world: &World, rows: impl IntoIterator<Item = &'a Values>) {
    let mut codes = BTreeSet::new();
    assert!(
        !world.unique || rows.into_iter().all(|row| codes.insert(row[1])),
        "history {}: a code is there twice",
        world.seed
    );
}

impl Connection {
    fn rows(&self, table: usize) -> BTreeMap<u8, Values> {
        let at = table_at(&self.mirrors[table].plan.target.name);
        let mut rows = world(|world| world.target.tables[at].as_ref().unwrap().rows.clone());
        for ((_, key), row) in self.pending.range((table, 0)..(table + 1, 0)) {
            rows.remove(key);
            rows.extend(row.map(|row| (*key, row)));
        }
        rows
    }

    async fn select(
        &self,
        table: usize,
        width: usize,
        is_wanted: impl Fn(&Values) -> bool,
    ) -> Result<Rows<'static>> {
        let columns = &self.mirrors[table].plan.carried[..width];
        let pack = |row: &Values| {
            Ok(pack(columns, |at| {
                row[at].as_ref().map_or(Cell::Null, |value| Cell::Value(from_ref(value)))
            }))
        };
        let rows = Vec::from_iter(self.rows(table).values().filter(|row| is_wanted(row)).map(pack));
        trip().await.map(|()| stream::iter(rows).boxed_local())
    }

    /// The row's cells that are not absent, over those of `values`.
    fn overlay(&self, table: usize, row: &Row, mut values: Values) -> Values {
        for (column, cell) in self.mirrors[table].plan.replicated().iter().zip(row.cells()) {
            if let Cell::Value(value) = cell {
                values[column_at(&column.name)] = Some(value[0]);
            }
        }
        values
    }
}

impl engine::View for Connection {
    async fn boundary(
        &mut self,
        table: usize,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        trip().await?;
        Ok(self
            .rows(table)
            .into_keys()
            .rev()
            .filter(|&key| is_within(range, key, backwards))
            .nth(rows - 1)
            .map(key_parts))
    }

    async fn keys_in(&mut self, table: usize, range: &KeyRange) -> Result<Rows<'_>> {
        self.select(table, 1, |row| is_within(range, row[0].unwrap(), backwards)).await
    }

    async fn rows_at(&mut self, table: usize, keys: &[Row]) -> Result<Rows<'_>> {
        self.select(table, self.mirrors[table].plan.width, |row| {
            keys.iter().any(|key| first_byte(key) == row[0].unwrap())
        })
        .await
    }

    async fn all_rows(&mut self, _: usize) -> Result<Rows<'_>> {
        unreachable!("the simulation has only mirrors with keys")
    }

    async fn keys_with(
        &mut self,
        table: usize,
        _: &[usize],
        values: &[Row],
        _: usize,
    ) -> Result<Rows<'_>> {
        self.select(table, 1, |row| values.iter().any(|value| Some(first_byte(value)) == row[4]))
            .await
    }

    async fn sample(&mut self, table: usize, _: f64) -> Result<Rows<'_>> {
        self.select(table, 1, |_| true).await
    }

    async fn spell(&mut self, _: usize, keys: &[Row]) -> Result<Vec<Row>> {
        Ok(keys.into())
    }
}

impl engine::Writer for Connection {
    type Transaction<'a> = &'a mut Self;

    fn view(&mut self) -> &mut impl engine::View {
        self
    }

    async fn begin(&mut self) -> Result<&mut Self> {
        Ok(self)
    }
}

impl engine::Transaction for &mut Connection {
    async fn view(&mut self) -> Result<&mut impl engine::View> {
        Ok(&mut **self)
    }

    async fn truncate(&mut self, table: usize) -> Result<u64> {
        let keys = self.rows(table).into_keys();
        let count = keys.len() as u64;
        self.pending.extend(keys.map(|key| ((table, key), None)));
        trip().await.map(|()| count)
    }

    async fn delete(&mut self, table: usize, keys: &[Row]) -> Result<()> {
        self.pending.extend(keys.iter().map(|key| ((table, first_byte(key)), None)));
        Ok(())
    }

    async fn evict(&mut self, table: usize, rows: &[Row]) -> Result<Evicted> {
        let (incoming, mirrors) = (
            Vec::from_iter(rows.iter().map(|row| self.overlay(table, row, Values::default()))),
            self.mirrors.clone(),
        );
        let collides =
            |row: &&Values| incoming.iter().any(|other| other[1] == row[1] && other[0] != row[0]);
        let key =
            |row: &Values| pack(mirrors[table].plan.key(), |_| Cell::Value(row[0].as_slice()));
        let removed = Vec::from_iter(self.rows(table).values().filter(collides).map(key));
        self.delete(table, &removed).await?;
        Ok(Evicted { removed, rivals: incoming.iter().filter(collides).map(key).collect() })
    }

    async fn upsert(&mut self, table: usize, rows: &[Row], _: Expect) -> Result<()> {
        for row in rows {
            assert!(row.is_whole() && row.cells().count() == self.mirrors[table].plan.width);
            let values = self.overlay(table, row, Values::default());
            self.pending.insert((table, first_byte(row)), Some(values));
        }
        if rows.is_empty() { Ok(()) } else { trip().await }
    }

    async fn patch(&mut self, table: usize, rows: &[Row]) -> Result<Vec<usize>> {
        let mut missing = Vec::new();
        for (at, row) in rows.iter().enumerate() {
            let Some(values) = self.rows(table).remove(&first_byte(row)) else {
                missing.push(at);
                continue;
            };
            let values = self.overlay(table, row, values);
            self.pending.insert((table, first_byte(row)), Some(values));
        }
        Ok(missing)
    }

    async fn append(&mut self, _: usize, _: &[Row]) -> Result<()> {
        unreachable!("the simulation has only mirrors with keys")
    }

    async fn expire(
        &mut self,
        _: usize,
        _: i64,
        _: usize,
        _: std::time::Duration,
    ) -> Result<Option<i64>> {
        unreachable!("the simulation has only mirrors with keys")
    }

    async fn check_fence(&mut self) -> Result<()> {
        trip().await
    }

    /// It may fail before it takes effect, or after.
    async fn commit(self, commits: i64, checkpoint: &Checkpoint) -> Result<()> {
        trip().await?;
        let written = BTreeSet::from_iter(self.pending.keys().map(|(table, _)| *table));
        for table in written {
            let (at, rows) = (table_at(&self.mirrors[table].plan.target.name), self.rows(table));
            world(|world| {
                assert_unique(world, rows.values());
                world.target.tables[at].as_mut().unwrap().rows = rows;
            });
        }
        self.pending.clear();
        world(|world| {
            let cursors = &mut world.target.record.as_mut().unwrap().cursors;
            assert_eq!(std::mem::replace(&mut cursors.commits, commits + 1), commits);
            let Checkpoint { position, horizon, resync, tables, .. } = checkpoint;
            (cursors.position, cursors.horizon, cursors.resync) =
                (position.clone(), horizon.clone(), resync.clone());
            cursors.tables.extend(tables.clone());
            for (name, _) in tables.iter().filter(|(_, cursor)| cursor.sweep == Sweep::Due) {
                world.target.tables[table_at(&name["app.".len()..])]
                    .iter_mut()
                    .for_each(|held| held.excused = false);
            }
            self.mirrors.iter().for_each(|mirror| assert_exact_if_synced(world, mirror));
        });
        trip().await
    }
}

/// Unless a re-read is ahead, a synced table is the source's at the record's position.
fn assert_exact_if_synced(world: &World, mirror @ Mirror { plan, .. }: &Mirror) {
    let (cursors, at) =
        (&world.target.record.as_ref().unwrap().cursors, table_at(&plan.target.name));
    let [position, horizon] = [&cursors.position, &cursors.horizon]
        .map(|text| text.as_ref().map_or(0, |text| text.parse().unwrap()));
    let held = world.target.tables[at].as_ref().unwrap();
    if cursors.tables[&mirror.cursor_name()].sweep == Sweep::Synced
        && position >= horizon
        && !held.excused
    {
        let wanted = selected(&world.log[position].2[at], filter(plan), |name| {
            plan.position(name).is_some()
        });
        assert_eq!(held.rows, wanted, "history {} at position {position}", world.seed);
    }
}

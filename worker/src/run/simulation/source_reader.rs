//! Snapshots of the simulated source.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures::{StreamExt, TryStreamExt, stream};
use penstock_crds::Reason;
use penstock_crds::state::{KeyPart, KeyRange};

use super::stream::LogIndex;
use super::world::{
    ID, RESHAPED, SourceRow, SourceRows, ZONE, checksums, filter_of, first_value, is_in_buckets,
    is_in_partition, is_within, key_parts, pack_whole, passes, round_trip, table_index, world,
};
use crate::connector::{Rows, Snapshot, SourceReader};
use crate::model::{Buckets, Checksums, Column, Hashing, Plan, Reference, Result, Row};

#[derive(Default)]
pub struct SimulatedReader {
    horizon: Option<LogIndex>,
}

fn current_rows(plan: &Plan) -> Rc<SourceRows> {
    world(|world| world.source_rows(table_index(&plan.source.name.name)).clone())
}

/// Where a row comes in a range's order. In the file, a row moves whenever it changes.
fn place(range: &KeyRange, row: &SourceRow) -> u8 {
    match range.file {
        Some(_) => row.iter().fold(0, |hash, value| hash.wrapping_mul(31).wrapping_add(*value)),
        None => row[ID],
    }
}

fn is_in_range(range: &KeyRange, row: &SourceRow) -> bool {
    is_within(range, place(range, row), |key| key) && is_in_partition(range, row[ID])
}

impl SourceReader for SimulatedReader {
    type Position = LogIndex;
    type Snapshot<'a> = SimulatedSnapshot<'a>;

    async fn chunk_end(
        &mut self,
        plan: &Plan,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        round_trip().await?;
        let table = current_rows(plan);
        let in_range = table.values().filter(|row| is_in_range(range, row));
        let places = BTreeSet::from_iter(in_range.map(|row| place(range, row)));
        Ok(places.into_iter().nth(rows - 1).map(key_parts))
    }

    async fn snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<SimulatedSnapshot<'a>> {
        let (snapshot, _) = self.exact_snapshot(plan).await?;
        Ok(snapshot)
    }

    async fn exact_snapshot<'a>(
        &'a mut self,
        plan: &'a Plan,
    ) -> Result<(SimulatedSnapshot<'a>, String)> {
        round_trip().await?;
        let name = &plan.source.name;
        if table_index(&name.name) == RESHAPED && !world(|world| world.layout).is_planned_in(plan) {
            return Err(Reason::CatalogChanged.at(name, "the table was altered"));
        }
        world(|world| world.note_plan(plan));
        let position = world(|world| world.log_end());
        self.horizon = Some(LogIndex(position));
        Ok((SimulatedSnapshot { rows: current_rows(plan), plan }, position.to_string()))
    }

    fn horizon(&self) -> Option<LogIndex> {
        self.horizon
    }
}

pub struct SimulatedSnapshot<'a> {
    rows: Rc<SourceRows>,
    plan: &'a Plan,
}

impl SimulatedSnapshot<'_> {
    async fn select(
        &self,
        columns: &[Column],
        is_wanted: impl Fn(&SourceRow) -> bool,
    ) -> Result<Rows<'static>> {
        let rows = self.rows.values();
        let rows = rows.filter(|row| is_wanted(row) && passes(filter_of(self.plan), row[ZONE]));
        let rows = Vec::from_iter(rows.map(|row| Ok(pack_whole(columns, row))));
        round_trip().await?;
        Ok(stream::iter(rows).boxed_local())
    }
}

impl Snapshot for SimulatedSnapshot<'_> {
    async fn rows_in(&mut self, range: &KeyRange) -> Result<Rows<'_>> {
        self.select(self.plan.replicated(), |row| is_in_range(range, row)).await
    }

    async fn checksums(&mut self, range: &KeyRange, hashing: Hashing) -> Result<Option<Checksums>> {
        let rows: Vec<Row> = self.rows_in(range).await?.try_collect().await?;
        Ok(Some(checksums(&rows, hashing)))
    }

    async fn rows_in_buckets(&mut self, range: &KeyRange, buckets: &Buckets) -> Result<Rows<'_>> {
        let mut rows: Vec<Row> = self.rows_in(range).await?.try_collect().await?;
        rows.retain(|row| is_in_buckets(row, buckets));
        Ok(stream::iter(rows).map(Ok).boxed_local())
    }

    async fn all_rows(&mut self) -> Result<Rows<'_>> {
        self.select(self.plan.replicated(), |_| true).await
    }

    async fn rows_by_key(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        let is_wanted = |row: &SourceRow| keys.iter().any(|key| first_value(key) == row[ID]);
        self.select(self.plan.replicated(), is_wanted).await
    }

    async fn rows_referring_to(&mut self, _: &Reference, _: &[Row], _: usize) -> Result<Rows<'_>> {
        unreachable!("no simulated spec follows foreign keys")
    }

    async fn existing_keys(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        self.select(self.plan.key(), |row: &SourceRow| {
            keys.iter().any(|key| first_value(key) == row[ID])
        })
        .await
    }

    async fn close(self) -> Result<()> {
        round_trip().await
    }
}

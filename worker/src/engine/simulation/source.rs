//! A source whose log leaves out unchanged cells and cascades, as real ones do.

use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;
use std::slice::from_ref;
use std::str::FromStr;

use futures::{StreamExt, stream};
use penstock_crds::state::{KeyPart, KeyRange};
use penstock_crds::{Problem, Reason};
use tokio::sync::watch;

use super::world::{
    COLUMNS, Logged, TABLES, Table, chance, first_byte, pack, passes, pick, table_at, trip, world,
};
use crate::engine::{self, Durable, Findings, Rows, StreamRequest};
use crate::model::{
    Action, Cascade, Cell, Change, Column, Encoding, Endpoint, Filter, Generator, Inventory, Kind,
    Links, Mirror, Name, Plan, Renames, Result, Row, Segment, Sequence, Shape, SourceTable,
    ValueType,
};

#[derive(Clone, Copy, PartialEq)]
pub struct Position(pub usize);

impl engine::Position for Position {
    fn covers(&self, other: &Self) -> bool {
        self.0 >= other.0
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Position {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(text.parse().unwrap()))
    }
}

pub struct Source;

fn describe(name: &Name) -> SourceTable {
    let column = |(name, id)| {
        let shape = Shape::Base { portable: false };
        let value_type = ValueType {
            label_ids: Vec::new(),
            id: 0,
            name: Name::new("", "byte"),
            modifier: -1,
            declaration: String::new(),
            shape,
        };
        Column { id, ..Column::held(name, value_type, Kind::Text { max_chars: None }, None) }
    };
    let cascade = Cascade {
        name: "owner".into(),
        parent: Name::new("app", "parents"),
        on_delete: true,
        on_update: false,
        referenced: vec!["id".into()],
        referring: Some(vec!["parent".into()]),
        sets_null: false,
    };
    SourceTable {
        name: name.clone(),
        dialect: "simulated",
        id: world(|world| world.ids[table_at(&name.name)]),
        columns: COLUMNS.into_iter().zip(1..).map(column).collect(),
        key: vec![0],
        cascades: vec![cascade],
        capture: Some(String::new()),
        ..SourceTable::default()
    }
}

impl engine::Source for Source {
    type Position = Position;
    type Stream = Stream;
    type Reader = Reader;

    const DIALECT: &str = "simulated";
    const FOOTPRINT: Option<&str> = Some("a slot");

    fn text_type(_: u32) -> ValueType {
        unreachable!("the simulation has only mirrors with keys")
    }

    fn saw(_: &str, _: &str) -> Result<bool> {
        unreachable!("the simulation has only mirrors with keys")
    }

    async fn generators(&self, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
        Ok(vec![Vec::new(); plans.len()])
    }

    async fn next_value(&self, _: &Sequence) -> Result<i128> {
        unreachable!("the simulation has no sequences")
    }

    async fn rehearse(&self, _: Option<&str>, _: &[&SourceTable], _: bool) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn is_streaming(&self, _: &str) -> Result<bool> {
        Ok(false)
    }

    async fn inventory(&self, _: &[&str]) -> Result<Inventory> {
        Ok(Inventory::default())
    }

    async fn links(&self, _: &[&Name]) -> Result<Vec<Links>> {
        Ok(Vec::new())
    }

    async fn withdraw_harmed(&self, _: &str) -> Result<Vec<Name>> {
        Ok(Vec::new())
    }

    fn database_id(&self) -> &str {
        self.identity()
    }

    fn folds_names(&self) -> bool {
        false
    }

    async fn connect(_: &Endpoint, _: Option<&str>) -> Result<Self> {
        trip().await.map(|()| Self)
    }

    fn identity(&self) -> &str {
        "source"
    }

    fn default_schema(&self) -> &str {
        "app"
    }

    async fn inspect(&self, _: Option<&str>) -> Result<Findings> {
        Ok(Findings::default())
    }

    async fn tables(&self, _: Option<&str>) -> Result<Vec<Name>> {
        Ok(TABLES.map(|name| Name::new("app", name)).into())
    }

    async fn renames(&self, tables: &[(&Name, Position)], _: &Position) -> Result<Vec<Renames>> {
        Ok(vec![Renames::default(); tables.len()])
    }

    async fn describe(&self, names: &[&Name], _: Option<&str>) -> Result<Vec<Result<SourceTable>>> {
        trip().await.map(|()| names.iter().map(|name| Ok(describe(name))).collect())
    }

    async fn vet_filter(&self, _: &SourceTable, text: &str) -> Result<Filter> {
        Ok(Filter { text: text.into(), columns: vec!["zone".into()] })
    }

    async fn retention(&self, _: &str, _: Option<&Position>) -> Result<engine::Retention> {
        Ok(engine::Retention::Pending(None))
    }

    async fn check_continuity(&self, slot: &str, position: &Position, _: &Position) -> Result<()> {
        let kept = world(|world| world.slot).is_some_and(|oldest| oldest <= position.0);
        kept.then_some(()).ok_or(Reason::PositionLost.at(slot, "its log is gone"))
    }

    async fn take_over(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn capture(&self, _: &str, _: &[&SourceTable]) -> Result<()> {
        trip().await
    }

    async fn create_slot(&self, _: &str) -> Result<Position> {
        let start = self.barrier().await?;
        assert_eq!(world(|world| world.slot.replace(start.0)), None);
        trip().await.map(|()| start)
    }

    async fn release(&self, _: &str) -> Result<bool> {
        trip().await.map(|()| world(|world| world.slot.take()).is_some())
    }

    async fn barrier(&self) -> Result<Position> {
        self.head().await
    }

    async fn outwait_writers(&self, _: &[&SourceTable]) -> Result<()> {
        trip().await
    }

    async fn mark(&self) -> Result<Position> {
        self.head().await
    }

    async fn head(&self) -> Result<Position> {
        let head = Position(world(|world| world.head()));
        trip().await.map(|()| head)
    }

    async fn judge(&self, plan: &Plan, _: Encoding, inputs: &[Row]) -> Result<Vec<bool>> {
        trip()
            .await
            .map(|()| inputs.iter().map(|zone| passes(filter(plan), first_byte(zone))).collect())
    }

    async fn stream(&self, request: StreamRequest<'_, Position>) -> Result<Stream> {
        let StreamRequest { slot, from, mirrors, since, durable, .. } = request;
        self.check_continuity(slot, &from, &from).await?;
        Ok(Stream { at: from.0, mirrors, since, durable: durable.unwrap(), ready: VecDeque::new() })
    }

    async fn reader(&self, _: Encoding) -> Result<Reader> {
        trip().await.map(|()| Reader { horizon: None })
    }
}

pub fn filter(plan: &Plan) -> Option<&str> {
    plan.filter.as_ref().map(|filter| &*filter.text)
}

pub struct Stream {
    at: usize,
    mirrors: Rc<[Mirror]>,
    since: Vec<Position>,
    durable: watch::Receiver<Durable<Position>>,
    ready: VecDeque<Segment<Position>>,
}

impl engine::Stream for Stream {
    type Position = Position;

    async fn next(&mut self) -> Result<Segment<Position>> {
        trip().await?;
        if let Some(rest) = self.ready.pop_front() {
            return Ok(rest);
        }
        let mut grown = world(|world| {
            world.slot = Some(self.durable.borrow().position().0);
            world.grown.subscribe()
        });
        if world(|world| world.head()) == self.at {
            grown.changed().await.unwrap();
        }
        self.at += 1;
        let (written, logged) = world(|world| (world.log[self.at].0, world.log[self.at].1.clone()));
        let mut changes = Vec::new();
        for (table, Mirror { plan, .. }) in self.mirrors.iter().enumerate() {
            for logged in logged.iter().filter(|_| {
                table_at(&plan.source.name.name) == written && self.at > self.since[table].0
            }) {
                changes.push(Change { table, action: decode(plan, logged)?, origin: None });
            }
        }
        let last = changes.split_off(if chance(5) { pick(changes.len() + 1) } else { 0 });
        self.ready.extend((!changes.is_empty()).then(|| Segment { changes, ..Segment::default() }));
        self.ready.push_back(Segment {
            changes: last,
            end: Some(Position(self.at)),
            committed_at: None,
        });
        Ok(self.ready.pop_front().unwrap())
    }
}

fn decode(plan: &Plan, logged: &Logged) -> Result<Action> {
    let whole = |columns, row: &[u8]| pack(columns, |at| Cell::Value(&row[at..=at]));
    Ok(match logged {
        Logged::Row { old: Some(old), new: Some(new) } => {
            let first_absent = [1, 3, 3][pick(3)];
            let cell = |at: usize| match at >= first_absent && old[at] == new[at] {
                true => Cell::Absent,
                false => Cell::Value(from_ref(&new[at])),
            };
            Action::Update { old: Some(whole(plan.key(), old)), new: pack(&plan.carried, cell) }
        }
        Logged::Row { new: Some(new), .. } => Action::Insert { new: whole(&plan.carried, new) },
        Logged::Row { old, .. } => Action::Delete { old: whole(plan.key(), &old.unwrap()) },
        Logged::Truncate => Action::Truncate,
        Logged::Cascade(parent) => {
            Action::Cascade { cascade: 0, values: whole(plan.key(), &[*parent]) }
        }
        Logged::Statement => {
            return Err(Reason::SchemaChanged.at(&plan.source.name, "it was rewritten"));
        }
    })
}

pub struct Reader {
    horizon: Option<Position>,
}

/// Whether a key is in a range, where `rank` gives the order.
pub fn is_within(range: &KeyRange, key: u8, rank: fn(u8) -> u8) -> bool {
    let bound = |parts: &Option<Vec<KeyPart>>| {
        parts.as_ref().map(|parts| rank(parts[0].text.parse().unwrap()))
    };
    bound(&range.after).is_none_or(|after| rank(key) > after)
        && bound(&range.until).is_none_or(|until| rank(key) <= until)
}

pub fn key_parts(key: u8) -> Vec<KeyPart> {
    vec![KeyPart { type_name: "byte".into(), text: key.to_string() }]
}

impl engine::Reader for Reader {
    type Position = Position;
    type Snapshot<'a> = Snapshot<'a>;

    async fn boundary(
        &mut self,
        plan: &Plan,
        range: &KeyRange,
        rows: usize,
    ) -> Result<Option<Vec<KeyPart>>> {
        trip().await?;
        let at = table_at(&plan.source.name.name);
        Ok(world(|world| {
            world
                .table(at)
                .keys()
                .copied()
                .filter(|&key| is_within(range, key, |key| key))
                .nth(rows - 1)
        })
        .map(key_parts))
    }

    async fn snapshot<'a>(&'a mut self, plan: &'a Plan) -> Result<Snapshot<'a>> {
        trip().await?;
        let (table, head) =
            world(|world| (world.table(table_at(&plan.source.name.name)).clone(), world.head()));
        self.horizon = Some(Position(head));
        Ok(Snapshot { table, plan })
    }

    async fn cut<'a>(&'a mut self, _: &'a Plan) -> Result<(Self::Snapshot<'a>, String)> {
        unreachable!("the simulation has only mirrors with keys")
    }

    fn horizon(&self) -> Option<Position> {
        self.horizon
    }
}

pub struct Snapshot<'a> {
    table: Table,
    plan: &'a Plan,
}

impl Snapshot<'_> {
    async fn select(
        &self,
        columns: &[Column],
        is_wanted: impl Fn(u8) -> bool,
    ) -> Result<Rows<'static>> {
        let rows = self
            .table
            .values()
            .filter(|row| is_wanted(row[0]) && passes(filter(self.plan), row[2]));
        let rows =
            Vec::from_iter(rows.map(|row| Ok(pack(columns, |at| Cell::Value(&row[at..=at])))));
        trip().await.map(|()| stream::iter(rows).boxed_local())
    }
}

impl engine::Snapshot for Snapshot<'_> {
    async fn rows_in(&mut self, range: &KeyRange) -> Result<Rows<'_>> {
        self.select(self.plan.replicated(), |key| is_within(range, key, |key| key)).await
    }

    async fn all_rows(&mut self) -> Result<Rows<'_>> {
        unreachable!("the simulation has only mirrors with keys")
    }

    async fn rows_at(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        self.select(self.plan.replicated(), |key| keys.iter().any(|row| first_byte(row) == key))
            .await
    }

    async fn keys_at(&mut self, keys: &[Row]) -> Result<Rows<'_>> {
        self.select(self.plan.key(), |key| keys.iter().any(|row| first_byte(row) == key)).await
    }

    async fn close(self) -> Result<()> {
        trip().await
    }
}

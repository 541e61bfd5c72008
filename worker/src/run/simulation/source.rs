//! The simulated source's catalog, log positions and capture.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use penstock_crds::state::PartitionBounds;
use penstock_crds::{Problem, Reason};

use super::source_reader::SimulatedReader;
use super::stream::{LogIndex, SimulatedStream};
use super::world::{
    COLUMNS, EXTRA, KEYLESS, KEYS, KEYS_PER_PARTITION, Layout, RECORDED, RESHAPED, TABLES, ZONE,
    chance, filter_of, first_value, passes, round_trip, table_index, world,
};
use crate::config::PipelineConfig;
use crate::connector::{
    Capture, Database, FilterEvaluator, Findings, Retention, Source, SourceCatalog, SourceLog,
    SourceSequences, SourceSql, StreamRequest,
};
use crate::model::objects::{Flavor, TableSchema};
use crate::model::{
    Cascade, CodeObject, Column, Encoding, Filter, Generator, Inventory, Links, Name, Part, Plan,
    Result, Row, Scope, Sequence, SourceTable, ValueType, fixtures,
};

pub struct SimulatedSource;

fn describe(name: &Name) -> SourceTable {
    let table = table_index(&name.name);
    let columns = if table == KEYLESS { &COLUMNS[ZONE..EXTRA] } else { &COLUMNS[..EXTRA] };
    let cascade = Cascade {
        name: "owner".into(),
        parent: Name::new("app", "parents"),
        on_delete: true,
        on_update: false,
        referenced: vec!["id".into()],
        referring: Some(vec!["parent".into()]),
        sets_null: false,
        referring_text: None,
        is_indirect: false,
    };
    let mut described = SourceTable {
        name: name.clone(),
        dialect: SimulatedSource::DIALECT,
        id: world(|world| world.table_ids[table]),
        key: if table == KEYLESS { Vec::new() } else { vec![0] },
        estimated_rows: i64::MAX,
        cascades: if table == RECORDED { Vec::new() } else { vec![cascade] },
        ..fixtures::source_table(columns)
    };
    if table == RESHAPED {
        describe_layout(&mut described, world(|world| world.layout));
    }
    described
}

fn describe_layout(table: &mut SourceTable, layout: Layout) {
    let name = COLUMNS[EXTRA];
    table.columns.extend(layout.extra.map(|(id, _)| fixtures::text_column(id, name)));
    let added = layout.extra.map(|(_, value)| (name.to_owned(), char::from(value).to_string()));
    let part = |(id, number): (u32, u8)| {
        let [from, to] =
            [number, number + 1].map(|end| Some((end * KEYS_PER_PARTITION).to_string()));
        let bounds = Some(PartitionBounds::Range { column: 0, from, to });
        Part { id, bounds, added_values: Vec::from_iter(added.clone()), ..Part::default() }
    };
    table.parts = layout.partitions.into_iter().zip(0..).map(part).collect();
}

impl Source for SimulatedSource {
    type Stream = SimulatedStream;
    type Reader = SimulatedReader;

    async fn connect(_: PipelineConfig<'_>) -> Result<Self> {
        round_trip().await?;
        Ok(Self)
    }

    async fn open_another(&self) -> Result<Self> {
        round_trip().await?;
        Ok(Self)
    }

    async fn open_stream(&self, request: StreamRequest<'_, LogIndex>) -> Result<SimulatedStream> {
        let StreamRequest { capture, from, tables, updates, durable, .. } = request;
        world(|world| world.streamed = tables.iter().map(|one| one.table.plan.clone()).collect());
        self.check_continuity(capture, &from, &from).await?;
        let durable = durable.unwrap();
        Ok(SimulatedStream { position: from.0, tables, updates, durable, ready: VecDeque::new() })
    }

    async fn open_reader(&self, _: Encoding) -> Result<SimulatedReader> {
        round_trip().await?;
        Ok(SimulatedReader::default())
    }
}

impl Database for SimulatedSource {
    fn instance_id(&self) -> &str {
        "source"
    }

    fn database_id(&self) -> &str {
        "source"
    }

    fn folds_names(&self) -> bool {
        false
    }
}

impl SourceCatalog for SimulatedSource {
    const DIALECT: &str = "simulated";

    fn text_type(chars: u32) -> ValueType {
        fixtures::text_type(chars)
    }

    fn default_schema(&self) -> &str {
        "app"
    }

    async fn check_server(&self, _: Option<&str>) -> Result<Findings> {
        Ok(Findings::default())
    }

    async fn list_tables(&self, _: Option<&str>) -> Result<Vec<Name>> {
        Ok(TABLES.map(|name| Name::new("app", name)).into())
    }

    async fn describe_tables(
        &self,
        names: &[&Name],
        _: Option<&str>,
    ) -> Result<Vec<Result<SourceTable>>> {
        round_trip().await?;
        Ok(names.iter().map(|name| Ok(describe(name))).collect())
    }

    async fn scattered_file(&self, _: &SourceTable) -> Result<Option<u32>> {
        Ok(chance(2).then_some(0))
    }

    async fn inventory(&self, _: &[&str]) -> Result<Inventory> {
        Ok(Inventory::default())
    }

    async fn describe_objects(
        &self,
        tables: &[&SourceTable],
    ) -> Result<Vec<Result<Rc<TableSchema>>>> {
        Ok(vec![Ok(TableSchema::new(Flavor::Postgres).into()); tables.len()])
    }

    async fn list_code(&self, _: &[&str]) -> Result<Vec<CodeObject>> {
        Ok(Vec::new())
    }

    async fn read_links(&self, _: &[&Name]) -> Result<Vec<Links>> {
        Ok(Vec::new())
    }
}

impl FilterEvaluator for SimulatedSource {
    async fn validate_filter(&self, _: &SourceTable, text: &str) -> Result<Filter> {
        Ok(Filter::new(text, vec![COLUMNS[ZONE].into()]))
    }

    async fn evaluate_filter(&self, plan: &Plan, _: Encoding, zones: &[Row]) -> Result<Vec<bool>> {
        round_trip().await?;
        Ok(zones.iter().map(|zone| passes(filter_of(plan), first_value(zone))).collect())
    }
}

/// The simulated specs have only plain filters.
impl SourceSql for SimulatedSource {
    const COMPARES_TEXT_EXACTLY: bool = true;

    fn in_scope(_: &Scope) -> String {
        unreachable!()
    }

    fn is_not_null(_: &str) -> String {
        unreachable!()
    }

    fn is_recent(_: &str, _: Duration) -> String {
        unreachable!()
    }

    fn look_up_parent(
        _: &SourceTable,
        _: &SourceTable,
        _: &[(&Column, &Column)],
        _: &Column,
    ) -> String {
        unreachable!()
    }

    async fn describe_expression(&self, _: &SourceTable, _: &str, _: &str) -> Result<Column> {
        unreachable!()
    }
}

/// The application chooses its own ids, all below [`KEYS`].
impl SourceSequences for SimulatedSource {
    async fn id_generators(&self, plans: &[&Plan]) -> Result<Vec<Vec<Generator>>> {
        Ok(vec![Vec::new(); plans.len()])
    }

    async fn describe_sequence(&self, name: &Name) -> Result<Sequence> {
        Err(Reason::CatalogChanged.at(name, "the source has no sequences"))
    }

    async fn next_value(&self, _: &Sequence) -> Result<i128> {
        Ok(KEYS as i128)
    }
}

impl SourceLog for SimulatedSource {
    type Position = LogIndex;

    const LOGS_COLUMN_EDITS: bool = false;

    fn snapshot_includes(snapshot: &str, transaction: &str) -> Result<bool> {
        Ok(transaction.parse::<LogIndex>()?.0 <= snapshot.parse::<LogIndex>()?.0)
    }

    async fn log_end(&self) -> Result<LogIndex> {
        let end = world(|world| world.log_end());
        round_trip().await?;
        Ok(LogIndex(end))
    }

    async fn watermark(&self) -> Result<LogIndex> {
        self.log_end().await
    }

    async fn barrier(&self) -> Result<LogIndex> {
        self.log_end().await
    }

    async fn wait_for_open_transactions(&self, _: &[&SourceTable]) -> Result<()> {
        round_trip().await
    }

    async fn check_continuity(&self, name: &str, position: &LogIndex, _: &LogIndex) -> Result<()> {
        match world(|world| world.retained_from) {
            Some(oldest) if oldest <= position.0 => Ok(()),
            _ => Err(Reason::PositionLost.at(name, "the log is gone")),
        }
    }
}

impl Capture for SimulatedSource {
    const OBJECT_KIND: Option<&str> = Some("slot");

    fn objects_to_create(&self) -> Option<&'static str> {
        Some("a slot")
    }

    async fn dry_run_capture(
        &self,
        _: Option<&str>,
        _: &[&SourceTable],
        _: bool,
    ) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    async fn take_over(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn capture_tables(&self, _: &str, _: &[&SourceTable]) -> Result<Vec<(Name, Problem)>> {
        round_trip().await?;
        Ok(Vec::new())
    }

    async fn start_retaining(&self, _: &str) -> Result<LogIndex> {
        let start = self.barrier().await?;
        assert_eq!(world(|world| world.retained_from.replace(start.0)), None);
        round_trip().await?;
        Ok(start)
    }

    async fn withdraw_harmed(&self, _: &str) -> Result<Vec<Name>> {
        Ok(Vec::new())
    }

    async fn release(&self, _: &str) -> Result<bool> {
        round_trip().await?;
        Ok(world(|world| world.retained_from.take()).is_some())
    }

    async fn is_streaming(&self, _: &str) -> Result<bool> {
        Ok(false)
    }

    async fn retention(&self, _: &str, _: Option<&LogIndex>) -> Result<Retention> {
        Ok(Retention::Pending(None))
    }
}

//! What the decoder knows about the replicated tables. Within this module, a table is its index among
//! them.

use std::rc::Rc;

use foldhash::HashMap;

use super::charset::Charset;
use super::error::malformed;
use super::json::Dialect;
use super::value::Format;
use crate::connector::StreamedTable;
use crate::model::{Name, Plan, Result, Table, TableId};
use crate::mysql::server::Server;
use crate::mysql::source::connection::Connection;
use crate::mysql::source::position::Position;
use crate::mysql::source::transactions::{TransactionId, TransactionSet};
use crate::mysql::types::Type;

/// Why the pipeline needs the rows of one source table.
#[derive(Default)]
pub struct Interest {
    /// The replicated tables that have this table as their source.
    pub targets: Vec<usize>,
    /// The replicated tables that this table cascades into, each with the index of that cascade.
    pub cascades: Vec<(usize, usize)>,
}

#[derive(Default)]
pub struct PlannedTables {
    by_index: Vec<StreamedTable<Position>>,
    by_id: HashMap<TableId, usize>,
    pub server: Server,
    /// The format of each planned column, for each table.
    pub formats: Vec<Rc<[Format]>>,
    /// The character sets by name. Loading one can take a query.
    charsets: HashMap<String, Rc<Charset>>,
    /// Whether any table needs to know which transaction made each change.
    pub needs_origins: bool,
    pub interests: HashMap<Name, Rc<Interest>>,
}

impl PlannedTables {
    /// Whatever is still true is taken over from `earlier`.
    pub async fn load(
        connection: &Connection,
        tables: &[StreamedTable<Position>],
        earlier: &Self,
    ) -> Result<Self> {
        let server = &connection.server;
        let mut formats = Vec::new();
        let mut charsets = earlier.charsets.clone();
        let mut interests = HashMap::<Name, Interest>::default();
        let mut by_id = HashMap::default();
        for (index, StreamedTable { table, .. }) in tables.iter().enumerate() {
            let plan = &table.plan;
            by_id.insert(plan.id.clone(), index);
            interests.entry(server.stored(&plan.source.name)).or_default().targets.push(index);
            for (number, cascade) in plan.source.cascades.iter().enumerate() {
                let parent = server.stored(&cascade.parent);
                interests.entry(parent).or_default().cascades.push((index, number));
            }
            formats.push(match earlier.by_id.get(&plan.id) {
                Some(&old) if earlier.table(old).version == table.version => {
                    earlier.formats[old].clone()
                }
                _ => load_formats(connection, plan, &mut charsets).await?.into(),
            });
        }
        Ok(Self {
            by_index: tables.into(),
            by_id,
            server: server.clone(),
            formats,
            charsets,
            needs_origins: tables.iter().any(|one| one.table.plan.needs_old_rows()),
            interests: interests
                .into_iter()
                .map(|(name, interest)| (name, interest.into()))
                .collect(),
        })
    }

    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.by_index.iter().map(|streamed| &streamed.table.plan)
    }

    pub fn table(&self, table: usize) -> &Table {
        &self.by_index[table].table
    }

    pub fn index_of(&self, table: &TableId) -> Option<usize> {
        self.by_id.get(table).copied()
    }

    pub fn plan_of(&self, table: &TableId) -> Option<&Plan> {
        Some(&self.table(self.index_of(table)?).plan)
    }

    pub fn is_older_than_plan(&self, table: usize, transaction: &TransactionId) -> bool {
        self.by_index[table].planned_at.seen.contains(transaction)
    }

    /// Whether a change in `transaction` may be passed on only as the keys of its rows.
    pub fn must_refetch(&self, table: usize, transaction: &TransactionId) -> bool {
        self.by_index[table]
            .refetch_until
            .as_ref()
            .is_some_and(|until| until.seen.contains(transaction))
    }

    /// Whether the stream applies `transaction` to the table, because the table's copy does not
    /// cover that transaction. `read` has the transactions before `transaction`.
    pub fn streams(
        &self,
        table: usize,
        transaction: &TransactionId,
        read: &TransactionSet,
    ) -> bool {
        let copied = &self.by_index[table].since.seen;
        !copied.contains(transaction) || read.covers(copied)
    }
}

async fn load_formats(
    connection: &Connection,
    plan: &Plan,
    charsets: &mut HashMap<String, Rc<Charset>>,
) -> Result<Vec<Format>> {
    let json_dialect =
        if connection.server.version.0 < 8 { Dialect::Mysql5 } else { Dialect::Mysql8 };
    let mut formats = Vec::new();
    for (index, column) in plan.carried.iter().enumerate() {
        let charset = column.collation.as_ref().map(|collation| &*collation.schema);
        if let Some(name) = charset
            && !charsets.contains_key(name)
        {
            let charset = Charset::load(&mut *connection.session().await, name).await?;
            charsets.insert(name.into(), charset.into());
        }
        formats.push(Format {
            declared: Type::parse(&column.value_type.declaration)
                .ok_or_else(|| malformed("a column's type"))?,
            charset: charset.map(|name| charsets[name].clone()),
            json_dialect,
            is_filter_input: plan.filter_inputs().contains(&index),
        });
    }
    Ok(formats)
}

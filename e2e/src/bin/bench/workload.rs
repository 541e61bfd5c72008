//! What a workload consists of: its tables, the work to time, and who competes at it.

use penstock_e2e::{Engine, Store};

use crate::table::{MARKS, Table};
use crate::variants::Variant;

type Script = Box<dyn Fn(&dyn Store)>;

pub struct Workload {
    pub name: &'static str,
    pub source: Engine,
    pub target: Engine,
    pub tables: Vec<Table>,
    pub work: Work,
    /// How many indexes the target must have besides the keys.
    indexes: usize,
    /// Fills the source before any contender is set up.
    populate: Script,
    entrants: Vec<Entrant>,
}

pub enum Work {
    /// The initial copy, of this many rows.
    Copy(u32),
    /// This many changes, written while the contenders are stopped.
    Backlog(u32, Script),
    /// From commit to visible, for this many single-row transactions on an idle stream.
    Latency(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Entrant {
    Penstock(Variant),
    /// The database's own replication.
    Native,
    /// The source's share of the work alone.
    Decoding,
    /// The target's share of the work alone.
    Writes(WriteSteps),
    Pgcopydb,
    Pgloader,
    Debezium,
    /// A pipeline with a change log, and a Sink that delivers the log.
    Webhook,
    Kafka,
    /// Penstock's resync and `verify`, timed after the contest.
    Resync,
}

/// The least that a target must write to apply a backlog.
#[derive(Clone, Copy, PartialEq)]
pub struct WriteSteps {
    /// The table whose rows are all new, and are loaded from a file.
    pub loaded: &'static str,
    /// A statement that updates as many rows as the backlog does.
    pub update: &'static str,
}

impl Workload {
    pub fn postgres(
        name: &'static str,
        tables: &[&str],
        populate: impl Fn(&dyn Store) + 'static,
        work: Work,
    ) -> Self {
        // In PostgreSQL a table's name stands for its whole row.
        let tables = Vec::from_iter(tables.iter().map(|&name| (name, name)));
        Self {
            source: Engine::Postgres,
            target: Engine::Postgres,
            ..Self::mysql(name, &tables, populate, work)
        }
    }

    /// `tables` has the name of each table, and its columns to compare.
    pub fn mysql(
        name: &'static str,
        tables: &[(&str, &str)],
        populate: impl Fn(&dyn Store) + 'static,
        work: Work,
    ) -> Self {
        let table =
            |&(name, columns): &(&str, &str)| Table { name: name.into(), columns: columns.into() };
        let tables = tables.iter().chain(&[(MARKS, "id")]).map(table).collect();
        Self {
            name,
            source: Engine::Mysql,
            target: Engine::Mysql,
            tables,
            work,
            indexes: 0,
            populate: Box::new(populate),
            entrants: vec![Entrant::Penstock(Variant::Plain)],
        }
    }

    pub fn with(mut self, entrants: &[Entrant]) -> Self {
        self.entrants.extend(entrants);
        self
    }

    /// Gives the source these indexes. The work is not done until the target has them too.
    pub fn with_indexes(self, name: &'static str, statements: &'static [&'static str]) -> Self {
        let fill = self.populate;
        let populate = move |source: &dyn Store| {
            fill(source);
            source.run(&statements.join("; "));
        };
        Self {
            name,
            indexes: statements.len(),
            populate: Box::new(populate),
            entrants: vec![Entrant::Penstock(Variant::Complete)],
            ..self
        }
    }

    /// `ALONE=1` leaves out all that is not Penstock, for quick rounds of tuning.
    pub fn entrants(&self) -> impl Iterator<Item = Entrant> {
        let alone = std::env::var_os("ALONE").is_some();
        self.entrants
            .iter()
            .copied()
            .filter(move |entrant| !alone || matches!(entrant, Entrant::Penstock(_)))
    }

    pub fn prepare(&self, source: &dyn Store) {
        source.run(&format!("CREATE TABLE {MARKS} (id int PRIMARY KEY)"));
        (self.populate)(source);
    }

    /// The checks of every table, for a target with the same engine as the source.
    pub fn checks(&self, target: &dyn Store) -> Vec<[String; 2]> {
        let tables = self.tables.iter().map(|table| table.check(target, target));
        tables.chain(self.index_check()).collect()
    }

    /// Counts the indexes on a PostgreSQL target.
    pub fn index_check(&self) -> Option<[String; 2]> {
        let found = "SELECT count(*) FROM pg_index JOIN pg_class t ON t.oid = indrelid
                     WHERE relname = 'events' AND indisvalid AND NOT indisprimary";
        (self.indexes > 0).then(|| [format!("SELECT {}", self.indexes), found.into()])
    }
}

impl Work {
    pub fn backlog(changes: u32, write: impl Fn(&dyn Store) + 'static) -> Self {
        Self::Backlog(changes, Box::new(write))
    }

    pub fn size(&self) -> u32 {
        let (Self::Copy(size) | Self::Backlog(size, _) | Self::Latency(size)) = *self;
        size
    }

    /// How often a contender runs before the servers are saved.
    pub fn preparatory_runs(&self) -> u32 {
        matches!(self, Self::Backlog(..)).into()
    }
}

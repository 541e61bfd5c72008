//! How long each TPC-H view takes to maintain, beside `REFRESH MATERIALIZED VIEW` on the same target.

use std::time::{Duration, Instant};

use penstock_e2e::{Pair, Server, Store, View, Worker, await_that, tpch};

use crate::postgres_setup::SETTINGS;

const SINGLE_ROWS: u64 = 21;
/// The worker makes its plans during the first large changes, and times both ways of following them.
const WARM_UP_CHANGES: u64 = 3;
const TIMED_CHANGES: u64 = 7;

pub fn run() -> String {
    let views = tpch::views();
    let servers = [(); 2].map(|()| Server::durable(SETTINGS));
    let small = Setup::new(&servers, &views, 0.01).single_rows();
    let mut setup = Setup::new(&servers, &views, 0.1);
    let large = setup.single_rows();
    let maintained = setup.one_percent();

    let mut table = String::from(
        "| Query | Refresh | After a 1% change | Ratio | With the whole lookup | One row at scale 0.01 | At scale 0.1 |\n|---|---|---|---|---|---|---|",
    );
    let (mut ratios, mut ratios_alone) = (Vec::new(), Vec::new());
    for (index, view) in views.iter().enumerate() {
        view.assert_current(&setup.pair.target);
        let Cost { shared, alone } = maintained[index];
        let [refresh, shared, alone, small, large] =
            [setup.refresh(view), shared, alone, small[index].alone, large[index].alone]
                .map(|time| time.as_secs_f64() * 1000.0);
        ratios.push(refresh / shared);
        ratios_alone.push(refresh / alone);
        table += &format!(
            "\n| {} | {refresh:.0} ms | {shared:.1} ms | {:.1}x | {:.1}x | {small:.1} ms | {large:.1} ms |",
            view.name,
            refresh / shared,
            refresh / alone
        );
    }
    let total =
        |costs: &[Cost]| costs.iter().map(|cost| cost.alone).sum::<Duration>().as_secs_f64();
    format!(
        "{table}\n\n{}. With the whole lookup: {}. One row takes {:.1} times as long at ten times the data.",
        summary(ratios),
        summary(ratios_alone),
        total(&large) / total(&small)
    )
}

fn summary(mut ratios: Vec<f64>) -> String {
    ratios.sort_by(f64::total_cmp);
    let middle = (ratios[ratios.len() / 2 - 1] + ratios[ratios.len() / 2]) / 2.0;
    format!("{middle:.1}x for the median query, and {:.2}x for the worst", ratios[0])
}

/// The worker looks up a table's written rows once, for all the views that read it.
#[derive(Clone, Copy)]
struct Cost {
    /// A view's own time, with an equal share of the lookups in its tables and of all other common work.
    shared: Duration,
    /// The same, with the whole of those lookups.
    alone: Duration,
}

struct Setup<'a> {
    worker: Worker,
    pair: Pair<'a>,
    views: &'a [View],
    marks: u32,
}

impl<'a> Setup<'a> {
    fn new([source, target]: &'a [Server; 2], views: &'a [View], scale: f64) -> Self {
        let spec = format!("{}, {}", tpch::tables_spec(), View::spec(views, "Incremental"));
        let pair = Pair::on(
            source,
            target,
            "CREATE TABLE marks (id int PRIMARY KEY)",
            &spec.replacen('[', "[{name: marks}, ", 1),
        );
        tpch::load(&pair.source, scale);
        pair.sync();
        pair.target.admin().run("VACUUM ANALYZE");
        let worker = Worker::start(
            pair.command("run")
                .env("RUST_LOG", "info,penstock::postgres::destination::views=debug"),
        );
        worker.await_log("streaming");
        Self { worker, pair, views, marks: 0 }
    }

    fn single_rows(&mut self) -> Vec<Cost> {
        let update = |index| {
            format!(
                "UPDATE lineitem SET l_quantity = l_quantity + 1, l_extendedprice = l_extendedprice + 1, l_shipdate = l_shipdate + 1, l_receiptdate = l_receiptdate + 1
                 WHERE l_orderkey = {} AND l_linenumber = 1;",
                index * 320 + 1
            )
        };
        self.medians((0..SINGLE_ROWS).map(update))
    }

    fn one_percent(&mut self) -> Vec<Cost> {
        let change =
            |seed| tpch::TABLES.map(|(table, ..)| tpch::change(table, 0.01, seed)).concat();
        for seed in 0..WARM_UP_CHANGES {
            self.apply(&change(seed));
        }
        self.medians((WARM_UP_CHANGES..WARM_UP_CHANGES + TIMED_CHANGES).map(change))
    }

    fn medians(&mut self, transactions: impl Iterator<Item = String>) -> Vec<Cost> {
        let runs = Vec::from_iter(transactions.map(|sql| self.apply(&sql)));
        let cost = |view: usize| Cost {
            shared: median(runs.iter().map(|run| run[view].shared).collect()),
            alone: median(runs.iter().map(|run| run[view].alone).collect()),
        };
        (0..self.views.len()).map(cost).collect()
    }

    /// Returns how long the worker took for each view.
    fn apply(&mut self, sql: &str) -> Vec<Cost> {
        let start = self.worker.log().len();
        self.marks += 1;
        self.pair.source.run(&format!("{sql} INSERT INTO marks VALUES ({})", self.marks));
        await_that("the change", || {
            self.pair.target.holds(&format!("max(id) = {} FROM marks", self.marks))
        });
        let log = self.worker.log();
        let logged = |field: &str| {
            let lines = log[start..].lines().filter(|line| line.contains(field));
            let micros = lines.filter_map(|line| line.split_once(" micros="));
            Duration::from_micros(micros.map(|(_, micros)| micros.parse::<u64>().unwrap()).sum())
        };
        let common =
            (logged(" views=") - logged(" view=") - logged(" table=")) / self.views.len() as u32;
        let cost = |view: &View| {
            let own = logged(&format!(" view=public.{} ", view.name)) + common;
            let mut cost = Cost { shared: own, alone: own };
            for (table, ..) in tpch::TABLES.iter().filter(|(table, ..)| reads(view, table)) {
                let lookup = logged(&format!(" table=public.{table} "));
                cost.shared +=
                    lookup / self.views.iter().filter(|view| reads(view, table)).count() as u32;
                cost.alone += lookup;
            }
            cost
        };
        self.views.iter().map(cost).collect()
    }

    /// The query can use the indexes that were made for the views, and runs without JIT, as they do.
    fn refresh(&self, view: &View) -> Duration {
        let target = &self.pair.target;
        target.run(&format!("SET jit = off; CREATE MATERIALIZED VIEW peer AS {}", view.query));
        let refresh = |_| {
            let began = Instant::now();
            target.run("REFRESH MATERIALIZED VIEW peer");
            began.elapsed()
        };
        let time = median((0..TIMED_CHANGES).map(refresh).collect());
        target.run("DROP MATERIALIZED VIEW peer");
        time
    }
}

fn reads(view: &View, table: &str) -> bool {
    view.query.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == table)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

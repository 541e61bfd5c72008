//! How long each TPC-H view takes to maintain, beside `REFRESH MATERIALIZED VIEW` on the same target.

use std::time::{Duration, Instant};

use penstock_e2e::{Pair, Server, Store, View, Worker, await_that, tpch};

use crate::contest::rounds;
use crate::postgres_setup::SETTINGS;

const SINGLE_ROWS: u64 = 21;

pub fn run() -> String {
    let views = tpch::views();
    let servers = [(); 2].map(|()| Server::durable(SETTINGS));
    let small = Setup::new(&servers, &views, 0.01).single_rows();
    let mut setup = Setup::new(&servers, &views, 0.1);
    let large = setup.single_rows();
    let maintained = setup.one_percent();

    let mut table = String::from(
        "| Query | Refresh | After a 1% change | Ratio | One row at scale 0.01 | At scale 0.1 |\n|---|---|---|---|---|---|",
    );
    let mut ratios = Vec::new();
    for (index, view) in views.iter().enumerate() {
        view.assert_current(&setup.pair.target);
        let refresh = setup.refresh(view);
        let ratio = refresh.as_secs_f64() / maintained[index].as_secs_f64();
        ratios.push(ratio);
        let [refresh, maintained, small, large] =
            [refresh, maintained[index], small[index], large[index]]
                .map(|time| time.as_secs_f64() * 1000.0);
        table += &format!(
            "\n| {} | {refresh:.0} ms | {maintained:.0} ms | {ratio:.1}x | {small:.1} ms | {large:.1} ms |",
            view.name
        );
    }
    ratios.sort_by(f64::total_cmp);
    let growth =
        large.iter().sum::<Duration>().as_secs_f64() / small.iter().sum::<Duration>().as_secs_f64();
    let middle = (ratios[ratios.len() / 2 - 1] + ratios[ratios.len() / 2]) / 2.0;
    format!(
        "{table}\n\nMedian {middle:.1}x, worst {:.1}x. One row takes {growth:.1} times as long at ten times the data.",
        ratios[0]
    )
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

    fn single_rows(&mut self) -> Vec<Duration> {
        let update = |index| {
            format!(
                "UPDATE lineitem SET l_quantity = l_quantity + 1, l_extendedprice = l_extendedprice + 1, l_shipdate = l_shipdate + 1, l_receiptdate = l_receiptdate + 1
                 WHERE l_orderkey = {} AND l_linenumber = 1;",
                index * 320 + 1
            )
        };
        self.medians((0..SINGLE_ROWS).map(update))
    }

    /// The first change has no rows to insert, and so does not count.
    fn one_percent(&mut self) -> Vec<Duration> {
        let change =
            |seed| tpch::TABLES.map(|(table, ..)| tpch::change(table, 0.01, seed)).concat();
        self.apply(&change(0));
        self.medians((1..=rounds() as u64).map(change))
    }

    fn medians(&mut self, transactions: impl Iterator<Item = String>) -> Vec<Duration> {
        let runs = Vec::from_iter(transactions.map(|sql| self.apply(&sql)));
        (0..self.views.len())
            .map(|view| median(runs.iter().map(|run| run[view]).collect()))
            .collect()
    }

    /// Returns how long the worker took for each view. All views share the search for the columns that have
    /// changed, and each is charged the whole of that search in its own tables.
    fn apply(&mut self, sql: &str) -> Vec<Duration> {
        let start = self.worker.log().len();
        self.marks += 1;
        self.pair.source.run(&format!("{sql} INSERT INTO marks VALUES ({})", self.marks));
        await_that("the change", || {
            self.pair.target.holds(&format!("max(id) = {} FROM marks", self.marks))
        });
        let log = self.worker.log();
        let logged = |subject: String| {
            let lines = log[start..]
                .lines()
                .filter_map(|line| line.split_once(&format!("={subject} micros=")));
            Duration::from_micros(lines.map(|(_, micros)| micros.parse::<u64>().unwrap()).sum())
        };
        let time = |view: &View| {
            let words =
                Vec::from_iter(view.query.split(|c: char| !c.is_alphanumeric() && c != '_'));
            let tables =
                tpch::TABLES.iter().map(|(table, ..)| *table).filter(|table| words.contains(table));
            tables.chain([view.name.as_str()]).map(|name| logged(format!("public.{name}"))).sum()
        };
        self.views.iter().map(time).collect()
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
        let time = median((0..rounds()).map(refresh).collect());
        target.run("DROP MATERIALIZED VIEW peer");
        time
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

//! All of TPC-H as views, while every table changes and the worker is killed.

use penstock_e2e::{Pair, Store, View, await_that, tpch};

#[test]
fn no_snapshot_sees_a_tpch_view_disagree_with_its_tables() {
    let views = tpch::views();
    assert_eq!(views.len(), 22);
    let pair =
        Pair::new("", &format!("{}, {}", tpch::tables_spec(), View::spec(&views, "Incremental")));
    tpch::load(&pair.source, 0.01);
    pair.source.run("CREATE TABLE marks (id int PRIMARY KEY)");
    pair.edit("tables: [", "tables: [{name: marks}, ");
    let mut worker = pair.streaming();

    let mut random = fastrand::Rng::with_seed(1);
    let mut shown = [false; 22];
    for round in 0..3 {
        let share =
            |table| if ["region", "nation", "supplier"].contains(&table) { 0.4 } else { 0.02 };
        let mut changes = tpch::TABLES.map(|(table, ..)| tpch::change(table, share(table), round));
        random.shuffle(&mut changes);
        let (first, second) = changes.split_at(random.usize(..changes.len()));
        pair.source.run(&first.concat());
        pair.source.run(&format!("{} INSERT INTO marks VALUES ({round})", second.concat()));
        let kill_at = random.usize(..views.len() * 2);
        for (index, view) in views.iter().enumerate() {
            if index == kill_at {
                worker.kill();
                worker = pair.start();
            }
            view.assert_current(&pair.target);
            shown[index] |= pair.target.holds(&format!("EXISTS (TABLE {})", view.name));
        }
        await_that("the round", || pair.target.holds(&format!("max(id) = {round} FROM marks")));
    }
    for (table, ..) in tpch::TABLES {
        pair.assert_mirrored(table);
    }
    for view in &views {
        view.assert_current(&pair.target);
    }
    assert!(shown.iter().filter(|has_rows| **has_rows).count() >= 18, "{shown:?}");
    assert!(!worker.log().contains("building view"), "{}", worker.log());
}

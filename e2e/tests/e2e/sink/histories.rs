//! A Sink that reads a history table, on each engine.

use penstock_e2e::{Engine, Link, Sink, Store, await_that, await_value};

use crate::support::AnyPair;
use crate::support::chat::{self, Writer};
use crate::support::sinks::webhook;

fn history(target: Engine, options: &str) -> AnyPair {
    let spec = format!("tables: [{{name: messages, target: changes, history: {{{options}}}}}]");
    let pair = Link::join(Engine::Postgres.source(), target.target(), chat::SCHEMA, &spec);
    pair.source.run("DELETE FROM messages");
    pair.source.log_whole_rows("messages");
    pair
}

#[test]
fn every_change_of_a_history_arrives_and_a_changed_key_stays_in_order() {
    for engine in [Engine::Postgres, Engine::Mysql, Engine::Mariadb] {
        let pair = history(engine, "");
        let _worker = pair.streaming();
        let (receiver, consumer) = webhook(|_| None);
        let sink = Sink::new(&pair.target.url(), &receiver.spec("maxBatchRows: 2"));
        sink.check().expect(0, &["deliver the changes of public.messages from the history"]);
        let mut writer = Writer::new(2);
        (0..150).for_each(|_| writer.write(&pair.source));
        let process = sink.start();
        (0..50).for_each(|_| writer.write(&pair.source));
        await_value("the rows", || {
            consumer.lock().unwrap().difference("public.messages", &pair.source, "TABLE messages")
        });
        await_that("every change", || {
            consumer.lock().unwrap().changes.len() as i64
                == pair.target.number("SELECT count(*) FROM changes")
        });
        process.kill();
        sink.set_spec(&format!("resync: again, startFrom: Snapshot, {}", receiver.spec("")));
        sink.check().expect(1, &["has no snapshots"]);
    }
}

#[test]
fn expired_rows_a_new_table_and_a_gap_each_stall_the_sink() {
    for engine in [Engine::Postgres, Engine::Mysql] {
        let pair = history(engine, "retention: 2s");
        let worker = pair.streaming();
        let (receiver, consumer) = webhook(|_| None);
        let spec = receiver.spec("");
        let sink = Sink::new(&pair.target.url(), &spec);
        let insert = |id: i32| pair.source.run(&format!("INSERT INTO messages (id) VALUES ({id})"));
        let await_rows = |count: i32| {
            await_that("the history", || {
                pair.target.holds(&format!("count(*) = {count} FROM changes"))
            })
        };
        let process = sink.start();
        process.await_log("delivering");
        insert(1);
        await_that("the change", || sink.state()["cursor"]["seq"] == 1);
        await_rows(0);
        process.terminate().expect(0, &[]);
        sink.drain().expect(0, &[]);

        insert(2);
        [1, 0].into_iter().for_each(await_rows);
        sink.drain().expect(1, &["ChangesMissed", "changes of public.messages have expired"]);
        worker.kill();
        pair.edit("retention: 2s", "");
        sink.set_spec(&format!("resync: first, {spec}"));
        insert(3);
        pair.sync();
        sink.drain().expect(0, &[]);

        pair.target.run("DROP TABLE changes");
        pair.sync();
        insert(4);
        pair.sync();
        sink.drain().expect(1, &["ChangesMissed", "made again"]);
        sink.set_spec(&format!("resync: second, {spec}"));
        let stall = sink.drain().expect(1, &["ChangesMissed", "gap row"]).printed;
        let id = stall.split_once(" add ").unwrap().1.split(' ').next().unwrap();
        sink.set_spec(&format!("resync: second, skip: ['{id}'], {spec}"));
        sink.drain().expect(0, &[]);
        consumer
            .lock()
            .unwrap()
            .difference("public.messages", &pair.source, "SELECT * FROM messages WHERE id <> 2")
            .unwrap();
    }
}

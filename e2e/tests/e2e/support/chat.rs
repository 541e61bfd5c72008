//! A chat application, for the tests of the change log and of Feeds.

use penstock_e2e::{Client, Feed, Pair, Store, Worker, token};
use serde_json::{Value, json};

pub const SCHEMA: &str = "
    CREATE TABLE messages (id int PRIMARY KEY, room_id int, org int DEFAULT 1, body text, likes int DEFAULT 0, version int DEFAULT 0);
    CREATE TABLE members (user_id varchar(20), room_id int, PRIMARY KEY (user_id, room_id));
    INSERT INTO messages (id, room_id, body) VALUES (1, 1, 'hello'), (2, 2, 'elsewhere');
    INSERT INTO members VALUES ('ann', 1), ('bob', 1), ('bob', 2)";

pub const TOTALS: &str =
    "SELECT room_id, count(*) AS messages, sum(likes) AS likes FROM messages GROUP BY room_id";

/// Both shapes are for a room's members. `messages` is also limited to the user's organisation.
pub const SHAPES: &str = "shapes: [
    {name: messages, table: messages, columns: [id, body, likes, version], parameters: [room_id], claims: {org: org},
     requires: {table: members, parameters: {room_id: room_id}, claims: {user_id: sub}}},
    {name: totals, table: totals, parameters: [room_id],
     requires: {table: members, parameters: {room_id: room_id}, claims: {user_id: sub}}}]";

pub fn pipeline_spec() -> String {
    format!(
        "tables: [{{name: messages}}, {{name: members}}], views: [{{name: totals, query: '{TOTALS}'}}], changelog: {{table: changes}}"
    )
}

/// A streaming pipeline, and a Feed over it that has yet to be started.
pub fn start() -> (Pair<'static>, Worker, Feed) {
    let pair = Pair::new(SCHEMA, &pipeline_spec());
    let worker = pair.streaming();
    let feed = Feed::over(&pair.target, &format!("{}, {SHAPES}", Feed::AUTH));
    (pair, worker, feed)
}

pub fn token_of(user: &str) -> String {
    token(json!({"sub": user, "org": 1}))
}

/// Both shapes, for one room.
pub fn room(id: i32) -> Value {
    json!(["messages", "totals"].map(|name| json!({"name": name, "parameters": {"room_id": id}})))
}

/// Waits until the client has the room as it is on the source.
#[track_caller]
pub fn await_room(client: &mut Client, source: &dyn Store, id: i32, filter: &str) {
    let rows = format!("(SELECT * FROM messages WHERE room_id = {id} AND {filter}) AS messages");
    client.await_rows(
        "messages",
        source,
        &format!("SELECT id, body, likes, version FROM {rows} WHERE org = 1"),
    );
    client.await_rows("totals", source, &TOTALS.replace("FROM messages", &format!("FROM {rows}")));
}

/// Seeded transactions on `messages`. Each gives the rows that it writes a higher `version`.
pub struct Writer {
    random: fastrand::Rng,
    version: i32,
}

impl Writer {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), version: 0 }
    }

    pub fn write(&mut self, source: &dyn Store) {
        self.version += 1;
        let statements = Vec::from_iter((0..self.random.u32(1..5)).map(|_| self.statement()));
        if let Err(error) = source.try_rows(&format!("BEGIN; {}; COMMIT", statements.join("; "))) {
            assert!(error.contains("uplicate"), "{error}");
            source.run("ROLLBACK");
        }
    }

    fn statement(&mut self) -> String {
        let Self { random, version } = self;
        let (id, other, room) = (random.u32(..80), random.u32(..80), random.u32(1..4));
        let update = |change: String| {
            format!("UPDATE messages SET version = {version}, {change} WHERE id = {id}")
        };
        match random.u32(..12) {
            0..3 => format!(
                "INSERT INTO messages VALUES ({id}, {room}, 1, 'm{other}', {other}, {version})"
            ),
            3 => format!("DELETE FROM messages WHERE id = {id}"),
            4..6 => update(format!("room_id = {room}")),
            6 => update(format!("id = {other}")),
            7 => update("room_id = NULL, body = NULL".into()),
            8 => update(format!("body = repeat('{other}', 3000)")),
            _ => update("likes = likes + 1".into()) + &format!(" OR id % 9 = {other}"),
        }
    }
}

//! Pipelines whose target is another pipeline's source: chains run, and loops are refused.

use penstock_e2e::{
    Database, Engine, Link, MysqlDatabase, MysqlServer, Server, Store, Worker, await_that,
    await_value,
};

use crate::support::AnyPair;

const REPLACE: &str = "tables: [{name: t, existingRows: Replace}]";

/// A database with a table `t`, whose user may read and write it.
enum Node {
    Postgres(Box<Database<'static>>),
    Mysql(Box<MysqlDatabase<'static>>),
}

impl Node {
    fn new(engine: Engine) -> Self {
        let node = if engine == Engine::Postgres {
            Self::Postgres(Database::source(Server::shared_source()).into())
        } else {
            let database = MysqlDatabase::source(MysqlServer::shared_source(engine));
            database.run(&format!("GRANT ALL ON {0}.* TO {0}", database.name));
            Self::Mysql(database.into())
        };
        node.own().run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)");
        node
    }

    fn own(&self) -> &dyn Store {
        match self {
            Self::Postgres(database) => &**database,
            Self::Mysql(database) => &**database,
        }
    }

    fn admin(&self) -> Box<dyn Store> {
        match self {
            Self::Postgres(database) => Box::new(database.admin()),
            Self::Mysql(database) => Box::new(database.admin()),
        }
    }

    fn to(&self, target: &Self, id: &str) -> AnyPair {
        Link::join(self.admin(), target.admin(), "", &format!("{REPLACE}, id: {id}"))
    }

    /// A loop would overwrite some of these with older values.
    fn count_to(&self, last: i64) {
        (0..last).for_each(|_| self.own().run("UPDATE t SET n = n + 1"));
        assert_eq!(self.own().number("SELECT n FROM t"), last);
    }
}

#[test]
fn the_pipeline_that_closes_a_loop_is_refused_until_the_other_is_cut_over() {
    use Engine::*;
    for engines in [[Postgres, Postgres], [Mysql, Mariadb], [Postgres, Mysql]] {
        let [a, b] = engines.map(Node::new);
        let (forth, back) = (a.to(&b, "forth"), b.to(&a, "back"));
        forth.sync();
        a.count_to(20);
        back.assert_stalls(&["ReplicationLoop", "pipeline forth"]);
        assert_eq!(a.own().number("SELECT n FROM t"), 20);

        forth.edit("id: forth", "id: forth, cutover: true");
        forth.start().finish().expect(0, &["the cutover is complete"]);
        b.own().run("UPDATE t SET n = n + 1");
        back.sync();
        assert_eq!(a.own().number("SELECT n FROM t"), 21);
    }
}

#[test]
fn a_source_user_needs_no_privilege_on_the_control_tables_to_see_a_loop() {
    let (a, b) = (Node::new(Engine::Postgres), Node::new(Engine::Postgres));
    let Node::Postgres(second) = &b else { unreachable!() };
    a.to(&b, "forth").sync();
    let reader = format!("{}_reader", second.name);
    b.admin().run(&format!(
        "CREATE ROLE {reader} LOGIN REPLICATION PASSWORD '{}'; GRANT SELECT ON t TO {reader}; CREATE PUBLICATION p FOR TABLE t",
        Database::PASSWORD
    ));
    let back = b.to(&a, "back");
    back.edit(
        &format!("source: {{url: 'postgres://{}", second.user),
        &format!("source: {{publication: p, url: 'postgres://{reader}"),
    );
    back.assert_stalls(&["ReplicationLoop"]);
}

#[test]
fn a_chain_runs_and_a_third_member_cannot_close_it() {
    let [a, b, c] = [Engine::Postgres, Engine::Mariadb, Engine::Postgres].map(Node::new);
    let (first, second, third) = (a.to(&b, "first"), b.to(&c, "second"), c.to(&a, "third"));
    // The second has yet to hear of the first when the third starts.
    let _second = second.streaming();
    let mut running = first.streaming();
    third.penstock("run --until-synced").finish().expect(1, &["ReplicationLoop"]);
    a.count_to(200);
    await_that("the end of the chain", || c.own().holds("n = 200 FROM t"));
    assert!(!running.has_exited());
}

#[test]
fn of_pipelines_that_start_together_as_a_loop_one_is_refused() {
    for size in [2, 3] {
        let nodes = Vec::from_iter((0..size).map(|_| Node::new(Engine::Postgres)));
        let links = Vec::from_iter(
            (0..size).map(|at| nodes[at].to(&nodes[(at + 1) % size], &format!("p{at}"))),
        );
        let mut workers = Vec::from_iter(links.iter().map(Link::start));
        let refused = await_value("a refusal", || {
            workers.iter_mut().position(Worker::has_exited).ok_or("all run")
        });
        let printed = workers.remove(refused).finish().expect(1, &["ReplicationLoop"]).printed;
        assert!(!printed.contains("streaming"), "{printed}");
        nodes[(refused + 1) % size].count_to(300);
    }
}

#[test]
fn a_server_and_its_copy_are_told_apart() {
    let server = Server::start("");
    let a = Database::source(&server);
    a.run("CREATE TABLE t (id int PRIMARY KEY, n int)");
    let twin = server.twin();
    let (a, b) = (a.on(&server), a.on(&twin));
    let join = |source, target, id| Link::join(source, target, "", &format!("{REPLACE}, id: {id}"));
    join(a.admin(), b.admin(), "forth").sync();
    join(b.admin(), a.admin(), "back").assert_stalls(&["ReplicationLoop"]);
}

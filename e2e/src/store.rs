//! A database of any engine, at either end of a pipeline.

use crate::{Database, MysqlDatabase, MysqlServer, Server};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Postgres,
    Mysql,
    Mariadb,
}

impl Engine {
    /// A new database on the server that all tests share as a source.
    pub fn source(self) -> Box<dyn Store> {
        match self {
            Self::Postgres => Box::new(Database::source(Server::shared_source())),
            _ => Box::new(MysqlDatabase::source(MysqlServer::shared_source(self))),
        }
    }

    pub fn target(self) -> Box<dyn Store> {
        match self {
            Self::Postgres => Box::new(Database::target(Server::shared_target())),
            _ => Box::new(MysqlDatabase::target(MysqlServer::shared_target(self))),
        }
    }
}

pub trait Store {
    fn engine(&self) -> Engine;

    /// For Penstock's user, without its password.
    fn url(&self) -> String;

    /// The rows that the statements give, with `|` between each row's values.
    fn try_rows(&self, sql: &str) -> Result<Vec<String>, String>;

    /// As a superuser, after the server was restarted.
    fn reconnect(&self);

    /// Frees what a pipeline has left on a shared server.
    fn release(&self) {}

    fn url_with_password(&self) -> String {
        let encoded: String =
            Database::PASSWORD.bytes().map(|byte| format!("%{byte:02X}")).collect();
        self.url().replace('@', &format!(":{encoded}@"))
    }

    /// Lets a source give the whole old rows of a table, and a copy of it even if it has no key.
    fn log_whole_rows(&self, table: &str) {
        self.run(&match self.engine() {
            Engine::Postgres => format!("ALTER TABLE {table} REPLICA IDENTITY FULL"),
            _ => format!("GRANT LOCK TABLES ON {0}.* TO {0}", self.value("SELECT DATABASE()")),
        });
    }

    #[track_caller]
    fn run(&self, sql: &str) {
        self.value(sql);
    }

    /// With a space between rows.
    #[track_caller]
    fn value(&self, sql: &str) -> String {
        match self.try_rows(sql) {
            Ok(rows) => rows.join(" "),
            Err(error) => panic!("{:?}: {sql:.2000}\n{error}", self.engine()),
        }
    }

    #[track_caller]
    fn number(&self, sql: &str) -> i64 {
        self.value(sql).parse().unwrap()
    }

    /// False too while the query fails, as it does on a table that is still to be made.
    fn holds(&self, condition: &str) -> bool {
        self.try_rows(&format!("SELECT {condition}"))
            .is_ok_and(|rows| rows == ["t"] || rows == ["1"])
    }

    /// A table's column names, in alphabetical order.
    fn columns(&self, table: &str) -> String {
        let schema = if self.engine() == Engine::Postgres { "'public'" } else { "DATABASE()" };
        self.value(&format!(
            "SELECT column_name FROM information_schema.columns WHERE table_schema = {schema} AND table_name = '{table}' ORDER BY 1"
        ))
    }

    /// Picks the statement that this database understands.
    fn dialect<'a>(&self, postgres: &'a str, mysql: &'a str) -> &'a str {
        if self.engine() == Engine::Postgres { postgres } else { mysql }
    }

    /// A derived table whose column `n` runs from `first` to `last`, up to 10 million of them.
    fn series(&self, first: i64, last: i64) -> String {
        if self.engine() == Engine::Postgres {
            return format!("generate_series({first}, {last}) AS n");
        }
        let digit =
            Vec::from_iter((0..10).map(|digit| format!("SELECT {digit} AS d"))).join(" UNION ALL ");
        let places = 0..=(last - first).max(1).ilog10();
        let sum = Vec::from_iter(places.clone().map(|at| format!("p{at}.d * {}", 10i64.pow(at))))
            .join(" + ");
        let digits = Vec::from_iter(places.map(|at| format!("({digit}) AS p{at}"))).join(", ");
        format!(
            "(SELECT {first} + {sum} AS n FROM {digits} WHERE {sum} <= {}) AS series",
            last - first
        )
    }
}

impl Store for Box<dyn Store + '_> {
    fn engine(&self) -> Engine {
        (**self).engine()
    }

    fn url(&self) -> String {
        (**self).url()
    }

    fn try_rows(&self, sql: &str) -> Result<Vec<String>, String> {
        (**self).try_rows(sql)
    }

    fn reconnect(&self) {
        (**self).reconnect();
    }

    fn release(&self) {
        (**self).release();
    }
}

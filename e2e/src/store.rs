//! A database of any engine, at either end of a pipeline.

/// The password of every user that Penstock signs in as. It has characters that a URL reserves.
pub const PASSWORD: &str = "s3cret:/?#@%& é";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Postgres,
    Mysql,
    Mariadb,
}

/// A connection on which a test prepares a database and checks its contents.
pub trait Store {
    fn engine(&self) -> Engine;

    /// The URL for Penstock's user, without the password.
    fn url(&self) -> String;

    /// Runs the statements and returns their rows, with `|` between the values of a row.
    fn try_rows(&self, sql: &str) -> Result<Vec<String>, String>;

    /// Connects again as a superuser, after the server was restarted.
    fn reconnect(&self);

    /// Opens a second connection as a superuser, for a transaction that stays open.
    fn another(&self) -> Box<dyn Store + Send + '_>;

    /// Frees what a pipeline has left on a shared server.
    fn release(&self) {}

    fn url_with_password(&self) -> String {
        let encoded: String = PASSWORD.bytes().map(|byte| format!("%{byte:02X}")).collect();
        self.url().replace('@', &format!(":{encoded}@"))
    }

    /// Lets a source log the whole old rows of a table, and be copied even if the table has no key.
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

    /// Runs statements that must succeed, and returns their rows with a space between rows.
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

    /// Whether `SELECT condition` is true. A query that fails counts as false, because the table
    /// may not exist yet.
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

    /// A derived table whose column `n` runs from `first` to `last`, for up to 10 million rows.
    fn series(&self, first: i64, last: i64) -> String {
        if self.engine() == Engine::Postgres {
            return format!("generate_series({first}, {last}) AS n");
        }
        let digits =
            Vec::from_iter((0..10).map(|digit| format!("SELECT {digit} AS d"))).join(" UNION ALL ");
        let span = last - first;
        // Each decimal place is a table of the ten digits, so the cross join has every number.
        let mut terms = Vec::new();
        let mut tables = Vec::new();
        for place in 0..=span.max(1).ilog10() {
            terms.push(format!("p{place}.d * {}", 10i64.pow(place)));
            tables.push(format!("({digits}) AS p{place}"));
        }
        let sum = terms.join(" + ");
        let tables = tables.join(", ");
        format!("(SELECT {first} + {sum} AS n FROM {tables} WHERE {sum} <= {span}) AS series")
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

    fn another(&self) -> Box<dyn Store + Send + '_> {
        (**self).another()
    }

    fn release(&self) {
        (**self).release();
    }
}

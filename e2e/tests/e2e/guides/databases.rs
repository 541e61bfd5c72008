//! The real databases behind a guide's example addresses and credentials.
//!
//! The guides all use the same names, and their tests share servers. So each test adds a prefix of
//! its own to the names of databases and users, and removes that prefix from any output.

use std::io::Write;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use penstock_e2e::{Engine, MysqlServer, Server, Store, output, tool};
use tempfile::NamedTempFile;

const PASSWORD: &str = "s3cret-of-the-guides";

#[derive(Clone, Copy)]
pub enum AnyServer<'a> {
    Postgres(&'a Server),
    Mysql(&'a MysqlServer),
}

/// One empty database, as its administrator sees it.
pub struct ExampleDatabase<'a> {
    server: AnyServer<'a>,
    name: String,
}

impl<'a> ExampleDatabase<'a> {
    fn create(server: AnyServer<'a>, name: String) -> Self {
        let create = format!("CREATE DATABASE {name}");
        match server {
            AnyServer::Postgres(server) => {
                server.connect("postgres").batch_execute(&create).unwrap()
            }
            AnyServer::Mysql(server) => server.admin().run(&create),
        }
        Self { server, name }
    }

    /// Runs statements, and returns their rows with `|` between values and a space between rows.
    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        match self.server {
            AnyServer::Postgres(_) => {
                // From a file, psql sends each statement separately, as ALTER SYSTEM requires.
                let mut script = NamedTempFile::new().unwrap();
                script.write_all(sql.as_bytes()).unwrap();
                let mut psql = Command::new(tool("psql"));
                psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]);
                psql.args(["--set=ON_ERROR_STOP=1", "--pset=null=NULL", "--file"]);
                output(psql.arg(script.path()).arg(self.admin_url())).replace('\n', " ")
            }
            AnyServer::Mysql(server) => {
                let sql = lines_for(server.engine, sql);
                server.admin().value(&format!("USE {}; {sql}", self.name))
            }
        }
    }

    /// The value of `$SOURCE` or `$TARGET`. The guides use those variables only for PostgreSQL.
    pub fn admin_url(&self) -> String {
        match self.server {
            AnyServer::Postgres(Server { folder, port, .. }) => {
                format!("postgres://postgres@/{}?host={}&port={port}", self.name, folder.display())
            }
            AnyServer::Mysql(_) => String::new(),
        }
    }

    fn address(&self) -> String {
        match self.server {
            AnyServer::Postgres(Server { host, port, .. })
            | AnyServer::Mysql(MysqlServer { host, port, .. }) => format!("{host}:{port}"),
        }
    }
}

/// Leaves out the lines whose comment says that they are only for the other engine.
pub fn lines_for(engine: Engine, text: &str) -> String {
    let marker = if engine == Engine::Mysql { "MariaDB only" } else { "MySQL only" };
    Vec::from_iter(text.lines().filter(|line| !line.contains(marker))).join("\n")
}

pub struct Databases<'a> {
    pub source: ExampleDatabase<'a>,
    pub target: ExampleDatabase<'a>,
    prefix: String,
}

impl<'a> Databases<'a> {
    pub fn create(source: AnyServer<'a>, target: AnyServer<'a>) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let prefix = format!("guide{}_", COUNT.fetch_add(1, Ordering::Relaxed));
        Self {
            source: ExampleDatabase::create(source, format!("{prefix}shop")),
            target: ExampleDatabase::create(target, format!("{prefix}reports")),
            prefix,
        }
    }

    /// Gives a guide's SQL this test's database names, user names and password.
    pub fn substitute_in_sql(&self, sql: &str) -> String {
        let mut sql = sql.replace("'PASSWORD'", &format!("'{PASSWORD}'"));
        // `shop` also matches the role `shop_owner`.
        for name in ["shop", "reports", "penstock"] {
            sql = sql.replace(&format!(" {name}"), &format!(" {}{name}", self.prefix));
        }
        sql
    }

    /// Points a manifest's URLs at this test's databases.
    pub fn substitute_in_manifest(&self, manifest: &str) -> String {
        let source = format!("{}/{}", self.source.address(), self.source.name);
        let target = format!("{}/{}", self.target.address(), self.target.name);
        manifest
            .replace("//penstock", &format!("//{}penstock", self.prefix))
            .replace(":PASSWORD@", &format!(":{PASSWORD}@"))
            .replace("source.example.com/shop", &source)
            .replace("target.example.com/reports", &target)
            .replace("target.example.com/shop", &target)
    }

    /// Puts the guide's names back into what a command printed.
    pub fn restore_names(&self, printed: &str) -> String {
        assert!(!printed.contains(PASSWORD), "a password is in:\n{printed}");
        printed
            .replace(&self.prefix, "")
            .replace(&self.source.address(), "source.example.com")
            .replace(&self.target.address(), "target.example.com")
    }
}

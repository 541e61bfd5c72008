//! The facts about a server that a session reads when it connects.

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use penstock_crds::{Problem, Reason};

use super::probe::IDENTITY;
use super::url::Url;
use crate::model::{Name, Result, Service, Side};

pub type Version = (u16, u16, u16);

/// The first version that starts every transaction in the binlog with an event of its own.
const OLDEST_SOURCE: Version = (5, 7, 8);
/// The first version in which an upsert can name its new row.
const OLDEST_TARGET: Version = (8, 0, 19);
/// The first version with a binary collation that does not ignore trailing spaces.
const OLDEST_MARIADB: Version = (10, 2, 2);

#[derive(Clone, Default, PartialEq)]
pub struct Server {
    pub identity: String,
    pub is_mariadb: bool,
    pub version: Version,
    pub service: Option<Service>,
    pub max_packet: usize,
    /// Whether the server accepts LOAD DATA LOCAL.
    pub loads_data: bool,
    /// Whether the server ignores case in table names.
    pub folds_table_names: bool,
    /// Whether every new transaction gets a GTID.
    pub has_gtids: bool,
    /// MySQL's `server_uuid`. MariaDB has none.
    pub uuid: String,
}

impl Server {
    pub async fn read(connection: &mut Conn) -> mysql_async::Result<Self> {
        let sql = format!(
            "SELECT {IDENTITY}, VERSION(), @@basedir, @@max_allowed_packet, @@local_infile + 0, @@lower_case_table_names > 0"
        );
        let (identity, name, folder, max_packet, loads_data, folds_table_names): (
            _,
            String,
            String,
            _,
            _,
            _,
        ) = connection.query_first(sql).await?.unwrap_or_default();
        let is_mariadb = name.contains("MariaDB");
        let version = connection.server_version();
        let (has_gtids, uuid) = if is_mariadb || version < OLDEST_SOURCE {
            (true, String::new())
        } else {
            let sql = "SELECT @@GLOBAL.gtid_mode = 'ON', @@GLOBAL.server_uuid";
            connection.query_first(sql).await?.unwrap_or_default()
        };
        Ok(Self {
            identity,
            is_mariadb,
            version,
            service: service(&name, &folder),
            max_packet,
            loads_data,
            folds_table_names,
            has_gtids,
            uuid,
        })
    }

    pub fn check_version(&self, url: &Url) -> Result<()> {
        let (product, oldest) = match (self.is_mariadb, url.side) {
            (true, _) => ("MariaDB", OLDEST_MARIADB),
            (false, Side::Source) => ("MySQL", OLDEST_SOURCE),
            (false, Side::Target) => ("MySQL", OLDEST_TARGET),
        };
        if self.version >= oldest {
            return Ok(());
        }
        let print = |(major, minor, patch): Version| format!("{product} {major}.{minor}.{patch}");
        let detail = format!(
            "the server is {}, and a {} must be {} or later",
            print(self.version),
            url.side,
            print(oldest)
        );
        Err(Reason::Unsupported.at(&url.label, detail).fix("Use a newer server."))
    }

    /// Returns the name in lower case if this server ignores case in table names.
    pub fn stored(&self, name: &Name) -> Name {
        name.stored(self.folds_table_names)
    }

    /// Gives `problem` the fix that changes a global variable on this server, for good.
    pub fn fix_by_setting(&self, problem: Problem, side: Side, name: &str, value: &str) -> Problem {
        match self.service {
            Some(service) => problem.fix(service.how_to_set(name, value)),
            None => problem.fix_sql(side, self.set_statements(&[(name, value)])),
        }
    }

    /// Only MySQL 8 and later have SET PERSIST.
    pub fn set_statements(&self, settings: &[(&str, &str)]) -> String {
        let (scope, reminder) = if self.is_mariadb || self.version.0 < 8 {
            ("GLOBAL", " -- also set it in the option file, so that it survives a restart")
        } else {
            ("PERSIST", "")
        };
        let statements =
            settings.iter().map(|(name, value)| format!("SET {scope} {name} = {value};"));
        Vec::from_iter(statements).join(" ") + reminder
    }
}

/// Recognises a managed service by the server's version string and its `basedir`.
fn service(version: &str, folder: &str) -> Option<Service> {
    if folder.contains("/rdsdbbin/") {
        let is_aurora = folder.contains("oscar") || folder.contains("aurora");
        Some(if is_aurora { Service::Aurora } else { Service::Rds })
    } else if version.contains("-google") {
        Some(Service::CloudSql)
    } else if version.contains("-azure") {
        Some(Service::Azure)
    } else {
        None
    }
}

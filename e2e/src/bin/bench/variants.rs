//! The ways in which Penstock is set up, and what the target must contain after each.

use penstock_e2e::{Database, Store};

use crate::table::{MARKS, Table, checksum_query};

const FILTER: &str = "abalance >= 0";
const TENANTS: &str = "id > 10";
const BALANCES: &str = "SELECT b.bid, b.filler, sum(abalance) AS total FROM pgbench_accounts JOIN pgbench_branches b USING (bid) GROUP BY 1, 2";

#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    Plain,
    /// With the source's indexes. It takes the place of `Plain`.
    Complete,
    /// Both databases are behind a relay that adds latency.
    Distant,
    Filtered,
    History,
    Hashed,
    /// With a view that joins and sums.
    Viewed,
    /// With a change log.
    Logged,
    /// Nine tenants in ten, with the rows that refer to them.
    Followed,
    /// With three realistic masks.
    Masked,
}

impl Variant {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Plain | Self::Complete => "Penstock",
            Self::Distant => "distant",
            Self::Filtered => "filtered",
            Self::History => "history",
            Self::Hashed => "hashed",
            Self::Viewed => "viewed",
            Self::Logged => "logged",
            Self::Followed => "followed",
            Self::Masked => "masked",
        }
    }

    pub fn spec(self, tables: &[Table]) -> String {
        let entries = Vec::from_iter(tables.iter().map(|table| self.table_entry(&table.name)));
        let settings = match self {
            Self::Hashed | Self::Masked => "maskKeySecretRef: {name: db, key: password},",
            Self::Followed => "followForeignKeys: true,",
            Self::Complete => "createTables: Complete,",
            Self::Logged => "changelog: {table: changes},",
            Self::Viewed => {
                &format!("views: [{{name: balances, refresh: Incremental, query: '{BALANCES}'}}],")
            }
            _ => "",
        };
        format!("{settings} tables: [{}]", entries.join(", "))
    }

    fn table_entry(self, name: &str) -> String {
        let options = match (self, name) {
            (_, MARKS) => String::new(),
            (Self::Filtered, "pgbench_accounts") => {
                format!("where: '{FILTER}', excludeColumns: [filler]")
            }
            (Self::History, _) => "target: changes, history: {}".into(),
            (Self::Hashed, _) => {
                "columns: [{name: kind, mask: Hash}, {name: note, mask: Hash}]".into()
            }
            (Self::Followed, "tenants") => format!("where: '{TENANTS}'"),
            (Self::Masked, _) => {
                "columns: [{name: name, mask: FullName}, {name: email, mask: Email}, {name: phone, mask: Phone}]".into()
            }
            _ => String::new(),
        };
        format!("{{name: {name}, {options}}}")
    }

    /// A query for the source and one for the target, which must give the same result.
    pub fn check(self, table: &Table, source: &dyn Store, target: &dyn Store) -> [String; 2] {
        let hash =
            |column| format!("encode(hmac({column}, '{}', 'sha256'), 'hex')", Database::PASSWORD);
        match (self, table.name.as_str()) {
            (Self::Filtered, name @ "pgbench_accounts") => [
                checksum_query(source, "(aid, bid, abalance)", &format!("{name} WHERE {FILTER}")),
                checksum_query(target, name, name),
            ],
            (Self::Viewed, MARKS) => [
                checksum_query(source, "b", &format!("({BALANCES}) AS b")),
                checksum_query(target, "balances", "balances"),
            ],
            (Self::Logged, name @ "pgbench_history") => [
                checksum_query(source, "id", name),
                checksum_query(
                    target,
                    "key ->> 'id'",
                    "changes WHERE source_table = 'public.pgbench_history' AND key IS NOT NULL",
                ),
            ],
            (Self::Hashed, name @ "events") => {
                let masked =
                    format!("(id, account, {}, amount, at, {})", hash("kind"), hash("note"));
                [checksum_query(source, &masked, name), checksum_query(target, name, name)]
            }
            (Self::Followed, name) if name != MARKS => {
                let customers = format!("tenant_id IN (SELECT id FROM tenants WHERE {TENANTS})");
                let orders = format!("customer_id IN (SELECT id FROM customers WHERE {customers})");
                let filter = match name {
                    "tenants" => TENANTS.into(),
                    "customers" => customers,
                    "orders" => orders,
                    _ => format!("order_id IN (SELECT id FROM orders WHERE {orders})"),
                };
                [
                    checksum_query(source, name, &format!("{name} WHERE {filter}")),
                    checksum_query(target, name, name),
                ]
            }
            (Self::Masked, name @ "people") => {
                let masked =
                    format!("{name} WHERE email LIKE '%@example.%' AND phone LIKE '%-555-%'");
                [
                    checksum_query(source, "(id, account, at)", name),
                    checksum_query(target, "(id, account, at)", &masked),
                ]
            }
            // Each row of `pgbench_history` corresponds to one change of each table.
            (Self::History, name) if name != MARKS => {
                let key = match name {
                    "pgbench_history" => "id".into(),
                    // The other keys are `aid`, `bid` and `tid`, after their table's initial.
                    _ => format!("{}id", &name["pgbench_".len()..][..1]),
                };
                let recorded = format!("changes WHERE source_table = 'public.{name}'");
                [
                    checksum_query(source, &key, "pgbench_history"),
                    checksum_query(target, &format!("record ->> '{key}'"), &recorded),
                ]
            }
            _ => table.check(source, target),
        }
    }
}

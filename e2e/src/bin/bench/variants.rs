//! The ways in which Penstock is set up, and what the target must hold after each.

use penstock_e2e::{Database, Store};

use crate::workloads::{MARKS, Table, digest};

const FILTER: &str = "abalance >= 0";

#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    Plain,
    Distant,
    Filtered,
    History,
    Hashed,
}

impl Variant {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Plain => "Penstock",
            Self::Distant => "distant",
            Self::Filtered => "filtered",
            Self::History => "history",
            Self::Hashed => "hashed",
        }
    }

    pub fn spec(self, tables: &[Table]) -> String {
        let entry = |Table { name, .. }: &Table| {
            let more = match (self, name.as_str()) {
                (_, MARKS) => String::new(),
                (Self::Filtered, "pgbench_accounts") => {
                    format!("where: '{FILTER}', excludeColumns: [filler]")
                }
                (Self::History, _) => "target: changes, history: {}".into(),
                (Self::Hashed, _) => {
                    "columns: [{name: kind, mask: Hash}, {name: note, mask: Hash}]".into()
                }
                _ => String::new(),
            };
            format!("{{name: {name}, {more}}}")
        };
        let key =
            if self == Self::Hashed { "maskKeySecretRef: {name: db, key: password}," } else { "" };
        format!("{key} tables: [{}]", Vec::from_iter(tables.iter().map(entry)).join(", "))
    }

    pub fn check(self, table: &Table, source: &dyn Store, target: &dyn Store) -> [String; 2] {
        let hash =
            |column| format!("encode(hmac({column}, '{}', 'sha256'), 'hex')", Database::PASSWORD);
        let [wanted, found] = match (self, table.name.as_str()) {
            (Self::Filtered, name @ "pgbench_accounts") => [
                ("(aid, bid, abalance)".into(), format!("{name} WHERE {FILTER}")),
                (name.to_owned(), name.into()),
            ],
            (Self::Hashed, name @ "events") => [
                (
                    format!("(id, account, {}, amount, at, {})", hash("kind"), hash("note")),
                    name.into(),
                ),
                (name.into(), name.into()),
            ],
            // Each row of pgbench's own log stands for one change of each table.
            (Self::History, name) if name != MARKS => {
                let key = match name {
                    "pgbench_history" => "id".into(),
                    _ => format!("{}id", &name["pgbench_".len()..][..1]),
                };
                let recorded = format!("changes WHERE source_table = 'public.{name}'");
                [(key.clone(), "pgbench_history".into()), (format!("record ->> '{key}'"), recorded)]
            }
            _ => return table.check(source, target),
        };
        [digest(source, &wanted.0, &wanted.1), digest(target, &found.0, &found.1)]
    }
}

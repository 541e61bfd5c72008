//! The primary key that a large table is created without, and gets after its first copy.
//!
//! A constraint that checks nothing stands in for it. That tells the table from one whose key somebody has
//! dropped, and goes in the very transaction that adds the key.

use super::inventory::Inventory;
use super::objects::Renderer;
use crate::model::Plan;
use crate::model::schema::{Alteration, SchemaChange};
use crate::postgres::catalog::KEY_STAND_IN;
use crate::postgres::sql::{key_names, qualified};

/// The clause that defines the key itself.
pub fn key_clause(plan: &Plan, inventory: &Inventory) -> String {
    let name = Renderer::new(plan, inventory).key_name().unwrap_or_default();
    format!("{name}PRIMARY KEY ({})", key_names(plan))
}

pub fn stand_in_clause() -> String {
    format!("CONSTRAINT {KEY_STAND_IN} CHECK (true)")
}

/// Replaces the stand-in with the key. If the table `has_other_key` by then, it only drops the stand-in.
pub fn alteration(plan: &Plan, inventory: &Inventory, has_other_key: bool) -> Alteration {
    let table = qualified(&plan.target);
    let drop = format!("ALTER TABLE {table} DROP CONSTRAINT {KEY_STAND_IN}");
    if has_other_key {
        return Alteration::new(SchemaChange::AddPendingKey, drop);
    }
    let add = format!("{drop}, ADD {}", key_clause(plan, inventory));
    // A copy in the file's order meets a row twice if the row is updated meanwhile. The stream has that update, and
    // writes the row again. If the table is published, it refuses a DELETE unless it has a replica identity.
    let key = key_names(plan);
    let without_duplicates = format!(
        "ALTER TABLE {table} REPLICA IDENTITY FULL;
         DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} GROUP BY {key} HAVING count(*) > 1);
         {add}, REPLICA IDENTITY DEFAULT"
    );
    Alteration { change: SchemaChange::AddPendingKey, attempts: vec![add, without_duplicates] }
}

//! Names on the target for objects whose names have to be unique in a schema.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::model::digest::digest;
use crate::model::name::Name;

/// This fits both PostgreSQL's 63 bytes and MySQL's 64 characters.
const MAX_BYTES: usize = 63;
const HASH_BYTES: usize = 8;

/// Maps each name that is in use to the table that the object belongs to.
#[derive(Default)]
pub struct Names(RefCell<HashMap<Name, String>>);

impl Names {
    /// Each item is an object's name, and the bare name of its table.
    pub fn new(taken: impl IntoIterator<Item = (Name, String)>) -> Self {
        Self(RefCell::new(taken.into_iter().collect()))
    }

    pub fn is_taken(&self, name: &Name) -> bool {
        self.0.borrow().contains_key(name)
    }

    /// Returns `wanted` if it is short enough and no other table uses it. Otherwise it ends in a hash.
    /// An object that exists keeps the name that it was given.
    pub fn allocate(&self, table: &Name, wanted: &str) -> String {
        let mut owners = self.0.borrow_mut();
        let owner = |name: &str| owners.get(&Name::new(&table.schema, name));
        let hashed = with_hash(table, wanted);
        let is_usable = wanted.len() <= MAX_BYTES
            && wanted != table.name
            && owner(wanted).is_none_or(|owner| *owner == table.name)
            && owner(&hashed).is_none();
        let name = if is_usable { wanted.into() } else { hashed };
        owners.insert(Name::new(&table.schema, &name), table.name.clone());
        name
    }

    /// For an object whose name only has to be short enough.
    pub fn shortened(table: &Name, wanted: &str) -> String {
        if wanted.len() <= MAX_BYTES { wanted.into() } else { with_hash(table, wanted) }
    }
}

fn with_hash(table: &Name, wanted: &str) -> String {
    let stem = &wanted[..wanted.floor_char_boundary(MAX_BYTES - HASH_BYTES - 1)];
    format!("{stem}_{}", &digest(&(&table.name, wanted))[..HASH_BYTES])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_collide_or_are_too_long_become_distinct_and_stay_the_same() {
        let (order, items) = (Name::new("s", "order"), Name::new("s", "order_items"));
        let names = Names::new([(items.clone(), items.name.clone())]);
        let collided = names.allocate(&order, "order_items");
        assert!(collided.starts_with("order_items_"), "{collided}");
        assert_eq!(names.allocate(&order, "by_date"), "by_date");
        assert_ne!(names.allocate(&items, "by_date"), "by_date");
        assert_eq!(names.allocate(&order, "by_date"), "by_date");

        let long = ["a", "b"].map(|end| names.allocate(&order, &("é".repeat(40) + end)));
        assert!(long[0] != long[1] && long.iter().all(|name| name.len() <= MAX_BYTES));

        let later = Names::new([(Name::new("s", &collided), order.name.clone())]);
        assert_eq!(later.allocate(&order, "order_items"), collided);
    }
}

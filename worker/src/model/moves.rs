//! The rows that have entered or left a target table. The rows that refer to them have to follow.

use super::value::Row;

/// With more keys than this, the referring tables are resynced instead.
const MAX_BYTES: usize = 24 << 20;

/// It may also have the keys of rows that have stayed where they were.
#[derive(Clone, Default)]
pub struct Moves {
    keys: Vec<Row>,
    bytes: usize,
    /// Whether any row may have moved.
    is_everything: bool,
}

impl Moves {
    pub fn everything() -> Self {
        Self { is_everything: true, ..Self::default() }
    }

    /// Returns `None` if any row may have moved.
    pub fn keys(&self) -> Option<&[Row]> {
        (!self.is_everything).then_some(&self.keys)
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && !self.is_everything
    }

    pub fn bytes(&self) -> usize {
        if self.is_everything { MAX_BYTES } else { self.bytes }
    }

    pub fn extend(&mut self, keys: impl IntoIterator<Item = Row>) {
        for key in keys {
            self.bytes += key.weight();
            if self.is_everything || self.bytes > MAX_BYTES {
                *self = Self::everything();
                return;
            }
            self.keys.push(key.detached());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        match other.keys() {
            Some(keys) => self.extend(keys.iter().cloned()),
            None => *self = Self::everything(),
        }
    }
}

//! Follows columns through renames, for a source that gives its columns no ids.

use std::collections::HashMap;

use penstock_crds::state::TableEdit;

/// Maps each name that a rename has touched to the original name of the column that has it now.
/// All names are in lower case.
#[derive(Clone, Default)]
pub struct Renames(HashMap<String, Option<String>>);

impl Renames {
    pub fn of(edits: &[TableEdit]) -> Self {
        let mut renames = Self::default();
        for edit in edits {
            if let TableEdit::RenameColumns(pairs) = edit {
                renames.push(pairs);
            }
        }
        renames
    }

    /// Records one statement's pairs of an old and a new name. They apply at once, so a statement
    /// can swap two names.
    fn push(&mut self, pairs: &[(String, String)]) {
        let original_names: Vec<_> = pairs.iter().map(|(old, _)| self.original_name(old)).collect();
        for (old, _) in pairs {
            self.0.insert(old.to_lowercase(), None);
        }
        for ((_, new), original) in pairs.iter().zip(original_names) {
            self.0.insert(new.to_lowercase(), original);
        }
    }

    /// The name that a column had before the renames, in lower case. It is `None` if the column
    /// that had `name` was renamed, since a column of that name is then a new one.
    pub(super) fn original_name(&self, name: &str) -> Option<String> {
        let name = name.to_lowercase();
        self.0.get(&name).cloned().unwrap_or(Some(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_traced_through_chains_and_swaps() {
        let mut renames = Renames::default();
        renames.push(&[("secret".into(), "x".into())]);
        renames.push(&[("x".into(), "Name".into()), ("name".into(), "x".into())]);

        assert_eq!(renames.original_name("name").as_deref(), Some("secret"));
        assert_eq!(renames.original_name("x").as_deref(), Some("name"));
        assert_eq!(renames.original_name("secret"), None);
        assert_eq!(renames.original_name("other").as_deref(), Some("other"));
    }
}

//! The identity of a replicated table.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use foldhash::fast::FixedState;
use penstock_crds::{Problem, Reason};

use super::name::Name;
use super::scope::Scope;

/// Separates the two names in the cursor key of a history. This is part of the stored format.
const HISTORY_SEPARATOR: &str = " < ";
/// The same, between a target table and its scope.
const SCOPE_SEPARATOR: &str = " @ ";

/// Names one source table as it is replicated to one target table. It stays the same across sessions and
/// schema changes. Every change in the stream carries one, so it is cheap to clone, compare and hash.
#[derive(Clone, PartialEq, Eq)]
pub struct TableId(Rc<Names>);

#[derive(PartialEq, Eq)]
struct Names {
    /// Comes first, so that two different ids are told apart at once.
    hash: u64,
    source: Name,
    target: Name,
    is_history: bool,
    /// With the name that its column has on the source, and with the one on the target.
    scopes: Option<[Scope; 2]>,
    cursor_key: String,
}

impl TableId {
    /// The target table has the source table's current rows.
    pub fn mirror(source: Name, target: Name) -> Self {
        let cursor_key = target.to_string();
        Self::new(source, target, false, None, cursor_key)
    }

    /// The same, for only those rows of the target table that are in `scope`. `target_column` is the scope's
    /// column there, by which the table's writers are told apart.
    pub fn scoped(source: Name, target: Name, scope: Scope, target_column: &str) -> Self {
        let on_target = Scope { column: target_column.into(), value: scope.value.clone() };
        let cursor_key = format!("{target}{SCOPE_SEPARATOR}{on_target}");
        Self::new(source, target, false, Some([scope, on_target]), cursor_key)
    }

    /// The target table has a row for each change of the source table, and maybe of other tables.
    pub fn history(source: Name, target: Name) -> Self {
        let cursor_key = format!("{target}{HISTORY_SEPARATOR}{source}");
        Self::new(source, target, true, None, cursor_key)
    }

    fn new(
        source: Name,
        target: Name,
        is_history: bool,
        scopes: Option<[Scope; 2]>,
        cursor_key: String,
    ) -> Self {
        let hash = FixedState::default().hash_one(&cursor_key);
        Self(Rc::new(Names { hash, source, target, is_history, scopes, cursor_key }))
    }

    pub fn source(&self) -> &Name {
        &self.0.source
    }

    pub fn target(&self) -> &Name {
        &self.0.target
    }

    /// Names the target table in a problem.
    pub fn target_table(&self) -> String {
        format!("target table {}", self.target())
    }

    pub fn is_history(&self) -> bool {
        self.0.is_history
    }

    pub fn scope(&self) -> Option<&Scope> {
        self.0.scopes.as_ref().map(|[own, _]| own)
    }

    /// The scope, with the name that its column has on the target.
    pub fn target_scope(&self) -> Option<&Scope> {
        self.0.scopes.as_ref().map(|[_, on_target]| on_target)
    }

    /// The problem with a row that collides with one of another scope.
    pub fn scope_conflict(&self) -> Problem {
        let detail = format!(
            "a row of {} has the key or a unique value of a row outside the pipeline's scope",
            self.source()
        );
        Reason::ScopeConflict.at(self.target_table(), detail)
    }

    /// The key under which the checkpoint stores the table's cursor. A mirror's key is only its target
    /// table, so that the pipeline still owns that table after the spec gives it another source.
    pub fn cursor_key(&self) -> &str {
        &self.0.cursor_key
    }

    /// Returns the name of the target table in a stored cursor key.
    pub fn target_in(cursor_key: &str) -> &str {
        // A name with a space in it is always quoted, so the separator is the first space outside quotes.
        let mut is_quoted = false;
        for (offset, c) in cursor_key.char_indices() {
            match c {
                '"' => is_quoted = !is_quoted,
                ' ' if !is_quoted => return &cursor_key[..offset],
                _ => {}
            }
        }
        cursor_key
    }

    /// Returns the name of the source table in a stored cursor key, if that is a history's.
    pub fn history_source_in(cursor_key: &str) -> Option<&str> {
        cursor_key[Self::target_in(cursor_key).len()..].strip_prefix(HISTORY_SEPARATOR)
    }

    pub fn scope_in(cursor_key: &str) -> Option<Scope> {
        let rest = &cursor_key[Self::target_in(cursor_key).len()..];
        Scope::from_text(rest.strip_prefix(SCOPE_SEPARATOR)?)
    }

    /// Whether a stored cursor key is that of a history with the same target table as this one.
    pub fn shares_history_table_with(&self, cursor_key: &str) -> bool {
        Self::history_source_in(cursor_key).is_some()
            && Self::target_in(cursor_key) == Self::target_in(self.cursor_key())
    }
}

impl Hash for TableId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Debug for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.source(), self.target())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn cursor_keys_stay_as_they_were_stored() {
        let (source, target) = (Name::new("shop", "orders"), Name::new("audit", "a log"));
        let mirror = TableId::mirror(source.clone(), target.clone());
        let history = TableId::history(source, target);
        assert_eq!(mirror.cursor_key(), r#"audit."a log""#);
        assert_eq!(history.cursor_key(), r#"audit."a log" < shop.orders"#);
        assert!(history.shares_history_table_with(r#"audit."a log" < shop.customers"#));
        assert!(!history.shares_history_table_with(mirror.cursor_key()));

        let scope = Scope { column: "region".into(), value: "eu".into() };
        let scoped =
            TableId::scoped(mirror.source().clone(), mirror.target().clone(), scope, "a=b");
        assert_eq!(scoped.cursor_key(), r#"audit."a log" @ a=b=eu"#);
        assert_eq!(TableId::scope_in(scoped.cursor_key()).as_ref(), scoped.target_scope());
        assert!(!history.shares_history_table_with(scoped.cursor_key()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_target_is_read_back_from_every_cursor_key(source in "[a.\"< ]{1,6}", target in "[a.\"< ]{1,6}") {
            let (source, target) = (Name::new("app", source), Name::new("app", target));
            for id in [TableId::mirror, TableId::history].map(|new| new(source.clone(), target.clone())) {
                prop_assert_eq!(TableId::target_in(id.cursor_key()), target.to_string());
            }
        }
    }
}

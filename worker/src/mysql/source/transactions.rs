//! Identifies transactions, and sets of them, whether or not the server gives them GTIDs.
//!
//! MySQL calls a transaction without a GTID anonymous. While GTIDs are being turned on, one binlog has both
//! kinds, so a set describes each kind separately.

use std::fmt;

use super::gtid::{Gtid, Gtids};
use super::place::Place;

#[derive(Clone, Debug, PartialEq)]
pub enum TransactionId {
    Gtid(Gtid),
    /// The place at which the transaction starts.
    Anonymous(Place),
}

/// The text form is the GTID set, followed by `@PLACE` if there is an `anonymous_before`.
#[derive(Clone, Debug, PartialEq)]
pub struct TransactionSet {
    pub gtids: Gtids,
    /// The set has the anonymous transactions that start before this place. If it is `None`, the server
    /// logs no more of them, and the set has them all.
    pub anonymous_before: Option<Place>,
}

impl TransactionSet {
    pub fn parse(text: &str, is_mariadb: bool) -> Option<Self> {
        let (gtids, anonymous_before) = match text.split_once('@') {
            Some((gtids, place)) => (gtids, Some(Place::parse(place)?)),
            None => (text, None),
        };
        Some(Self { gtids: Gtids::parse(gtids, is_mariadb)?, anonymous_before })
    }

    pub fn is_mariadb(&self) -> bool {
        matches!(self.gtids, Gtids::Mariadb(_))
    }

    pub fn insert(&mut self, id: &TransactionId) {
        match id {
            TransactionId::Gtid(gtid) => self.gtids.insert(gtid),
            TransactionId::Anonymous(start) => {
                self.extend_to(Some(&start.at(start.offset + 1)));
            }
        }
    }

    /// Adds the anonymous transactions before `end`, or all of them. Returns whether the set has changed.
    pub fn extend_to(&mut self, end: Option<&Place>) -> bool {
        let Some(own) = &self.anonymous_before else { return false };
        let is_further = end.is_none_or(|end| end.reaches(own) && end != own);
        if is_further {
            self.anonymous_before = end.cloned();
        }
        is_further
    }

    pub fn contains(&self, id: &TransactionId) -> bool {
        match id {
            TransactionId::Gtid(gtid) => self.gtids.contains(gtid),
            TransactionId::Anonymous(start) => self
                .anonymous_before
                .as_ref()
                .is_none_or(|end| end.reaches(&start.at(start.offset + 1))),
        }
    }

    /// Like [`Self::contains`], for an id as it is printed.
    pub fn contains_printed(&self, id: &str) -> bool {
        match Place::parse(id) {
            Some(start) => self.contains(&TransactionId::Anonymous(start)),
            None => Gtids::parse(id, self.is_mariadb()).is_some_and(|one| self.gtids.covers(&one)),
        }
    }

    /// Whether this set contains every transaction of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        let has_anonymous = match (&self.anonymous_before, &other.anonymous_before) {
            (None, _) => true,
            (Some(own), Some(other)) => own.reaches(other),
            (Some(_), None) => false,
        };
        has_anonymous && self.gtids.covers(&other.gtids)
    }
}

impl fmt::Display for TransactionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gtid(gtid) => gtid.fmt(f),
            Self::Anonymous(start) => start.fmt(f),
        }
    }
}

impl fmt::Display for TransactionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gtids.fmt(f)?;
        self.anonymous_before.as_ref().map_or(Ok(()), |place| write!(f, "@{place}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str) -> TransactionSet {
        TransactionSet::parse(text, false).unwrap()
    }

    #[test]
    fn files_are_ordered_by_number_and_only_on_one_server() {
        assert!(set("@a/log.1000000:4").covers(&set("@a/log.999999:900")));
        assert!(!set("@a/log.2:90").covers(&set("@a/log.2:100")));
        assert!(!set("@b/log.9:4").covers(&set("@a/log.2:4")));
    }

    #[test]
    fn a_transaction_that_starts_at_the_end_of_a_set_is_not_in_it() {
        let end = set("@a/log.2:100");
        assert!(end.contains_printed("a/log.2:99:1767000000"));
        assert!(!end.contains_printed("a/log.2:100") && !end.contains_printed("b/log.1:4"));
    }

    #[test]
    fn a_set_from_after_gtids_were_turned_on_has_every_anonymous_transaction() {
        let (mut before, after) = (set("@a/log.2:100"), set(""));
        assert!(after.covers(&before) && !before.covers(&after));
        assert!(before.extend_to(None) && before == after);
        assert!(!before.extend_to(Place::parse("a/log.3:4").as_ref()));
    }
}

//! Global transaction ids (GTIDs) and GTID sets, for both servers.
//!
//! MySQL numbers the transactions of each origin, and a set can skip numbers. MariaDB numbers the
//! transactions of each replication domain, and a set has only the newest GTID of each domain.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub uuid: [u8; 16],
    /// This is empty for a GTID without a tag.
    pub tag: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gtid {
    Mysql { origin: Origin, number: u64 },
    Mariadb { domain: u32, server: u32, number: u64 },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gtids {
    /// Each origin has sorted, inclusive intervals that neither overlap nor touch.
    Mysql(BTreeMap<Origin, Vec<(u64, u64)>>),
    /// Each domain has the server id and the sequence number of its newest transaction.
    Mariadb(BTreeMap<u32, (u32, u64)>),
}

impl Gtids {
    /// Parses a set in the form that its server prints.
    pub fn parse(text: &str, is_mariadb: bool) -> Option<Self> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        if is_mariadb { Self::parse_mariadb(items) } else { Self::parse_mysql(items) }
    }

    /// Each item is `DOMAIN-SERVER-NUMBER`.
    fn parse_mariadb<'t>(items: impl Iterator<Item = &'t str>) -> Option<Self> {
        let mut domains = BTreeMap::new();
        for item in items {
            let (domain, rest) = item.split_once('-')?;
            let (server, number) = rest.split_once('-')?;
            domains.insert(domain.parse().ok()?, (server.parse().ok()?, number.parse().ok()?));
        }
        Some(Self::Mariadb(domains))
    }

    /// Each item is like `UUID:1-5:7:TAG:3`. A tag applies to the intervals after it.
    fn parse_mysql<'t>(items: impl Iterator<Item = &'t str>) -> Option<Self> {
        let mut origins = BTreeMap::new();
        for item in items {
            let (uuid, parts) = item.split_once(':')?;
            let uuid = hex::decode(uuid.replace('-', "")).ok()?.try_into().ok()?;
            let mut origin = Origin { uuid, tag: String::new() };
            for part in parts.split(':') {
                if part.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
                    origin.tag = part.into();
                    continue;
                }
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                let first: i64 = first.parse().ok()?;
                let last: i64 = last.parse().ok()?;
                if first < 1 || first > last {
                    return None;
                }
                add_interval(
                    origins.entry(origin.clone()).or_default(),
                    (first as u64, last as u64),
                );
            }
        }
        Some(Self::Mysql(origins))
    }

    /// Adds a GTID. A MariaDB GTID cannot be part of a MySQL set, or the reverse, so it is ignored.
    pub fn insert(&mut self, gtid: &Gtid) {
        match (self, gtid) {
            (Self::Mysql(origins), Gtid::Mysql { origin, number }) => {
                add_interval(origins.entry(origin.clone()).or_default(), (*number, *number));
            }
            (Self::Mariadb(domains), &Gtid::Mariadb { domain, server, number }) => {
                domains.insert(domain, (server, number));
            }
            _ => {}
        }
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        match (self, gtid) {
            (Self::Mysql(origins), Gtid::Mysql { origin, number }) => origins
                .get(origin)
                .is_some_and(|intervals| has_interval(intervals, (*number, *number))),
            (Self::Mariadb(domains), &Gtid::Mariadb { domain, server, number }) => domains
                .get(&domain)
                .is_some_and(|&newest| newest.1 > number || newest == (server, number)),
            _ => false,
        }
    }

    /// Whether this set contains every transaction of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Mysql(own), Self::Mysql(other)) => other.iter().all(|(origin, intervals)| {
                own.get(origin)
                    .is_some_and(|own| intervals.iter().all(|&one| has_interval(own, one)))
            }),
            (Self::Mariadb(_), Self::Mariadb(other)) => {
                (other.iter()).all(|(&domain, &(server, number))| {
                    self.contains(&Gtid::Mariadb { domain, server, number })
                })
            }
            _ => false,
        }
    }
}

fn has_interval(intervals: &[(u64, u64)], (first, last): (u64, u64)) -> bool {
    let index = intervals.partition_point(|&(_, end)| end < last);
    intervals.get(index).is_some_and(|&(start, _)| start <= first)
}

/// Adds an interval, and merges it with the intervals that it overlaps or touches.
fn add_interval(intervals: &mut Vec<(u64, u64)>, (mut first, mut last): (u64, u64)) {
    let from = intervals.partition_point(|&(_, end)| end.saturating_add(1) < first);
    let to = intervals.partition_point(|&(start, _)| start <= last.saturating_add(1));
    for &(start, end) in &intervals[from..to] {
        first = first.min(start);
        last = last.max(end);
    }
    intervals.splice(from..to, [(first, last)]);
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::mysql::text_form::uuid(&self.uuid))?;
        if self.tag.is_empty() { Ok(()) } else { write!(f, ":{}", self.tag) }
    }
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mysql { origin, number } => write!(f, "{origin}:{number}"),
            Self::Mariadb { domain, server, number } => write!(f, "{domain}-{server}-{number}"),
        }
    }
}

/// Prints one origin of a MySQL set.
pub fn intervals_of(origin: &Origin, intervals: &[(u64, u64)]) -> String {
    intervals
        .iter()
        .fold(origin.to_string(), |text, (first, last)| format!("{text}:{first}-{last}"))
}

impl fmt::Display for Gtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = match self {
            Self::Mysql(origins) => {
                origins.iter().map(|(origin, all)| intervals_of(origin, all)).collect()
            }
            Self::Mariadb(domains) => domains
                .iter()
                .map(|(domain, (server, number))| format!("{domain}-{server}-{number}"))
                .collect(),
        };
        f.write_str(&items.join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn gtid((origin, number): (u8, u64)) -> Gtid {
        let tag = if origin % 2 == 0 { "" } else { "job" };
        Gtid::Mysql { origin: Origin { uuid: [origin / 2; 16], tag: tag.into() }, number }
    }

    fn set(members: &[(u8, u64)]) -> Gtids {
        let mut set = Gtids::parse("", false).unwrap();
        members.iter().for_each(|&member| set.insert(&gtid(member)));
        set
    }

    #[test]
    fn a_tag_applies_to_the_intervals_after_it() {
        let printed = "00000000-0000-0000-0000-000000000000:1-2:4:job:7,\n01010101-0101-0101-0101-010101010101:job:1";
        assert_eq!(
            Gtids::parse(printed, false),
            Some(set(&[(0, 1), (0, 2), (0, 4), (1, 7), (3, 1)]))
        );
    }

    #[test]
    fn the_same_number_from_another_mariadb_server_is_another_history() {
        let set = |text| Gtids::parse(text, true).unwrap();
        assert!(set("0-2-10,1-1-3").covers(&set("0-1-9")));
        assert!(!set("0-2-10").covers(&set("0-1-10")) && !set("0-1-10").covers(&set("1-1-1")));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_set_holds_what_was_put_in_it(
            many in prop::collection::vec((0..3u8, 1..12u64), 0..40),
            few in prop::collection::vec((0..3u8, 1..12u64), 0..4),
        ) {
            let (whole, sorted) = (set(&many), Vec::from_iter(BTreeSet::from_iter(many.clone())));
            prop_assert_eq!(&whole, &set(&sorted));
            prop_assert_eq!(Gtids::parse(&whole.to_string(), false), Some(whole.clone()));
            prop_assert_eq!(whole.covers(&set(&few)), few.iter().all(|one| many.contains(one)));
            for one in few {
                prop_assert_eq!(whole.contains(&gtid(one)), many.contains(&one));
            }
        }
    }
}

//! From the spec's entries, wildcards included, to pairs of a source table and a target table.

use std::collections::{HashMap, HashSet, hash_map};

use penstock_crds::state::{Cursors, Sweep};
use penstock_crds::{PipelineSpec, Problem, Reason, TableSpec};

use super::Source;
use crate::model::{Column, Entry, Name, Pattern, Plan, Result};

/// As many as a spec may list.
const MAX_TABLES: usize = 2500;

/// The spec's names, parsed.
///
/// On a server that folds names, whatever leaves a table out matches in any case, or a difference of
/// case would leak the table. A wildcard's own match stays exact: it never selects more than it did.
pub struct Selector<'a> {
    pub named: Vec<(Name, &'a TableSpec)>,
    pub wildcards: Vec<(Pattern, &'a TableSpec)>,
    /// Folded like the source's names, each with its text.
    pub exclusions: Vec<(Pattern, &'a str)>,
    folds_names: bool,
}

pub struct Selection<'a> {
    /// In the spec's order, and then those of its wildcards by name.
    pub entries: Vec<Entry<'a>>,
    pub warnings: Vec<Problem>,
}

impl<'a> Selector<'a> {
    pub fn parse(
        spec: &'a PipelineSpec,
        source: &impl Source,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let parse = |text: &str| Pattern::parse(text, source.default_schema());
        let folds_names = source.folds_names();
        let (mut named, mut wildcards, mut exclusions) = (Vec::new(), Vec::new(), Vec::new());
        for table in &spec.tables {
            match parse(&table.name).map(|pattern| (pattern.name(), pattern)) {
                Ok((Some(name), _)) => named.push((name, table)),
                Ok((None, pattern)) => match check_wildcard(table, &pattern, &wildcards) {
                    Ok(()) => wildcards.push((pattern, table)),
                    Err(problem) => problems.push(problem),
                },
                Err(problem) => problems.push(problem),
            }
        }
        for text in spec.exclude_tables.iter().flatten() {
            match parse(text) {
                Ok(pattern) if folds_names => exclusions.push((pattern.to_lowercase(), &**text)),
                Ok(pattern) => exclusions.push((pattern, text)),
                Err(problem) => problems.push(problem),
            }
        }
        Self { named, wildcards, exclusions, folds_names }
    }

    pub fn stored(&self, table: &Name) -> Name {
        table.stored(self.folds_names)
    }

    pub fn excludes(&self, table: &Name) -> bool {
        let table = self.stored(table);
        self.exclusions.iter().any(|(pattern, _)| pattern.matches(&table))
    }

    pub fn wildcard_for(&self, table: &Name) -> Option<&'a TableSpec> {
        self.wildcards.iter().find(|(pattern, _)| pattern.matches(table)).map(|(_, spec)| *spec)
    }

    /// `schema` is the one for target tables, if they do not keep the source's.
    pub async fn select(
        &self,
        source: &impl Source,
        schema: Option<&str>,
        problems: &mut Vec<Problem>,
    ) -> Result<Selection<'a>> {
        let (mut entries, mut warnings) = (Vec::new(), Vec::new());
        for (name, table) in &self.named {
            match entry(table, name.clone(), schema, false) {
                Ok(entry) => entries.push(entry),
                Err(problem) => problems.push(problem),
            }
        }
        let named: HashSet<Name> = self.named.iter().map(|(name, _)| self.stored(name)).collect();
        let (mut schemas, listed) = (HashMap::new(), entries.len());
        for (pattern, table) in &self.wildcards {
            let tables = match schemas.entry(pattern.schema()) {
                hash_map::Entry::Occupied(listed) => listed.into_mut(),
                hash_map::Entry::Vacant(place) => {
                    place.insert(source.tables(pattern.schema()).await?)
                }
            };
            let matching =
                tables.iter().filter(|name| pattern.matches(name) && !name.is_reserved());
            if matching.clone().next().is_none() {
                let object = format!("wildcard {}", table.name);
                warnings.push(Reason::WildcardUnmatched.at(object, "it matches no table"));
            }
            for name in matching {
                if !named.contains(&self.stored(name)) && !self.excludes(name) {
                    entries.push(entry(table, name.clone(), schema, true)?);
                }
            }
        }
        entries[listed..].sort_by(|a, b| a.source.cmp(&b.source));
        if entries.len() > MAX_TABLES {
            let problem =
                Reason::Unsupported.at("the spec", format!("it selects over {MAX_TABLES} tables"));
            return Err(problem.fix("Leave some out with excludeTables, or split the pipeline."));
        }
        Ok(Selection { entries, warnings })
    }
}

fn entry<'a>(
    spec: &'a TableSpec,
    source: Name,
    schema: Option<&str>,
    matched: bool,
) -> Result<Entry<'a>> {
    let schema = schema.unwrap_or(&source.schema);
    let target = match &spec.target {
        Some(target) => Name::parse(target, schema)?,
        None => Name::new(schema, &source.name),
    };
    Ok(Entry { source, target, spec, matched })
}

fn check_wildcard(
    spec: &TableSpec,
    pattern: &Pattern,
    earlier: &[(Pattern, &TableSpec)],
) -> Result<()> {
    let refuse = |detail: String, fix| {
        Err(Reason::InvalidSpec.at(format!("wildcard {}", spec.name), detail).fix(fix))
    };
    match earlier.iter().find(|(other, _)| other.overlaps(pattern)) {
        _ if spec.target.is_some() && spec.history.is_none() => refuse(
            "it has a target, which names one table".into(),
            "Remove it. target.schema says where tables go.",
        ),
        Some((_, other)) => refuse(
            format!("a table could match both it and {}", other.name),
            "Keep one of them, and list the tables that need other settings by name.",
        ),
        None => Ok(()),
    }
}

/// Whether a wildcard found it, and it has not been replicated so far. Such a table may be skipped.
pub fn is_newcomer(entry: &Entry, cursors: Option<&Cursors>) -> bool {
    let cursor = || cursors?.tables.get(&entry.cursor_name());
    entry.matched
        && !cursor().is_some_and(|cursor| {
            cursor.sweep != Sweep::Retired && cursor.stamps.source == entry.source.to_string()
        })
}

/// Removes and returns the entries whose target is taken. A newcomer takes none from another entry.
pub fn take_conflicts<'a>(
    entries: &mut Vec<Entry<'a>>,
    (same_database, folds_names): (bool, bool),
    cursors: Option<&Cursors>,
) -> Vec<(Entry<'a>, Problem)> {
    let (mut sources, stored) = (HashSet::new(), |name: &Name| name.stored(folds_names));
    if same_database {
        let copies = entries.iter().filter(|entry| stored(&entry.source) != stored(&entry.target));
        let copies: HashSet<Name> = copies.map(|entry| stored(&entry.target)).collect();
        entries.retain(|entry| !(entry.matched && copies.contains(&stored(&entry.source))));
        sources.extend(entries.iter().map(|entry| stored(&entry.source)));
    }
    let mut order = Vec::from_iter(0..entries.len());
    order.sort_by_cached_key(|&at| is_newcomer(&entries[at], cursors));
    let (mut targets, mut cursors, mut details) =
        (HashMap::new(), HashSet::new(), vec![None; entries.len()]);
    let is_history = |at: usize| entries[at].spec.history.is_some();
    for (at, target) in order.into_iter().map(|at| (at, &entries[at].target)) {
        if sources.contains(&stored(target)) {
            details[at] = Some("it is also a source table of this pipeline");
        } else if *targets.entry(target).or_insert(is_history(at)) != is_history(at)
            || !cursors.insert(entries[at].cursor_name())
        {
            details[at] = Some("two entries of the spec write to it");
        }
    }
    let mut conflicts = Vec::new();
    for (entry, detail) in std::mem::take(entries).into_iter().zip(details) {
        match detail.map(|detail| Reason::TargetConflict.at(&entry.target, detail)) {
            Some(problem) => conflicts.push((entry, problem)),
            None => entries.push(entry),
        }
    }
    conflicts
}

/// Migration tools and detached partitions leave copies of a table under other names. A wildcard
/// must not take from one of those what the table's own entry leaves out.
pub fn check_lookalike(newcomer: &Plan, named: &Plan, folds_names: bool) -> Result<()> {
    let has = |column: &&Column| newcomer.source.columns.iter().any(|own| own.name == column.name);
    let shared = Vec::from_iter(named.source.columns.iter().filter(has));
    let leaks_column =
        |Column { name, .. }: &&Column| !named.reveals(name) && newcomer.reveals(name);
    let leaks_rows = || {
        named.filter.is_some()
            && named.filter != newcomer.filter
            && newcomer.source.name.name.contains(&named.source.name.stored(folds_names).name)
    };
    if shared.len() * 4 >= named.source.columns.len() * 3
        && (shared.iter().any(leaks_column) || leaks_rows())
    {
        let detail =
            format!("it looks like a copy of {}, whose entry leaves out more", named.source.name);
        return Err(Reason::LooksRestricted.at(&newcomer.source.name, detail));
    }
    Ok(())
}

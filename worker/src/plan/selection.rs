//! Turns the spec's entries, wildcards included, into pairs of a source table and a target table.

use std::collections::{HashMap, HashSet, hash_map};
use std::rc::Rc;

use penstock_crds::state::{Cursors, Sweep};
use penstock_crds::{OnInvalid, PipelineSpec, Problem, Reason, TableSpec};

use crate::connector::{Findings, SourceCatalog};
use crate::model::{Entry, Name, Pattern, Result, Scope, TableId, digest};

/// A wildcard may select as many tables as a spec may list.
const MAX_TABLES: usize = 2500;

/// The table names in a spec, parsed.
///
/// On a server that folds names, whatever leaves a table out matches in any case, or a difference of
/// case would leak the table. A wildcard's own match stays exact, so it never selects more than it did.
pub struct Selector<'a> {
    pub named: Vec<(Name, &'a TableSpec)>,
    pub wildcards: Vec<(Pattern, &'a TableSpec)>,
    /// The patterns of `excludeTables`, folded like the source's names, each with its text.
    pub exclusions: Vec<(Pattern, &'a str)>,
    folds_names: bool,
    on_invalid: Option<OnInvalid>,
    selection: Rc<str>,
}

impl<'a> Selector<'a> {
    /// A name that is not valid is left out, and added to `problems`.
    pub fn parse(
        spec: &'a PipelineSpec,
        source: &impl SourceCatalog,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let mut selector = Self {
            named: Vec::new(),
            wildcards: Vec::new(),
            exclusions: Vec::new(),
            folds_names: source.folds_names(),
            on_invalid: spec.on_invalid,
            selection: if spec.follows_foreign_keys() {
                digest(&(&spec.tables, &spec.exclude_tables, &spec.target.schema)).into()
            } else {
                "".into()
            },
        };
        for table in &spec.tables {
            if let Err(problem) = selector.add_entry(table, source.default_schema()) {
                problems.push(problem);
            }
        }
        for text in spec.exclude_tables.iter().flatten() {
            if let Err(problem) = selector.add_exclusion(text, source.default_schema()) {
                problems.push(problem);
            }
        }
        selector
    }

    /// Returns the name as the source stores it.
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

    /// Returns the named tables in the spec's order, and then the wildcards' tables in order of name.
    /// `target_schema` is the schema for target tables, if they do not keep the source's.
    pub async fn select(
        &self,
        source: &impl SourceCatalog,
        target_schema: Option<&str>,
        findings: &mut Findings,
    ) -> Result<Vec<Entry<'a>>> {
        let mut entries = Vec::new();
        for (name, spec) in &self.named {
            match table_id(spec, name, target_schema) {
                Ok(id) => entries.push(Entry {
                    id,
                    spec,
                    is_wildcard_match: false,
                    on_invalid: self.on_invalid,
                    selection: self.selection.clone(),
                }),
                Err(problem) => findings.problems.push(problem),
            }
        }
        let mut matches = self.match_wildcards(source, target_schema, findings).await?;
        matches.sort_by(|a, b| a.id.source().cmp(b.id.source()));
        entries.extend(matches);

        if entries.len() > MAX_TABLES {
            return Err(Reason::Unsupported
                .at("spec.tables", format!("the entries select more than {MAX_TABLES} tables"))
                .fix("Leave some out with excludeTables, or split the pipeline in two."));
        }
        Ok(entries)
    }

    async fn match_wildcards(
        &self,
        source: &impl SourceCatalog,
        target_schema: Option<&str>,
        findings: &mut Findings,
    ) -> Result<Vec<Entry<'a>>> {
        let named: HashSet<Name> = self.named.iter().map(|(name, _)| self.stored(name)).collect();
        let mut tables_by_schema = HashMap::new();
        let mut entries = Vec::new();
        for (pattern, spec) in &self.wildcards {
            let schema = pattern.schema();
            let tables = match tables_by_schema.entry(schema) {
                hash_map::Entry::Occupied(listed) => listed.into_mut(),
                hash_map::Entry::Vacant(place) => place.insert(source.list_tables(schema).await?),
            };
            let matching = Vec::from_iter(
                tables.iter().filter(|name| pattern.matches(name) && !name.is_reserved()),
            );
            if matching.is_empty() {
                let object = format!("wildcard {}", spec.name);
                let warning = Reason::WildcardUnmatched.at(object, "no source table matches it");
                findings.warnings.push(warning);
            }
            for name in matching {
                let is_left_out = self.excludes(name) || is_work_table(name, tables);
                if !named.contains(&self.stored(name)) && !is_left_out {
                    let id = table_id(spec, name, target_schema)?;
                    entries.push(Entry {
                        id,
                        spec,
                        is_wildcard_match: true,
                        on_invalid: self.on_invalid,
                        selection: self.selection.clone(),
                    });
                }
            }
        }
        Ok(entries)
    }

    fn add_entry(&mut self, spec: &'a TableSpec, default_schema: &str) -> Result<()> {
        let pattern = Pattern::parse(&spec.name, default_schema)?;
        if let Some(name) = pattern.name() {
            self.named.push((name, spec));
            return Ok(());
        }

        let object = format!("wildcard {}", spec.name);
        if spec.target.is_some() && spec.history.is_none() {
            return Err(Reason::InvalidSpec
                .at(object, "the entry has a target, but a target names only one table")
                .fix("Remove the entry's target. To choose where the tables go, set spec.target.schema."));
        }
        if let Some((_, other)) = self.wildcards.iter().find(|(other, _)| other.overlaps(&pattern))
        {
            let detail = format!("a table could match both this wildcard and {}", other.name);
            return Err(Reason::InvalidSpec
                .at(object, detail)
                .fix("Keep one of them, and list the tables that need other settings by name."));
        }
        self.wildcards.push((pattern, spec));
        Ok(())
    }

    fn add_exclusion(&mut self, text: &'a str, default_schema: &str) -> Result<()> {
        let pattern = Pattern::parse(text, default_schema)?;
        let pattern = if self.folds_names { pattern.to_lowercase() } else { pattern };
        self.exclusions.push((pattern, text));
        Ok(())
    }
}

/// Whether gh-ost or pt-online-schema-change made the table, in order to alter another of `tables`.
fn is_work_table(table: &Name, tables: &[Name]) -> bool {
    let Some((stem, suffix)) = table.name.rsplit_once('_') else { return false };
    if !stem.starts_with('_') || !["new", "old", "gho", "ghc", "del"].contains(&suffix) {
        return false;
    }
    // Where a name is taken, pt-online-schema-change adds more underscores in front.
    let is_original = |other: &Name| {
        let prefix = stem.strip_suffix(other.name.as_str());
        other.schema == table.schema
            && prefix.is_some_and(|prefix| !prefix.is_empty() && prefix.bytes().all(|c| c == b'_'))
    };
    tables.iter().any(is_original)
}

fn table_id(spec: &TableSpec, source: &Name, target_schema: Option<&str>) -> Result<TableId> {
    let schema = target_schema.unwrap_or(&source.schema);
    let target = match &spec.target {
        Some(target) => Name::parse(target, schema)?,
        None => Name::new(schema, &source.name),
    };
    let source = source.clone();
    match (&spec.history, &spec.scope) {
        (None, None) => Ok(TableId::mirror(source, target)),
        (None, Some(scope)) => {
            let setting =
                spec.columns.iter().flatten().find(|setting| setting.name == scope.column);
            let target_column =
                setting.and_then(|setting| setting.target.as_ref()).unwrap_or(&scope.column);
            Ok(TableId::scoped(source, target, Scope::parse(scope, &spec.name)?, target_column))
        }
        (Some(_), None) => Ok(TableId::history(source, target)),
        (Some(_), Some(_)) => Err(Reason::Unsupported
            .at(source, "a history cannot have a scope")
            .fix("Remove the scope. To record only some rows, use where.")),
    }
}

/// Whether a wildcard found the table, and it has not been replicated so far. Such a table is skipped
/// if it has a problem, where any other table stalls the pipeline.
pub fn is_newcomer(entry: &Entry, stored: Option<&Cursors>) -> bool {
    if !entry.is_wildcard_match {
        return false;
    }
    let Some(cursor) = stored.and_then(|stored| stored.tables.get(entry.id.cursor_key())) else {
        return true;
    };
    cursor.sweep == Sweep::Retired || cursor.stamps.source != entry.id.source().to_string()
}

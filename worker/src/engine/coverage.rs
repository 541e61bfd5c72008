//! What a pipeline replicates and what it leaves out, so that no success hides missing data.
//!
//! Nothing here changes what is selected or stops a pipeline. It only counts and warns.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use penstock_crds::state::TableCounts;
use penstock_crds::{Problem, Reason, TableSpec};

use super::selection::Selector;
use super::survey::{Skipped, Survey, Surveyed};
use super::{Job, Source, Target, generators};
use crate::model::{Inventory, Listed, Name, Plan, Result, Role, Side};

/// A message names this many tables of a list.
const NAMES_SHOWN: usize = 5;

#[derive(Clone, Default)]
pub struct Coverage {
    pub counts: TableCounts,
    pub skipped: Vec<Skipped>,
    /// Those that hold a cutover come first.
    pub warnings: Vec<Problem>,
}

impl Coverage {
    pub fn holds_cutover(&self) -> bool {
        !self.skipped.is_empty() || self.warnings.iter().any(|one| one.reason.holds_cutover())
    }
}

pub async fn audit<S: Source, T: Target>(
    job: Job<'_>,
    (source, target): (&S, &T),
    survey: &Survey,
) -> Result<Coverage> {
    // The survey has reported the names that do not parse.
    let selector = Selector::parse(job.spec, source, &mut Vec::new());
    let mut schemas = BTreeSet::from([source.default_schema()]);
    schemas.extend(survey.tables.iter().map(|table| &*table.plan.source.name.schema));
    schemas.extend(survey.skipped.iter().map(|skipped| &*skipped.table.schema));
    schemas.extend(selector.wildcards.iter().filter_map(|(pattern, _)| pattern.schema()));
    let mut inventory = source.inventory(&Vec::from_iter(schemas)).await?;
    inventory.relations.retain(|listed| !listed.name.is_reserved());
    if source.identity() == target.identity() {
        let copies: HashSet<Name> =
            survey.tables.iter().map(|table| selector.stored(&table.plan.target)).collect();
        inventory.relations.retain(|listed| !copies.contains(&selector.stored(&listed.name)));
    }

    let is_migration = job.spec.cutover.is_some();
    let audit = Audit::new(&selector, survey, &inventory);
    let mut warnings = survey.findings.warnings.clone();
    warnings.extend(audit.child_tables());
    warnings.extend(audit.large_objects(is_migration));
    warnings.extend(audit.other_schemas(source.default_schema()));
    warnings.extend(audit.overridden_wildcards());
    warnings.extend(audit.hidden_tables());
    warnings.extend(audit.ineffective_exclusions());
    warnings.extend(survey.tables.iter().filter_map(|table| costly_cascade(&table.plan)));
    if is_migration {
        warnings.extend(audit.objects_to_move_by_hand());
        warnings.extend(audit.detached_children());
        warnings.extend(generators::left_out::<T>(source, survey).await?);
        warnings.extend(inventory.migration_warnings.iter().cloned());
    }
    warnings.sort_by_key(|warning| !warning.reason.holds_cutover());
    Ok(Coverage { counts: audit.counts(), skipped: survey.skipped.clone(), warnings })
}

/// What becomes of a source table. With several entries, the greatest counts.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Fate {
    NotSelected,
    Excluded,
    Recorded,
    Mirrored,
    Skipped,
    Failing,
}

struct Audit<'a> {
    selector: &'a Selector<'a>,
    survey: &'a Survey,
    inventory: &'a Inventory,
    /// Of the selected tables, by their stored names.
    fates: HashMap<Name, Fate>,
    parents: HashMap<&'a Name, &'a [Name]>,
}

impl<'a> Audit<'a> {
    fn new(selector: &'a Selector<'a>, survey: &'a Survey, inventory: &'a Inventory) -> Self {
        let planned = survey.tables.iter().map(|Surveyed { plan, .. }| {
            (
                &plan.source.name,
                if plan.history.is_some() { Fate::Recorded } else { Fate::Mirrored },
            )
        });
        let skipped = survey.skipped.iter().map(|skipped| (&skipped.table, Fate::Skipped));
        let failing = survey.failing.iter().map(|table| (table, Fate::Failing));
        let mut fates: HashMap<Name, Fate> = HashMap::new();
        for (table, fate) in planned.chain(skipped).chain(failing) {
            let known = fates.entry(selector.stored(table)).or_insert(fate);
            *known = fate.max(*known);
        }
        let parents = inventory.relations.iter().map(|listed| (&listed.name, &*listed.parents));
        Self { selector, survey, inventory, fates, parents: parents.collect() }
    }

    fn fate(&self, table: &Name) -> Fate {
        match self.fates.get(&self.selector.stored(table)) {
            Some(fate) => *fate,
            None if self.selector.excludes(table) => Fate::Excluded,
            None => Fate::NotSelected,
        }
    }

    fn listed(&self, role: Role) -> impl Iterator<Item = &'a Name> {
        let relations = self.inventory.relations.iter();
        relations.filter(move |listed| listed.role == role).map(|listed| &listed.name)
    }

    /// The nearest table above this one that is selected.
    fn selected_ancestor(&self, table: &Name) -> Option<&'a Name> {
        self.parents.get(table)?.iter().find_map(|parent| match self.fate(parent) {
            Fate::NotSelected | Fate::Excluded => self.selected_ancestor(parent),
            _ => Some(parent),
        })
    }

    fn counts(&self) -> TableCounts {
        let selected = |wanted| self.fates.values().filter(|fate| **fate == wanted).count();
        let others = |wanted| self.listed(Role::Table).filter(|t| self.fate(t) == wanted).count();
        let refused = self.survey.skipped.iter().filter(|skipped| skipped.is_refused_by_target());
        TableCounts {
            replicated: selected(Fate::Mirrored),
            history_only: selected(Fate::Recorded),
            failing: selected(Fate::Failing),
            skipped: selected(Fate::Skipped),
            refused_by_target: refused.count(),
            excluded: others(Fate::Excluded),
            not_selected: others(Fate::NotSelected),
        }
    }

    fn child_tables(&self) -> impl Iterator<Item = Problem> {
        let mut children = BTreeMap::<&Name, Vec<&Name>>::new();
        for Listed { name, role, .. } in &self.inventory.relations {
            if *role != Role::Partition
                && self.fate(name) == Fate::NotSelected
                && let Some(parent) = self.selected_ancestor(name)
            {
                children.entry(parent).or_default().push(name);
            }
        }
        children.into_iter().map(|(parent, children)| {
            let detail =
                format!("the rows in its child tables are not replicated: {}", list(children));
            Reason::ChildTablesLeftOut.at(parent, detail)
        })
    }

    fn detached_children(&self) -> impl Iterator<Item = Problem> {
        let mut children = BTreeMap::<&Name, Vec<&Name>>::new();
        for Surveyed { plan, target, .. } in &self.survey.tables {
            if plan.history.is_none()
                && !target.as_ref().is_some_and(|target| target.has_parent)
                && let Some(parent) = self.selected_ancestor(&plan.source.name)
            {
                children.entry(parent).or_default().push(&plan.source.name);
            }
        }
        children.into_iter().map(|(parent, children)| {
            let detail = format!(
                "on the target, a query of it does not include the rows of {}",
                list(children)
            );
            Reason::InheritanceLeftOut.at(parent, detail)
        })
    }

    fn large_objects(&self, is_migration: bool) -> Option<Problem> {
        let store = self.inventory.large_objects.as_ref()?;
        let mut columns = self.survey.tables.iter().flat_map(|table| table.plan.replicated());
        let may_be_expected = is_migration
            || columns.any(|column| column.value_type.contains("oid"))
            || self.selector.wildcards.iter().any(|(_, spec)| means_everything(spec));
        (may_be_expected && !self.selector.excludes(store)).then(|| {
            Reason::LargeObjectsLeftOut.at(store, "the source's large objects are not replicated")
        })
    }

    fn other_schemas(&self, default_schema: &str) -> impl Iterator<Item = Problem> {
        let is_bare = |spec: &TableSpec| spec.name.trim() == "*" && spec.history.is_none();
        let applies = self.inventory.is_one_database
            && self.selector.wildcards.iter().any(|(_, spec)| is_bare(spec));
        let mut schemas = BTreeMap::<&str, Vec<&Name>>::new();
        for table in self.listed(Role::Table).filter(|_| applies) {
            if table.schema != default_schema
                && self.fate(table) == Fate::NotSelected
                && self.selected_ancestor(table).is_none()
            {
                schemas.entry(&table.schema).or_default().push(table);
            }
        }
        schemas.into_iter().map(move |(schema, tables)| {
            let detail = format!(
                "the wildcard * matches only in {default_schema}, so it leaves out {}",
                list(tables)
            );
            Reason::SchemaLeftOut.at(format!("schema {schema}"), detail)
        })
    }

    /// A named entry overrides a wildcard, also when one is a history and the other a mirror.
    fn overridden_wildcards(&self) -> Vec<Problem> {
        let entries = self.selector.named.iter();
        let kinds: BTreeSet<(Name, bool)> = entries
            .map(|(name, spec)| (self.selector.stored(name), spec.history.is_some()))
            .collect();
        let mut warnings = Vec::new();
        for (table, is_history) in &kinds {
            let Some(wildcard) = self.selector.wildcard_for(table) else { continue };
            if self.selector.excludes(table)
                || kinds.contains(&(table.clone(), wildcard.history.is_some()))
            {
                continue;
            }
            let (reason, loss) = match is_history {
                true => (Reason::MirrorOverridden, "its rows are not mirrored"),
                false => (Reason::HistoryOverridden, "its changes are not recorded"),
            };
            let detail =
                format!("its own entry overrides the wildcard {}, so {loss}", wildcard.name);
            warnings.push(reason.at(table, detail));
        }
        warnings
    }

    fn hidden_tables(&self) -> Vec<Problem> {
        let mut warnings = Vec::new();
        for (schema, grant) in &self.inventory.partly_hidden {
            let takes_over = |table: &Surveyed| {
                table.plan.source.name.schema == *schema && table.link.is_new && table.replaces_rows
            };
            let problem = if self.selector.wildcards.iter().any(|(p, _)| p.matches_schema(schema)) {
                let detail = "the user may not see all of its tables, so a wildcard may miss some";
                Reason::TablesHidden
                    .at(format!("database {schema}"), detail)
                    .fix("List the tables by name.")
            } else if self.survey.tables.iter().any(takes_over) {
                let detail = "the user cannot see whether another pipeline feeds it";
                Reason::LoopNotRuledOut
                    .at(format!("database {schema}"), detail)
                    .fix("Make sure that no pipeline runs the other way.")
            } else {
                continue;
            };
            warnings.push(problem.or_sql(Side::Source, grant));
        }
        warnings
    }

    fn ineffective_exclusions(&self) -> Vec<Problem> {
        let mut warnings = Vec::new();
        for (pattern, text) in &self.selector.exclusions {
            let object = format!("{text} in excludeTables");
            let matches = |table: &&Name| pattern.matches(&self.selector.stored(table));
            let is_mirrored = |table: &&Name| self.fate(table) == Fate::Mirrored;
            let mut partitions = self.listed(Role::Partition).filter(matches);
            if let Some(root) = partitions.find_map(|leaf| self.selected_ancestor(leaf))
                && !self.selector.excludes(root)
            {
                let detail = format!("it names a partition of {root}, which is replicated whole");
                let fix = "Give the partitioned table an entry with a where filter.";
                warnings.push(Reason::ExclusionIneffective.at(object, detail).fix(fix));
            } else if !self.listed(Role::Table).any(|table| matches(&table))
                && let Some(table) =
                    self.listed(Role::Table).filter(is_mirrored).find(|t| pattern.resembles(t))
                && pattern.name().is_some()
            {
                let detail = format!("it matches no table, and {table} is replicated");
                warnings.push(Reason::ExclusionIneffective.at(object, detail));
            }
        }
        warnings
    }

    fn objects_to_move_by_hand(&self) -> impl Iterator<Item = Problem> {
        let schemas: HashSet<&str> = self.fates.keys().map(|table| &*table.schema).collect();
        let sequences = self.listed(Role::LooseSequence).filter(move |sequence| {
            schemas.contains(&*sequence.schema) && !self.selector.excludes(sequence)
        });
        let sequences = sequences.map(|sequence| {
            let detail = "no column's default uses it, so a cutover does not move it";
            let fix = "After the cutover, set the target's sequence past the source's. List it in excludeTables to end this warning.";
            Reason::GeneratorLeftOut.at(format!("sequence {sequence}"), detail).fix(fix)
        });
        let views = self.listed(Role::Derived).filter(|view| {
            self.selector.wildcard_for(view).is_some() && self.fate(view) == Fate::NotSelected
        });
        let detail = "it is a materialized view or a foreign table, so its rows are not replicated";
        sequences.chain(views.map(move |view| Reason::ViewLeftOut.at(view, detail)))
    }
}

fn means_everything(spec: &TableSpec) -> bool {
    matches!(spec.name.trim(), "*" | "*.*")
}

fn list(mut tables: Vec<&Name>) -> String {
    tables.sort();
    let shown =
        Vec::from_iter(tables.iter().take(NAMES_SHOWN).map(|name| name.to_string())).join(", ");
    match tables.len().saturating_sub(NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

fn costly_cascade(plan: &Plan) -> Option<Problem> {
    let mut cascades = plan.source.cascades.iter();
    let cascade =
        cascades.find(|cascade| cascade.on_delete && plan.traced_by(cascade).is_none())?;
    let (parent, table, key) = (&cascade.parent, &plan.source.name, &cascade.name);
    let detail = match plan.history {
        Some(_) => format!(
            "a delete from {parent} stalls the pipeline, because the history of {table} cannot record what the key changes"
        ),
        None => format!(
            "a delete from {parent} sweeps all of {table}, because the target's rows do not tell which ones the key changes"
        ),
    };
    Some(Reason::CostlyCascade.at(format!("foreign key {key}"), detail))
}

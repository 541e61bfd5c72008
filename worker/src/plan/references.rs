//! Gathers the references between the selected tables, from the source's catalog and from the spec.

use std::collections::HashMap;
use std::rc::Rc;

use penstock_crds::{Problem, Reason, ReferenceSpec};

use super::graph::{self, Choice, Edge};
use super::inputs::PlanInputs;
use crate::connector::{SourceCatalog, SourceSql};
use crate::model::objects::TableSchema;
use crate::model::{
    Checked, Column, Entry, Name, Plan, Problems, Relationship, Result, SourceTable, digest,
};

/// A reference from one selected table to another.
#[derive(Clone)]
pub struct Declared {
    /// The index of the parent's entry.
    pub parent: usize,
    foreign_key: Option<String>,
    columns: Vec<Column>,
    referenced: Vec<String>,
}

#[derive(Default)]
pub struct References {
    /// For each entry, the references that restrict its table.
    pub followed: Vec<Vec<Declared>>,
    /// The entries' indexes, with each parent before its children.
    pub order: Vec<usize>,
    pub warnings: Vec<Problem>,
}

/// Each of `tables` belongs to the entry with the same index. It becomes an error if its references are unusable.
pub async fn find<S: SourceCatalog, T>(
    inputs: &PlanInputs<'_, S, T>,
    entries: &[Entry<'_>],
    tables: &mut [Checked<SourceTable>],
) -> Result<References> {
    let mut followed = vec![Vec::new(); entries.len()];
    if !inputs.config.spec.follows_foreign_keys() {
        for (entry, table) in
            entries.iter().zip(tables).filter(|(entry, _)| entry.spec.references.is_some())
        {
            let problem = Reason::InvalidSpec
                .at(entry.id.source(), "the entry has references, but nothing follows them");
            *table = Err(problem.fix("Set followForeignKeys: true, or remove references.").into());
        }
        return Ok(References {
            followed,
            order: (0..entries.len()).collect(),
            ..References::default()
        });
    }

    let schemas = describe(inputs.source, tables).await?;
    let finder = Finder::new(inputs, entries, tables);
    let found = Vec::from_iter(
        schemas
            .iter()
            .enumerate()
            .map(|(index, schema)| finder.references_of(index, schema.as_deref())),
    );
    let mut declared = Vec::new();
    for (child, found) in found.into_iter().enumerate() {
        match found {
            Ok(found) => declared.extend(found.into_iter().map(|reference| (child, reference))),
            Err(problems) => tables[child] = Err(problems),
        }
    }

    // A table that has a problem may well be restricted, so its children have that problem too.
    let is_filtered = Vec::from_iter(
        entries
            .iter()
            .zip(&*tables)
            .map(|(entry, table)| table.as_ref().map_or(true, |table| has_filter(entry, table))),
    );
    let edges = Vec::from_iter(declared.iter().map(|(child, reference)| Edge {
        child: *child,
        parent: reference.parent,
        is_nullable: reference.columns.iter().any(|column| column.nullable),
    }));
    let choices = graph::choose(&is_filtered, &edges);
    let mut warnings = Vec::new();
    let mut left_out = Vec::new();
    for ((child, reference), choice) in declared.into_iter().zip(&choices) {
        let object =
            reference.label(entries[child].id.source(), entries[reference.parent].id.source());
        match choice {
            Choice::Unneeded => {}
            Choice::LeadsBack => {
                let detail = "the reference leads back to its own table, so it is not followed. A copied row may refer to a row that is not copied";
                warnings.push(Reason::ReferenceNotFollowed.at(object, detail));
                left_out.push((child, reference.parent));
            }
            Choice::Followed => {
                if schemas[child].as_ref().is_some_and(|schema| !reference.is_indexed_in(schema)) {
                    let detail = "no index of the source table starts with these columns";
                    warnings.push(Reason::ReferenceNotIndexed.at(object, detail));
                }
                followed[child].push(reference);
            }
        }
    }
    // A new foreign key may close a cycle, and take the place of one that has kept rows out so far.
    for (child, parent) in left_out {
        let name = entries[parent].id.source().to_string();
        let stored = inputs.unacknowledged_definition(&entries[child]);
        if stored.is_some_and(|stored| stored.followed_keys.contains(&name))
            && followed[child].iter().all(|reference| reference.parent != parent)
        {
            let how = "is part of a cycle now, in which it is not followed";
            tables[child] = Err(restriction_lost(&entries[child], &name, how).into());
        }
    }
    let chosen = edges.iter().zip(&choices).filter(|(_, choice)| **choice == Choice::Followed);
    let order = graph::parents_first(entries.len(), chosen.map(|(edge, _)| edge));
    Ok(References { followed, order, warnings })
}

/// What stands in a table's way, if its parent has `problems`.
pub fn of_parent([child, parent]: [&Name; 2], problems: &Problems) -> Problems {
    let detail = format!("the table follows {parent}, which cannot be replicated");
    let reason = match problems.first().reason {
        // That would say that the child itself is gone.
        Reason::TableNotFound => Reason::RestrictionLost,
        reason => reason,
    };
    reason.at(child, detail).fix(format!("Fix the problem of {parent}.")).into()
}

fn has_filter(entry: &Entry, table: &SourceTable) -> bool {
    let has_scope_column =
        entry.id.scope().is_some_and(|scope| table.column(&scope.column).is_some());
    entry.spec.filter.is_some() || entry.spec.window.is_some() || has_scope_column
}

/// Returns a schema for each table that has no problem.
async fn describe(
    source: &impl SourceCatalog,
    tables: &mut [Checked<SourceTable>],
) -> Result<Vec<Option<Rc<TableSchema>>>> {
    let mut described =
        source.describe_objects(&Vec::from_iter(tables.iter().flatten())).await?.into_iter();
    let mut schemas = Vec::new();
    for table in tables {
        let schema = if table.is_ok() { described.next() } else { None };
        if let Some(Err(problem)) = &schema {
            *table = Err(problem.clone().into());
        }
        schemas.push(schema.and_then(Result::ok));
    }
    Ok(schemas)
}

struct Finder<'a, S, T> {
    inputs: &'a PlanInputs<'a, S, T>,
    entries: &'a [Entry<'a>],
    tables: &'a [Checked<SourceTable>],
    /// For each source table, the indexes of its entries that are not histories.
    mirrors: HashMap<Name, Vec<usize>>,
}

impl<'a, S: SourceCatalog, T> Finder<'a, S, T> {
    fn new(
        inputs: &'a PlanInputs<'a, S, T>,
        entries: &'a [Entry<'a>],
        tables: &'a [Checked<SourceTable>],
    ) -> Self {
        let mut mirrors = HashMap::<Name, Vec<usize>>::new();
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| !entry.id.is_history())
        {
            mirrors
                .entry(entry.id.source().stored(inputs.source.folds_names()))
                .or_default()
                .push(index);
        }
        Self { inputs, entries, tables, mirrors }
    }

    fn mirrors_of(&self, table: &Name) -> &[usize] {
        self.mirrors.get(&table.stored(self.inputs.source.folds_names())).map_or(&[], Vec::as_slice)
    }

    /// The entry that `child` follows for a reference to `table`, which the spec may list several times.
    fn parent_of(&self, child: &Entry, table: &Name) -> Result<Option<usize>> {
        let mirrors = self.mirrors_of(table);
        let find = |is_it: &dyn Fn(&Entry) -> bool| {
            mirrors.iter().copied().find(|&index| is_it(&self.entries[index]))
        };
        let itself = find(&|entry| entry.id == child.id);
        let in_same_scope =
            find(&|entry| entry.id.scope().is_some() && entry.id.scope() == child.id.scope());
        if let Some(parent) = itself.or(in_same_scope) {
            return Ok(Some(parent));
        }
        if mirrors.len() > 1 && find(&|entry| entry.selects_rows()).is_some() {
            let detail = format!(
                "it refers to {table}, which has several entries that may select different rows"
            );
            return Err(Reason::InvalidSpec.at(child.id.source(), detail).fix(
                "Give the entry the same scope as the entry that it should follow. Or move the other entries to another Pipeline.",
            ));
        }
        Ok(mirrors.first().copied())
    }

    fn references_of(&self, index: usize, schema: Option<&TableSchema>) -> Checked<Vec<Declared>> {
        let entry = &self.entries[index];
        let (Ok(table), Some(schema)) = (&self.tables[index], schema) else {
            return Ok(Vec::new());
        };
        let mut problems = Problems::default();
        let mut found = Vec::new();
        let mut parents = Vec::new();
        for (object, key) in schema.foreign_keys() {
            parents.push(key.parent.clone());
            let Some(parent) = self.parent_of(entry, &key.parent)? else { continue };
            let columns = object
                .columns
                .iter()
                .map(|name| table.column(name).cloned())
                .collect::<Option<_>>();
            let columns = columns.ok_or_else(|| changed(&table.name))?;
            let foreign_key = Some(object.name.clone());
            found.push(Declared {
                parent,
                foreign_key,
                columns,
                referenced: key.referenced.clone(),
            });
        }
        for spec in entry.spec.references.iter().flatten() {
            if let Some(reference) = problems.note(self.of_spec(entry, table, spec)) {
                parents.push(self.entries[reference.parent].id.source().clone());
                found.push(reference);
            }
        }
        problems.note(self.require_followed_keys(entry, parents));
        problems.or(found)
    }

    fn of_spec(
        &self,
        entry: &Entry,
        table: &SourceTable,
        spec: &ReferenceSpec,
    ) -> Result<Declared> {
        let name = Name::parse(&spec.table, self.inputs.source.default_schema())?;
        let invalid = |detail: String, fix: &str| {
            Reason::InvalidSpec
                .at(format!("reference of {} to {name}", table.name), detail)
                .fix(fix)
        };
        let Some(parent) = self.parent_of(entry, &name)? else {
            let fix = "Correct the name in references, or add the table to spec.tables.";
            return Err(invalid(format!("the pipeline replicates no table {name}"), fix));
        };
        let mut columns = Vec::new();
        for name in &spec.columns {
            let detail = "references lists the column, but the source table has no such column";
            columns.push(
                table
                    .column(name)
                    .cloned()
                    .ok_or_else(|| Reason::ColumnNotFound.at(entry.column(name), detail))?,
            );
        }
        let Ok(parent_table) = &self.tables[parent] else {
            return Ok(Declared { parent, foreign_key: None, columns, referenced: Vec::new() });
        };
        let key =
            Vec::from_iter(parent_table.key.iter().map(|&index| &parent_table.columns[index]));
        let referenced = Vec::from_iter(key.iter().map(|column| column.name.clone()));
        if key.len() != columns.len() {
            let detail = format!(
                "it lists {} columns, and the key of {name} is ({})",
                columns.len(),
                referenced.join(", ")
            );
            return Err(invalid(
                detail,
                "List one column for each column of that key, in the key's order.",
            ));
        }
        if let Some((own, other)) =
            columns.iter().zip(key).find(|(own, other)| !own.is_comparable_with(other))
        {
            let (own_type, other_type) =
                (&own.value_type.declaration, &other.value_type.declaration);
            let detail = format!(
                "column {} has type {own_type}, which cannot hold the key's {} of type {other_type}",
                own.name, other.name
            );
            return Err(invalid(
                detail,
                "List the columns that hold that table's key, in the key's order.",
            ));
        }
        Ok(Declared { parent, foreign_key: None, columns, referenced })
    }

    /// Without this, dropping a foreign key would copy the rows of every tenant. `parents` are the tables that
    /// the entry's table has references to now.
    fn require_followed_keys(&self, entry: &Entry, mut parents: Vec<Name>) -> Result<()> {
        let Some(stored) = self.inputs.unacknowledged_definition(entry) else { return Ok(()) };
        for parent in &stored.followed_keys {
            let is_it = |name: &Name| {
                self.mirrors_of(name)
                    .first()
                    .map_or(name, |&index| self.entries[index].id.source())
                    .to_string()
                    == *parent
            };
            let Some(index) = parents.iter().position(is_it) else {
                return Err(restriction_lost(entry, parent, "is gone"));
            };
            parents.swap_remove(index);
        }
        Ok(())
    }
}

/// `how` completes "its foreign key".
fn restriction_lost(entry: &Entry, parent: &str, how: &str) -> Problem {
    let detail = format!(
        "its foreign key to {parent} {how}, and without that the target would get more rows"
    );
    Reason::RestrictionLost.at(entry.id.source(), detail).fix(
        "Put the foreign keys back as they were, or list a dropped one under the entry's references. To replicate the rows that it kept out, give the entry's resync a new value.",
    )
}

fn changed(table: &Name) -> Problem {
    Reason::CatalogChanged.at(table, "the table was altered while its foreign keys were being read")
}

impl Declared {
    fn label(&self, child: &Name, parent: &Name) -> String {
        let columns = Vec::from_iter(self.columns.iter().map(|column| column.name.as_str()));
        format!("reference {child} ({}) -> {parent}", columns.join(", "))
    }

    /// An index on the last column alone is enough. In a composite key, that is the one that tells rows apart.
    fn is_indexed_in(&self, schema: &TableSchema) -> bool {
        schema.indexes().filter(|(_, index)| index.is_valid && !index.is_partial).any(
            |(_, index)| {
                let leading = Vec::from_iter(
                    index.parts.iter().take(self.columns.len()).map(|part| part.column.as_ref()),
                );
                let last = self.columns.last().map(|column| &column.name);
                leading.first() == Some(&last)
                    || self.columns.iter().all(|column| leading.contains(&Some(&column.name)))
            },
        )
    }

    pub fn with_parent<S: SourceSql>(
        self,
        child: &SourceTable,
        parent: Rc<Plan>,
    ) -> Result<Relationship> {
        let Self { foreign_key, columns, referenced, .. } = self;
        if parent.is_keyless() {
            let detail =
                format!("it refers to {}, which is filtered and has no key", parent.source.name);
            return Err(Reason::Unsupported
                .at(&child.name, detail)
                .fix("Give that table a primary key."));
        }
        let referenced = referenced.iter().map(|name| parent.source.column(name).cloned());
        let referenced: Vec<Column> =
            referenced.collect::<Option<_>>().ok_or_else(|| changed(&parent.source.name))?;
        let pairs = Vec::from_iter(columns.iter().zip(&referenced));
        let own_value = |part: &Column| {
            let (own, _) = pairs.iter().find(|(_, other)| other.name == part.name)?;
            own.matches_exactly(part, S::COMPARES_TEXT_EXACTLY).then(|| Column::clone(own))
        };
        let looked_up = |part: &Column| {
            let sql = S::look_up_parent(child, &parent.source, &pairs, part);
            Column {
                name: format!("penstock {}", digest(&sql)),
                id: 0,
                revision: String::new(),
                generated: false,
                ..part.clone()
            }
            .computed_by(sql)
        };
        let parent_key = parent
            .key()
            .iter()
            .map(|part| own_value(part).unwrap_or_else(|| looked_up(part)))
            .collect();
        Ok(Relationship { foreign_key, parent, columns, referenced, parent_key })
    }
}

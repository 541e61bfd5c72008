//! How a plan's columns descend from those that its target table has been fed.

use std::collections::{BTreeMap, HashMap};

use penstock_crds::Reason;
use penstock_crds::state::{ColumnStamp, TableCursor};

use super::{Column, Plan, Result, digest, is_subsequence};

#[derive(Clone, Debug, PartialEq)]
pub struct Lineage {
    /// As in [`TableCursor`].
    created: bool,
    fed: BTreeMap<String, String>,
    /// For each replicated column, the name that it was replicated under.
    former: Vec<Option<String>>,
    /// The names that all of the table's columns had then.
    shape: Vec<String>,
}

/// What a table's columns were called, for a source that gives them no ids.
#[derive(Clone, Default)]
pub struct Renames(HashMap<String, Option<String>>);

impl Renames {
    /// Takes one statement's pairs of an old and a new name, which apply at once.
    pub fn push(&mut self, pairs: &[(String, String)]) {
        let origins = Vec::from_iter(pairs.iter().map(|(old, _)| self.origin(old)));
        self.0.extend(pairs.iter().map(|(old, _)| (old.to_lowercase(), None)));
        self.0.extend(pairs.iter().map(|(_, new)| new.to_lowercase()).zip(origins));
    }

    /// In lower case. `None` if the column that had the name has given it up.
    fn origin(&self, name: &str) -> Option<String> {
        let name = name.to_lowercase();
        self.0.get(&name).cloned().unwrap_or(Some(name))
    }
}

/// Where the target table holds a replicated column now.
pub struct Place<'a> {
    pub name: &'a str,
    /// Whether it was made for another definition, and so may be given another type.
    pub outdated: bool,
}

impl Plan {
    /// Fails if a column that was left out has come into the selection by a rename.
    pub fn descend_from(&mut self, cursor: &TableCursor, renames: &Renames) -> Result<()> {
        let then = &cursor.stamps;
        let same_name = then.source == self.source.name.to_string();
        let same_table = same_name && then.source_table == digest(&self.source.id);
        let find = |is_it: &dyn Fn(&ColumnStamp) -> bool| then.columns.iter().find(|c| is_it(c));
        let former = |(at, column): (usize, &Column)| {
            let origin = renames.origin(&column.name);
            let was = match column.id {
                _ if !same_table => find(&|was| was.name == column.name),
                0 => find(&|was| Some(was.name.to_lowercase()) == origin),
                id => find(&|was| was.id == id),
            };
            let old_name = was.map(|was| was.name.to_lowercase()).or(origin);
            // A column that has become the key is replicated whatever the lists say.
            let was_left_out = at >= self.key_width
                && was.map_or(!self.takes_new_columns, |was| {
                    !was.replicated || was.masked && self.mask(at).is_none()
                });
            match old_name.filter(|old| was_left_out && *old != column.name.to_lowercase()) {
                Some(old) => Err(Reason::ExcludedColumnRenamed.at(
                    format!("column {} of {}", column.name, self.source.name),
                    format!(
                        "it was called {}, and was left out or masked",
                        was.map_or(&old, |was| &was.name)
                    ),
                )),
                None => Ok(was.filter(|was| was.replicated).map(|was| was.name.clone())),
            }
        };
        let former = self.replicated().iter().enumerate().map(former).collect::<Result<_>>()?;
        self.lineage = Some(Lineage {
            created: cursor.created,
            fed: cursor.fed.clone(),
            former,
            shape: then.columns.iter().map(|column| column.name.clone()).collect(),
        });
        Ok(())
    }

    /// Whether the pipeline created the target table, and so chose its types.
    pub fn created(&self) -> bool {
        self.lineage.as_ref().is_some_and(|lineage| lineage.created)
    }

    /// The place of each replicated column, and the target's columns that are to be dropped. `find`
    /// gives the target's spelling of a name, if it has that column. The answer is right at any
    /// point of an alteration, so one that was cut short goes on.
    pub fn places<'t>(
        &self,
        find: impl Fn(&str) -> Option<&'t str>,
    ) -> (Vec<Option<Place<'t>>>, Vec<&'t str>) {
        let own = Vec::from_iter(self.replicated().iter().map(|column| find(&column.name)));
        let to_rename = |at: usize| find(self.former(at)?).filter(|_| own[at].is_none());
        let renamed = Vec::from_iter((0..self.width).map(to_rename));
        let held = |at: usize| renamed[at].or(own[at].filter(|_| !renamed.contains(&own[at])));
        let held = Vec::from_iter((0..self.width).map(held));

        let fed = self.lineage.iter().flat_map(|lineage| lineage.fed.keys());
        let mut dropped = Vec::from_iter(fed.filter_map(|name| find(name)));
        dropped.retain(|name| !held.contains(&Some(name)));
        dropped.sort_unstable();
        dropped.dedup();
        let place = |at: usize| Some(Place { name: held[at]?, outdated: self.is_outdated(at) });
        ((0..self.width).map(place).collect(), dropped)
    }

    /// The target's columns that are to be fed and have not been, in a table that has.
    pub fn adopted(&self, places: &[Option<Place>]) -> Vec<String> {
        let is_fed = |name: &str| {
            self.lineage.as_ref().is_none_or(|lineage| {
                lineage.fed.keys().any(|fed| fed.to_lowercase() == name.to_lowercase())
            })
        };
        places
            .iter()
            .flatten()
            .map(|place| place.name)
            .filter(|name| !is_fed(name))
            .map(Into::into)
            .collect()
    }

    /// The cursor's account of the target's columns, once they fit the plan.
    pub fn fed(&self) -> BTreeMap<String, String> {
        (0..self.width).map(|at| (self.carried[at].name.clone(), self.definition(at))).collect()
    }

    /// The same while they are being altered, when they may be the old ones or the new.
    pub fn fed_meanwhile(&self) -> BTreeMap<String, String> {
        let mut fed = self.lineage.as_ref().map(|lineage| lineage.fed.clone()).unwrap_or_default();
        let meanwhile = |at| if self.is_outdated(at) { String::new() } else { self.definition(at) };
        fed.extend((0..self.width).map(|at| (self.carried[at].name.clone(), meanwhile(at))));
        fed
    }

    /// Where each carried column is in a row that was logged before the table was altered, which a
    /// history cannot read again. `None` if a name may mean a column that is left out or masked.
    pub fn older_positions(
        &self,
        sent: &[String],
        planned: &[String],
    ) -> Option<Vec<Option<usize>>> {
        let was_so = sent != planned
            && self.lineage.as_ref().is_some_and(|lineage| is_subsequence(sent, &lineage.shape));
        let withholds = self.width < self.source.columns.len() || self.has_masks();
        let position = |(at, column): (usize, &Column)| {
            let name = if was_so && at < self.width { self.former(at)? } else { &column.name };
            sent.iter().position(|sent| sent == name)
        };
        (was_so || !withholds || is_subsequence(sent, planned) || is_subsequence(planned, sent))
            .then(|| self.carried.iter().enumerate().map(position).collect())
    }

    /// What has become of the replicated columns, in words.
    pub fn column_changes(&self) -> Option<String> {
        let Lineage { fed, former, .. } = self.lineage.as_ref()?;
        let changed =
            self.replicated().iter().enumerate().filter_map(|(at, Column { name, .. })| {
                match &former[at] {
                    None => Some(format!("column {name} is new")),
                    Some(old) if old != name => Some(format!("column {old} is now {name}")),
                    Some(_) => {
                        self.is_outdated(at).then(|| format!("column {name} has another type"))
                    }
                }
            });
        let is_gone = |name: &&String| {
            self.position(name).is_none() && !former.iter().flatten().any(|old| old == *name)
        };
        let gone = fed.keys().filter(is_gone).map(|name| format!("column {name} is gone"));
        Some(Vec::from_iter(changed.chain(gone)).join(", ")).filter(|text| !text.is_empty())
    }

    /// The name that a column was replicated under, if it was.
    pub fn former(&self, at: usize) -> Option<&str> {
        self.lineage.as_ref()?.former[at].as_deref()
    }

    fn is_outdated(&self, at: usize) -> bool {
        let names = [Some(&*self.carried[at].name), self.former(at)].into_iter().flatten();
        let mut made_for = names.filter_map(|name| self.lineage.as_ref()?.fed.get(name));
        made_for.next().is_some_and(|definition| *definition != self.definition(at))
    }

    fn definition(&self, at: usize) -> String {
        let Column { value_type, collation, .. } = &self.written()[at];
        digest(&(&value_type.name, value_type.modifier, collation, self.chosen_type(at)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_traced_through_chains_and_swaps() {
        let mut renames = Renames::default();
        for statement in [&[("secret", "x")][..], &[("x", "Name"), ("name", "x")]] {
            renames.push(&Vec::from_iter(statement.iter().map(|&(a, b)| (a.into(), b.into()))));
        }
        let origins = ["name", "x", "secret", "other"].map(|name| renames.origin(name));
        assert_eq!(
            origins.each_ref().map(Option::as_deref),
            [Some("secret"), Some("name"), None, Some("other")]
        );
    }
}

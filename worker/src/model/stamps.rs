//! Digests of what a table's rows are copied under, and what it means when they differ.

use std::collections::BTreeSet;

use penstock_crds::Reason;
use penstock_crds::state::{ColumnStamp, Stamps};

use super::{Column, Entry, MaskKey, Plan, TargetTable, digest, is_subsequence};

impl Plan {
    pub fn stamps(&self, entry: &Entry, target: Option<&TargetTable>) -> Stamps {
        let sorted = |names: &Option<Vec<String>>| names.clone().map(BTreeSet::from_iter);
        let lists = (sorted(&entry.spec.include_columns), sorted(&entry.spec.exclude_columns));
        let filter = self.filter.as_ref().map(|filter| &filter.text);
        let settings = self.settings.iter().enumerate().filter(|(_, s)| !s.name.is_empty());
        let settings = BTreeSet::from_iter(settings.map(|(at, setting)| {
            (&setting.name, self.chosen_type(at), self.sets_null(at), setting.mask)
        }));
        let parts = Vec::from_iter(self.source.parts.iter().map(|part| (part.id, &part.link)));
        let columns = self.carried.iter();
        let definitions = Vec::from_iter(
            (columns.clone())
                .map(|c| (c.id, &c.name, c.value_type.id, c.value_type.modifier, &c.collation)),
        );
        // A key with a label that the plan lacks is taken for one that cannot exist.
        let key_labels = self.key().iter().flat_map(|column| column.value_type.labels());
        let fields = columns.clone().flat_map(|column| column.value_type.fields());
        let insides = Vec::from_iter(key_labels.chain(fields));
        let has_money = self.carried.iter().any(|column| column.value_type.contains("money"));
        let money_locale = self.source.money_locale.as_ref().filter(|_| has_money);
        Stamps {
            source: self.source.name.to_string(),
            entry: digest(&(filter, settings, self.mask_key.as_ref().map(MaskKey::fingerprint))),
            lists: digest(&lists),
            source_table: digest(&self.source.id),
            structure: digest(&(&parts, &self.source.cascades)),
            // Only a history has to know whether one has gone.
            parts: (parts.iter().map(digest).chain(self.source.cascades.iter().map(digest)))
                .filter(|_| self.history.is_some())
                .collect(),
            schema: digest(&(self.key_width, self.width, definitions, insides)),
            columns: self.column_stamps(),
            capture: digest(&self.source.capture),
            storage: digest(&self.source.storage),
            catalog: digest(&Vec::from_iter(columns.map(|column| &column.revision))),
            labels: self.carried.iter().flat_map(|column| column.value_type.labels()).collect(),
            target_table: target.map(|target| digest(&target.id)).unwrap_or_default(),
            target_storage: digest(&target.map(|target| &target.storage)),
            target_record: digest(&target.map(|target| target.record_id)),
            target_parts: target.map(|target| target.partitions.clone()).unwrap_or_default(),
            money: money_locale.map(|locale| locale.sample.clone()).unwrap_or_default(),
        }
    }

    pub fn column_stamps(&self) -> Vec<ColumnStamp> {
        let stamp = |Column { id, name, .. }: &Column| ColumnStamp {
            id: *id,
            name: name.clone(),
            replicated: self.position(name).is_some(),
            masked: self.position(name).is_some_and(|at| self.mask(at).is_some()),
        };
        self.source.columns.iter().map(stamp).collect()
    }

    /// Why rows that were copied under `then` may be stale, and the reason to stall for if the spec
    /// says so. An edit has none, and it also answers for whatever became of the columns.
    pub fn staleness(&self, then: &Stamps, now: &Stamps) -> Option<(Option<Reason>, String)> {
        let changed = |detail: &str| Some((Some(Reason::SchemaChanged), detail.to_owned()));
        let columns =
            || self.column_changes().unwrap_or("its key or the columns in use changed".into());
        if then.source != now.source {
            Some((None, format!("its target table was fed from {}", then.source)))
        } else if then.entry != now.entry {
            Some((None, "its filter, its column settings or the mask key were edited".into()))
        } else if then.source_table != now.source_table {
            changed("it was made again, or another table took its name")
        } else if then.structure != now.structure {
            changed("its partitions or cascading foreign keys changed")
        } else if then.schema != now.schema {
            Some(((then.lists == now.lists).then_some(Reason::SchemaChanged), columns()))
        } else if then.storage != now.storage && then.catalog != now.catalog {
            changed("it was rewritten, and a column in use was altered, so values may have changed")
        } else if !is_subsequence(&then.labels, &now.labels) {
            changed("a label of an enum was renamed")
        } else if then.money != now.money {
            Some((None, "its money values were read under another lc_monetary".into()))
        } else if then.capture != now.capture && self.source.withdrawn {
            changed("it was not published while it lacked a usable replica identity")
        } else if then.capture != now.capture {
            let detail = "it left the publication, or the publication was altered";
            Some((Some(Reason::PublicationChanged), detail.into()))
        } else {
            None
        }
    }
}

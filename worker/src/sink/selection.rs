//! Which tables and changes a Sink's spec wants delivered.

use std::cell::RefCell;

use foldhash::HashMap;
use penstock_crds::{Problem, Reason, SinkSpec};

use super::id;
use crate::model::{Name, Pattern, Result};

pub struct Selection {
    /// Each pattern, with its text. There are none if every table is wanted.
    patterns: Vec<(String, Pattern)>,
    skipped: Vec<String>,
    answers: RefCell<HashMap<String, bool>>,
}

impl Selection {
    pub fn new(spec: &SinkSpec) -> Result<Self> {
        let pattern = |text: &String| Ok((text.clone(), Pattern::in_any_schema(text)?));
        Ok(Self {
            patterns: spec.tables.iter().flatten().map(pattern).collect::<Result<_>>()?,
            skipped: spec.skip.clone().unwrap_or_default(),
            answers: RefCell::default(),
        })
    }

    pub fn has(&self, table: &str) -> bool {
        if let Some(&answer) = self.answers.borrow().get(table) {
            return answer;
        }
        let answer = self.patterns.is_empty()
            || self.patterns.iter().any(|(_, pattern)| matches(pattern, table));
        self.answers.borrow_mut().insert(table.into(), answer);
        answer
    }

    /// It logs the change that it skips.
    pub fn skips(&self, id: &str) -> bool {
        let is_skipped = self.skipped.iter().any(|skipped| id::is_same_change(skipped.trim(), id));
        if is_skipped {
            tracing::warn!("skipping change {id}, as spec.skip says");
        }
        is_skipped
    }

    /// Warns of each entry that matches none of the log's `tables`.
    pub fn warnings(&self, tables: &[String]) -> Vec<Problem> {
        let unmatched = self
            .patterns
            .iter()
            .filter(|(_, pattern)| !tables.iter().any(|table| matches(pattern, table)));
        let warning = |(text, _): &(String, _)| {
            Reason::NotLogged
                .at(format!("entry {text} of spec.tables"), "it matches no table in the log")
                .fix(format!(
                    "Use one of the log's tables, such as: {}.",
                    tables[..tables.len().min(10)].join(", ")
                ))
        };
        unmatched.map(warning).collect()
    }
}

fn matches(pattern: &Pattern, table: &str) -> bool {
    Name::parse(table, "").is_ok_and(|table| pattern.matches(&table))
}

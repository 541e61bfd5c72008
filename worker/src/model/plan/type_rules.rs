//! Applies `spec.typeRules` to a plan's columns.

use penstock_crds::TypeRule;

use super::table_plan::Plan;
use crate::model::catalog::ValueType;

impl Plan {
    /// A column's own type wins, and a mask decides its column's type.
    pub fn apply_type_rules(&mut self, rules: &[TypeRule]) {
        if self.is_history() {
            return;
        }
        for (column, setting) in self.carried.iter().zip(&mut self.settings) {
            if setting.target_type.is_none() && setting.mask.is_none() {
                let rule = rules.iter().find(|rule| column.value_type.is_named(&rule.source));
                setting.target_type = rule.map(|rule| rule.target.clone());
            }
        }
    }
}

impl ValueType {
    /// Whether `text` is this type, with its size or with none. PostgreSQL's short names count too.
    pub fn is_named(&self, text: &str) -> bool {
        let wanted = normalized(text);
        let (words, size) = split_size(&self.declaration);
        let mut spellings = vec![self.declaration.clone(), words];
        if !self.name.schema.is_empty() {
            spellings.extend([self.name.name.clone(), format!("{}{size}", self.name.name)]);
        }
        spellings.iter().any(|spelling| normalized(spelling) == wanted)
    }
}

fn normalized(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_lowercase()
}

/// Separates a declaration's words from the part that is in brackets.
fn split_size(declaration: &str) -> (String, &str) {
    match (declaration.find('('), declaration.rfind(')')) {
        (Some(start), Some(end)) if start < end => {
            let words = format!("{}{}", &declaration[..start], &declaration[end + 1..]);
            (words, &declaration[start..=end])
        }
        _ => (declaration.into(), ""),
    }
}

#[cfg(test)]
mod tests {
    use crate::model::fixtures::text_type;
    use crate::model::{Name, ValueType};

    #[test]
    fn a_rule_matches_its_own_size_or_else_every_size() {
        for (schema, name, declaration, matching, other) in [
            ("", "TINYINT", "tinyint(1)", ["TINYINT (1)", "tinyint"], "tinyint(4)"),
            ("", "", "bigint(20) unsigned", ["bigint unsigned", "bigint(20) unsigned"], "bigint"),
            (
                "pg_catalog",
                "varchar",
                "character varying(9)",
                ["varchar(9)", "varchar"],
                "varchar(8)",
            ),
            (
                "pg_catalog",
                "timestamptz",
                "timestamp(3) with time zone",
                ["timestamptz", "timestamp with time zone"],
                "timestamp",
            ),
        ] {
            let (name, declaration) = (Name::new(schema, name), declaration.into());
            let value_type = ValueType { name, declaration, ..text_type(0) };
            assert!(matching.iter().all(|text| value_type.is_named(text)), "{value_type:?}");
            assert!(!value_type.is_named(other), "{value_type:?}");
        }
    }
}

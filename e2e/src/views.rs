//! Views for a spec, with PostgreSQL's own result of each query as the oracle.

use serde_json::json;

use crate::store::Store;

#[derive(Clone)]
pub struct View {
    pub name: String,
    pub query: String,
}

impl View {
    pub fn new(name: &str, query: &str) -> Self {
        Self { name: name.into(), query: query.into() }
    }

    /// The spec's `views` entry, with every view in this `refresh` mode.
    pub fn spec(views: &[Self], refresh: &str) -> String {
        let entry =
            |view: &Self| json!({"name": view.name, "query": view.query, "refresh": refresh});
        format!("views: {}", json!(Vec::from_iter(views.iter().map(entry))))
    }

    /// Compares the view's table with its query as text, in one snapshot.
    pub fn difference(&self, target: &dyn Store) -> Result<(), String> {
        let Self { name, query } = self;
        let differing = target.try_rows(&format!(
            "SELECT line, sum(copies) FROM (
                 SELECT wanted::text, -1 FROM ({query}\n) AS wanted UNION ALL SELECT found::text, 1 FROM {name} AS found
             ) AS lines (line, copies) GROUP BY 1 HAVING sum(copies) <> 0 ORDER BY 1 LIMIT 10"
        ))?;
        if differing.is_empty() {
            Ok(())
        } else {
            Err(format!("{name}: {query}\nsurplus copies: {differing:#?}"))
        }
    }

    #[track_caller]
    pub fn assert_current(&self, target: &dyn Store) {
        if let Err(difference) = self.difference(target) {
            panic!("{difference}");
        }
    }
}

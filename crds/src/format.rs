//! The format of every stored document: a JSON object with a `version` field, which is read first.
//!
//! To add a field that an older release can safely drop, give the field `#[serde(default)]`. For
//! any other change, raise the document's version and add a migration.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Why a stored document could not be read.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error(
        "the data has format version {found}, but this release of Penstock reads version {supported}"
    )]
    Version { found: u32, supported: u32 },
    // The parser's own message is left out, because it could quote a row's key.
    #[error("the data is not valid at line {line}, column {column}")]
    Malformed { line: usize, column: usize },
}

impl From<serde_json::Error> for FormatError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed { line: error.line(), column: error.column() }
    }
}

/// A value that is stored as versioned JSON.
pub trait Document: Serialize + DeserializeOwned {
    /// The version that this release writes.
    const VERSION: u32;

    /// Each function upgrades a document by one version. The first upgrades version 1 to version 2.
    const MIGRATIONS: &[fn(&mut Value)] = &[];

    fn encode(&self) -> String {
        #[derive(Serialize)]
        struct Envelope<'a, T> {
            version: u32,
            #[serde(flatten)]
            body: &'a T,
        }
        serde_json::to_string(&Envelope { version: Self::VERSION, body: self })
            .expect("documents are plain structs")
    }

    fn decode(text: &str) -> Result<Self, FormatError> {
        #[derive(Deserialize)]
        struct Envelope {
            version: u32,
        }
        let found = serde_json::from_str::<Envelope>(text)?.version;
        if found == Self::VERSION {
            return Ok(serde_json::from_str(text)?);
        }
        if !(1..=Self::MIGRATIONS.len()).contains(&(found as usize)) {
            return Err(FormatError::Version { found, supported: Self::VERSION });
        }
        let mut document: Value = serde_json::from_str(text)?;
        for migrate in &Self::MIGRATIONS[found as usize - 1..] {
            migrate(&mut document);
        }
        Ok(serde_json::from_value(document)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    struct Renamed {
        third: i32,
    }

    impl Document for Renamed {
        const VERSION: u32 = 3;
        const MIGRATIONS: &[fn(&mut Value)] = &[
            |document| document["second"] = document["first"].take(),
            |document| document["third"] = document["second"].take(),
        ];
    }

    #[test]
    fn an_older_version_passes_through_each_later_migration_and_a_newer_one_is_refused() {
        for (version, field) in [(1, "first"), (2, "second"), (3, "third")] {
            let text = format!(r#"{{"version": {version}, "{field}": 7}}"#);
            assert_eq!(Renamed::decode(&text).unwrap(), Renamed { third: 7 });
        }
        for version in [0, 4] {
            let refused = Renamed::decode(&format!(r#"{{"version": {version}, "third": 7}}"#));
            assert!(matches!(refused, Err(FormatError::Version { supported: 3, .. })));
        }
    }
}

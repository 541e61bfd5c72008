//! The envelope of every stored document: JSON with a version, which is read first.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {found}, and this release reads version {supported}")]
    Version { found: u32, supported: u32 },
    // The parser's own message could quote a key value.
    #[error("it does not decode at line {line}, column {column}")]
    Malformed { line: usize, column: usize },
}

impl From<serde_json::Error> for FormatError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed { line: error.line(), column: error.column() }
    }
}

pub trait Document: Serialize + DeserializeOwned {
    const VERSION: u32;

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
        match serde_json::from_str::<Envelope>(text)?.version {
            found if found == Self::VERSION => Ok(serde_json::from_str(text)?),
            found => Err(FormatError::Version { found, supported: Self::VERSION }),
        }
    }
}

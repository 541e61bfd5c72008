//! The resource that `penstock status` is asked for, written as kubectl takes it.

use std::str::FromStr;

use kube::Resource;

const KINDS: [&str; 4] = ["pipeline", "feed", "sink", "backfill"];

#[derive(Clone)]
pub struct Wanted {
    pub kind: Option<&'static str>,
    pub name: String,
}

impl Wanted {
    pub fn may_be<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.kind.is_none_or(|kind| K::kind(&()).eq_ignore_ascii_case(kind))
    }

    pub fn field_selector(&self) -> String {
        format!("metadata.name={}", self.name)
    }
}

impl FromStr for Wanted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((kind, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: text.into() });
        };
        let Some(kind) = KINDS.into_iter().find(|known| known.eq_ignore_ascii_case(kind)) else {
            return Err(format!(
                "the kind must be one of {}. To give a namespace, use -n.",
                KINDS.join(", ")
            ));
        };
        Ok(Self { kind: Some(kind), name: name.into() })
    }
}

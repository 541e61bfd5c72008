//! Reads what a client asks for. A client only names shapes and gives values.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::refusal::Refusal;

pub const MAX_HEAD_BYTES: usize = 16 << 10;
pub const MAX_BODY_BYTES: usize = 16 << 10;
const MAX_SHAPES: usize = 32;
const MAX_VALUE_BYTES: usize = 1024;

/// A shape, by name, and the text of each value that was given for it.
#[derive(Debug, PartialEq)]
pub struct Wanted {
    pub shape: String,
    pub parameters: Vec<(String, String)>,
}

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let mut pairs = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            // Two readers of such a request, such as a proxy and the Feed, might take different values.
            if pairs.insert(name.into_owned(), value.into_owned()).is_some() {
                return Err(Refusal::bad_request("The query has two values for one name."));
            }
        }
        Ok(Self(pairs.into_iter().collect()))
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        let index = self.0.iter().position(|(own, _)| own == name)?;
        Some(self.0.swap_remove(index).1)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// Takes what is left as the parameters of one shape.
    pub fn into_wanted(self, shape: String) -> Wanted {
        Wanted { shape, parameters: self.0 }
    }
}

/// Reads the body of `POST /v1/stream`.
pub fn parse_body(body: &[u8]) -> Result<Vec<Wanted>, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        shapes: Vec<Entry>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Entry {
        name: String,
        #[serde(default)]
        parameters: BTreeMap<String, Value>,
    }
    let Body { shapes } = serde_json::from_slice(body)
        .map_err(|_| Refusal::bad_request(r#"The body must be JSON of this form: {"shapes": [{"name": "NAME", "parameters": {"COLUMN": 7}}]}"#))?;
    if !(1..=MAX_SHAPES).contains(&shapes.len()) {
        return Err(Refusal::bad_request(format!("Ask for between 1 and {MAX_SHAPES} shapes.")));
    }
    let parameter = |(name, value): (String, Value)| match text_of(&value) {
        Some(text) => Ok((name, text.into_owned())),
        None => {
            Err(Refusal::bad_request("A parameter must be a string, a whole number or a boolean."))
        }
    };
    let wanted = |Entry { name, parameters }| {
        Ok(Wanted {
            shape: name,
            parameters: parameters.into_iter().map(parameter).collect::<Result<_, _>>()?,
        })
    };
    shapes.into_iter().map(wanted).collect()
}

/// The text of a parameter or a claim, if it is one value that is known exactly.
pub fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string().into()),
        Value::Bool(flag) => Some(flag.to_string().into()),
        _ => None,
    }
}

/// Whether a value may be sent to the database.
pub fn is_plausible(text: &str) -> bool {
    text.len() <= MAX_VALUE_BYTES && !text.contains('\0')
}

//! Reads the objects in a YAML file, within limits that stop a huge or deeply nested file from
//! using up memory or time.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use saphyr_parser::{Event, Parser};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::error::ManifestError;

const MAX_BYTES: usize = 4 << 20;

/// This limits the size of the manifest as JSON, with every YAML alias expanded.
const MAX_EXPANDED_BYTES: usize = 2 * MAX_BYTES;

/// serde_yaml has the same limit, but the time it needs to reach it is quadratic in the file's depth.
const MAX_DEPTH: usize = 128;

/// The Pipeline's validation rules have the same limits, but they run only when the whole manifest
/// is already in memory.
const LIST_LIMITS: [ListLimit; 2] = [
    ListLimit { key: "tables", max_items: 2500 },
    ListLimit { key: "excludeTables", max_items: 2500 },
];

#[derive(Clone, Copy)]
struct ListLimit {
    key: &'static str,
    max_items: usize,
}

/// Reads a file, or standard input if `file` is `-`.
pub fn read(file: &Path) -> io::Result<String> {
    let input: Box<dyn Read> =
        if file == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let text = io::read_to_string(input.take(MAX_BYTES as u64 + 1))?;
    if text.len() > MAX_BYTES {
        return Err(io::Error::other(format!("the file is larger than {MAX_BYTES} bytes")));
    }
    Ok(text)
}

/// Returns every object in the text, including the items of a Kubernetes `List`.
pub fn objects(text: &str) -> Result<Vec<Value>, ManifestError> {
    let text = text.trim_start_matches('\u{feff}');
    check_depth_and_list_lengths(text)?;
    check_syntax(text)?;
    check_expanded_size(text)?;
    let mut objects = Vec::new();
    for document in serde_yaml::Deserializer::from_str(text) {
        let mut yaml = serde_yaml::Value::deserialize(document).map_err(unsupported_yaml)?;
        yaml.apply_merge().map_err(unsupported_yaml)?;
        let object = serde_json::to_value(yaml).map_err(unsupported_yaml)?;
        match object["items"].as_array() {
            Some(items) => objects.extend(items.iter().cloned()),
            None => objects.push(object),
        }
    }
    Ok(objects)
}

/// A mapping or a sequence whose end the parser has not reached yet.
struct OpenCollection {
    items: usize,
    limit: Option<ListLimit>,
}

/// Stops at the first limit that the text exceeds. Syntax errors are left to [`check_syntax`].
fn check_depth_and_list_lengths(text: &str) -> Result<(), ManifestError> {
    let mut open: Vec<OpenCollection> = Vec::new();
    // This is set while the previous event was the key of a list that has a limit.
    let mut limit_of_key = None;
    for event in Parser::new_from_str(text) {
        let event = match event {
            Ok((event, _span)) => event,
            // The scanner reads ahead inside brackets, so it may reach its own limit first.
            Err(error) if error.info().contains("recursion limit") => return Err(too_deep()),
            Err(_) => return Ok(()),
        };
        if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
            open.pop();
        } else if let Some(parent) = open.last_mut() {
            parent.items += 1;
            if let Some(limit) = parent.limit
                && parent.items > limit.max_items
            {
                return Err(too_long(limit));
            }
        }
        let limit = limit_of_key.take();
        match event {
            Event::Scalar(value, ..) => {
                limit_of_key = LIST_LIMITS.into_iter().find(|limit| limit.key == value);
            }
            Event::SequenceStart(..) => open.push(OpenCollection { items: 0, limit }),
            Event::MappingStart(..) => open.push(OpenCollection { items: 0, limit: None }),
            _ => {}
        }
        if open.len() > MAX_DEPTH {
            return Err(too_deep());
        }
    }
    Ok(())
}

/// [`check_expanded_size`] would also find a syntax error, but would repeat the error's location
/// once for each enclosing level.
fn check_syntax(text: &str) -> Result<(), ManifestError> {
    for document in serde_yaml::Deserializer::from_str(text) {
        IgnoredAny::deserialize(document).map_err(|error| {
            ManifestError::new(
                error,
                "Correct the YAML syntax there. Check the indentation, quotes and brackets.",
            )
        })?;
    }
    Ok(())
}

/// Takes this many more bytes, and keeps none of them.
struct Room(usize);

impl Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(self.0);
        self.0 -= taken;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Expands the aliases until there is no more room.
fn check_expanded_size(text: &str) -> Result<(), ManifestError> {
    let mut room = Room(MAX_EXPANDED_BYTES);
    for document in serde_yaml::Deserializer::from_str(text) {
        let mut serializer = serde_json::Serializer::new(&mut room);
        if let Err(error) = serde_transcode::transcode(document, &mut serializer) {
            return Err(if room.0 == 0 { too_large() } else { unsupported_yaml(error) });
        }
    }
    Ok(())
}

fn too_deep() -> ManifestError {
    ManifestError::new(
        format!("the YAML nests deeper than {MAX_DEPTH} levels"),
        "Check that this is the right file, and that its brackets are closed.",
    )
}

fn too_long(limit: ListLimit) -> ManifestError {
    ManifestError::new(
        format!("{} lists more than {} tables", limit.key, limit.max_items),
        "Match many tables with one wildcard, such as app.*, or split them among several Pipelines.",
    )
}

fn too_large() -> ManifestError {
    ManifestError::new(
        format!("the manifest's YAML aliases make it larger than {MAX_EXPANDED_BYTES} bytes"),
        "Use fewer aliases, or aliases of smaller values.",
    )
}

fn unsupported_yaml(error: impl Display) -> ManifestError {
    ManifestError::new(
        error,
        "Use plain YAML: write each key once and as text, merge (<<) only mappings, and avoid custom tags and deeply nested aliases.",
    )
}

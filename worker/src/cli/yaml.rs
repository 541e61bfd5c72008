//! From a file to the objects in it, within limits of size and nesting.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

const MAX_BYTES: usize = 4 << 20;
/// As JSON, with every alias written out.
const MAX_EXPANDED_BYTES: usize = 2 * MAX_BYTES;
/// The parser has the same limit, but gets there in time that grows with the square of the depth.
const MAX_DEPTH: usize = 128;

pub fn read(file: &Path) -> io::Result<String> {
    let input: Box<dyn Read> =
        if file == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    match io::read_to_string(input.take(MAX_BYTES as u64 + 1))? {
        text if text.len() > MAX_BYTES => {
            Err(io::Error::other(format!("it is larger than {MAX_BYTES} bytes")))
        }
        text => Ok(text),
    }
}

/// Every object in the text, with those inside a `List`.
pub fn objects(text: &str) -> Result<Vec<Value>, String> {
    let text = text.trim_start_matches('\u{feff}');
    check_depth(text).and_then(|()| check_expansion(text))?;
    let mut objects = Vec::new();
    for document in serde_yaml::Deserializer::from_str(text) {
        let mut yaml =
            serde_yaml::Value::deserialize(document).map_err(|error| error.to_string())?;
        yaml.apply_merge().map_err(|error| error.to_string())?;
        let object = serde_json::to_value(yaml).map_err(|error| error.to_string())?;
        match object["items"].as_array() {
            Some(items) => objects.extend(items.iter().cloned()),
            None => objects.push(object),
        }
    }
    Ok(objects)
}

fn check_depth(text: &str) -> Result<(), String> {
    let deeper = |depth: usize, byte| match byte {
        b'[' | b'{' => (depth < MAX_DEPTH).then_some(depth + 1),
        b']' | b'}' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    text.bytes()
        .try_fold(0, deeper)
        .map(drop)
        .ok_or(format!("it nests deeper than {MAX_DEPTH} levels"))
}

fn check_expansion(text: &str) -> Result<(), String> {
    let mut room = &mut vec![0; MAX_EXPANDED_BYTES][..];
    let written = serde_yaml::Deserializer::from_str(text).try_for_each(|document| {
        serde_transcode::transcode(document, &mut serde_json::Serializer::new(&mut room))
    });
    written.map_err(|error| match room.is_empty() {
        true => format!("its aliases make it larger than {MAX_EXPANDED_BYTES} bytes"),
        false => error.to_string(),
    })
}

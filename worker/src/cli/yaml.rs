//! From a file to the objects in it, within limits of size and nesting.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use saphyr_parser::{Event, Parser};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

const MAX_BYTES: usize = 4 << 20;
/// As JSON, with every alias written out.
const MAX_EXPANDED_BYTES: usize = 2 * MAX_BYTES;
/// serde_yaml has the same limit, but gets there in time that grows with the square of the depth.
const MAX_DEPTH: usize = 128;
/// The Pipeline's rules have the same limits, but apply them only once all of it is in memory.
const MAX_ITEMS: [(&str, usize); 2] = [("tables", 2500), ("excludeTables", 2500)];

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
    check_shape(text)?;
    check_syntax(text)?;
    check_expansion(text)?;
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

/// An open mapping or sequence.
struct Level {
    items: usize,
    /// The key and the limit of a list that has one.
    limit: Option<(&'static str, usize)>,
}

/// Stops at the first limit that is passed. Any error of syntax is left to serde_yaml.
fn check_shape(text: &str) -> Result<(), String> {
    let too_deep = || format!("it nests deeper than {MAX_DEPTH} levels");
    let (mut levels, mut next_limit) = (Vec::<Level>::new(), None);
    for event in Parser::new_from_str(text) {
        let event = match event {
            Ok((event, _)) => event,
            // The scanner reads ahead in brackets, and so may meet its own limit first.
            Err(error) if error.info().contains("recursion limit") => return Err(too_deep()),
            Err(_) => return Ok(()),
        };
        if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
            levels.pop();
        } else if let Some(level) = levels.last_mut() {
            level.items += 1;
            if let Some((key, max)) = level.limit.filter(|(_, max)| level.items > *max) {
                return Err(format!("{key} is too long: list between 1 and {max} tables"));
            }
        }
        let limit = next_limit.take();
        match event {
            Event::Scalar(value, ..) => {
                next_limit = MAX_ITEMS.into_iter().find(|(key, _)| *key == value)
            }
            Event::SequenceStart(..) => levels.push(Level { items: 0, limit }),
            Event::MappingStart(..) => levels.push(Level { items: 0, limit: None }),
            _ => {}
        }
        if levels.len() > MAX_DEPTH {
            return Err(too_deep());
        }
    }
    Ok(())
}

/// The next check would repeat an error's place for each level above it.
fn check_syntax(text: &str) -> Result<(), String> {
    serde_yaml::Deserializer::from_str(text)
        .try_for_each(|document| IgnoredAny::deserialize(document).map(drop))
        .map_err(|error| error.to_string())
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

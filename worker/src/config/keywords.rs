//! Parses PostgreSQL's other form of a connection string, such as `host=db user=app dbname='my shop'`.

/// Whether the text has this form. A URL has no `=` before its `://`.
pub fn has_keyword_syntax(text: &str) -> bool {
    text.split("://").next().is_some_and(|start| start.contains('='))
}

/// Returns the pairs whose values are not empty. The error quotes no part of the text.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, &'static str> {
    let malformed = "the connection string is not a list of key=value pairs, with quotes around any value that has a space";
    let mut pairs = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let (key, after_key) = rest.split_once('=').ok_or(malformed)?;
        let key = key.trim_end();
        let (value, after_value) = first_value(after_key.trim_start()).ok_or(malformed)?;
        if key.contains(char::is_whitespace) || value.contains('\0') {
            return Err(malformed);
        }
        if !value.is_empty() {
            pairs.push((key.into(), value));
        }
        rest = after_value.trim_start();
    }
    Ok(pairs)
}

/// Returns the value that `text` starts with, and the text after it. A backslash escapes any character.
fn first_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let mut characters = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        match (characters.next(), quoted) {
            (Some('\\'), _) => value.push(characters.next()?),
            (Some('\''), Some(_)) | (None, None) => break,
            (None, Some(_)) => return None,
            (Some(space), None) if space.is_whitespace() => break,
            (Some(character), _) => value.push(character),
        }
    }
    Some((value, characters.as_str()))
}

//! The value that existing rows have in a column that was added with a constant default.

use crate::model::{Column, Kind};

/// Every target's decimal type stores a number of this many digits exactly.
const MAX_DIGITS: usize = 30;

/// Whether any target reads this text, as a column's default, as the value that it is on the source.
pub fn is_portable(column: &Column, value: &str) -> bool {
    match column.kind {
        Kind::Bytes { .. } | Kind::Bits { .. } => false,
        Kind::Number => value.len() <= MAX_DIGITS,
        _ => !column.value_type.base().padded,
    }
}

/// Converts the constant in a MySQL statement to the text that the column then has. Returns
/// `Some(None)` for NULL, and `None` unless the server's conversion is certain.
pub fn of_statement(column: &Column, default: Option<&str>) -> Option<Option<String>> {
    if default.is_none() && column.nullable {
        return Some(None);
    }
    let declaration = column.value_type.declaration.as_str();
    let type_name = declaration.split(['(', ' ']).next()?;
    let text = match (column.kind, default) {
        (Kind::Integer { .. }, _) if type_name != "year" => {
            default.unwrap_or("0").parse::<i128>().ok()?.to_string()
        }
        (Kind::Decimal { scale, .. }, _) => decimal(default.unwrap_or("0"), scale as usize)?,
        (Kind::Text { .. }, None) if type_name.ends_with("char") || type_name.ends_with("text") => {
            String::new()
        }
        (Kind::Text { .. }, Some(text)) if type_name.ends_with("char") && is_plain(text) => {
            text.into()
        }
        // A number picks an enum's label by its place.
        (Kind::Text { .. }, Some(label))
            if type_name == "enum"
                && label.starts_with(char::is_alphabetic)
                && declaration.contains(&format!("'{label}'")) =>
        {
            label.into()
        }
        _ => return None,
    };
    Some(Some(text))
}

/// The constant may have been a number, which the server would print without leading zeros.
fn is_plain(text: &str) -> bool {
    !text.ends_with(' ') && (text == "0" || !text.trim_start_matches('-').starts_with('0'))
}

fn decimal(number: &str, scale: usize) -> Option<String> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    whole.parse::<i128>().ok()?;
    if fraction.len() > scale || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(if scale == 0 { whole.into() } else { format!("{whole}.{fraction:0<scale$}") })
}

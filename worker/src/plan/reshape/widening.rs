//! The changes of type after which every value reads as it did, in PostgreSQL's and MySQL's notation.

/// Each list goes from the narrowest type to the widest.
const LADDERS: [&[&str]; 4] = [
    &["tinyint", "smallint", "mediumint", "int", "bigint"],
    &["tinytext", "text", "mediumtext", "longtext"],
    &["tinyblob", "blob", "mediumblob", "longblob"],
    &["character varying", "text"],
];

pub fn widens(old: &str, new: &str) -> bool {
    // MySQL stores a label as its number, so labels may only be added at the end.
    if old.starts_with("enum(") || old.starts_with("set(") {
        let added = old.strip_suffix(')').and_then(|labels| new.strip_prefix(labels));
        return added.is_some_and(|added| added.starts_with(','));
    }
    let (Some(old), Some(new)) = (Declared::parse(old), Declared::parse(new)) else { return false };
    if old.attributes != new.attributes {
        return false;
    }
    if old.name != new.name {
        return LADDERS.iter().any(|ladder| {
            let rung = |name| ladder.iter().position(|rung| *rung == name);
            rung(old.name).zip(rung(new.name)).is_some_and(|(old, new)| old < new)
        });
    }
    match (old.name, &old.sizes[..], &new.sizes[..]) {
        ("character varying" | "varchar" | "varbinary", [old], [new]) => old <= new,
        ("character varying" | "numeric", _, []) => true,
        ("numeric" | "decimal", [old, old_scale], [new, new_scale]) => {
            old <= new && old_scale == new_scale
        }
        _ => false,
    }
}

struct Declared<'a> {
    name: &'a str,
    sizes: Vec<u32>,
    /// Whatever follows the name and its sizes, such as `unsigned` or `[]`.
    attributes: &'a str,
}

impl<'a> Declared<'a> {
    fn parse(declaration: &'a str) -> Option<Self> {
        let Some((name, rest)) = declaration.split_once('(') else {
            let name = declaration.strip_suffix(" unsigned").unwrap_or(declaration);
            return Some(Self { name, sizes: Vec::new(), attributes: &declaration[name.len()..] });
        };
        let (sizes, attributes) = rest.split_once(')')?;
        let sizes = sizes.split(',').map(|size| size.parse().ok()).collect::<Option<_>>()?;
        Some(Self { name, sizes, attributes })
    }
}

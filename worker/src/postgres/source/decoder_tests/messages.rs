//! Builds replication messages byte by byte, as PostgreSQL's manual describes them.

/// The ids of two types.
pub const TEXT: u32 = 25;
pub const INTEGER: u32 = 23;

/// These stand for NULL and for an unchanged TOAST value, in messages and in expected changes.
pub const NULL: &str = "NULL";
pub const LEFT_OUT: &str = "?";

pub const NO_OLD_ROW: Vec<u8> = Vec::new();

pub fn wal_data(tag: u8, fields: &[&[u8]]) -> Vec<u8> {
    let two_lsns_and_a_time = [0; 24];
    [&b"w"[..], &two_lsns_and_a_time, &[tag], &fields.concat()].concat()
}

pub fn keepalive(sent: u64) -> Vec<u8> {
    [&b"k"[..], &sent.to_be_bytes(), &[0; 9]].concat()
}

/// Every transaction commits one second into the year 2000.
pub fn begin(commit: u64, id: u32) -> Vec<u8> {
    wal_data(b'B', &[&commit.to_be_bytes(), &1_000_000i64.to_be_bytes(), &id.to_be_bytes()])
}

pub fn commit(end: u64) -> Vec<u8> {
    wal_data(b'C', &[&[0; 9], &end.to_be_bytes(), &[0; 8]])
}

pub fn relation(id: u32, columns: &[&str]) -> Vec<u8> {
    typed_relation(id, &Vec::from_iter(columns.iter().map(|&name| (name, TEXT))))
}

pub fn typed_relation(id: u32, columns: &[(&str, u32)]) -> Vec<u8> {
    let mut list = (columns.len() as u16).to_be_bytes().to_vec();
    for (name, type_id) in columns {
        list.extend(format!("\0{name}\0").bytes());
        list.extend(type_id.to_be_bytes());
        list.extend((-1i32).to_be_bytes());
    }
    wal_data(b'R', &[&id.to_be_bytes(), b"public\0orders\0d", &list])
}

fn tuple(tag: u8, values: &[&str]) -> Vec<u8> {
    let mut bytes = vec![tag];
    bytes.extend((values.len() as u16).to_be_bytes());
    for &value in values {
        match value {
            NULL => bytes.push(b'n'),
            LEFT_OUT => bytes.push(b'u'),
            _ => {
                bytes.push(b't');
                bytes.extend((value.len() as u32).to_be_bytes());
                bytes.extend(value.bytes());
            }
        }
    }
    bytes
}

pub fn old_key(values: &[&str]) -> Vec<u8> {
    tuple(b'K', values)
}

pub fn old_row(values: &[&str]) -> Vec<u8> {
    tuple(b'O', values)
}

pub fn insert(id: u32, new: &[&str]) -> Vec<u8> {
    wal_data(b'I', &[&id.to_be_bytes(), &tuple(b'N', new)])
}

pub fn update(id: u32, old: Vec<u8>, new: &[&str]) -> Vec<u8> {
    wal_data(b'U', &[&id.to_be_bytes(), &old, &tuple(b'N', new)])
}

pub fn delete(id: u32, old: Vec<u8>) -> Vec<u8> {
    wal_data(b'D', &[&id.to_be_bytes(), &old])
}

pub fn truncate(ids: &[u32]) -> Vec<u8> {
    let list = Vec::from_iter(ids.iter().flat_map(|id| id.to_be_bytes()));
    wal_data(b'T', &[&(ids.len() as u32).to_be_bytes(), &[0], &list])
}

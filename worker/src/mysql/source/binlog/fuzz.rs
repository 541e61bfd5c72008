//! Checks that damaged table maps, rows, JSON documents and statements never cause a panic.

use super::bytes::sized;
use super::charset::Charset;
use super::event::{self, Query};
use super::images::{Logged, for_each_row};
use super::json::Dialect;
use super::statement::Statement;
use super::value::Format;
use super::{json, table_map};
use crate::model::Name;
use crate::mysql::types::Type;

/// `{"a": [1, "b", 2.5]}`
const DOCUMENT: &[u8] = b"\0\x01\0\x23\0\x0b\0\x01\0\x02\x0c\0a\x03\0\x17\0\x05\x01\0\x0c\x0d\0\x0b\x0f\0\x01b\0\0\0\0\0\0\x04\x40";

/// Each entry has a column's declaration, its type code and metadata in a table map, and a value.
const COLUMNS: [(&str, u8, &[u8], &[u8]); 17] = [
    ("mediumint", 9, b"", b"\xfb\xff\xff"),
    ("bigint unsigned", 8, b"", b"12345678"),
    ("decimal(10,2)", 246, b"\x0a\x02", b"\x80\0\0\x01\x05"),
    ("double", 5, b"\x08", b"12345678"),
    ("float", 4, b"\x04", b"1234"),
    ("bit(12)", 16, b"\x04\x01", b"\x01\x02"),
    ("year", 13, b"", b"\x7c"),
    ("date", 10, b"", b"\x5d\xd0\x0f"),
    ("time(2)", 19, b"\x02", b"\x7f\xff\xfe\xce"),
    ("datetime(6)", 18, b"\x06", b"\x99\xb2\xba\x10\x83\0\0\x01"),
    ("timestamp(3)", 17, b"\x03", b"\x65\0\0\0\0\x0a"),
    ("enum('a','b')", 254, b"\xf7\x01", b"\x02"),
    ("set('a','b')", 254, b"\xf8\x01", b"\x03"),
    ("varchar(9)", 15, b"\x24\0", b"\x04\xd8\x3d\xde\0"),
    ("binary(4)", 254, b"\xfe\x04", b"\x01a"),
    ("inet6", 254, b"\xfe\x10", b"\x02\x20\x01"),
    ("json", 245, b"\x01", b"\x03\x05\x01\0"),
];

/// Each sample has an event type, a table map of one column with its length in front, and the event.
#[test]
fn fuzzed_rows() {
    let sample = |(_, code, metadata, value): (_, u8, &[u8], &[u8])| {
        let map = [&[1, code, metadata.len() as u8], metadata, b"\0\x04\x02\x01c"].concat();
        [
            &[31, map.len() as u8],
            &map[..],
            b"\x01\0\0\0\0\0\0\0\x02\0\x01\x01\x01\0",
            value,
            b"\0",
            value,
        ]
        .concat()
    };
    let formats = COLUMNS.map(|(declaration, ..)| {
        let charset = declaration
            .starts_with("varchar")
            .then(|| Charset::Wide { width: 2, big_endian: true, pairs: true }.into());
        Format {
            declared: Type::parse(declaration).unwrap(),
            charset,
            json_dialect: Dialect::Mysql8,
            is_filter_input: true,
        }
    });
    let decode = |input: &[u8]| {
        let (&code, mut rest) = input.split_first()?;
        let layout = table_map::columns(sized(&mut rest, 1)?)?.layout;
        let event = event::rows(code, rest).filter(|event| event.width == layout.len())?;
        for_each_row(&layout, &event, &event.images()?, |first, second| {
            for (logged, stored) in first.iter().zip(&layout).chain(second.iter().zip(&layout)) {
                let Logged::Value(bytes) = logged else { continue };
                let mut fitting = formats.iter().filter(|format| {
                    stored.matches(&format.declared) || stored.widens_to(&format.declared)
                });
                fitting.try_for_each(|format| {
                    format.write_text(*stored, bytes, &mut Vec::new()).map(drop)
                })?;
            }
            Some(())
        })
    };
    crate::fuzz::run(&COLUMNS.map(sample), |input| decode(input).is_some());
}

#[test]
fn fuzzed_documents() {
    let samples = [
        DOCUMENT,
        b"\x0f\xf6\x07\x0a\x02\x80\0\0\x01\x05",
        b"\x0f\x0c\x08\0\0\0\x83\x10\xba\xb2\x19",
    ];
    crate::fuzz::run(&samples, |input| {
        json::print(input, Dialect::Mysql8, &mut Vec::new()).is_some()
    });
}

#[test]
fn values_that_share_their_bytes_do_not_multiply_a_document() {
    let (count, text) = (2000u16, [&b"\xff\x7f"[..], &[b'x'; 16383]].concat());
    let entry = [&[12], &(4 + 3 * count).to_le_bytes()[..]].concat();
    let document =
        [&[2], &count.to_le_bytes()[..], &[0, 0], &entry.repeat(count.into()), &text].concat();
    let mut printed = Vec::new();
    assert_eq!(json::print(&document, Dialect::Mysql8, &mut printed), None);
    assert!(printed.len() < document.len() * 200);
}

#[test]
fn fuzzed_statements() {
    let samples = [
        "ALTER TABLE `d`.t ADD c int DEFAULT '1', RENAME COLUMN a TO b, DROP PARTITION p",
        "/*!40000 TRUNCATE t */",
        "RENAME TABLE t TO old, new TO t",
        "UPDATE u JOIN t ON (a = b) SET c = 1",
        "XA COMMIT X'61',X'',1",
    ];
    crate::fuzz::run(&samples, |sql| {
        let query =
            Query { database: b"d", sql: sql.into(), temporary: false, syntax: Default::default() };
        let statement = Statement::new(query, &Default::default());
        statement.effect(&Name::new("d", "t"), &|_| false);
        true
    });
}

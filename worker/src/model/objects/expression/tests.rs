use super::*;
use crate::model::objects::Detail;

const TEXT: Sort = Sort::Text { compares_alike: true };

struct Plain;

impl Dialect for Plain {
    fn column(&self, name: &str) -> Option<(String, Sort)> {
        let sort = match name {
            "n" => Sort::Integer,
            "price" => Sort::Decimal,
            "flag" => Sort::Boolean,
            "code" => TEXT,
            "folded" => Sort::Text { compares_alike: false },
            _ => return None,
        };
        Some((name.into(), sort))
    }

    fn string(&self, text: &str) -> String {
        format!("<{text}>")
    }

    fn timestamp(&self, text: &str, _zoned: bool) -> String {
        format!("at({text})")
    }

    fn now(&self, digits: u32, _zoned: bool) -> String {
        format!("now({digits})")
    }

    fn random_uuid(&self) -> Option<String> {
        None
    }

    fn concat(&self, parts: Vec<String>) -> String {
        format!("join({})", parts.join(", "))
    }

    fn widen(&self, integer: String) -> String {
        format!("wide({integer})")
    }
}

fn translated(source: Flavor, text: &str, sort: Sort) -> Option<String> {
    translate(
        &SchemaObject::new("rule", Detail::Check { is_valid: true }, text),
        source,
        sort,
        &Plain,
    )
}

#[test]
fn what_means_the_same_is_carried() {
    use Flavor::{Mysql, Postgres};
    let stamp = Sort::Timestamp { digits: 3, zoned: true };
    for (source, text, sort, wanted) in [
        (Mysql, "(`n` between 1 and 5)", Sort::Boolean, "((n >= 1) AND (n <= 5))"),
        (
            Mysql,
            "(`code` in (_utf8mb4'a',_utf8mb4'it''s'))",
            Sort::Boolean,
            "(code IN (<a>, <it's>))",
        ),
        (Mysql, "(`folded` <> _utf8mb4'')", Sort::Boolean, "(folded <> <>)"),
        (Mysql, "(`flag` = 1)", Sort::Boolean, "(flag = TRUE)"),
        (Mysql, "(`n` * `n`)", Sort::Integer, "(wide(n) * n)"),
        (Mysql, "concat(`code`,'-')", TEXT, "join(code, <->)"),
        (Mysql, "CURRENT_TIMESTAMP(3)", stamp, "now(3)"),
        (Mysql, "'1.50'", Sort::Decimal, "1.50"),
        (Postgres, "(price >= (0)::numeric)", Sort::Boolean, "(price >= 0)"),
        (Postgres, "'-1'::integer", Sort::Integer, "-1"),
        (
            Postgres,
            "((code)::text = ANY ((ARRAY['a'::character varying])::text[]))",
            Sort::Boolean,
            "(code IN (<a>))",
        ),
        (Postgres, "(length(code) > 2)", Sort::Boolean, "(char_length(code) > 2)"),
    ] {
        assert_eq!(translated(source, text, sort).as_deref(), Some(wanted), "{text}");
    }
}

#[test]
fn what_may_differ_between_the_engines_is_refused() {
    use Flavor::{Mysql, Postgres};
    for (source, text) in [
        (Mysql, "`n` / 2 > 1"),
        (Mysql, "`code` like 'a%'"),
        (Mysql, "`code` < 'b'"),
        (Mysql, "`folded` = 'a'"),
        (Mysql, "length(`code`) > 2"),
        (Mysql, "`code` || `code`"),
        (Mysql, "`n` = `code`"),
        (Mysql, "`absent` > 0"),
        (Mysql, "`flag` = 2"),
        (Postgres, "concat(code, 'x') = 'x'"),
        (Postgres, "(price)::integer > 0"),
        (Postgres, "(code)::character varying(2) = 'ab'"),
        (Postgres, "n > 0); DROP TABLE t; --"),
    ] {
        assert_eq!(translated(source, text, Sort::Boolean), None, "{text}");
    }
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    let nested = format!("{}n{} > 0", "(".repeat(2000), ")".repeat(2000));
    assert_eq!(translated(Flavor::Postgres, &nested, Sort::Boolean), None);
    let too_long = format!("n{}", "+1".repeat(MAX_BYTES));
    assert_eq!(translated(Flavor::Postgres, &too_long, Sort::Integer), None);
    let longest = format!("n{}", "+1".repeat(MAX_BYTES / 2 - 1));
    assert_eq!(translated(Flavor::Postgres, &longest, Sort::Integer), None);
}

#[test]
fn fuzzed_expressions() {
    let samples = [
        "((`n` * `n` between 1 and 5) and (`code` in (_utf8mb4'a',_utf8mb4'it''s')))",
        "(char_length(concat(`code`,'-')) > 2)",
        "(((code)::text = ANY ((ARRAY['a'::character varying])::text[])) OR (price >= (0)::numeric))",
    ];
    crate::fuzz::text(&samples, |text| {
        let results =
            [Flavor::Mysql, Flavor::Postgres].map(|source| translated(source, text, Sort::Boolean));
        results.iter().any(Option::is_some)
    });
}

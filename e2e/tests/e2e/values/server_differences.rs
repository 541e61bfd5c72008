//! Values that the source and the target server read differently.

use penstock_e2e::{Engine, Link, Pair, Server, Store};

use crate::support::TABLE_T;

#[test]
fn money_keeps_its_amount_under_a_locale_without_decimals() {
    let server = Server::with_locales();
    let own = Pair::on(&server, &server, "", "tables: [{name: t, where: 'price > 100::money'}]");
    let in_yen = |name: &str| {
        own.source.admin().run(&format!("ALTER DATABASE {name} SET lc_monetary = 'ja_JP.UTF-8'"))
    };
    in_yen(&own.source.name);
    own.source.run("SET lc_monetary = 'ja_JP.UTF-8'; CREATE TABLE t (id int PRIMARY KEY, price money); INSERT INTO t VALUES (1, 500)");
    let other = Link::join(own.source.admin(), Engine::Mysql.target(), "", TABLE_T);
    own.assert_stalls(&["TargetIncompatible", "lc_monetary"]);
    in_yen(&own.target.name);
    for sql in ["", "INSERT INTO t VALUES (2, 1234), (3, 5)"] {
        own.source.run(sql);
        own.sync();
        other.sync();
    }
    assert_eq!(other.target.value("SELECT price FROM t ORDER BY id"), "￥500 ￥1,234 ￥5");
    assert_eq!(own.target.admin().value("SELECT price::numeric FROM t ORDER BY id"), "500 1234");
}

#[test]
fn an_infinite_interval_does_not_fit_an_older_server() {
    let old = Server::of_version(15, "");
    let schema =
        "CREATE TABLE t (id int PRIMARY KEY, span interval); INSERT INTO t VALUES (1, '1 day')";
    let pair = Pair::on(Server::shared_source(), &old, schema, TABLE_T);
    pair.sync();
    pair.source.run("INSERT INTO t VALUES (2, 'infinity'), (3, '-infinity')");
    pair.assert_stalls(&["ValueDoesNotFit", "column span", "infinite"]);
    pair.set_spec("tables: [{name: t, columns: [{name: span, onInvalid: SetNull}]}]");
    pair.sync();
    assert_eq!(pair.target.value("SELECT span FROM t ORDER BY id"), "1 day NULL NULL");

    pair.set_spec(TABLE_T);
    pair.target.run("UPDATE t SET span = '178956970 years' WHERE id = 2");
    pair.penstock("verify").finish().expect(1, &["2 different"]);
}

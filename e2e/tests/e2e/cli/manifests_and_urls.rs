//! Manifests and URLs as other tools print them, and input that exceeds a limit.

use std::fs;
use std::process::Command;

use penstock_e2e::{Database, Engine, Link, Pair, Store, Worker, await_that, program};

use crate::support::{ClusterPipeline, TABLE_T};

const SCHEMA: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

#[test]
fn what_kubectl_prints_is_a_manifest() {
    let pipeline = ClusterPipeline::new("printed");
    pipeline
        .cluster
        .apply(
            "printed",
            &pipeline
                .pair
                .manifest()
                .replace("spec: {", &format!("spec: {{ suspend: true, {TABLE_T},")),
        )
        .unwrap();
    await_that("a status", || {
        pipeline.cluster.get("printed", "pipeline/test")["status"]["conditions"].is_array()
    });
    for format in ["yaml", "json", "yaml --show-managed-fields"] {
        let printed = pipeline.kubectl(&format!("get secret/db pipeline/test -o {format}"));
        fs::write(pipeline.pair.path("pipeline.yaml"), printed).unwrap();
        pipeline.pair.penstock("check").finish().expect(0, &["to a new table"]);
    }
}

#[test]
fn urls_work_as_consoles_print_them() {
    let pair = Link::join(Engine::Postgres.source(), Engine::Mysql.target(), SCHEMA, TABLE_T);
    let (source, target) = (pair.source.url_with_password(), pair.target.url_with_password());
    let (address, user) =
        (pair.source.url(), pair.source.value("SELECT current_database() || '_penstock'"));
    let password = source.split([':', '@']).nth(2).unwrap();
    let bare = address.replace(&format!("{user}@"), "").replace("postgres:", "postgresql:");
    for urls in [
        [
            format!("{source}?sslmode=prefer&channel_binding=prefer&options=-c%20work_mem%3D8MB\n"),
            format!("{target}?ssl-mode=REQUIRED\r\n"),
        ],
        [
            format!("jdbc:{bare}?user={user}&password={password}"),
            format!("jdbc:{target}?sslMode=REQUIRED"),
        ],
        [
            source.replace("%40", "@").replace("%23", "#").replace("%3A", ":"),
            format!("{target}?reconnect=true&charset=utf8mb4"),
        ],
    ] {
        let secret = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"a": urls[0], "b": urls[1]}});
        let ends = "source: {urlSecretRef: {name: db, key: a}}, target: {urlSecretRef: {name: db, key: b}}";
        let pipeline = format!(
            "{{apiVersion: penstock.dev/v1alpha1, kind: Pipeline, metadata: {{name: test}}, spec: {{{ends}, {TABLE_T}}}}}"
        );
        fs::write(pair.path("pipeline.yaml"), format!("{secret}\n---\n{pipeline}")).unwrap();
        pair.penstock("check").finish().expect(0, &["to a new table"]);
    }
    pair.edit(&target, &pair.target.url().replace('@', &format!(":{}@", Database::PASSWORD)));
    pair.penstock("check").finish().expect(1, &["InvalidUrl", "percent-encoded"]);
}

#[test]
fn brackets_in_text_and_an_at_sign_in_an_option_are_only_text() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    let (user, url) = (format!("{}@corp", pair.source.user), pair.source.url());
    let bare = url.replace(&format!("{}@", pair.source.user), "");
    let rename = format!(r#"ALTER ROLE {} RENAME TO "{user}""#, pair.source.user);
    pair.source.admin().run(&rename);
    let entries = (0..130).map(|at| {
        format!("    - name: t\n      target: t{at}\n      where: id::text LIKE '{{%'\n")
    });
    let password = "passwordSecretRef: {name: db, key: password}";
    let head = pair.manifest().split("spec:").next().unwrap().to_owned();
    let spec = format!(
        "spec:\n  source: {{url: '{bare}?user={user}', {password}}}\n  target: {{url: '{}', {password}}}\n  tables:\n",
        pair.target.url()
    );
    fs::write(pair.path("pipeline.yaml"), head + &spec + &String::from_iter(entries)).unwrap();
    pair.penstock("check").finish().expect(0, &["public.t129"]);

    let pipeline = ClusterPipeline::new("at-sign");
    let apply = |url: &str| {
        pipeline
            .cluster
            .apply("at-sign", &pipeline.manifest(TABLE_T).replace(&pipeline.pair.source.url(), url))
    };
    apply("postgres://host:5432/db?user=me@corp").unwrap();
    for url in ["postgres://me:secret@host/db", "postgres://me:1/x?y=z@host/db"] {
        assert!(apply(url).unwrap_err().contains("must not hold a password"), "{url}");
    }
}

#[test]
fn past_a_limit_the_refusal_takes_little_time_or_memory() {
    let pair = Pair::new(SCHEMA, TABLE_T);
    let with = |spec: String| pair.manifest().replace(TABLE_T, &spec);
    let filtered = |filter: String| with(format!("tables: [{{name: t, where: '{filter}'}}]"));
    let laughs = String::from_iter(
        (1..30).map(|at| format!("a{at}: &a{at} [*a{0}, *a{0}, *a{0}]\n", at - 1)),
    );
    for (manifest, said) in [
        ("# ".repeat(3 << 20), "larger than 4194304 bytes"),
        ("[".repeat(3 << 20), "nests deeper than 128"),
        ("- ".repeat(1 << 19), "nests deeper than 128"),
        (format!("a0: &a0 x\n{laughs}"), "repetition limit"),
        (
            format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(100_000)),
            "aliases make it larger",
        ),
        (with(format!("tables: [{}]", "{name: t},".repeat(2501))), "2500 tables"),
        (with(format!("tables: [{}]", "{name: t},".repeat(100_000))), "2500 tables"),
        (r#"["]","#.repeat(500_000), "nests deeper than 128"),
        (filtered("true OR ".repeat(10_000)), "longer than 65536 bytes"),
        (filtered(format!("{}true{}", "(".repeat(9000), ")".repeat(9000))), "deeper than 64"),
    ] {
        let file = pair.path("hostile.yaml");
        fs::write(&file, manifest).unwrap();
        // Of the processor's time, which a busy machine does not stretch.
        let mut capped = Command::new("prlimit");
        capped
            .args(["--data=536870912", "--cpu=20"])
            .arg(program("penstock"))
            .args(["check", "-f"])
            .arg(file);
        let status = if said.contains("65536") || said.ends_with("64") { 1 } else { 2 };
        Worker::start(&mut capped).finish().expect(status, &[said]);
    }
}

//! `penstock status`, also as a kubectl plugin, and shell completion.

use std::os::unix::fs::symlink;
use std::process::Command;

use penstock_e2e::{Store, Worker, output, program};
use serde_json::Value;

use crate::support::{CLUSTER, ClusterPipeline};

#[test]
fn status_lists_details_and_watches_also_as_a_plugin() {
    let (pipeline, _worker) = ClusterPipeline::running("shown");
    let status = |arguments: &str| {
        Worker::start(CLUSTER.command(program("penstock")).arg("status").args(arguments.split(' ')))
    };
    let everywhere = status("-A").finish().printed;
    assert!(everywhere.contains("\nshown "), "{everywhere}");
    status("-n shown").finish().expect(0, &["NAME ", "True    Running   1/1"]);
    status("-n shown absent").finish().expect(1, &["not found"]);
    let json: Value = serde_json::from_str(&status("-n shown p -o json").finish().printed).unwrap();
    assert_eq!(json["status"]["tables"][0]["phase"], "Synced");

    status("-n shown Pipeline/p").finish().expect(0, &["Synced"]);
    status("-n shown feed/p").finish().expect(1, &["not found"]);
    status("shown/p").finish().expect(2, &["To give a namespace, use -n"]);

    let folder = pipeline.pair.path("");
    symlink(program("penstock"), folder.join("kubectl-penstock")).unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let detail =
        output(CLUSTER.command("kubectl").args(["penstock", "p", "-n", "shown"]).env("PATH", path));
    assert!(detail.contains("public.t   public.t   Synced   100%"), "{detail}");

    let watcher = status("-n shown p --watch");
    watcher.await_log("Synced");
    pipeline.pair.source.run("ALTER TABLE t DROP CONSTRAINT t_pkey");
    watcher.await_log(
        "NoUsableKey: public.t: the source table has no primary key.\n  fix: Give the table a primary key",
    );
    status("-n shown").finish().expect(1, &["NoUsableKey"]);
}

#[test]
fn bash_completes_commands() {
    let script = format!(
        r#"source <({} completions bash); COMP_WORDS=(penstock ver); COMP_CWORD=1; _penstock penstock ver penstock; echo "$COMPREPLY""#,
        program("penstock").display()
    );
    assert_eq!(output(Command::new("bash").args(["-c", &script])), "verify");
}

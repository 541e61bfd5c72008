//! Carries out a page's steps in a temporary folder, as the page's reader would.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use penstock_e2e::{Cluster, Worker, await_value, checkout, free_port, program, tool};
use rustix::process::Signal;
use tempfile::TempDir;

use super::databases::{AnyServer, Databases};
use super::output;
use super::page::{Page, Step};

const MANIFEST: &str = "pipeline.yaml";

/// These commands run until they are stopped, so a reader leaves each in a terminal of its own.
const ENDLESS: [&str; 2] = ["penstock run -f pipeline.yaml", "penstock serve -f feed.yaml"];
/// A Feed's default, which may be in use.
const FEED_ADDRESS: &str = "127.0.0.1:8080";
/// With this status, `curl` says that `--max-time` has ended a stream.
const CURL_TIMED_OUT: i32 = 28;

/// What the guides call the image, and how to name the one that the test cluster has loaded.
const IMAGES: [(&str, &str); 3] = [
    ("repository=REGISTRY/penstock", "repository=localhost/penstock,image.tag=test"),
    ("newName: REGISTRY/penstock", "newName: localhost/penstock, newTag: test"),
    ("REGISTRY/penstock:0.1.0", "localhost/penstock:test"),
];

/// While refreshing, a query's output is taken as final once it has differed for this long.
const SETTLING_TIME: Duration = Duration::from_secs(15);

pub struct Reader<'a> {
    pub databases: Databases<'a>,
    cluster: Option<&'a Cluster>,
    terminals: Vec<Worker>,
    /// Each address in the guides, and the one that this test uses instead.
    addresses: Vec<(&'static str, String)>,
    folder: TempDir,
}

impl<'a> Reader<'a> {
    /// Starts with two empty databases.
    pub fn new(source: AnyServer<'a>, target: AnyServer<'a>) -> Self {
        Self {
            databases: Databases::create(source, target),
            cluster: None,
            terminals: Vec::new(),
            addresses: vec![(FEED_ADDRESS, format!("127.0.0.1:{}", free_port()))],
            folder: TempDir::new().unwrap(),
        }
    }

    /// Runs commands against this cluster, in a folder that has the repository's chart and bases.
    pub fn in_cluster(mut self, cluster: &'a Cluster) -> Self {
        for name in ["charts", "config"] {
            symlink(checkout().join(name), self.folder.path().join(name)).unwrap();
        }
        self.cluster = Some(cluster);
        self
    }

    /// Sets up the databases as Getting started does, which most guides build on.
    pub fn with_example_shop(mut self) -> Self {
        self.follow(Page::section("docs/getting-started.md", "Create the example shop"));
        self.follow(Page::section("docs/getting-started.md", "Create Penstock's users"));
        self
    }

    /// Sets up the databases that the migration guide starts from: a shop in MySQL, and the users.
    pub fn with_mysql_shop(mut self) -> Self {
        self.databases.source.run(MYSQL_SHOP);
        self.follow(Page::section("docs/guides/prepare-mysql.md", "Create the user"));
        self.follow(Page::section("docs/guides/prepare-postgres.md", "Target"));
        self
    }

    pub fn with_address(mut self, shown: &'static str, real: &str) -> Self {
        self.addresses.push((shown, real.into()));
        self
    }

    fn substitute(&self, text: &str) -> String {
        self.addresses
            .iter()
            .fold(substitute_image(text), |text, (shown, real)| text.replace(shown, real))
    }

    pub fn follow(&mut self, mut page: Page) {
        while let Some(step) = page.next_step() {
            // The harness shows this if the test fails.
            println!("Running {step}");
            match step.language.as_str() {
                "yaml" => self.write_file(&step),
                "diff" => self.edit_manifest(&step),
                "sql" => self.run_sql(&step),
                "sh" => self.run_command(&step),
                language => panic!("No test can run a block of {language:?}: {step}"),
            }
        }
    }

    /// Stops the worker that was started last.
    pub fn press_ctrl_c(&mut self) {
        let worker = self.terminals.pop().expect("the guide has started a worker");
        worker.signal(Signal::INT);
        worker.finish().expect(0, &[]);
    }

    fn write_file(&self, step: &Step) {
        let name = step.text.lines().next().and_then(|line| line.strip_prefix("# "));
        let name = name.unwrap_or_else(|| panic!("{step} does not start with a file's name"));
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = self.databases.substitute_in_manifest(&step.text);
        fs::write(path, self.substitute(&text)).unwrap();
    }

    fn edit_manifest(&self, step: &Step) {
        let without = |marker: char| {
            let lines = step.text.lines().filter(|line| !line.starts_with(marker));
            lines.fold("\n".to_owned(), |text, line| text + &line[1..] + "\n")
        };
        let before = without('+');
        let after = without('-');
        let path = self.folder.path().join(MANIFEST);
        let manifest = fs::read_to_string(&path).unwrap();
        assert_eq!(manifest.matches(&before).count(), 1, "{step} must match once in:\n{manifest}");
        fs::write(path, manifest.replace(&before, &after)).unwrap();
    }

    fn run_sql(&self, step: &Step) {
        let database = match step.text.lines().next() {
            Some("-- On the source") => &self.databases.source,
            Some("-- On the target") => &self.databases.target,
            _ => panic!("{step} does not say on which database it runs"),
        };
        database.run(&self.databases.substitute_in_sql(&step.text));
    }

    fn run_command(&mut self, step: &Step) {
        if ENDLESS.contains(&step.text.as_str()) {
            let mut command = self.shell(&format!("exec {}", step.text));
            self.terminals.push(Worker::start(&mut command));
            return;
        }
        let (exit_status, printed) = self.execute_until_settled(step);
        assert_eq!(exit_status, Some(step.exit_status), "{step} printed:\n{printed}");
        let Some(shown) = &step.shown_output else { return };
        if output::is_same(&shown.text, &printed) {
            return;
        }
        assert!(
            output::is_refreshing(),
            "{step} printed:\n{printed}\nThe page shows:\n{}\n\
             If the program is right, run this test with PENSTOCK_GENERATE=1.",
            shown.text
        );
        output::refresh(step, &printed);
    }

    /// Repeats a command that only looks, because a running worker may need a moment to catch up.
    fn execute_until_settled(&self, step: &Step) -> (Option<i32>, String) {
        let only_looks = ["-c 'SELECT", "kubectl get", "penstock status", "curl"]
            .iter()
            .any(|query| step.text.contains(query));
        let Some(shown) = step.shown_output.as_ref().filter(|_| only_looks) else {
            return self.execute(step);
        };
        let started = Instant::now();
        await_value(&format!("the output that is shown for {step}"), || {
            let (exit_status, printed) = self.execute(step);
            let has_settled = output::is_refreshing() && started.elapsed() > SETTLING_TIME;
            if output::is_same(&shown.text, &printed) || has_settled {
                Ok((exit_status, printed))
            } else {
                Err(Vec::from_iter(printed.lines().map(String::from)))
            }
        })
    }

    fn execute(&self, step: &Step) -> (Option<i32>, String) {
        let script = self.substitute(&step.text);
        let finished = Worker::start(&mut self.shell(&script)).finish();
        let printed = self
            .addresses
            .iter()
            .fold(finished.printed, |text, (shown, real)| text.replace(real, shown));
        let has_streamed = script.starts_with("curl") && finished.status == Some(CURL_TIMED_OUT);
        (
            if has_streamed { Some(0) } else { finished.status },
            self.databases.restore_names(&printed),
        )
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = match self.cluster {
            Some(cluster) => cluster.command("bash"),
            None => Command::new("bash"),
        };
        let mut path = vec![program(""), tool("")];
        path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
        shell.args(["-o", "pipefail", "-c", script]).current_dir(&self.folder);
        shell.env("PATH", env::join_paths(path).unwrap());
        shell.env("SOURCE", self.databases.source.admin_url());
        shell.env("TARGET", self.databases.target.admin_url());
        shell.env("PENSTOCK_BIND", self.substitute(FEED_ADDRESS)).env("no_proxy", "*");
        shell.env("PSQLRC", "/dev/null");
        // On a terminal the worker logs at this level, and shows its progress as bars.
        shell.env("RUST_LOG", "warn");
        shell
    }
}

fn substitute_image(text: &str) -> String {
    let mut text = text.to_owned();
    for (example, loaded) in IMAGES {
        text = text.replace(example, loaded);
    }
    text
}

/// The tables that the guides for MySQL assume, without showing them.
pub const MYSQL_SHOP: &str = "
    CREATE TABLE customers (
        id int AUTO_INCREMENT PRIMARY KEY, name varchar(80) NOT NULL, is_active tinyint(1) NOT NULL DEFAULT 1);
    CREATE TABLE orders (
        id int AUTO_INCREMENT PRIMARY KEY, customer_id int, region char(2), total decimal(8, 2),
        FOREIGN KEY (customer_id) REFERENCES customers (id));
    CREATE VIEW large_orders AS SELECT id, total FROM orders WHERE total > 100;
    INSERT INTO customers (name) VALUES ('Anna Gruber'), ('Ben Carter');
    INSERT INTO orders (customer_id, region, total) VALUES (1, 'EU', 120), (2, 'US', 80), (1, 'EU', 0);
    ANALYZE TABLE customers, orders";

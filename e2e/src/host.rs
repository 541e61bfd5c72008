//! Programs and processes on this machine.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// The root of the repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// One of PostgreSQL's or Kubernetes' programs.
pub fn tool(name: &str) -> PathBuf {
    installed(&format!("conda/bin/{name}"))
}

/// Something that `make tools` installs.
pub fn installed(name: &str) -> PathBuf {
    let default =
        || format!("/var/tmp/penstock-tools-{}", rustix::process::geteuid().as_raw()).into();
    let path = std::env::var_os("PENSTOCK_TOOLS").map_or_else(default, PathBuf::from).join(name);
    assert!(path.exists(), "{name} is not installed: run `make tools` first, or use `make test`");
    path
}

/// One of Penstock's programs, freshly built with the profile of the caller, unless
/// `PENSTOCK_PROGRAMS` names a folder of installed ones.
pub fn program(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(folder) = std::env::var_os("PENSTOCK_PROGRAMS") {
            return folder.into();
        }
        let mut cargo = Command::new(env!("CARGO"));
        let targets = if cfg!(debug_assertions) { "--all-targets" } else { "--release" };
        cargo.args(["build", "--quiet", "--workspace", targets]).current_dir(checkout());
        build(&mut cargo);
        let this = std::env::current_exe().unwrap();
        this.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().into()
    });
    FOLDER.join(name)
}

/// The released `penstock`. In a clone without the history to build it from, prints a notice and
/// returns `None`.
pub fn released_program() -> Option<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| build_released("worker"));
    PATH.as_deref()
}

/// A folder with the first release's `charts` and `config`, and its two programs.
pub fn first_release() -> TempDir {
    let folder = TempDir::new().unwrap();
    let extract =
        r#"git archive cacc0b4372efb12668317ebed12c08fef02154bf charts config | tar -x -C "$0""#;
    output(
        Command::new("bash")
            .args(["-o", "pipefail", "-c", extract])
            .arg(folder.path())
            .current_dir(checkout()),
    );
    for (member, name) in [("worker", "penstock"), ("operator", "penstock-operator")] {
        symlink(build_released(member).unwrap(), folder.path().join(name)).unwrap();
    }
    folder
}

fn build_released(member: &str) -> Option<PathBuf> {
    let mut script = Command::new(checkout().join("e2e/scripts/released.sh"));
    let path = build(script.arg(member).stderr(Stdio::inherit()));
    (!path.is_empty()).then(|| path.into())
}

fn build(command: &mut Command) -> String {
    // Cargo sets these for the running program, and would rebuild dependencies if it saw them.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST") {
            command.env_remove(name);
        }
    }
    output(command)
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{command:?} failed:\n{printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    printed.trim_end().into()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Picks a port below the system's ephemeral range, so that no outgoing connection takes the port
/// before the caller binds it.
pub fn free_port() -> u16 {
    static HANDED_OUT: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut handed_out = HANDED_OUT.lock().unwrap();
    loop {
        let port = fastrand::u16(15_000..30_000);
        if !handed_out.contains(&port) && TcpListener::bind(("127.0.0.1", port)).is_ok() {
            handed_out.push(port);
            return port;
        }
    }
}

/// Runs a shell script when it is dropped, or when this process ends in any way at all.
pub struct Teardown(Child);

impl Teardown {
    pub fn new(script: &str, arguments: &[&Path]) -> Self {
        // `read` returns when the pipe closes, which also happens if this process is killed.
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("read _; {script}"), "teardown"])
            .args(arguments)
            .process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(shell.spawn().unwrap())
    }
}

impl Drop for Teardown {
    fn drop(&mut self) {
        // `wait` first closes the shell's input, which starts the script.
        self.0.wait().unwrap();
    }
}

/// A child that is killed when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

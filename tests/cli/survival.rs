//! Runs whose worker or parent is killed, stopped or interrupted.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tilemark::record::{Record, Status};

use crate::Folder;

const CASES: usize = 8;

fn until<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let tries = std::iter::repeat_with(|| {
        std::thread::sleep(Duration::from_millis(5));
        found()
    });
    tries.take(12_000).flatten().next().unwrap_or_else(|| panic!("never saw {what}"))
}

fn signal(name: &str, pid: impl ToString) {
    assert!(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{name} {}", pid.to_string()))
            .status()
            .unwrap()
            .success()
    );
}

/// The state and the parent of a process.
fn stat(pid: &str) -> Option<(String, u32)> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}

struct Running {
    folder: Folder,
    parent: Child,
    /// Stopped, so that the run stays where it is.
    worker: String,
    before: Record,
}

impl Running {
    /// A run that has finished at least two of its cases.
    fn start(flags: &str) -> Self {
        let folder = Folder::new();
        let line = format!(
            "bench matmul --m 1,2,3,4,5,6,7,8 --n 64 --k 64 --sample-time 0.3 --no-ceilings --no-tune {flags}"
        );
        let parent =
            folder.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let saved =
            || Record::read(folder.json_file()?).ok().filter(|record| record.results.len() >= 2);
        let before = until("two rows", saved);
        let pids = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .map(|entry| entry.file_name().into_string().unwrap());
        let [worker] = &pids
            .filter(|pid| stat(pid).is_some_and(|stat| stat.1 == parent.id()))
            .collect::<Vec<_>>()[..]
        else {
            panic!("one worker")
        };
        signal("STOP", worker);
        Self { folder, worker: worker.clone(), parent, before }
    }

    /// The exit status and the file, which must hold every row that it ever held.
    fn end(&mut self) -> (Option<i32>, Record) {
        let status = self.parent.wait().unwrap().code();
        until("the worker's end", || {
            stat(&self.worker).is_none_or(|stat| stat.0 == "Z").then_some(())
        });
        let record = self.folder.saved();
        assert!(record.results.starts_with(&self.before.results));
        (status, record)
    }

    fn assert_one_failed_row(&mut self, reason: &str) {
        let (status, record) = self.end();
        let [failed] =
            record.results.iter().filter(|row| row.status != Status::Ok).collect::<Vec<_>>()[..]
        else {
            panic!("{record:?}")
        };
        assert!(
            failed.reason.as_ref().unwrap().contains(reason) && failed.median_s.is_none(),
            "{failed:?}"
        );
        assert_eq!(
            (status, failed.status, record.results.len(), record.unfinished),
            (Some(1), Status::Failed, CASES, false)
        );
        assert_eq!((self.resume(), self.folder.saved()), (1, record));
    }

    fn resume(&self) -> i32 {
        let mut command = self.folder.command("--device cpu --resume");
        command.arg(self.folder.json_file().unwrap()).output().unwrap().status.code().unwrap()
    }

    fn assert_resumable(&mut self, expected_status: Option<i32>) {
        let (status, cut) = self.end();
        assert!(status == expected_status && cut.unfinished && cut.results.len() < CASES);
        assert_eq!(self.resume(), 0);
        let whole = self.folder.saved();
        assert!(!whole.unfinished && whole.results.starts_with(&cut.results));
        assert!(
            whole
                .results
                .iter()
                .map(|row| (row.params.m, row.status))
                .eq((1..=CASES as u64).map(|m| (Some(m), Status::Ok)))
        );
    }
}

#[test]
fn a_killed_worker_costs_one_row() {
    let mut run = Running::start("");
    signal("KILL", &run.worker);
    run.assert_one_failed_row("was killed");
    let out = run.folder.try_run("check results").out;
    assert!(out.contains("nothing against the card") && !out.contains("replace"), "{out}");
}

#[test]
fn a_crashed_worker_costs_one_row() {
    let mut run = Running::start("");
    ["ABRT", "CONT"].into_iter().for_each(|name| signal(name, &run.worker));
    run.assert_one_failed_row("the worker crashed (signal: 6");
}

#[test]
fn a_hung_worker_costs_one_row() {
    Running::start("--timeout 6").assert_one_failed_row("hung: no answer in 6 s");
}

#[test]
fn a_killed_parent_leaves_its_rows_and_no_worker_and_can_be_resumed() {
    let mut run = Running::start("");
    run.parent.kill().unwrap();
    run.assert_resumable(None);
}

#[test]
fn ctrl_c_ends_cleanly_with_a_report_and_can_be_resumed() {
    let mut run = Running::start("");
    signal("INT", run.parent.id());
    until("the report", || run.folder.json_file()?.with_extension("html").exists().then_some(()));
    run.assert_resumable(Some(130));
}

#[test]
fn the_command_that_continues_a_run_can_be_pasted_whatever_its_folder_is_called() {
    let (folder, name) = (Folder::new(), "Ann's $HOME runs");
    let mut command =
        folder.command("bench matmul --m 1,2,3,4,5,6,7,8 --n 64 --k 64 --no-ceilings --no-tune");
    let parent =
        command.args(["--out", name]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let saved = || {
        let files = std::fs::read_dir(folder.path(name)).ok()?.flatten();
        files.filter_map(|file| Record::read(file.path()).ok()).find(|run| !run.results.is_empty())
    };
    until("a row", saved);
    signal("INT", parent.id());
    let notes = String::from_utf8(parent.wait_with_output().unwrap().stderr).unwrap();
    let hint = notes.lines().find_map(|line| line.split_once("continue it with: tilemark"));

    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("\"$0\" {}", hint.unwrap().1), env!("CARGO_BIN_EXE_tilemark")]);
    shell.current_dir(folder.path("")).env("TILEMARK_CACHE_DIR", folder.path("cache"));
    assert!(shell.output().unwrap().status.success(), "{notes}");
    assert_eq!(saved().unwrap().results.len(), CASES);
}

//! Nothing outlives its owner.

use ackwise_sandbox::{ProcessGroup, testing};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process};
use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};
use tokio::signal::unix::{SignalKind, signal};

const ENDING: &str = "ACKWISE_TEST_ENDING";

fn runs(pid: u32) -> bool {
    // An orphan stays a zombie wherever process 1 does not reap.
    let is_zombie =
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| it.contains(") Z "));
    !is_zombie && test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_ok()
}

/// Runs in a process of its own: starts a server and a worker, says which, and waits for its end.
async fn own(ending: &str) {
    let mut interrupt = signal(SignalKind::interrupt()).unwrap();
    let (mut sandbox, group) = (testing::server(), ProcessGroup::new().unwrap());
    let worker = group
        .spawn(Command::new("sleep").arg("300").stdout(Stdio::null()))
        .map(|it| it.id())
        .unwrap();
    if ending == "frozen" {
        sandbox.freeze(0).unwrap();
    }
    let owned = serde_json::json!([[sandbox.pids()[0], worker], sandbox.dir()]);
    // Past the harness, which captures `println!`.
    io::stdout().write_all(format!("\n{owned}\n").as_bytes()).unwrap();
    if ending == "ctrl-c" {
        interrupt.recv().await;
        std::process::exit(130);
    }
    io::stdin().read_to_end(&mut Vec::new()).unwrap();
    panic!("the owner fails");
}

#[tokio::test]
async fn neither_process_nor_data_outlives_the_owner() {
    if let Ok(ending) = env::var(ENDING) {
        return own(&ending).await;
    }
    let endings = [
        ("ctrl-c", Some(Signal::INT)),
        ("kill", Some(Signal::KILL)),
        ("frozen", Some(Signal::KILL)),
        ("panic", None),
    ];
    for (ending, signal) in endings {
        let mut owner = Command::new(env::current_exe().unwrap());
        owner
            .arg("neither_process_nor_data_outlives_the_owner")
            .env(ENDING, ending)
            .env("RUST_BACKTRACE", "0");
        let mut owner =
            owner.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines().map(Result::unwrap);
        let (pids, folder): ([u32; 2], PathBuf) =
            lines.find_map(|line| serde_json::from_str(&line).ok()).unwrap();
        assert!(pids.into_iter().all(runs) && folder.join("n1/jetstream").is_dir(), "{ending}");

        // A terminal signals the whole foreground group.
        signal.into_iter().for_each(|it| kill_process_group(Pid::from_child(&owner), it).unwrap());
        assert!(!owner.wait().unwrap().success());
        let started = Instant::now();
        while pids.into_iter().any(runs) || folder.exists() {
            assert!(
                started.elapsed() < Duration::from_secs(60),
                "{ending} left {pids:?} or {folder:?}"
            );
            thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn servers_started_at_once_share_nothing_and_leave_nothing() {
    let starts = [(); 6].map(|()| thread::spawn(testing::server));
    let servers = starts.map(|start| start.join().unwrap());
    let mut ports = HashSet::new();
    for server in servers {
        let listening = server.nodes()[0].monitor("/varz").unwrap();
        let listening: serde_json::Value = serde_json::from_str(&listening).unwrap();
        assert_eq!([&listening["host"], &listening["http_host"]], ["127.0.0.1"; 2]);
        assert_eq!(listening["port"], server.nodes()[0].address().port());
        assert!(["port", "http_port"].iter().all(|key| ports.insert(listening[key].to_string())));
        let (pid, folder) = (server.pids()[0], server.dir().to_owned());
        drop(server);
        assert!(!runs(pid) && !folder.exists());
    }
}
